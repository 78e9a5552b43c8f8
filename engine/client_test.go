package engine_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rotamq/rota/engine"
)

// A message is known by its number, which rises and starts its payload.
type message struct {
	number    int
	from      *client
	topic     string
	qos       uint8
	size      int
	retain    bool
	expiresAt int64
	notBefore int64
	status    engine.Status
	ticket    uint64
}

func (m *message) payload() []byte {
	if m.size == 0 {
		return nil
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(m.number)), bytes.Repeat([]byte{byte(m.number)}, m.size-4)...)
}

func numberOf(m *engine.Message) int { return int(binary.BigEndian.Uint32(m.Payload)) }

// A subscription is what the tests expect of one.
type subscription struct {
	spec    engine.Spec
	queue   uint64
	members []*member // none once it has ended
	copies  map[int]*progress

	// A delivery on its way to a member that leaves is requeued unseen, so the
	// order of first deliveries is judged only outside such spells.
	leaving     bool
	orderedFrom int
}

// progress is how far one subscription has come with one message.
type progress struct {
	delivered, inFlight, done bool
	failures                  uint16
}

// every selects the messages whose number is a multiple of it.
type every int

func (n every) Selects(_ int, m *engine.Message) bool { return picks(n, numberOf(m)) }
func (n every) String() string                        { return fmt.Sprint(int(n)) }

func compileEvery(text string) (engine.Selector, error) {
	n, err := strconv.Atoi(text)
	return every(n), err
}

func picks(selector engine.Selector, number int) bool {
	return selector == nil || number%int(selector.(every)) == 0
}

func (s *subscription) wants(m *message) bool {
	if len(s.members) == 0 || s.members[0].Options().NoLocal && s.members[0].client == m.from ||
		s.spec.NoLocal && s.spec.Key.Owner == m.from.id {
		return false
	}
	prefix, wild := strings.CutSuffix(s.spec.Filter, "#")
	return picks(s.spec.Selector, m.number) && (m.topic == prefix || wild && strings.HasPrefix(m.topic, prefix))
}

type member struct {
	*engine.Member
	client  *client
	sub     *subscription
	joining int // calls of Attach that are not yet in force
}

type delivery struct {
	*message
	member   *member
	replayed bool
	claim    engine.Claim
	hold     uint32 // if it was taken
}

// A client uses the engine as a protocol would, and checks each delivery.
type client struct {
	*world
	id         string
	host       *host
	persistent bool
	takes      bool                  // unshared deliveries, into holds
	consumes   bool                  // accepts by Consume
	spurns     func(number int) bool // says Unwanted from Deliver itself
	owner      uint64
	holds      uint32

	consumer  engine.Consumer
	members   []*member
	connected bool
	blocked   bool
	fillsIn   int // deliveries until its socket is full; 0 for never
	unsent    int // bytes that wait for its socket
	window    int
	ceiling   int // the widest window that another loop may have seen
	got       []delivery
	unacked   []delivery
	latest    map[stream]int
	evicted   error

	publisher engine.Publisher
	held      []*message // while paused
}

// A stream is a run of messages that must stay in order.
type stream struct {
	group *subscription // nil for all unshared subscriptions together
	from  *client
	qos   uint8
}

func (w *world) newClient(loop int, persistent bool, window int) *client {
	c := &client{
		world: w, id: fmt.Sprint("c", len(w.clients)), host: w.hosts[loop%len(w.hosts)],
		persistent: persistent, owner: w.store.NewID(), latest: map[stream]int{},
	}
	c.host.InitConsumer(&c.consumer, c.id, c)
	c.publisher = engine.Publisher{ClientID: c.id, Source: c, Consumer: &c.consumer}
	w.clients = append(w.clients, c)
	c.connect(window)
	return c
}

func (c *client) connect(window int) {
	c.connected, c.ceiling = true, 0
	c.setWindow(window)
	for _, m := range c.members {
		m.attach(m.Options())
	}
	c.setBlocked(false)
}

func (c *client) disconnect() {
	c.connected = false
	c.setBlocked(true)
	c.setWindow(0)
	for _, m := range c.members {
		m.Detach()
		m.sub.leaving = true
	}
	for len(c.unacked) > 0 {
		c.answer(0, engine.Released)
	}
	if !c.persistent {
		c.unsubscribeAll()
	}
}

func (c *client) Evict(cause error) {
	c.evicted = cause
	c.disconnect()
	c.setUnsent(0)
}

