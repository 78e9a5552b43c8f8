package engine

import (
	"time"

	"github.com/rotamq/rota/ring"
)

// An inbox is the state of a hidden subscription that holds what other nodes
// lend to one member. They each lend up to its window, so some messages may
// have to wait here; a member that stalls gives those back, unless it only browses.
type inbox struct {
	of     *Member
	advert *advert
	// As last advertised.
	window, epoch uint32
	stalled       bool
}

// queue is 0 unless the group is durable.
func (in *inbox) queue() uint64 { return in.of.sub.durableQueue() }

const (
	// bounceTime without movement makes a member give back what it has not been sent.
	bounceTime = 300 * time.Millisecond
	// unlimitedWindow is for a member that takes no credit.
	unlimitedWindow = 1024
)

// advertise tells other nodes of a member that has just attached, or of its
// new options, and returns the version that puts it in force.
func (m *Member) advertise() (version uint64) {
	s, c := m.sub, m.consumer
	cl := c.loop.cluster
	switch {
	case !s.spans():
		return s.part.since
	case m.remote || cl.Routing == LocalOnly && s.part.dispatch == RoundRobin && s.mirror() == nil:
		return 0
	case m.inbox == nil:
		spec := m.Spec()
		in := &inbox{of: m, advert: &advert{member: m, Advert: Advert{
			Kind: AdvertMember, Key: s.key, Filter: s.filter, Selector: selectorText(spec.Selector), QoSFilter: spec.QoSFilter,
			Terms: s.terms(), ClientID: c.clientID,
			Queue: s.durableQueue(), MemberSelector: selectorText(m.options.Selector), Browses: m.options.Browses,
		}}}
		m.inbox = c.openHidden(s.key, m.options, s.terms().QoS)
		m.inbox.part = &part{inbox: in}
		c.inboxes++
		c.loop.engine.ChargeState(subscriptionOverhead)
	}
	m.inbox.sole.options = m.options
	m.inbox.sole.seat.choose(m.options, s.terms().QoS)
	in := m.inbox.part.inbox
	in.window = in.capacity()
	cl.update(in.advert, func() { in.advert.MaxQoS, in.advert.Window = m.options.MaxQoS, in.window })
	return in.advert.ID
}

// closeInbox follows a Detach. The advert goes first, so that nothing is lent again.
func (m *Member) closeInbox() {
	s, c := m.inbox, m.consumer
	c.loop.cluster.withdraw(s.part.inbox.advert)
	m.inbox = nil
	c.inboxes--
	c.loop.engine.ChargeState(-subscriptionOverhead)
	s.bounce()
	s.closeHidden()
}

// capacity is the member's window as its protocol has it now.
func (in *inbox) capacity() uint32 {
	c, options := in.of.consumer, in.of.options
	credit := c.credit.Load() + c.freedCredit
	takesCredit := options.MaxQoS > 0 || options.SettlesAll
	switch in.stalled = in.stalled && (c.blocked.Load() || takesCredit && credit <= 0); {
	case in.stalled:
		return 0
	case c.loop.draining && in.of.sub.part.proxies.Load() > 0:
		return 0 // what is in flight when it is disconnected cannot all go to the others
	case !takesCredit:
		return unlimitedWindow
	}
	return uint32(min(max(credit+c.outstanding, 0), windowMax))
}

// advertiseWindows follows a change in the consumer's room. Only a large one is worth telling.
func (c *Consumer) advertiseWindows() {
	for _, m := range c.members {
		if m.inbox == nil {
			continue
		}
		in := m.inbox.part.inbox
		if window := in.capacity(); window > in.window || window < in.window/2 || window == 0 && in.window > 0 {
			in.tell(window)
		}
	}
}

func (in *inbox) tell(window uint32) {
	in.window = window
	in.of.consumer.loop.cluster.update(in.advert, func() { in.advert.Window, in.advert.Epoch = window, in.epoch })
}

// watchInbox is an inbox's tick.
func (s *subscription) watchInbox() {
	if in := s.part.inbox; s.backlog.ReadyLen() > 0 && s.loop.clock-s.movedAt >= bounceTime && !s.closed.Load() && !s.sole.options.Browses {
		in.stalled = true
		in.epoch++ // or one that is on its way could overtake those given back
		in.tell(0)
		s.bounce()
		s.reschedule()
	}
}

func (s *subscription) bounce() {
	s.eachWaiting(func(position uint64, _ *entry, _ ring.State) { s.giveBack(position, Released) })
}

// giveBack reports an entry's outcome to the node that lent it.
func (s *subscription) giveBack(position uint64, outcome Outcome) {
	e, _ := s.backlog.At(position)
	if e.kind == lentStored && outcome == Accepted && e.marks == 0 && s.loop.cluster.slots[e.key>>tokenBits].Load().gone.Load() {
		s.loop.forget(s, e.id, e.kind) // which the lender would have done
	}
	s.loop.returnLent(e.key, outcome)
	s.remove(position, e.ref)
}

func (l *Loop) returnLent(key uint32, outcome Outcome) {
	p := l.cluster.slots[key>>tokenBits].Load()
	if p.loop != l {
		l.post(p.loop, op{kind: opReturn, outcome: outcome, entry: entry{key: key}})
		return
	}
	if p.borrowed--; p.closed {
		p.freeSlot()
		return
	}
	if outcome.returns() {
		p.sendAdverts() // a member's leaving goes ahead of what it gives back
	}
	p.remote.Settle(key&(1<<tokenBits-1), outcome)
}

// Lend implements Remote.
func (p *Peer) Lend(lending Lending, m *Message) {
	l, member := p.loop, p.members[lending.Member]
	if member == nil || lending.Token >= 1<<tokenBits {
		p.remote.Settle(lending.Token, Released)
		return
	}
	p.borrowed++
	o := op{kind: opLend, member: member, epoch: lending.Epoch, position: lending.Member, entry: entry{
		ref: l.copyMessage(m), key: uint32(p.slot)<<tokenBits | lending.Token, failures: lending.Failures, kind: lent,
	}}
	if lending.Stored != 0 {
		o.entry.id, o.entry.kind = lending.Stored, lentStored
		o.entry.marks = markCopy*entryMarks(count(lending.Copy)) | markLast*entryMarks(count(lending.Last))
	}
	if there := member.consumer.loop; there != l {
		o.entry.home = false
		l.post(there, o)
		return
	}
	l.borrow(&o)
}

// borrow takes a lending on its member's loop, and the reference with it.
func (l *Loop) borrow(o *op) {
	s, e := o.member.inbox, o.entry
	if s == nil || s.part.inbox.advert.ID != o.position || s.part.inbox.epoch != o.epoch || e.kind == lentStored && s.part.inbox.queue() == 0 {
		l.release(e.ref)
		l.returnLent(e.key, Released)
		return
	}
	if l.arrivals++; e.kind == lent {
		e.id = l.arrivals
	}
	if s.push(&e, ring.Ready); s.backlog.ReadyLen() == 1 {
		s.reschedule()
	}
}
