package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// amqpCredit is small, so that backlogs form.
const amqpCredit = roundSize / 4

// amqpLoad is one publisher and its subscribers at QoS 1, of which one side or
// both speak AMQP as Qpid JMS does.
type amqpLoad struct {
	subscribers int
	shared      bool
	durable     bool
	selector    string
	mqttIn      bool // the publisher speaks MQTT
	mqttOut     bool // the subscribers do
}

func amqpLoads() []load {
	const selector = "unit = 'kelvin' AND trace LIKE '0%f' AND JMSPriority > 3 AND JMSType IS NULL"
	return []load{
		{name: "amqp/unshared", connect: amqpLoad{subscribers: 2}.connect},
		{name: "amqp/shared", connect: amqpLoad{subscribers: 4, shared: true}.connect},
		{name: "amqp/durable-shared", connect: amqpLoad{subscribers: 4, shared: true, durable: true}.connect},
		{name: "amqp/selector", connect: amqpLoad{subscribers: 4, shared: true, selector: selector}.connect},
		{name: "amqp/from-mqtt", connect: amqpLoad{subscribers: 2, selector: selector, mqttIn: true}.connect},
		{name: "amqp/from-mqtt-durable", connect: amqpLoad{subscribers: 4, shared: true, durable: true, mqttIn: true}.connect},
		{name: "amqp/to-mqtt", connect: amqpLoad{subscribers: 2, mqttOut: true}.connect},
		{name: "amqp/policies", connect: amqpLoad{subscribers: 4, shared: true}.connect, policies: 1000},
	}
}

func (l amqpLoad) connect(r *rig) (round func()) {
	arrivals := newTally(l.subscribers)
	if l.shared {
		arrivals = newTally(1)
	}
	var readers sync.WaitGroup
	r.Cleanup(readers.Wait)
	for n := range l.subscribers {
		if l.mqttOut {
			c := dialMQTT(r.subscribers(), r.subscriberID(n), false)
			c.subscribe(r, topic, 1)
			readers.Go(func() { arrivals.report(c.consume(1, convertedSize, arrivals)) })
		} else {
			c := dialAMQP(r.subscribers(), r.subscriberID(n), l.receiver())
			readers.Go(func() { arrivals.report(c.consume(arrivals)) })
		}
	}
	publish := l.publisher(r)

	var sent uint64
	if l.durable {
		r.Cleanup(func() { r.requireStored(sent) })
	}
	return func() {
		arrivals.begin(sent)
		if err := publish(sent); err != nil {
			r.Fatal(err)
		}
		sent += roundSize
		if err := arrivals.wait(); err != nil {
			r.Fatal(err)
		}
	}
}

func (l amqpLoad) receiver() *wire.Attach {
	source := &wire.Source{Terminus: wire.Terminus{Address: []byte(topic), Capabilities: wire.MakeSymbols("topic")}}
	name := "receiver"
	if l.shared {
		name, source.Capabilities = "workers|global-volatile1", wire.MakeSymbols("topic", "shared", "global")
	}
	if l.durable {
		name, source.Durable, source.ExpiryPolicy = "workers|global", wire.DurableUnsettledState, wire.ExpireNever
	}
	if l.selector != "" {
		filter, mark := wire.BeginMap(nil)
		filter = wire.AppendDescriptor(wire.AppendSymbol(filter, "jms-selector"), wire.KindSelectorFilter)
		source.Filter = mark.End(wire.AppendString(filter, l.selector))
	}
	return &wire.Attach{Name: []byte(name), Role: wire.Receiver, Source: source, Target: &wire.Target{}}
}

// convertedSize is that of the PUBLISH for an amqpMessage: header, topic, packet
// ID, two user properties and payload.
const convertedSize = 3 + 2 + len(topic) + 2 + 1 + 2*5 + len("unit"+"kelvin"+"trace"+"0123456789abcdef") + payloadSize

// amqpMessage has the properties of mqttLoad's. Its last eight bytes are for a
// sequence number.
func amqpMessage() []byte {
	m, annotations := wire.BeginAnnotations((&wire.Header{Durable: true}).Append(nil))
	m = annotations.End(wire.AppendByte(wire.AppendSymbol(m, "x-opt-jms-msg-type"), 3))
	m = (&wire.Properties{MessageID: wire.AppendString(nil, "ID:1"), To: []byte(topic)}).Append(m)
	m, properties := wire.BeginApplicationProperties(m)
	for _, text := range []string{"unit", "kelvin", "trace", "0123456789abcdef"} {
		m = wire.AppendString(m, text)
	}
	return wire.AppendData(properties.End(m), make([]byte, payloadSize))
}

// publisher returns a function that sends a round and waits for its acknowledgements.
func (l amqpLoad) publisher(r *rig) func(first uint64) error {
	if l.mqttIn {
		c := dialMQTT(r, r.publisherID(), false)
		batch, size := mqttLoad{qos: 1, properties: true}.encodeRound(r)
		return func(first uint64) error {
			for i := range roundSize {
				binary.BigEndian.PutUint64(batch[(i+1)*size-8:], first+uint64(i))
			}
			return c.publish(batch, 1)
		}
	}
	c := dialAMQP(r, r.publisherID(), &wire.Attach{
		Name: []byte("sender"), InitialDeliveryCount: wire.Some[uint32](0), Source: &wire.Source{},
		Target: &wire.Target{Terminus: wire.Terminus{Address: []byte(topic), Capabilities: wire.MakeSymbols("topic")}},
	})
	message := amqpMessage()
	return func(first uint64) error { return c.publish(message, first) }
}

