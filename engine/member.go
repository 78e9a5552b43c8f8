package engine

import "sync/atomic"

// MemberOptions are one consumer's choices for one subscription.
type MemberOptions struct {
	// Tag is for the protocol.
	Tag    uint32
	MaxQoS uint8
	// NoLocal keeps a client's own messages out of an unshared subscription.
	NoLocal bool

	// The rest is for members of shared subscriptions, and fixed by the first Attach.

	// SettlesAll makes QoS 0 messages take credit and await an outcome too.
	SettlesAll bool
	// Browses sends copies of what is ready, and consumes nothing.
	Browses bool
	// Selector leaves the messages that it does not pick to other members.
	Selector Selector
}

// A Member is a consumer's share in a subscription. It keeps the subscription
// alive until Unsubscribe, and gets messages while it is attached.
type Member struct {
	sub      *subscription
	consumer *Consumer

	// The consumer's loop.
	options  MemberOptions
	attached bool
	remote   bool   // it is a proxy's
	pins     bool   // counted in group.pinners
	epoch    uint32 // counts attachments, to tell a delivery meant for an earlier one
	place    int32  // in consumer.members

	wanted atomic.Bool // any loop: parked, and to be told of room

	inbox *subscription // the consumer's loop; nil unless other nodes lend to it
	seat  seat          // the subscription's loop
}

// Options returns the member's current options.
func (m *Member) Options() MemberOptions { return m.options }

// Shared reports whether the subscription may have other members.
func (m *Member) Shared() bool { return m.sub.group != nil }

// Is reports whether m, from a Delivery or a Receipt, stands for a member from Subscribe.
func (m *Member) Is(subscribed *Member) bool {
	p := m.sub.part
	return m == subscribed || p != nil && p.inbox != nil && p.inbox.of == subscribed
}

// Queue identifies a durable subscription for Restore, and is 0 for any other.
func (m *Member) Queue() uint64 { return m.sub.durableQueue() }

// Ended reports that the subscription was deleted or idled out while the
// member was detached. All that is left to do is Unsubscribe.
func (m *Member) Ended() bool { return m.sub.ended.Load() }

// Spec describes the member's subscription as it is now.
func (m *Member) Spec() Spec {
	defer m.sub.lock()()
	return m.sub.spec()
}

// Admits checks a repeated request for the subscription, as Subscribe would.
func (m *Member) Admits(spec Spec) error {
	defer m.sub.lock()()
	return m.sub.admits(spec)
}

// Attach starts deliveries, or gives an attached member new options. It calls
// inForce, perhaps before it returns, once the subscription's owner knows
// and, in a cluster, every other node.
// Or it fails, with ErrNotFound if Ended, ErrExclusive or ErrNoMajority, and the member
// stays as it was. What it writes to the store is durable with the next Ticket.
func (m *Member) Attach(options MemberOptions, inForce func()) error {
	s, c := m.sub, m.consumer
	if !m.attached {
		if err := c.loop.arrive(m); err != nil {
			return err
		}
	}
	m.options = options
	if !m.attached {
		m.attached = true
		m.place = int32(len(c.members))
		c.members = append(c.members, m)
		if s.loop != c.loop {
			c.remoteGroups++
			c.publishRoom()
		}
		if s.group == nil && s.replay != nil {
			c.replays = append(c.replays, s)
		}
	}
	mirror := s.mirror()
	if mirror == nil || m.remote {
		m.takeSeat(inForce)
		return nil
	}
	unlock := s.lock()
	c.loop.tell(s)
	ticket, epoch := mirror.ticket, m.epoch
	unlock()
	if s.group == nil { // which no other node can have taken
		m.takeSeat(func() { m.whenInForce(ticket, inForce) })
		return nil
	}
	m.whenInForce(ticket, func() {
		// A later command that is pending keeps the mirror from noticing a refusal.
		if m.attached && m.epoch == epoch && s.group.exclusive && c.loop.Leased() && c.loop.catalog.Record(mirror.queue).Here&Attached == 0 {
			c.sink.Evict(ErrConflict)
		}
		if m.attached && m.epoch == epoch {
			m.takeSeat(inForce)
		} else {
			inForce()
		}
	})
	return nil
}

// takeSeat starts the deliveries to a member that is attached.
func (m *Member) takeSeat(inForce func()) {
	s, c, options := m.sub, m.consumer, m.options
	if s.part != nil {
		version, here := m.advertise(), inForce
		inForce = func() { c.loop.whenConfirmed(version, here) }
	}
	if s.group == nil {
		m.seat.choose(options, s.terms().QoS)
		s.updatePresence()
		s.reschedule()
		if s.feed != nil {
			s.markDue()
		}
		inForce()
		return
	}
	epoch, joined := m.epoch, c.loop.nextJoin()
	c.loop.call(s.loop, func() {
		s.seatMember(m, options, epoch, joined)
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
	if c.loop.depart(m); m.inbox != nil {
		m.closeInbox()
	}
	if s.loop != c.loop {
		c.remoteGroups--
	}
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
	s.updatePresence()
	s.reschedule()
	s.markDue()
}

// Replay sends an attached, unshared member the retained messages again.
func (m *Member) Replay() {
	s, c := m.sub, m.consumer
	retained := &c.loop.engine.retained
	retained.mu.Lock()
	fresh := retained.newReplay(s.filter)
	retained.mu.Unlock()
	switch {
	case fresh == nil:
		s.endReplay()
		return
	case s.replay == nil:
		c.replays = append(c.replays, s)
	case s.replay.next.slab != nil:
		c.loop.release(s.replay.next)
	}
	s.replay = fresh
	c.markDue()
}
