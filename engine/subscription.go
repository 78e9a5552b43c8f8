package engine

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/ring"
)

// A Key names a subscription: a client ID or a shared namespace, and a name
// within it.
type Key struct{ Owner, Name string }

// An entry is one message in one subscription's backlog. It owns a reference.
type entry struct {
	ref
	// The message's ID in the store, or its slot if held, or else its place in
	// the loop's arrivals. IDs and places order a consumer's subscriptions.
	id       uint64
	kind     entryKind
	failures uint16
}

type entryKind uint8

const (
	inMemory entryKind = iota
	inQueue            // in the store's queue
	inHold             // in a hold of the store: it arrived before the queue existed
	replayed           // a retained message, in memory only
	browsed            // a second reference, for a member that only looks
)

// A subscription is a filter, a backlog and the members that consume it.
type subscription struct {
	// Read by every loop.
	loop    *Loop
	queue   atomic.Uint64 // in the store; 0 while not durable
	full    atomic.Bool
	refuses atomic.Bool // while full, publishers are refused and not paused
	closed  atomic.Bool
	group   *group // nil if unshared
	sieve   *sieve // nil if the filter alone decides

	// The owner's alone.
	due        bool // in loop.dueSubscriptions
	backed     bool // in loop.backed
	unattended bool // it is not durable, and yet lasts without members
	expiring   bool // an entry may have a deadline
	starved    bool // counted in the consumer's starved
	place      int32
	sole       Member // the member of an unshared subscription
	replay     *replay
	feed       *feed // nil while not durable
	backlog    ring.Backlog[entry]
	bytes      int
	movedAt    time.Duration // on the loop's clock: when an entry last left, or the first came
	stall      *stall
	delays     *delays // nil unless an entry is delayed

	waiting atomic.Uint32 // waitingFlags, set by the loops of paused publishers
	stuck   atomic.Bool
	drops   atomic.Pointer[dropCounts]
	filter  string
	key     Key
}

// offer takes a message that is not in the store.
func (s *subscription) offer(m *Message) {
	l := s.loop
	if c := s.sole.consumer; m.QoS == 0 && c != nil && c.idle() && s.sole.attached && m.NotBefore == 0 {
		// The commonest case of all needs neither a copy nor an entry.
		if outcome := c.deliver(&s.sole, m); outcome != Accepted {
			s.countOutcome(outcome)
		}
		return
	}
	switch {
	case s.closed.Load():
		l.drop(s, DropDeleted, 1)
	case m.QoS == 0 && s.crowded():
		l.drop(s, DropQueueFull, 1)
	case s.queue.Load() != 0:
		s.becomeDurable()
		s.accept(m, entry{id: s.hold(m), kind: inHold})
	default:
		l.arrivals++
		s.accept(m, entry{id: l.arrivals})
	}
}

// crowded leaves room for paused publishers, whom a flood of QoS 0 messages
// would otherwise keep out for good.
func (s *subscription) crowded() bool {
	return s.full.Load() || s.holdsPublishers() && s.above(2)
}

// above reports whether the backlog has reached that fraction of its limit.
func (s *subscription) above(divisor int) bool {
	limits := &s.loop.engine.options
	return s.backlog.Len()*divisor >= limits.MaxQueuedMessages || s.bytes*divisor >= limits.MaxQueuedBytes
}

// accept delivers m at once if nothing is ahead of it, and else queues it.
func (s *subscription) accept(m *Message, e entry) {
	s.expiring = s.expiring || m.ExpiresAt != 0
	if m.NotBefore != 0 && m.NotBefore > s.loop.nowMilli() {
		s.delay(m, e)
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

func (s *subscription) push(e entry, state ring.State) uint64 {
	position := s.backlog.Push(e, state)
	s.bytes += int(e.size)
	s.loop.stats.Queued++
	s.loop.messageBytes += entryOverhead
	if s.backlog.Len() == 1 {
		s.movedAt = s.loop.clock
	}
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
	full := s.feed == nil && !s.closed.Load() && (s.above(1) || undrainable && s.loop.memoryTight && s.backlog.Len() > 0)
	if refuses := full && undrainable; refuses != s.refuses.Load() {
		s.refuses.Store(refuses)
	}
	switch {
	case full == s.full.Load():
	case full:
		s.full.Store(true)
	default:
		s.admitAgain()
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

// settle ends an entry's flight, or with no member drops one that never left.
func (s *subscription) settle(member *Member, position uint64, outcome Outcome) {
	e, _ := s.backlog.At(position)
	if outcome == Unwanted && s.loop.expired(e.open(new(Message))) {
		outcome = Expired // which is why JMS clients turn a message down
	}
	returns := outcome >= Released && outcome <= Unwanted
	switch {
	case outcome == Taken || e.kind == browsed:
	case outcome == Accepted:
		s.loop.forget(s, e.id, e.kind)
	case outcome == Unwanted && (s.group == nil || s.group.exclusive && s.feed == nil):
		s.loop.forget(s, e.id, e.kind)
		s.countOutcome(Rejected) // nobody else will ever come
	case returns && !s.closed.Load():
		s.requeue(member, position, e, outcome)
		return
	case returns && e.kind == inQueue:
		// The store counted it when the queue went.
	default:
		s.loop.forget(s, e.id, e.kind)
		s.countOutcome(outcome)
	}
	s.remove(position, e.ref)
	if s.feed != nil {
		s.markDue()
	}
}

func (s *subscription) requeue(member *Member, position uint64, e *entry, outcome Outcome) {
	if outcome != Released && e.failures < math.MaxUint16 {
		e.failures++
	}
	if outcome == Unwanted {
		s.refuse(member, e.id)
	}
	s.loop.stats.Requeued++
	if f := s.feed; f != nil && f.stillOut[e.id] && f.letGo(e) {
		// The restarted feed has yet to reach it, and will bring it in its order.
		delete(f.stillOut, e.id)
		s.remove(position, e.ref)
		s.markDue()
		return
	}
	s.makeReady(position)
}

func (s *subscription) makeReady(position uint64) {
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
	s.sole.consumer.rank(s)
	s.sole.consumer.markDue()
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
	s.due = false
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

// removeIf takes out of memory the entries not in flight that f picks.
func (s *subscription) removeIf(f func(position uint64, e *entry) bool) {
	for position, e, state := s.backlog.Next(0); e != nil; position, e, state = s.backlog.Next(position + 1) {
		if state != ring.InFlight && f(position, e) {
			if state == ring.Delayed {
				s.delays.forget(e)
			}
			s.remove(position, e.ref)
		}
	}
}

// close drops the backlog. Entries in flight stay until they are settled.
func (s *subscription) close() {
	l := s.loop
	s.closed.Store(true)
	s.endReplay()
	var lost int64
	s.removeIf(func(_ uint64, e *entry) bool {
		// The store counts what was in its queue.
		if e.kind != inQueue {
			l.forget(s, e.id, e.kind)
			lost++
		}
		return true
	})
	l.reportEnded(s, lost)
	s.admitAgain()
	if s.group == nil {
		s.sole.consumer.rank(s)
	}
	delete(l.feeds, s.queue.Load())
	if s.drops.Load() != nil {
		l.engine.dropping.Delete(s)
	}
}

func (l *Loop) reportEnded(s *subscription, backlog int64) {
	if backlog > 0 {
		l.stats.Dropped[DropDeleted] += uint64(backlog)
		l.engine.log.Info("subscription ended with a backlog",
			"owner", quietlog.Clip(s.key.Owner), "name", quietlog.Clip(s.key.Name), "messages", backlog)
	}
}