// An amqpClient has one link, and allocates nothing once that is attached.
type amqpClient struct {
	socket  net.Conn
	buffer  []byte
	unread  []byte // of buffer
	replies []byte

	attached        bool
	limit, accepted uint64   // a sender's credit and outcomes, as counts of messages
	sequences       []uint64 // received by this read
	received        uint32
}

func dialAMQP(r *rig, containerID string, attach *wire.Attach) *amqpClient {
	socket, err := net.Dial("tcp", r.broker.AMQPAddr().String())
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = socket.Close() })
	c := &amqpClient{socket: socket, buffer: make([]byte, 64<<10), sequences: make([]uint64, 0, roundSize)}
	c.replies = (&wire.Open{ContainerID: []byte(containerID)}).Append([]byte(wire.HeaderAMQP))
	c.replies = (&wire.Begin{IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32}).Append(c.replies, 0)
	c.replies = attach.Append(c.replies, 0)
	_ = socket.SetDeadline(time.Now().Add(patience))
	for err == nil && !c.attached {
		err = c.exchange()
	}
	if err != nil {
		r.Fatal(err)
	}
	_ = socket.SetDeadline(time.Time{})
	return c
}

// exchange writes what is owed, reads once, and acts on each whole frame.
func (c *amqpClient) exchange() error {
	if len(c.replies) > 0 {
		if _, err := c.socket.Write(c.replies); err != nil {
			return err
		}
		c.replies = c.replies[:0]
	}
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	for c.unread = c.buffer[:kept+n]; err == nil && len(c.unread) >= wire.FrameHeaderSize; {
		if string(c.unread[:wire.ProtocolHeaderSize]) == wire.HeaderAMQP {
			c.unread = c.unread[wire.ProtocolHeaderSize:]
			continue
		}
		frame, fault := wire.Split(c.unread, len(c.buffer))
		if fault != nil {
			return fault
		}
		if len(frame.Bytes) == 0 {
			break
		}
		if c.unread = c.unread[len(frame.Bytes):]; !c.take(frame) {
			err = fmt.Errorf("a client got the frame %q", frame.Bytes)
		}
	}
	return err
}

// take reports whether the frame is one that all going well brings.
func (c *amqpClient) take(frame wire.Frame) bool {
	switch kind, _ := frame.Kind(); kind {
	case wire.KindOpen, wire.KindBegin:
	case wire.KindAttach:
		c.attached = true
	case wire.KindFlow:
		var flow wire.Flow
		if flow.Decode(frame) != nil {
			return false
		}
		c.limit = max(c.limit, uint64(flow.DeliveryCount.Value+flow.LinkCredit.Value))
	case wire.KindDisposition:
		var d wire.Disposition
		if d.Decode(frame) != nil || d.State.Kind != wire.KindAccepted {
			return false
		}
		c.accepted += uint64(d.Last.Or(d.First)-d.First) + 1
	case wire.KindTransfer:
		var t wire.Transfer
		if t.Decode(frame) != nil || t.Settled || len(t.Payload) < payloadSize {
			return false
		}
		c.sequences = append(c.sequences, binary.BigEndian.Uint64(t.Payload[len(t.Payload)-8:]))
		accept := wire.Disposition{Role: wire.Receiver, First: t.DeliveryID.Value, Settled: true, State: wire.State{Kind: wire.KindAccepted}}
		c.replies = accept.Append(c.replies, 0)
		if c.received++; c.received%(amqpCredit/2) == 0 {
			c.grant()
		}
	default:
		return false
	}
	return true
}

func (c *amqpClient) grant() {
	flow := wire.Flow{
		NextIncomingID: wire.Some(c.received), IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32,
		Handle: wire.Some[uint32](0), DeliveryCount: wire.Some(c.received), LinkCredit: wire.Some[uint32](amqpCredit),
	}
	c.replies = flow.Append(c.replies, 0)
}

// publish returns once a round of copies of message is accepted.
func (c *amqpClient) publish(message []byte, first uint64) (err error) {
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	for next, end := first, first+roundSize; err == nil && c.accepted < end; err = c.exchange() {
		for ; next < min(end, c.limit); next++ {
			tag := message[len(message)-8:]
			binary.BigEndian.PutUint64(tag, next)
			t := wire.Transfer{DeliveryID: wire.Some(uint32(next)), DeliveryTag: tag, MessageFormat: wire.Some[uint32](0), Payload: message}
			c.replies = t.Append(c.replies, 0)
		}
	}
	return err
}

// consume accepts and counts messages until the socket closes.
func (c *amqpClient) consume(arrivals *tally) error {
	c.grant()
	for next := uint64(0); ; c.sequences = c.sequences[:0] {
		if err := c.exchange(); err != nil {
			return err
		}
		for _, sequence := range c.sequences {
			if sequence < next {
				return errors.New("a message arrived out of order")
			}
			next = sequence + 1
		}
		arrivals.arrived(c.sequences)
	}
}
