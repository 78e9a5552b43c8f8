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
	payloadSize = 64
	keys        = 64 // that messages take in turn, if they have any
)

// mqttLoad is one publisher and its subscribers, in MQTT 5.
type mqttLoad struct {
	qos         byte
	subscribers int
	shared      bool
	persistent  bool // the subscribers' sessions
	properties  bool // user properties and an expiry
	glob        bool // the filter is one, beside others that match nothing
	dispatch    string
}

func mqttLoads() []load {
	return []load{
		{name: "mqtt/qos0", connect: mqttLoad{subscribers: 1}.connect},
		{name: "mqtt/qos1", connect: mqttLoad{qos: 1, subscribers: 1}.connect},
		{name: "mqtt/qos2", connect: mqttLoad{qos: 2, subscribers: 1}.connect},
		{name: "mqtt/fanout", connect: mqttLoad{subscribers: 16}.connect},
		{name: "mqtt/shared-qos0", connect: mqttLoad{subscribers: 4, shared: true}.connect},
		{name: "mqtt/shared-qos1", connect: mqttLoad{qos: 1, subscribers: 4, shared: true}.connect},
		{name: "mqtt/properties-qos0", connect: mqttLoad{subscribers: 1, properties: true}.connect},
		{name: "mqtt/properties-qos1", connect: mqttLoad{qos: 1, subscribers: 1, properties: true}.connect},
		{name: "mqtt/durable-shared", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, persistent: true}.connect},
		{name: "mqtt/durable-unshared", connect: mqttLoad{qos: 1, subscribers: 1, persistent: true}.connect},
		{name: "mqtt/durable-qos2", connect: mqttLoad{qos: 2, subscribers: 1, persistent: true}.connect},
		{name: "mqtt/glob", connect: mqttLoad{subscribers: 2, glob: true}.connect},
		{name: "mqtt/shared-glob", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, glob: true}.connect},
		{name: "mqtt/by-key-qos0", connect: mqttLoad{subscribers: 4, shared: true, dispatch: "by-key"}.connect},
		{name: "mqtt/by-key-qos1", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, dispatch: "by-key"}.connect},
		{name: "mqtt/by-topic", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, dispatch: "by-topic"}.connect},
		{name: "mqtt/by-client", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, dispatch: "by-client"}.connect},
		{name: "mqtt/durable-by-key", connect: mqttLoad{qos: 1, subscribers: 4, shared: true, persistent: true, dispatch: "by-key"}.connect},
		{name: "mqtt/policies", connect: mqttLoad{qos: 1, subscribers: 4, shared: true}.connect, policies: 1000},
	}
}

func (l mqttLoad) connect(r *rig) (round func()) {
	filter, arrivals := topic, newTally(l.subscribers)
	if l.shared {
		filter, arrivals = "perf/#", newTally(1)
	}
	if l.glob {
		filter = "$glob/perf/*/dev?ce/[a-r]*"
		idle := dialMQTT(r, "idle", false)
		for n := range 100 {
			idle.subscribe(r, fmt.Sprintf("$glob/perf/*/alarm-%d", n), 0)
		}
	}
	if l.shared {
		filter = "$share/workers/" + filter
	}
	var options []packets.User
	if l.dispatch != "" {
		options = []packets.User{{Key: "rota_dispatch", Value: l.dispatch}}
	}
	batch, size := l.encodeRound(r)
	var readers sync.WaitGroup
	r.Cleanup(readers.Wait)
	for n := range l.subscribers {
		c := dialMQTT(r.subscribers(), r.subscriberID(n), l.persistent)
		c.keyed = l.dispatch == "by-key"
		c.subscribe(r, filter, l.qos, options...)
		readers.Go(func() { arrivals.report(c.consume(l.qos, size, arrivals)) })
	}
	publisher := dialMQTT(r, r.publisherID(), false)

	var sent uint64
	if l.persistent {
		r.Cleanup(func() { r.requireStored(sent) })
	}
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
		if l.dispatch == "by-key" {
			p.Properties.User = []packets.User{{Key: "rota_key", Value: fmt.Sprintf("%02d", p.PacketID%keys)}}
		}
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
	keyed   bool // only messages of one key have an order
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

func (c *mqttClient) subscribe(r *rig, filter string, qos byte, options ...packets.User) {
	if reason := c.trySubscribe(r, filter, qos, options); reason != qos {
		r.Fatalf("SUBSCRIBE was answered by %#x", reason)
	}
}

// requirePolicies keeps a gate from passing on a broker that checks nothing.
func requirePolicies(r *rig) {
	if reason := dialMQTT(r, "stranger", false).trySubscribe(r, "elsewhere", 0, nil); reason != packets.SubackNotauthorized {
		r.Fatalf("a filter that no policy grants was answered by %#x", reason)
	}
}

func (c *mqttClient) trySubscribe(r *rig, filter string, qos byte, options []packets.User) (reason byte) {
	answer := c.ask(r, &packets.Subscribe{
		PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}, Properties: &packets.Properties{User: options},
	})
	suback, ok := answer.(*packets.Suback)
	if !ok || len(suback.Reasons) != 1 {
		r.Fatalf("SUBSCRIBE was answered by %v", answer)
	}
	return suback.Reasons[0]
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
	var nextOfKey [keys]uint64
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
			next := &nextOfKey[0]
			if c.keyed {
				next = &nextOfKey[sequence%keys]
			}
			if sequence < *next {
				return errors.New("a message arrived out of order")
			}
			*next, sequences = sequence+1, append(sequences, sequence)
			return nil
		})
		if err != nil {
			return err
		}
		arrivals.arrived(sequences)
		sequences = sequences[:0]
	}
}
