package perf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

const (
	topic       = "perf/site/device/reading"
	groupFilter = "$share/workers/perf/#"
	payloadSize = 64
)

// mqttLoad is one publisher and its subscribers, in MQTT 5.
type mqttLoad struct {
	qos         byte
	subscribers int
	shared      bool
	persistent  bool // the subscribers' sessions
	properties  bool // user properties and an expiry
}

func mqttLoads() []load {
	return []load{
		{"mqtt/qos0", mqttLoad{subscribers: 1}.connect},
		{"mqtt/qos1", mqttLoad{qos: 1, subscribers: 1}.connect},
		{"mqtt/qos2", mqttLoad{qos: 2, subscribers: 1}.connect},
		{"mqtt/fanout", mqttLoad{subscribers: 16}.connect},
		{"mqtt/shared-qos0", mqttLoad{subscribers: 4, shared: true}.connect},
		{"mqtt/shared-qos1", mqttLoad{qos: 1, subscribers: 4, shared: true}.connect},
		{"mqtt/properties-qos0", mqttLoad{subscribers: 1, properties: true}.connect},
		{"mqtt/properties-qos1", mqttLoad{qos: 1, subscribers: 1, properties: true}.connect},
		{"mqtt/durable-shared", mqttLoad{qos: 1, subscribers: 4, shared: true, persistent: true}.connect},
		{"mqtt/durable-unshared", mqttLoad{qos: 1, subscribers: 1, persistent: true}.connect},
		{"mqtt/durable-qos2", mqttLoad{qos: 2, subscribers: 1, persistent: true}.connect},
	}
}

func (l mqttLoad) connect(r *rig) (round func()) {
	filter, arrivals := topic, newTally(l.subscribers)
	if l.shared {
		filter, arrivals = groupFilter, newTally(1)
	}
	batch, size := l.encodeRound(r)
	var readers sync.WaitGroup
	r.Cleanup(readers.Wait)
	for n := range l.subscribers {
		c := dialMQTT(r, r.subscriberID(n), l.persistent)
		c.subscribe(r, filter, l.qos)
		readers.Go(func() { arrivals.report(c.consume(l.qos, size, arrivals)) })
	}
	publisher := dialMQTT(r, r.publisherID(), false)

	var sent uint64
	r.Cleanup(func() {
		// Otherwise a durable gate might pass on the path through memory.
		if written := r.metric("rota_store_written_bytes_total"); l.persistent && written < float64(sent*payloadSize) {
			r.Errorf("the store wrote %v bytes for %d messages", written, sent)
		}
	})
	return func() {
		arrivals.begin(sent)
		for end := size; end <= len(batch); end += size {
			binary.BigEndian.PutUint64(batch[end-8:], sent)
			sent++
		}
		if err := publisher.publish(batch, l.qos); err != nil {
			r.Fatal(err)
		}
		if err := arrivals.wait(); err != nil {
			r.Fatal(err)
		}
	}
}

// encodeRound returns packets of one size, whose last eight bytes are for a
// sequence number.
func (l mqttLoad) encodeRound(r *rig) (batch []byte, size int) {
	p := packets.Publish{Topic: topic, QoS: l.qos, Payload: make([]byte, payloadSize), Properties: &packets.Properties{}}
	if l.properties {
		p.Properties = &packets.Properties{
			MessageExpiry: new(uint32(3600)),
			ContentType:   "application/json",
			User:          []packets.User{{Key: "unit", Value: "kelvin"}, {Key: "trace", Value: "0123456789abcdef"}},
		}
	}
	var out bytes.Buffer
	for p.PacketID = 1; p.PacketID <= roundSize; p.PacketID++ {
		if _, err := p.WriteTo(&out); err != nil {
			r.Fatal(err)
		}
	}
	return out.Bytes(), out.Len() / roundSize
}

// An mqttClient allocates nothing once it is connected and subscribed.
type mqttClient struct {
	socket  net.Conn
	buffer  []byte
	unread  []byte // of buffer
	replies []byte
}

