package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

// MQTT packet types, as the high half of the first byte.
const (
	mqttConnect     = 0x10
	mqttConnack     = 0x20
	mqttPublish     = 0x30
	mqttPuback      = 0x40
	mqttPubrec      = 0x50
	mqttPubrel      = 0x60
	mqttPubcomp     = 0x70
	mqttSubscribe   = 0x80
	mqttSuback      = 0x90
	mqttUnsubscribe = 0xA0
	mqttUnsuback    = 0xB0
	mqttPingreq     = 0xC0
	mqttPingresp    = 0xD0
	mqttDisconnect  = 0xE0
)

// MQTT 5 properties that the client sends or acts on.
const (
	propSessionExpiry  = 0x11
	propKeepAlive      = 0x13
	propReasonString   = 0x1F
	propReceiveMaximum = 0x21
	propMaximumQoS     = 0x24
	propUser           = 0x26
	propMaximumPacket  = 0x27
)

const (
	keepAliveSeconds = 600
	// sessionExpirySeconds lets a broker forget the sessions of a killed bench.
	sessionExpirySeconds = 3600
	filtersPerSubscribe  = 100
)

type mqttDriver struct {
	cfg Config
	v5  bool

	mu         sync.Mutex
	persistent []string // client IDs that may have a session on the broker
}

// NewMQTT5 returns a driver for MQTT 5.
func NewMQTT5(cfg Config) Driver { return &mqttDriver{cfg: cfg, v5: true} }

// NewMQTT311 returns a driver for MQTT 3.1.1.
func NewMQTT311(cfg Config) Driver { return &mqttDriver{cfg: cfg} }

func (d *mqttDriver) Topic(name string) string { return name }

func (d *mqttDriver) Dial(ctx context.Context, session Session) (Conn, error) {
	c := &mqttConn{
		v5: d.v5, session: session,
		sendLimit: math.MaxUint16, maxQoS: 2, maxSend: math.MaxInt, keepAlive: keepAliveSeconds * time.Second,
	}
	if err := c.dial(ctx, d.cfg, session); err != nil {
		return nil, err
	}
	err := c.exchange(d.connectPacket(session), c.parse, func() bool { return c.connected })
	// An interrupted handshake may have made a session too.
	if session.Persistent && (c.connected || ctx.Err() != nil) {
		d.mu.Lock()
		d.persistent = append(d.persistent, session.ID)
		d.mu.Unlock()
	}
	if err == nil && session.QoS > c.maxQoS {
		err = fmt.Errorf("the broker supports no QoS above %d", c.maxQoS)
	}
	if err != nil {
		c.close(nil)
		return nil, err
	}
	return c, nil
}

// Cleanup replaces each persistent session with a clean one, and ends that.
func (d *mqttDriver) Cleanup(ctx context.Context) error {
	d.mu.Lock()
	ids := d.persistent
	d.persistent = nil
	d.mu.Unlock()
	for i, id := range ids {
		conn, err := d.Dial(ctx, Session{ID: id})
		if err != nil {
			return fmt.Errorf("%d persistent sessions, such as %s, remain on the broker: %w", len(ids)-i, id, err)
		}
		conn.Close()
	}
	return nil
}

func (d *mqttDriver) connectPacket(session Session) []byte {
	var flags byte
	if !session.Persistent {
		flags |= 0x02
	}
	credentials := []byte{}
	if d.cfg.Username != "" || d.cfg.Password != "" {
		flags |= 0x80
		credentials = appendString(credentials, d.cfg.Username)
	}
	if d.cfg.Password != "" {
		flags |= 0x40
		credentials = appendString(credentials, d.cfg.Password)
	}
	level := byte(4)
	if d.v5 {
		level = 5
	}
	body := append(appendString(nil, "MQTT"), level, flags)
	body = binary.BigEndian.AppendUint16(body, keepAliveSeconds)
	if d.v5 {
		props := binary.BigEndian.AppendUint16([]byte{propReceiveMaximum}, ReceiveMaximum)
		if session.Persistent {
			props = binary.BigEndian.AppendUint32(append(props, propSessionExpiry), sessionExpirySeconds)
		}
		body = append(append(body, byte(len(props))), props...)
	}
	body = append(appendString(body, session.ID), credentials...)
	return append(appendHeader(nil, mqttConnect, len(body)), body...)
}

type mqttConn struct {
	socket
	v5      bool
	session Session

	// From CONNACK.
	connected bool
	sendLimit int
	maxQoS    int
	maxSend   int
	keepAlive time.Duration

	// The reading goroutine's own.
	unreleased *[1 << 16]bool // QoS 2 packet IDs between PUBLISH and PUBREL

	// The sending goroutine's own.
	batch    batch
	idAt     int // where the packet ID lies in each message
	packetID uint16
	requests []byte
}

