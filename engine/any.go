package engine

// A message for Any goes to one subscription in all, and moves to another if
// that one loses its consumers or ends.

// noteChoice follows the routing to s of a message for Any.
func (l *Loop) noteChoice(s *subscription) {
	s.chosenAt.Store(l.engine.choices.Add(1))
	if s.group != nil || s.queue.Load() != 0 {
		l.poke(s) // it may outlive its consumers
		l.noteMovable(s)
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
	retain := m.Retain
	m.Retain = false // or every peer would match
	matches := s.loop.matchWithOptions("", m, s)
	if m.Retain = retain; len(matches) == 0 || matches[0].turnsAway() || matches[0].queue.Load() != 0 && !s.loop.Leased() {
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
	if l.expired(m) || !l.Leased() && kind.stored() {
		return noTaker
	}
	taker := s.takerFor(m)
	switch {
	case taker == nil:
		return noTaker
	case mayWait && taker.full.Load():
		if s.closed.Load() {
			taker.noteWaiting("") // the message cannot stay here for good
		}
		return takerFull
	}
	l.stats.Requeued++
	l.transfer(m, taker, kind.stored(), func(there *Loop) { there.forget(s, id, kind) })
	return passed
}

// transfer gives m to taker, and calls forget on the loop whose batch has that.
func (l *Loop) transfer(m *Message, taker *subscription, stored bool, forget func(there *Loop)) {
	l.noteChoice(taker)
	moving, there := l.copyMessage(m), taker.loop
	if moving.home = false; taker.queue.Load() != 0 {
		there = l
	}
	l.call(there, func() {
		taker.adopt(there, moving.open(new(Message)), stored)
		forget(there)
		there.release(moving)
	})
}

// adopt takes a message from another subscription, on its own loop unless it
// is durable. One that was stored stays so, as its publisher was promised.
func (s *subscription) adopt(l *Loop, m *Message, stored bool) {
	// If it has ended since it was matched, its last patrol waits for this turn.
	if s.queue.Load() != 0 && (l != s.loop || !s.closed.Load()) {
		s.append(l, m)
		return
	}
	l.arrivals++
	s.offered++
	e := entry{id: l.arrivals}
	if stored {
		if e.kind = onLoan; l.loanOwner.Load() == 0 {
			l.loanOwner.Store(l.engine.options.Store.NewID())
		}
		l.head = m.AppendHead(l.head[:0])
		l.journal.HoldNew(l.loanOwner.Load(), loanSlot(e.id), 0, l.head, m.Payload)
	}
	if s.closed.Load() {
		s.orphan(m, e)
	} else if s.accept(m, &e); s.discards.Load() {
		s.discardOldest()
	}
}
