package engine

import (
	"time"

	"github.com/rotamq/rota/ring"
)

// A standing is how good a subscription is for a message that goes to one in
// all. The larger is the better.
type standing uint32

const (
	hasRoom standing = 1 << iota
	hasConsumer
	keepsQoS // it would not lower the message to QoS 0
)

// updatePresence tells the other loops how the subscription is attended.
func (s *subscription) updatePresence() {
	var presence standing
	reliable := s.sole.options.MaxQoS > 0
	if g := s.group; g != nil {
		reliable = g.reliable > 0 || len(g.members) == 0
	}
	if reliable && s.terms().QoS != AtMostQoS0 {
		presence |= keepsQoS
	}
	if s.connected() {
		presence |= hasConsumer
	}
	before := standing(s.presence.Swap(uint32(presence)))
	switch {
	case presence == before:
	case s.connected():
		s.loop.engine.joins.Add(1) // after the store above, for lookForTakers
	case s.care != nil:
		s.care.lookedAt = 0
	}
}

func (s *subscription) standingFor(m *Message) standing {
	st := standing(s.presence.Load())
	if m.QoS == 0 {
		st |= keepsQoS
	}
	if !s.full.Load() && !s.turnsAway() {
		st |= hasRoom
	}
	return st
}

// matchWithOptions returns only the subscriptions that would take m, leaving
// out except, and for Any only the best of them that has waited longest.
func (l *Loop) matchWithOptions(clientID string, m *Message, except *subscription) []*subscription {
	e := l.engine
	// Before the match, so that whoever ends a subscription that it finds sees this.
	if m.marks() != 0 && !e.hasMarks.Load() {
		e.hasMarks.Store(true)
	}
	if m.Delivery == All {
		m.joins = e.joins.Load()
	}
	clear(l.narrowed)
	l.narrowed = l.narrowed[:0]
	var best standing
	for _, s := range l.matcher.Match(m.Topic) {
		if s == except || l.excludes(s, clientID, m) {
			continue
		}
		if m.Delivery != Any || len(l.narrowed) == 0 {
			l.narrowed, best = append(l.narrowed, s), s.standingFor(m)
		} else if st := s.standingFor(m); st > best || st == best && s.chosenAt.Load() < l.narrowed[0].chosenAt.Load() {
			l.narrowed[0], best = s, st
		}
	}
	return l.narrowed
}

// noteChoice follows the routing to s of a message for Any.
func (l *Loop) noteChoice(s *subscription) {
	s.chosenAt.Store(l.engine.choices.Add(1))
	if s.group != nil || s.queue.Load() != 0 {
		l.poke(s) // it may outlive its consumers
	}
}

// A passage is what came of trying to move a message.
type passage uint8

const (
	noTaker passage = iota
	passed
	takerFull
)

// takerFor finds a better home for a message of s, which has no consumer. Once
// s has ended, any other match is one.
func (s *subscription) takerFor(m *Message) *subscription {
	matches := s.loop.matchWithOptions("", m, s)
	if len(matches) == 0 || matches[0].turnsAway() {
		return nil
	}
	st := matches[0].standingFor(m)
	if !s.closed.Load() && (st&hasConsumer == 0 || st&keepsQoS < s.standingFor(m)&keepsQoS) {
		return nil
	}
	return matches[0]
}

// passOn moves a message to another subscription. It leaves the store in the
// batch in which it enters again, and the caller removes any entry for it.
func (s *subscription) passOn(m *Message, id uint64, kind entryKind, mayWait bool) passage {
	l := s.loop
	if l.expired(m) {
		return noTaker
	}
	taker := s.takerFor(m)
	switch {
	case taker == nil:
		return noTaker
	case mayWait && taker.full.Load():
		return takerFull
	}
	l.stats.Requeued++
	l.noteChoice(taker)
	moving := l.copyMessage(m)
	moving.home = false
	arrive := func(there *Loop) {
		taker.adopt(there, moving.open(new(Message)), kind.stored())
		there.forget(s, id, kind)
		there.release(moving)
	}
	if taker.queue.Load() != 0 {
		arrive(l)
	} else {
		l.call(taker.loop, func() { arrive(taker.loop) })
	}
	return passed
}