func (c *client) UnsentBytes() int { return c.unsent }

func (c *client) setUnsent(size int) {
	c.host.output += size - c.unsent
	c.unsent = size
	c.host.SetOutputBytes(c.host.output)
	c.host.Wake()
}

func (c *client) setWindow(window int) {
	c.host.Wake()
	c.consumer.Grant(window - c.window)
	c.window, c.ceiling = window, max(c.ceiling, window)
}

func (c *client) setBlocked(blocked bool) {
	c.host.Wake()
	c.blocked = blocked
	c.consumer.SetBlocked(blocked)
}

func (c *client) subscribe(filter string) *member {
	return c.join(engine.Spec{Key: engine.Key{Owner: c.id, Name: filter}, Filter: filter}, engine.MemberOptions{MaxQoS: 1})
}

func (c *client) share(filter string) *member {
	return c.join(engine.Spec{Key: engine.Key{Name: filter}, Filter: filter, Shared: true}, engine.MemberOptions{MaxQoS: 1})
}

func (c *client) join(spec engine.Spec, options engine.MemberOptions) *member {
	c.Helper()
	c.host.Wake()
	spec.Durable = c.persistent
	joined, err := c.consumer.Subscribe(spec, options)
	c.expect(err == nil, "%s cannot join %v: %v", c.id, spec.Key, err)
	i := slices.IndexFunc(c.subscriptions, func(s *subscription) bool {
		return s.spec.Key == spec.Key && s.spec.Volatile == spec.Volatile && len(s.members) > 0
	})
	if i < 0 {
		i, c.subscriptions = len(c.subscriptions), append(c.subscriptions, &subscription{spec: spec, copies: map[int]*progress{}})
	}
	m := &member{Member: joined, client: c, sub: c.subscriptions[i]}
	c.expect(joined.Queue() != 0 || !spec.Durable, "%v did not become durable", spec.Key)
	m.sub.members, m.sub.queue, c.members = append(m.sub.members, m), joined.Queue(), append(c.members, m)
	m.attach(options)
	return m
}

func (m *member) attach(options engine.MemberOptions) {
	m.joining++
	err := m.Attach(options, func() { m.joining-- })
	m.client.expect(err == nil, "%s cannot attach: %v", m.client.id, err)
}

func (m *member) leave() {
	m.client.host.Wake()
	m.Unsubscribe()
	same := func(other *member) bool { return other == m }
	m.sub.members, m.client.members = slices.DeleteFunc(m.sub.members, same), slices.DeleteFunc(m.client.members, same)
	m.sub.leaving = true
}

func (c *client) unsubscribeAll() {
	for len(c.members) > 0 {
		c.members[0].leave()
	}
}

func (c *client) Deliver(d *engine.Delivery) engine.Outcome {
	got := c.inspect(d)
	c.got = append(c.got, got)
	if d.Member.Options().Browses {
		return engine.Accepted
	}
	p := got.member.sub.copies[got.number]
	if c.fillsIn--; c.fillsIn == 0 {
		c.setBlocked(true)
	}
	if d.QoS == 0 {
		p.done = true
		return engine.Accepted
	}
	c.expect(len(c.unacked) < c.ceiling, "%s got message %d past its window of %d", c.id, got.number, c.ceiling)
	if c.spurns != nil && c.spurns(got.number) {
		p.failures++
		c.consumer.Grant(1)
		return engine.Unwanted
	}
	outcome := engine.Unsettled
	if c.takes && !d.Member.Shared() {
		c.holds++
		got.hold, p.done, outcome = c.holds, true, engine.Taken
		c.consumer.Take(d, c.owner, got.hold, 0)
	}
	p.inFlight, c.unacked = true, append(c.unacked, got)
	return outcome
}