func (c *mqttConn) Subscribe(subs []Subscription) error {
	for chunk := range slices.Chunk(subs, filtersPerSubscribe) {
		body := []byte{0, 1} // one SUBSCRIBE is in flight at a time, so one packet ID does
		if c.v5 {
			body = appendUserProperty(body, "rota_dispatch", c.session.Dispatch)
		}
		for _, sub := range chunk {
			filter := sub.Filter
			if sub.Members > 0 {
				filter = strings.Join([]string{"$share", sub.Name, filter}, "/")
			}
			body = append(appendString(body, filter), byte(c.session.QoS))
		}
		packet := append(appendHeader(nil, mqttSubscribe|0x02, len(body)), body...)
		if err := c.exchange(packet, c.parse, func() bool { return c.acked >= len(chunk) }); err != nil {
			return err
		}
		c.acked = 0
	}
	return nil
}

// Replace implements Churner.
func (c *mqttConn) Replace(oldest, fresh []string) error {
	c.requests = c.requests[:0]
	for i := range fresh {
		c.appendRequest(mqttSubscribe, fresh[i], byte(c.session.QoS))
		c.appendRequest(mqttUnsubscribe, oldest[i])
	}
	return c.write(c.requests)
}

// appendRequest adds a SUBSCRIBE or UNSUBSCRIBE of one filter.
func (c *mqttConn) appendRequest(kind byte, filter string, options ...byte) {
	body := binary.BigEndian.AppendUint16(make([]byte, 0, 64), c.nextPacketID())
	if c.v5 {
		body = append(body, 0)
	}
	body = append(appendString(body, filter), options...)
	c.requests = append(appendHeader(c.requests, kind|0x02, len(body)), body...)
}

// nextPacketID relies on answers coming in order, so that an ID is free by the time it recurs.
func (c *mqttConn) nextPacketID() uint16 {
	c.packetID = max(c.packetID+1, 1)
	return c.packetID
}

func (c *mqttConn) Stage(topic string, count int) ([]Slot, error) {
	variable := appendString(nil, topic)
	if c.session.QoS > 0 {
		variable = append(variable, 0, 0)
	}
	if c.v5 {
		variable = appendUserProperty(variable, "rota_key", strings.Repeat("0", c.session.KeySize))
	}
	head := appendHeader(nil, mqttPublish|byte(c.session.QoS)<<1, len(variable)+c.session.Payload)
	topicAt := len(head) + 2
	head = append(head, variable...)
	if size := len(head) + c.session.Payload; size > c.maxSend {
		return nil, fmt.Errorf("a packet of %d bytes is over the broker's limit of %d", size, c.maxSend)
	}
	var slots []Slot
	c.idAt = topicAt + len(topic)
	c.batch, slots = newBatch(head, topicAt, len(topic), c.session.Payload, "", count)
	for i := range slots {
		slots[i].Key = c.batch.wire[i*c.batch.stride:][len(head)-c.session.KeySize : len(head)]
	}
	return slots, nil
}

func (c *mqttConn) SendLimit() int { return c.sendLimit }

func (c *mqttConn) Send(n int) error {
	wire := c.batch.wire[:n*c.batch.stride]
	if c.session.QoS > 0 {
		for at := c.idAt; at < len(wire); at += c.batch.stride {
			binary.BigEndian.PutUint16(wire[at:], c.nextPacketID())
		}
	}
	return c.write(wire)
}

func (c *mqttConn) Serve(sink Sink) error {
	if c.keepAlive > 0 {
		done := make(chan struct{})
		defer close(done)
		go c.pingUntil(done)
	}
	return c.serve(c.parse, sink)
}

func (c *mqttConn) pingUntil(done <-chan struct{}) {
	ticker := time.NewTicker(c.keepAlive / 2)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			_ = c.Ping() // the reader reports a broken connection
		}
	}
}

func (c *mqttConn) Ping() error { return c.ping([]byte{mqttPingreq, 0}) }

func (c *mqttConn) Close() { c.close([]byte{mqttDisconnect, 0}) }

var errMalformed = errors.New("the broker sent a malformed packet")

func appendString(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

// appendUserProperty appends properties that hold this short one, or none if value is empty.
func appendUserProperty(dst []byte, name, value string) []byte {
	if value == "" {
		return append(dst, 0)
	}
	property := appendString(appendString([]byte{propUser}, name), value)
	return append(append(dst, byte(len(property))), property...)
}

func appendHeader(dst []byte, first byte, length int) []byte {
	return binary.AppendUvarint(append(dst, first), uint64(length))
}
