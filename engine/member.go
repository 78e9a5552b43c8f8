package engine

import (
	"errors"
	"sync/atomic"
)

// The reasons for which Subscribe refuses.
var (
	ErrFilterMismatch = errors.New("a shared subscription of that name has another topic filter")
	ErrStoreFull      = errors.New("the store is full")
	ErrMemoryFull     = errors.New("the memory budget is used up")
)

// A Spec says which subscription to create or join.
type Spec struct {
	Key    Key
	Filter string
	Shared bool
	// Durable makes the subscription durable, if it is not yet.
	Durable bool
	// Replay sends the retained messages, if the subscription is new.
	Replay bool
}

// MemberOptions are one consumer's choices for one subscription.
type MemberOptions struct {
	// Tag is for the protocol.
	Tag    uint32
	MaxQoS uint8
	// NoLocal keeps a client's own messages out of an unshared subscription.
	NoLocal bool
}

// A Member is a consumer's share in a subscription. It keeps the subscription
// alive until Unsubscribe, and gets messages while it is attached.
type Member struct {
	sub      *subscription
	consumer *Consumer

	// The consumer's loop.
	options  MemberOptions
	attached bool
	epoch    uint32 // counts attachments, to tell a delivery meant for an earlier one
	place    int32  // in consumer.members

	// The subscription's loop.
	seat struct {
		maxQoS uint8
		epoch  uint32
		place  int32 // in group.members plus one, or 0
	}

	wanted atomic.Bool // parked, and to be told of room
}

// Options returns the member's current options.
func (m *Member) Options() MemberOptions { return m.options }

// Shared reports whether the subscription may have other members.
func (m *Member) Shared() bool { return m.sub.group != nil }

// Queue identifies a durable subscription for Restore, and is 0 for any other.
func (m *Member) Queue() uint64 { return m.sub.queue.Load() }

// Subscribe creates or joins a subscription; the member is not yet attached.
// What it writes to the store is durable with the next Ticket after Attach.
func (c *Consumer) Subscribe(spec Spec, options MemberOptions) (*Member, error) {
	l, e := c.loop, c.loop.engine
	if !spec.Shared {
		s, err := l.create(spec)
		if err != nil {
			return nil, err
		}
		return c.join(s, options), nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.shared[spec.Key]
	switch {
	case s == nil:
		var err error
		if s, err = l.create(spec); err != nil {
			return nil, err
		}
		e.shared[spec.Key] = s
	case s.filter != spec.Filter:
		return nil, ErrFilterMismatch
	case spec.Durable && s.queue.Load() == 0:
		if e.options.Store.Full() {
			return nil, ErrStoreFull
		}
		l.createQueue(s)
	}
	return c.join(s, options), nil
}

func (l *Loop) newSubscription(spec Spec) *subscription {
	s := &subscription{loop: l, key: spec.Key, filter: spec.Filter}
	if spec.Shared {
		s.group = new(group)
	}
	l.engine.stateBytes.Add(s.cost())
	l.stats.Subscriptions++
	return s
}

func (l *Loop) create(spec Spec) (*subscription, error) {
	switch {
	case l.engine.stateFull():
		return nil, ErrMemoryFull
	case spec.Durable && l.engine.options.Store.Full():
		return nil, ErrStoreFull
	}
	s := l.newSubscription(spec)
	if spec.Durable {
		l.createQueue(s)
		s.openFeed()
	}
	if !spec.Replay {
		l.engine.routes.Insert(s.filter, s)
		return s, nil
	}
	// Under one lock, each retained message is either replayed or routed live.
	retained := &l.engine.retained
	retained.mu.Lock()
	defer retained.mu.Unlock()
	l.engine.routes.Insert(s.filter, s)
	s.replay = retained.newReplay(s.filter)
	return s, nil
}

// join needs Engine.mu if s is shared.
func (c *Consumer) join(s *subscription, options MemberOptions) *Member {
	member := &s.sole
	if s.group != nil {
		member = new(Member)
		s.group.sharers++
	}
	member.sub, member.consumer, member.options = s, c, options
	return member
}

// Attach starts deliveries, or gives an attached member new options. It calls
// inForce, perhaps before it returns, once the subscription's owner knows.
func (m *Member) Attach(options MemberOptions, inForce func()) {
	s, c := m.sub, m.consumer
	m.options = options
	if !m.attached {
		m.attached = true
		m.place = int32(len(c.members))
		c.members = append(c.members, m)
		if s.group == nil && s.replay != nil {
			c.replays = append(c.replays, s)
		}
	}
	if s.group == nil {
		m.seat.maxQoS = options.MaxQoS
		s.reschedule()
		if s.feed != nil {
			s.markDue()
		}
		inForce()
		return
	}
	epoch := m.epoch
	c.loop.call(s.loop, func() {
		s.seatMember(m, options.MaxQoS, epoch)
		s.whenSettledIn(func() { s.loop.call(c.loop, inForce) })
	})
}

// Detach stops deliveries. Those in flight must still be settled.
func (m *Member) Detach() {
	s, c := m.sub, m.consumer
	if !m.attached {
		return
	}
	m.attached = false
	m.epoch++
	last := len(c.members) - 1
	c.members[m.place] = c.members[last]
	c.members[m.place].place = m.place
	c.members[last] = nil
	c.members = c.members[:last]
	if s.group != nil {
		c.loop.call(s.loop, func() { s.unseatMember(m) })
		return
	}
	c.dropReplay(s)
	s.reschedule()
	s.markDue()
}

// Unsubscribe gives up the member's share. The last one ends the subscription,
// and reports whether that wrote to the store.
func (m *Member) Unsubscribe() (stored bool) {
	m.Detach()
	s, l := m.sub, m.consumer.loop
	if s.group != nil {
		l.engine.mu.Lock()
		s.group.sharers--
		last := s.group.sharers == 0
		if last {
			delete(l.engine.shared, s.key)
		}
		l.engine.mu.Unlock()
		if !last {
			return false
		}
	}
	return l.end(s)
}

func (l *Loop) end(s *subscription) (stored bool) {
	l.engine.routes.Remove(s.filter, s)
	l.engine.stateBytes.Add(-s.cost())
	l.stats.Subscriptions--
	l.call(s.loop, s.close)
	queue := s.queue.Load()
	if queue != 0 {
		l.deleting[queue] = s
		l.journal.DeleteQueue(queue)
	}
	return queue != 0
}

// Replay sends an attached, unshared member the retained messages again.
func (m *Member) Replay() {
	s, c := m.sub, m.consumer
	s.endReplay()
	retained := &c.loop.engine.retained
	retained.mu.Lock()
	s.replay = retained.newReplay(s.filter)
	retained.mu.Unlock()
	if s.replay != nil {
		c.replays = append(c.replays, s)
		c.markDue()
	}
}
