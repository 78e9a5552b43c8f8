package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/amqp/wire"
)

const (
	amqpFrameSize = 1 << 20 // the most that the client takes, as for Qpid JMS
	// amqpWindow is the client's session window. It also caps the broker's
	// grants, so that serial numbers compare as int32.
	amqpWindow = 1 << 30
	// pingChannel has a session for the length of each ping.
	pingChannel = 1
	// cleanupPause spaces the attempts to delete a subscription whose consumers
	// the broker has yet to see leave.
	cleanupPause = 50 * time.Millisecond
)

var (
	topicCapability    = wire.MakeSymbols("topic")
	globalCapabilities = wire.MakeSymbols("shared", "global")
	groupCapabilities  = wire.MakeSymbols("topic", "shared", "global")
)

// AMQPSupports returns an error for a load that JMS has no equivalent of.
func AMQPSupports(qos int) error {
	if qos > 1 {
		return errors.New("AMQP has no equivalent of QoS 2")
	}
	return nil
}

type amqpDriver struct {
	cfg Config

	mu       sync.Mutex
	durables map[durable]bool // that may be on the broker
}

// durable names a durable subscription. A shared one has no client ID.
type durable struct{ clientID, name string }

// NewAMQP returns a driver for AMQP 1.0, whose links are those of Qpid JMS.
func NewAMQP(cfg Config) Driver { return &amqpDriver{cfg: cfg, durables: map[durable]bool{}} }

func (d *amqpDriver) Topic(name string) string { return name }

func (d *amqpDriver) Dial(ctx context.Context, session Session) (Conn, error) {
	if err := AMQPSupports(session.QoS); err != nil {
		return nil, err
	}
	return d.dial(ctx, session)
}

func (d *amqpDriver) dial(ctx context.Context, session Session) (*amqpConn, error) {
	c := newAMQPConn(d, session)
	if err := c.dial(ctx, d.cfg, session); err != nil {
		return nil, err
	}
	if err := c.open(); err != nil {
		c.close(nil)
		return nil, err
	}
	return c, nil
}

// Cleanup unsubscribes from each durable subscription.
func (d *amqpDriver) Cleanup(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for sub := range d.durables {
		err := d.unsubscribe(ctx, sub)
		for deadline := time.Now().Add(d.cfg.Timeout); errors.As(err, new(*wire.Error)) && time.Now().Before(deadline); {
			time.Sleep(cleanupPause)
			err = d.unsubscribe(ctx, sub)
		}
		if err != nil {
			return fmt.Errorf("%d durable subscriptions, such as %s, remain on the broker: %w", len(d.durables), sub.name, err)
		}
		delete(d.durables, sub)
	}
	return nil
}

