package engine

import (
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/ring"
)

// A Key names a subscription: a client ID or a shared namespace, and a name
// within it.
type Key struct{ Owner, Name string }

// A subscription is a filter, a backlog and the members that consume it.
type subscription struct {
	// Read by every loop.
	loop     *Loop
	queue    atomic.Uint64 // in the store; 0 while not durable
	full     atomic.Bool
	refuses  atomic.Bool // while full, publishers are refused and not paused
	discards atomic.Bool // its oldest messages make way for new ones
	ended    atomic.Bool // it is out of the routes, and nobody can join
	group    *group      // nil if unshared
	sieve    *sieve      // nil if the filter alone decides
	part     *part       // nil on a single node

	// The owner's alone.
	due        bool // in loop.dueSubscriptions
	backed     bool // in loop.backed
	unattended bool // it is not durable, and yet lasts without members
	expiring   bool // an entry may have a deadline
	starved    bool // counted in the consumer's starved
	place      int32
	generation uint32 // tells it from others that had the slot
	offered    uint64
	sole       Member // the member of an unshared subscription
	replay     *replay
	feed       *feed // nil while not durable
	backlog    ring.Backlog[entry]
	bytes      int
	limit      int32         // of messages, while not durable
	high       int32         // the longest that the backlog has been
	failing    int32         // entries that are casualties
	slot       int32         // in loop.all, or -1 if it is hidden
	movedAt    time.Duration // on the loop's clock: when an entry last left, or the first came
	stall      *stall
	delays     *delays // nil unless an entry is delayed
	care       *care   // nil until it is needed

	contract atomic.Pointer[contract] // nil without terms
	presence atomic.Uint32
	closed   atomic.Bool   // it has ended, and its owner has heard
	chosenAt atomic.Uint64 // Engine.choices
	refusals atomic.Uint64
	waiting  atomic.Uint32 // wantsRetry and the like, set by the loops of paused publishers
	stuck    atomic.Bool
	poked    atomic.Bool
	drops    atomic.Pointer[dropCounts]
	filter   string
	key      Key
}

// offer takes a message that is not in the store.
func (s *subscription) offer(m *Message) {
	l := s.loop
	s.offered++
	if s.passesOn(m) {
		// The commonest case of all needs neither a copy nor an entry.
		if outcome := s.sole.consumer.deliver(&s.sole, m); outcome != Accepted && outcome != Forbidden {
			l.lose(s, m, outcome.dropReason())
		}
		return
	}
	switch {
	case s.stub():
	case s.closed.Load():
		s.orphan(m, entry{})
	case m.QoS == 0 && s.crowded():
		l.lose(s, m, DropQueueFull)
	case s.queue.Load() != 0 && s.part != nil:
		s.append(l, m)
	case s.queue.Load() != 0:
		s.becomeDurable()
		s.accept(m, &entry{id: s.hold(m), kind: inHold})
	default:
		l.arrivals++
		if s.accept(m, &entry{id: l.arrivals}); s.discards.Load() {
			s.discardOldest()
		}
	}
}

// passesOn reports whether offer would hand m straight to the sole member.
func (s *subscription) passesOn(m *Message) bool {
	c := s.sole.consumer
	return m.QoS == 0 && c != nil && c.idle() && s.sole.attached && m.NotBefore == 0
}

// crowded leaves room for paused publishers, whom a flood of QoS 0 messages
// would otherwise keep out for good.
func (s *subscription) crowded() bool {
	return s.full.Load() || s.holdsPublishers() && s.above(2)
}

// above reports whether the backlog has reached that fraction of its limit.
func (s *subscription) above(divisor int) bool {
	return s.backlog.Len()*divisor >= int(s.limit) || s.bytes*divisor >= s.loop.engine.options.MaxQueuedBytes
}

// turnsAway reports that s is full, and has no use for publishers that wait.
// Any loop may call it.
func (s *subscription) turnsAway() bool {
	if s.queue.Load() == 0 {
		return s.refuses.Load()
	}
	c := s.contract.Load()
	return c != nil && c.Overflow != DiscardOld && c.excess() >= 0
}

// accept delivers m at once if nothing is ahead of it, and else queues it.
func (s *subscription) accept(m *Message, e *entry) {
	s.expiring = s.expiring || m.ExpiresAt != 0
	e.marks = m.marks()
	if m.NotBefore != 0 && m.NotBefore > s.loop.nowMilli() {
		s.delay(m, *e)
		return
	}
	if g := s.group; g != nil && (g.lanes != nil || m.Delivery == All) {
		if e.ref = s.loop.share(m); !s.sendKeyed(m, e) {
			s.line(s.push(e, ring.Assigned), m)
		}
		return
	}
	var member *Member
	if s.nothingAhead() && !s.loop.expired(m) {
		member = s.reserve(m)
	}
	e.ref = s.loop.share(m)
	if member != nil {
		s.send(member, s.push(e, ring.InFlight), e, m)
		return
	}
	s.push(e, ring.Ready)
	if s.group != nil || s.backlog.ReadyLen() == 1 {
		s.reschedule()
	}
}

