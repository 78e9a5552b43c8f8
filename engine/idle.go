package engine

import "slices"

// arrive counts a consumer in.
func (l *Loop) arrive(m *Member) error {
	s, g := m.sub, m.sub.group
	defer s.lock()()
	switch {
	case s.ended.Load():
		return ErrNotFound
	case s.mirror() != nil && !m.remote && !l.Leased():
		return ErrNoMajority
	case g != nil && g.exclusive && s.attended():
		return ErrExclusive
	case g != nil:
		if g.attached++; s.part != nil && !m.remote {
			g.local = append(g.local, m)
		}
	}
	if c := s.contract.Load(); c != nil && !m.remote && c.idleSince.Swap(0) != 0 && s.mirror() == nil {
		l.define(s, s.queue.Load())
	}
	return nil
}

// depart counts a consumer out.
func (l *Loop) depart(m *Member) {
	s := m.sub
	defer s.lock()()
	if g := s.group; g != nil {
		g.attached--
		g.local = slices.DeleteFunc(g.local, func(other *Member) bool { return other == m })
	}
	if l.tell(s); l.runIdleClock(s) {
		l.define(s, s.queue.Load())
	}
}

// attended needs the lock.
func (s *subscription) attended() bool { return s.attendance()&Attached != 0 }

// runIdleClock starts or stops the clock as the terms and the consumers ask,
// and reports whether it did either. It needs the lock.
func (l *Loop) runIdleClock(s *subscription) (changed bool) {
	c := s.contract.Load()
	if c == nil || s.ended.Load() || s.mirror() != nil { // whose clock is the catalog's
		return false
	}
	if c.IdleExpiry <= 0 || s.attended() || s.declared() {
		return c.idleSince.Swap(0) != 0
	}
	changed = c.idleSince.CompareAndSwap(0, l.nowMilli())
	deadline := c.idleDeadline()
	l.call(s.loop, func() { s.loop.expireBy(deadline) })
	return changed
}

// idleDeadline is 0 while the clock does not run.
func (c *contract) idleDeadline() int64 {
	if c == nil || c.IdleExpiry <= 0 || c.idleSince.Load() == 0 {
		return 0
	}
	return c.idleSince.Load() + c.IdleExpiry*1000
}

func (l *Loop) expireBy(deadline int64) {
	if deadline != 0 && (l.expireAt == 0 || deadline < l.expireAt) {
		l.expireAt = deadline
	}
}

// mayIdleOut leaves it to a cluster's home, which looks again whenever it takes up an epoch. It needs the lock.
func (s *subscription) mayIdleOut() bool {
	m := s.mirror()
	return m == nil || m.home && s.loop.Leased() && !s.attended()
}

// expireIdle ends the subscriptions that have been without a consumer for too long.
func (l *Loop) expireIdle() {
	now := l.nowMilli()
	if l.expireAt == 0 || now < l.expireAt {
		return
	}
	l.expireAt = 0
	for _, s := range l.all {
		if s == nil {
			continue
		}
		if deadline := s.contract.Load().idleDeadline(); deadline == 0 || deadline > now {
			l.expireBy(deadline)
			continue
		}
		unlock := s.lock()
		if deadline := s.contract.Load().idleDeadline(); deadline != 0 && deadline <= now && !s.ended.Load() && s.mayIdleOut() {
			l.engine.log.Info("subscription idled out", s.key.logArgs()...)
			l.end(s)
		}
		unlock()
	}
}