func (d *amqpDriver) unsubscribe(ctx context.Context, sub durable) error {
	lookup := wire.Attach{Name: []byte(sub.name), Role: wire.Receiver, Target: &wire.Target{}}
	id := sub.clientID
	if id == "" {
		id, lookup.Name, lookup.DesiredCapabilities = sub.name, []byte(sub.name+"|global"), globalCapabilities
	}
	c, err := d.dial(ctx, Session{ID: id})
	if err != nil {
		return err
	}
	defer c.Close()
	if err = c.exchange(lookup.Append(nil, 0), c.parse, func() bool { return c.attached > 0 }); err == nil {
		c.detaching = true
		err = c.exchange((&wire.Detach{Closed: true}).Append(nil, 0), c.parse, func() bool { return !c.detaching })
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Condition == wire.NotFound {
		return nil
	}
	return err
}

// amqpConn has one session, and on it one sending link or some receiving ones.
type amqpConn struct {
	socket
	driver  *amqpDriver
	session Session

	// From the handshake.
	header     string // the protocol header that is due, if any
	authorized bool
	begun      bool
	channel    uint16 // the broker's end of the session
	frameSize  int
	heartbeat  time.Duration
	maxMessage uint64

	// What the broker lets the sender reach.
	deliveryLimit, transferLimit atomic.Uint32
	granted                      chan struct{} // news of either
	ended                        chan struct{} // closed once Serve returns
	endedBy                      error

	// The reading goroutine's own.
	attached     int
	detaching    bool
	nextIncoming uint32        // transfer ID
	links        []amqpInbound // by our handle
	handles      map[uint32]int
	joined       []byte // this read's messages of several frames, then the unfinished one
	partStart    int    // where that one starts
	partial      bool
	deliveryID   uint32 // of the message being received
	settled      bool   // likewise

	// The sending goroutine's own.
	batch                      batch
	frames                     []byte
	nextDelivery, nextOutgoing uint32
}

// amqpInbound is a receiving link's delivery count, now and at its last grant.
type amqpInbound struct{ count, grantedAt uint32 }

func newAMQPConn(d *amqpDriver, session Session) *amqpConn {
	return &amqpConn{
		driver: d, session: session, frameSize: amqpFrameSize, handles: map[uint32]int{},
		granted: make(chan struct{}, 1), ended: make(chan struct{}),
	}
}

func (c *amqpConn) open() error {
	choice := wire.SASLInit{Mechanism: []byte("ANONYMOUS")}
	if cfg := c.driver.cfg; cfg.Username != "" || cfg.Password != "" {
		choice = wire.SASLInit{Mechanism: []byte("PLAIN"), InitialResponse: []byte("\x00" + cfg.Username + "\x00" + cfg.Password)}
	}
	c.header = wire.HeaderSASL
	if err := c.exchange([]byte(c.header), c.parse, func() bool { return c.header == "" }); err != nil {
		return err
	}
	if err := c.exchange(choice.Append(nil), c.parse, func() bool { return c.authorized }); err != nil {
		return err
	}
	open := wire.Open{
		ContainerID: []byte(c.session.ID), MaxFrameSize: wire.Some[uint32](amqpFrameSize),
		DesiredCapabilities: wire.MakeSymbols("sole-connection-for-container", "ANONYMOUS-RELAY", "SHARED-SUBS"),
	}
	return c.exchange(appendBegin(open.Append([]byte(wire.HeaderAMQP)), 0), c.parse, func() bool { return c.begun })
}

func appendBegin(dst []byte, channel uint16) []byte {
	return (&wire.Begin{IncomingWindow: amqpWindow, OutgoingWindow: amqpWindow}).Append(dst, channel)
}

func (c *amqpConn) settleMode() wire.SenderSettleMode {
	if c.session.QoS == 0 {
		return wire.SendSettled
	}
	return wire.SendUnsettled
}

func (c *amqpConn) Subscribe(subs []Subscription) error {
	for _, sub := range subs {
		want := c.attached + 1
		attach := c.receiver(sub)
		c.links = append(c.links, amqpInbound{})
		if err := c.exchange(attach.Append(nil, 0), c.parse, func() bool { return c.attached >= want }); err != nil {
			return err
		}
	}
	return nil
}

// receiver returns the attach of a JMS consumer: for a group, one that has no client ID.
func (c *amqpConn) receiver(sub Subscription) *wire.Attach {
	source := &wire.Source{
		Terminus:       wire.Terminus{Address: []byte(sub.Filter), ExpiryPolicy: wire.ExpireLinkDetach, Capabilities: topicCapability},
		DefaultOutcome: wire.State{Kind: wire.KindModified, DeliveryFailed: true},
		Outcomes:       wire.MakeSymbols("amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"),
	}
	name, owner := fmt.Sprintf("qpid-jms:receiver:%s:%d:%s", c.session.ID, len(c.links), sub.Filter), ""
	switch persistent := c.session.Persistent; {
	case sub.Members > 0 && persistent:
		name, source.Capabilities = sub.Name+"|global", groupCapabilities
	case sub.Members > 0:
		name, source.Capabilities = sub.Name+"|global-volatile1", groupCapabilities
	case persistent:
		name, owner = sub.Name, c.session.ID
	}
	if c.session.Persistent {
		source.Durable, source.ExpiryPolicy, source.DistributionMode = wire.DurableUnsettledState, wire.ExpireNever, []byte("copy")
		c.driver.mu.Lock()
		c.driver.durables[durable{owner, sub.Name}] = true
		c.driver.mu.Unlock()
	}
	return &wire.Attach{
		Name: []byte(name), Handle: uint32(len(c.links)), Role: wire.Receiver,
		SenderSettleMode: c.settleMode(), Source: source, Target: &wire.Target{},
	}
}

// Stage attaches a link to the topic or, if topics vary, to the anonymous relay.
func (c *amqpConn) Stage(topic string, count int) ([]Slot, error) {
	target := &wire.Target{}
	if !c.session.ManyTopics {
		target.Address, target.Capabilities = []byte(topic), topicCapability
	}
	attach := wire.Attach{
		Name: []byte("qpid-jms:sender:" + c.session.ID), SenderSettleMode: c.settleMode(),
		Source: &wire.Source{}, Target: target, InitialDeliveryCount: wire.Some[uint32](0),
	}
	if err := c.exchange(attach.Append(nil, 0), c.parse, func() bool { return c.attached > 0 }); err != nil {
		return nil, err
	}
	slots := c.stage(topic, count)
	if c.maxMessage != 0 && uint64(c.batch.stride) > c.maxMessage {
		return nil, fmt.Errorf("a message of %d bytes is over the broker's limit of %d", c.batch.stride, c.maxMessage)
	}
	return slots, nil
}

// stage encodes BytesMessages for a topic.
func (c *amqpConn) stage(topic string, count int) (slots []Slot) {
	const bytesMessage, topicDestination = 3, 1
	var head []byte
	if c.session.QoS > 0 {
		head = (&wire.Header{Durable: true}).Append(head)
	}
	head, annotations := wire.BeginAnnotations(head)
	head = wire.AppendByte(wire.AppendSymbol(head, "x-opt-jms-msg-type"), bytesMessage)
	head = wire.AppendByte(wire.AppendSymbol(head, "x-opt-jms-dest"), topicDestination)
	head = (&wire.Properties{To: []byte(topic)}).Append(annotations.End(head))
	topicAt := len(head) - len(topic)
	c.batch, slots = newBatch(wire.AppendDataHead(head, c.session.Payload), topicAt, len(topic), c.session.Payload, "", count)
	return slots
}

// SendLimit leaves it to Send, since credit comes and goes.
func (c *amqpConn) SendLimit() int { return math.MaxUint16 }

// Send takes more than one write only if it has to wait for credit.
func (c *amqpConn) Send(n int) error {
	for i := range n {
		if err := c.await(&c.deliveryLimit, c.nextDelivery); err != nil {
			return err
		}
		id := c.nextDelivery
		tag := [...]byte{byte(id >> 24), byte(id >> 16), byte(id >> 8), byte(id)}
		transfer := wire.Transfer{
			DeliveryID: wire.Some(id), DeliveryTag: tag[:], MessageFormat: wire.Some[uint32](0), Settled: c.session.QoS == 0,
		}
		for rest := c.batch.wire[i*c.batch.stride:][:c.batch.stride]; len(rest) > 0; c.nextOutgoing++ {
			if err := c.await(&c.transferLimit, c.nextOutgoing); err != nil {
				return err
			}
			frames, size := transfer.AppendPart(c.frames, 0, len(rest), c.frameSize)
			c.frames, rest = append(frames, rest[:size]...), rest[size:]
		}
		c.nextDelivery++
	}
	return c.flush()
}

// await returns once the broker's limit is past next.
func (c *amqpConn) await(limit *atomic.Uint32, next uint32) error {
	for int32(limit.Load()-next) <= 0 {
		if err := c.flush(); err != nil {
			return err
		}
		select {
		case <-c.granted:
		case <-c.ended:
			return c.endedBy
		}
	}
	return nil
}

func (c *amqpConn) flush() error {
	frames := c.frames
	if c.frames = frames[:0]; len(frames) == 0 {
		return nil
	}
	return c.write(frames)
}

func (c *amqpConn) Serve(sink Sink) error {
	defer close(c.ended)
	if c.heartbeat > 0 {
		go c.beat()
	}
	c.endedBy = c.serve(c.parse, sink)
	return c.endedBy
}

func (c *amqpConn) beat() {
	ticker := time.NewTicker(c.heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-c.ended:
			return
		case <-ticker.C:
			_ = c.write([]byte(wire.Heartbeat)) // the reader reports a broken connection
		}
	}
}

// Ping begins a session, since brokers need not answer a flow's echo. The
// reader ends it, and only then is the ping answered.
func (c *amqpConn) Ping() error { return c.ping(appendBegin(nil, pingChannel)) }

func (c *amqpConn) Close() { c.close((&wire.Close{}).Append(nil)) }