// inspect fails on a delivery that should not have been made.
func (c *client) inspect(d *engine.Delivery) delivery {
	i := slices.IndexFunc(c.members, func(m *member) bool { return m.Member == d.Member })
	c.expect(i >= 0 && c.connected, "%s got a delivery after it left", c.id)
	c.expect(!c.blocked || d.Member.Shared(), "%s got a delivery while blocked", c.id)
	c.expect(len(d.Message.Payload) >= 4 && numberOf(d.Message) < len(c.messages), "%s got the payload %.8x", c.id, d.Message.Payload)
	m, s := c.messages[numberOf(d.Message)], c.members[i].sub
	c.expect(string(d.Message.Topic) == m.topic && bytes.Equal(d.Message.Payload, m.payload()), "message %d is damaged", m.number)
	qos := min(m.qos, d.Member.Options().MaxQoS)
	if d.Member.Options().SettlesAll {
		qos = max(qos, 1)
	}
	c.expect(d.QoS == qos, "message %d came at QoS %d", m.number, d.QoS)
	c.expect(picks(d.Member.Options().Selector, m.number), "%s got message %d against its selector", c.id, m.number)
	c.expect(m.notBefore <= c.now.UnixMilli(), "message %d came before its time", m.number)
	if d.Replayed() {
		s.copies[m.number] = &progress{delivered: true}
	}
	p := s.copies[m.number]
	c.expect(p != nil && !p.done && !p.inFlight, "%v delivered message %d in the state %+v", s.spec.Key, m.number, p)
	// The store keeps no count of failures.
	c.expect(d.Failures == p.failures || s.queue != 0 && d.Failures < p.failures, "message %d has %d failures of %d", m.number, d.Failures, p.failures)
	key, judged := stream{nil, m.from, m.qos}, !p.delivered && m.notBefore == 0
	if s.spec.Shared {
		key.group, judged = s, judged && !s.leaving && m.number >= s.orderedFrom
	}
	if p.delivered = true; judged {
		c.expect(m.number >= c.latest[key], "%v gave %s message %d after %d", s.spec.Key, c.id, m.number, c.latest[key])
		c.latest[key] = m.number
	}
	return delivery{message: m, member: c.members[i], replayed: d.Replayed(), claim: d.Claim()}
}

// answer settles the unacknowledged delivery with that index.
func (c *client) answer(i int, outcome engine.Outcome) {
	c.host.Wake()
	d := c.unacked[i]
	c.unacked = slices.Delete(c.unacked, i, i+1)
	p := d.member.sub.copies[d.number]
	p.inFlight, p.done = false, p.done || outcome == engine.Accepted || outcome == engine.Rejected
	if outcome == engine.Failed || outcome == engine.Unwanted {
		p.failures++
	}
	switch {
	case d.hold != 0:
		c.host.Journal().Release(c.owner, d.hold)
	case outcome == engine.Accepted && c.consumes:
		c.consumer.Consume(d.claim)
	default:
		c.consumer.Settle(d.claim.Receipt, outcome)
	}
	c.consumer.Grant(1)
}

func (c *client) numbers() (numbers []int) {
	for _, d := range c.got {
		numbers = append(numbers, d.number)
	}
	return numbers
}

func (c *client) publish(count int, topic string, qos uint8) {
	for range count {
		c.send(message{topic: topic, qos: qos, size: 16})
	}
}

func (c *client) send(m message) *message {
	c.host.Wake()
	m.number, m.from, m.status = len(c.messages), c, engine.Paused
	c.messages, c.held = append(c.messages, &m), append(c.held, &m)
	if len(c.held) == 1 {
		c.Resume()
	}
	return &m
}

func (c *client) Resume() {
	for len(c.held) > 0 && c.offer(c.held[0]) != engine.Paused {
		c.held = c.held[1:]
	}
}

func (c *client) offer(m *message) engine.Status {
	// Deliveries may come before Publish returns.
	var recipients []*subscription
	durable := m.retain
	for _, s := range c.subscriptions {
		if s.wants(m) {
			recipients, s.copies[m.number], durable = append(recipients, s), new(progress), durable || s.queue != 0
		}
	}
	borrowed := &engine.Message{
		Topic: []byte(m.topic), Payload: m.payload(), QoS: m.qos, Retain: m.retain, ExpiresAt: m.expiresAt, NotBefore: m.notBefore,
	}
	m.status, m.ticket = c.host.Publish(&c.publisher, borrowed)
	clear(borrowed.Topic)
	clear(borrowed.Payload)
	if m.status == engine.Routed || m.status == engine.Unmatched {
		c.expect(m.status == engine.Routed || recipients == nil, "message %d is unmatched", m.number)
		c.expect((m.ticket != 0) == (durable && m.qos > 0), "message %d has ticket %d", m.number, m.ticket)
		return m.status
	}
	for _, s := range recipients {
		c.expect(!s.copies[m.number].delivered, "message %d was delivered, but not admitted", m.number)
		delete(s.copies, m.number)
	}
	return m.status
}