func (s *subscription) nothingAhead() bool {
	if s.group == nil {
		return s.sole.attached && s.sole.consumer.idle()
	}
	return s.backlog.ReadyLen() == 0 && s.replay == nil && s.group.picky == 0
}

func (s *subscription) push(e *entry, state ring.State) uint64 {
	position := s.backlog.Push(*e, state)
	s.bytes += int(e.size)
	s.loop.stats.Queued++
	s.loop.messageBytes += entryOverhead
	if s.backlog.Len() == 1 {
		s.movedAt = s.loop.clock
	}
	s.high = max(s.high, int32(s.backlog.Len()))
	if !s.backed {
		s.backed = true
		s.loop.backed = append(s.loop.backed, s)
	}
	if s.feed == nil && (s.loop.memoryTight || s.above(1)) {
		s.updateFull()
	}
	return position
}

// updateFull tells publishers whether a non-durable subscription has room. One
// that no eviction could empty must stay out of the budget's second half.
func (s *subscription) updateFull() {
	undrainable := s.unattended && !s.connected() || 2*s.delays.len() > s.backlog.Len()
	full := s.above(1)
	if s.discards.Load() {
		full = s.undiscardable() > int(s.limit)+undiscardableMax || s.bytes/2 > s.loop.engine.options.MaxQueuedBytes
	}
	full = s.feed == nil && !s.closed.Load() && (full || undrainable && s.loop.memoryTight && s.backlog.Len() > 0)
	if refuses := full && (undrainable || s.terms().Overflow == RejectNew); refuses != s.refuses.Load() {
		s.refuses.Store(refuses)
	}
	switch {
	case full == s.full.Load():
	case full:
		s.full.Store(true)
	default:
		s.admitAgain()
	}
	if s.part != nil && (s.part.stance.full != full || s.part.stance.refuses != s.refuses.Load()) {
		s.markDue() // other nodes hear once a turn
	}
}

// remove takes an entry out of memory, and leaves the store as it is.
func (s *subscription) remove(position uint64, r ref) {
	s.bytes -= int(r.size)
	s.backlog.Set(position, ring.Done)
	s.movedAt = s.loop.clock
	s.loop.stats.Queued--
	s.loop.messageBytes -= entryOverhead
	s.loop.release(r)
	if s.full.Load() {
		s.updateFull()
	}
}

func (s *subscription) admitAgain() {
	s.full.Store(false)
	if s.waiting.Load()&wantsRetry != 0 {
		s.waiting.And(^wantsRetry)
		s.loop.wakePublishers()
	}
}

// makeReady is for an entry that has waited or been in flight.
func (s *subscription) makeReady(position uint64) {
	if s.group != nil && s.group.keyed() {
		e, _ := s.backlog.At(position)
		s.lineUp(position, e.open(&s.loop.lined))
		return
	}
	s.offerToAll(position)
}

// offerToAll makes an entry ready for whichever member comes first.
func (s *subscription) offerToAll(position uint64) {
	s.backlog.Set(position, ring.Ready)
	if s.group != nil && s.group.picky > 0 {
		s.group.rescanFrom(position)
	}
	s.reschedule()
}

// reschedule follows any change in what s has ready.
func (s *subscription) reschedule() {
	if s.group != nil {
		s.markDue()
		return
	}
	if c := s.sole.consumer; c != nil { // one that was restored only to be ended has none
		c.rank(s)
		c.markDue()
	}
}

func (s *subscription) markDue() {
	if !s.due {
		s.due = true
		s.loop.dueSubscriptions = append(s.loop.dueSubscriptions, s)
	}
}

func (s *subscription) serve() {
	g := s.group
	if g != nil {
		s.dispatch()
	}
	if s.due = false; s.part != nil {
		s.readvertise()
	}
	if s.feed != nil {
		s.refill()
	}
	if g == nil {
		return
	}
	if len(g.drains) > 0 {
		s.finishDrains()
	}
	if s.replay != nil && s.replay.next.slab == nil && g.open > 0 {
		s.markDue() // the search for retained messages goes on
	}
}

// eachWaiting visits the entries that are not in flight, oldest first. f may
// remove or discard the one that it is given.
func (s *subscription) eachWaiting(f func(position uint64, e *entry, state ring.State)) {
	for position, e, state := s.backlog.Next(0); e != nil; position, e, state = s.backlog.Next(position + 1) {
		if state != ring.InFlight {
			f(position, e, state)
		}
	}
}

// removeIf takes out of memory the entries not in flight that f picks.
func (s *subscription) removeIf(f func(position uint64, e *entry) bool) {
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if f(position, e) {
			s.withdraw(position)
			s.remove(position, e.ref)
		}
	})
}

// withdraw takes an entry out of whatever it waits in, and leaves it in flight.
func (s *subscription) withdraw(position uint64) {
	switch e, state := s.backlog.At(position); state {
	case ring.Delayed:
		s.delays.forget(e)
	case ring.Assigned:
		s.group.lanes.dead++
		s.markDue()
	case ring.Done, ring.Ready, ring.InFlight:
	}
	s.backlog.Set(position, ring.InFlight)
}