func dialMQTT(r *rig, clientID string, persistent bool) *mqttClient {
	socket, err := net.Dial("tcp", r.broker.MQTTAddr().String())
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = socket.Close() })
	c := &mqttClient{socket: socket, buffer: make([]byte, 64<<10)}
	properties := &packets.Properties{ReceiveMaximum: new(uint16(roundSize / 4))} // so that backlogs form
	if persistent {
		properties.SessionExpiryInterval = new(uint32(3600))
	}
	answer := c.ask(r, &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: clientID, CleanStart: true, Properties: properties,
	})
	if connack, ok := answer.(*packets.Connack); !ok || connack.ReasonCode != 0 {
		r.Fatalf("CONNECT was answered by %v", answer)
	}
	return c
}

func (c *mqttClient) subscribe(r *rig, filter string, qos byte) {
	answer := c.ask(r, &packets.Subscribe{
		PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}, Properties: &packets.Properties{},
	})
	if suback, ok := answer.(*packets.Suback); !ok || !bytes.Equal(suback.Reasons, []byte{qos}) {
		r.Fatalf("SUBSCRIBE was answered by %v", answer)
	}
}

func (c *mqttClient) ask(r *rig, request packets.Packet) packets.Packet {
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	if _, err := request.WriteTo(c.socket); err != nil {
		r.Fatal(err)
	}
	answer, err := packets.ReadPacket(c.socket)
	if err != nil {
		r.Fatal(err)
	}
	_ = c.socket.SetDeadline(time.Time{})
	return answer.Content
}

// exchange reads once, passes on each whole packet, and writes the replies.
func (c *mqttClient) exchange(each func(kind byte, size int, body []byte) error) error {
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	if err != nil {
		return err
	}
	for c.unread = c.buffer[:kept+n]; len(c.unread) >= 2; {
		length, width := binary.Uvarint(c.unread[1:])
		size := 1 + width + int(length)
		if width == 0 || size > len(c.unread) {
			break
		}
		if err := each(c.unread[0]>>4, size, c.unread[1+width:size]); err != nil {
			return err
		}
		c.unread = c.unread[size:]
	}
	if len(c.replies) > 0 {
		_, err = c.socket.Write(c.replies)
		c.replies = c.replies[:0]
	}
	return err
}

func (c *mqttClient) reply(header byte, packetID []byte) {
	c.replies = append(c.replies, header, 2, packetID[0], packetID[1])
}

// publish returns once the whole batch is acknowledged.
func (c *mqttClient) publish(batch []byte, qos byte) error {
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	_, err := c.socket.Write(batch)
	for completed := 0; err == nil && qos > 0 && completed < roundSize; {
		err = c.exchange(func(kind byte, _ int, body []byte) error {
			switch {
			case len(body) != 2:
				return fmt.Errorf("the publisher got a packet of type %d: %q", kind, body)
			case kind == packets.PUBREC:
				c.reply(packets.PUBREL<<4|2, body)
			default:
				completed++
			}
			return nil
		})
	}
	return err
}

// consume acknowledges and counts messages of that size until the socket closes.
func (c *mqttClient) consume(qos byte, wantSize int, arrivals *tally) error {
	sequences := make([]uint64, 0, roundSize)
	var next uint64
	for {
		err := c.exchange(func(kind byte, size int, body []byte) error {
			switch {
			case kind == packets.PUBREL:
				c.reply(packets.PUBCOMP<<4, body)
				return nil
			case kind != packets.PUBLISH || size != wantSize:
				return fmt.Errorf("a subscriber got a packet of type %d: %q", kind, body)
			case qos == 1:
				c.reply(packets.PUBACK<<4, body[2+len(topic):])
			case qos == 2:
				c.reply(packets.PUBREC<<4, body[2+len(topic):])
			}
			sequence := binary.BigEndian.Uint64(body[len(body)-8:])
			if sequence < next {
				return errors.New("a message arrived out of order")
			}
			next, sequences = sequence+1, append(sequences, sequence)
			return nil
		})
		if err != nil {
			return err
		}
		arrivals.arrived(sequences)
		sequences = sequences[:0]
	}
}
