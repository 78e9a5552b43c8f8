package engine

import "math"

// settle ends an entry's flight.
func (s *subscription) settle(member *Member, position uint64, outcome Outcome) {
	e, _ := s.backlog.At(position)
	if e.marks&markHoldsKey != 0 {
		s.releaseKey(e)
	}
	if outcome == Accepted && e.marks == 0 && e.kind == inMemory && s.feed == nil {
		s.remove(position, e.ref) // the usual case, which has no more to it
		return
	}
	if e.kind.lent() {
		s.giveBack(position, outcome)
		return
	}
	if outcome == Unwanted && s.loop.expired(e.open(new(Message))) {
		outcome = Expired // which is why JMS clients turn a message down
	}
	switch {
	case e.marks&markCopy != 0:
		s.settleCopy(member, position, outcome)
	case outcome == Accepted:
		s.loop.forget(s, e.id, e.kind)
		s.finish(position, e)
	case outcome == Taken || e.kind == browsed:
		if s.finish(position, e); s.feed != nil && position < s.feed.suspect && member.remote {
			s.doubt()
		}
	case outcome == Unwanted && (s.group == nil || s.group.exclusive && s.feed == nil):
		s.discard(position, DropRejected) // nobody else will ever come
	case outcome.returns():
		s.takeBack(member, position, e, outcome)
	default:
		s.discard(position, outcome.dropReason())
	}
}

// finish removes an entry that the store has been told of.
func (s *subscription) finish(position uint64, e *entry) {
	s.remove(position, e.ref)
	if s.feed != nil {
		s.markDue()
	}
}

// countAttempt reports whether the entry has had all the deliveries that it may.
func (s *subscription) countAttempt(e *entry, outcome Outcome) (spent bool) {
	if outcome != Failed && outcome != Unwanted {
		return false
	}
	if e.failures < math.MaxUint16 {
		e.failures++
	}
	limit := s.maxDeliveries()
	return limit > 0 && int64(e.failures) >= min(limit, math.MaxUint16)
}

func (s *subscription) takeBack(member *Member, position uint64, e *entry, outcome Outcome) {
	if s.countAttempt(e, outcome) {
		s.discard(position, DropRedeliveryLimit)
		return
	}
	g := s.group
	if g != nil && (outcome == Unwanted || outcome == Forbidden) {
		s.refuse(member, e.id)
	}
	if outcome == Forbidden && (g == nil || g.exclusive && !s.named() || s.feed == nil && g.picky > 0 && g.refusedByAll(e.id)) {
		s.loop.forget(s, e.id, e.kind)
		s.finish(position, e)
		return
	}
	s.requeue(position, e)
}

// requeue puts an entry that was in flight back in its place.
func (s *subscription) requeue(position uint64, e *entry) {
	if s.closed.Load() {
		s.bequeath(position)
		return
	}
	s.loop.stats.Requeued++
	if s.discards.Load() {
		s.loop.poke(s) // it could not be discarded while it was in flight
	}
	if e.marks&markMovable != 0 && !s.connected() {
		s.lookAgain()
	}
	switch f := s.feed; {
	case f != nil && (f.stillOut[e.id] || !s.draws()) && f.letGo(e):
		// The restarted feed has yet to reach it, and will bring it in its order.
		delete(f.stillOut, e.id)
		s.finish(position, e)
	case f != nil && s.part != nil && e.kind != inQueue:
		s.store(position, e)
	default:
		s.makeReady(position)
	}
}
