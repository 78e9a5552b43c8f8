package engine

import "slices"

type pendingDrain struct {
	member *Member
	done   func()
}

// Drain calls done once an attached member of a shared subscription has been
// sent all that it has credit for, of all the messages accepted before this
// call, on disk too. No delivery is on its way while done runs, so done may
// take back the unused credit. It is called even if the member is detached.
func (m *Member) Drain(done func()) {
	if ticket := m.awaitedTicket(); ticket != 0 { // it has no seat yet
		l := m.consumer.loop
		l.forceWaiters = append(l.forceWaiters, forceWaiter{m, ticket, func() { m.drainEverywhere(done) }})
		return
	}
	m.drainEverywhere(done)
}

func (m *Member) drainEverywhere(done func()) {
	if m.inbox != nil {
		m.drainPeers(func() { m.drainHere(done) })
		return
	}
	m.drainHere(done)
}

func (m *Member) drainHere(done func()) {
	s, l := m.sub, m.sub.loop
	m.consumer.publishRoom()
	watch := func() {
		s.group.drains = append(s.group.drains, pendingDrain{m, done})
		s.unpark(m)
	}
	m.consumer.loop.call(l, func() {
		l.afterAllMail(func() {
			if s.feed == nil {
				watch()
				return
			}
			l.AwaitCommit(l.journal.Ticket(), commitFunc(watch))
		})
	})
}

// finishDrains follows a dispatch and a refill.
func (s *subscription) finishDrains() {
	var finished []pendingDrain
	s.group.drains = slices.DeleteFunc(s.group.drains, func(d pendingDrain) bool {
		done := s.drained(d.member)
		if done {
			finished = append(finished, d)
		}
		return done
	})
	for _, d := range finished {
		member, home := d.member, d.member.consumer.loop
		member.seat.held = true
		s.group.park(member)
		s.loop.call(home, func() {
			d.done()
			home.call(s.loop, func() {
				member.seat.held = false
				s.unpark(member)
			})
		})
	}
}

func (s *subscription) drained(member *Member) bool {
	c, f := member.consumer, s.feed
	switch {
	case member.seat.place == 0 || s.closed.Load():
		return true
	case member.seat.held:
		return false
	case !s.group.isOpen(member):
		// Out of credit, unless it only waits for its socket or its mail.
		return !c.blocked.Load() && c.transit.Load() == 0 && member.wanted.Load()
	case s.replay != nil:
		return false
	}
	// A dry feed that is not due again is full of messages for other members.
	return f == nil || !s.draws() || !f.behind || f.dry() && !s.due && !f.settlingIn
}