// adopt takes a message from another subscription, on its own loop unless it
// is durable. One that was stored stays so, as its publisher was promised.
func (s *subscription) adopt(l *Loop, m *Message, stored bool) {
	l.head = m.AppendHead(l.head[:0])
	switch queue := s.queue.Load(); {
	case queue != 0 && !s.closed.Load():
		l.journal.Append([]uint64{queue}, m.ExpiresAt, uint8(m.marks()), l.head, m.Payload)
		return
	case s.loop != l:
		l.route("", m, l.match("", m), admitted) // it has just ended
		return
	}
	l.arrivals++
	s.offered++
	e := entry{id: l.arrivals}
	if stored {
		if e.kind = onLoan; l.loanOwner == 0 {
			l.loanOwner = l.engine.options.Store.NewID()
		}
		l.journal.HoldNew(l.loanOwner, loanSlot(e.id), 0, l.head, m.Payload)
	}
	if s.closed.Load() {
		s.orphan(m, e)
	} else {
		s.acceptInMemory(m, e)
	}
}

// loanSlotBit tells a loan from the holds of protocols.
const loanSlotBit = 1 << 31

func loanSlot(id uint64) uint32 { return uint32(id) | loanSlotBit }

// A lostLoan is the holds of a loop that crashed, whose messages are routed anew.
type lostLoan struct {
	loop  *Loop
	owner uint64
	slots []uint32
}

// next recalls one at a time, since their sizes are not known.
func (loan *lostLoan) next() {
	if len(loan.slots) == 0 {
		loan.loop.SetRecaller(loan.owner, nil)
		return
	}
	loan.loop.journal.Recall(loan.owner, loan.slots[0])
	loan.slots = loan.slots[1:]
}

// Recalled implements Recaller.
func (loan *lostLoan) Recalled(slot uint32, m *Message) {
	l := loan.loop
	if m != nil {
		if matches := l.match("", m); len(matches) > 0 {
			l.route("", m, matches, admitted)
		} else {
			l.lose(nil, m, DropDeleted)
		}
	}
	l.journal.Release(loan.owner, slot)
	loan.next()
}

// strandedTopicsMax is how many topics of messages that found no taker are
// remembered, so that looking again need not read the disk.
const strandedTopicsMax = 16

// lookAgain says that s may have movable messages that were not yet looked at.
func (s *subscription) lookAgain() {
	s.watch()
	s.care.movable, s.care.unseen, s.care.lookedAt = true, true, 0
}

// lookForTakers moves what it can out of a subscription without a consumer, if
// any consumer has come since it last tried.
func (s *subscription) lookForTakers() {
	l, c := s.loop, s.care
	joins := l.engine.joins.Load()
	if s.connected() || c.lookedAt == joins || l.clock < c.restUntil || s.feed != nil && len(s.feed.patrols) > 0 {
		return
	}
	if c.lookedAt = joins; !c.unseen && len(c.stranded) <= strandedTopicsMax && !s.mayHaveTaker() {
		return
	}
	c.unseen, c.stranded = false, nil
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.marks&markMovable != 0 && e.kind != inQueue && s.tryToMove(e.open(&l.buried), e.id, e.kind) == passed {
			s.withdraw(position)
			s.remove(position, e.ref)
		}
	})
	if s.feed != nil {
		s.patrolOnce(errandMove)
	} else {
		s.doneLooking(0)
	}
}

func (s *subscription) mayHaveTaker() bool {
	for topic := range s.care.stranded {
		for _, other := range s.loop.matcher.Match([]byte(topic)) {
			if standing(other.presence.Load())&hasConsumer != 0 {
				return true
			}
		}
	}
	return false
}

func (s *subscription) tryToMove(m *Message, id uint64, kind entryKind) passage {
	c := s.care
	result := s.passOn(m, id, kind, true)
	switch {
	case result == takerFull && kind != inQueue:
		s.lookAgain()
	case result == noTaker && len(c.stranded) <= strandedTopicsMax:
		if c.stranded == nil {
			c.stranded = make(map[string]bool)
		}
		c.stranded[string(m.Topic)] = true
	}
	return result
}

// doneLooking rests for longer the more messages stayed, so that clients that
// come and go cannot keep the loop reading a backlog.
func (s *subscription) doneLooking(stayed int64) {
	c := s.care
	c.movable = c.unseen || len(c.stranded) > 0
	c.restUntil = s.loop.clock + time.Duration(stayed+int64(s.backlog.Len()))*restPerMessage
}

const restPerMessage = 10 * time.Microsecond
