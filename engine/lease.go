package engine

import (
	"maps"
	"slices"
)

// Leased reports that the loop may use durable state, as a single node always may.
func (l *Loop) Leased() bool { return l.cluster == nil || l.epoch != 0 }

// Epoch is the Catalog's as the loop last took it up, or 0 after LoseLease.
func (l *Loop) Epoch() uint64 { return l.epoch }

func (l *Loop) takeUpEpoch() {
	if l.epoch != 0 {
		return
	}
	if l.epoch = l.catalog.Epoch(); l.epoch == 0 {
		return
	}
	for _, s := range l.feeds {
		s.steer()
		l.expireBy(s.contract.Load().idleDeadline())
	}
	for s := range l.putOff {
		l.catchUp(s)
	}
	if clear(l.putOff); l.findPolicy != nil {
		l.ApplyPolicies(l.findPolicy)
	}
}

// catchUp does for a group what had to wait for the lease.
func (l *Loop) catchUp(s *subscription) {
	m, unlock := s.mirror(), s.lock()
	if m.told = s.attendanceHere(); !s.ended.Load() {
		l.commanded(m, l.catalog.Attend(m.queue, m.told))
	}
	if unlock(); s.queue.Load() == 0 {
		l.reflect(m.queue)
	}
}

// LoseLease must be called before the first Turn after the Catalog's epoch has
// ceased to be the loop's. It lets tickets pass that may never be committed, so
// whoever waited for them must have been disconnected.
func (l *Loop) LoseLease() {
	l.epoch = 0
	for queue, s := range l.feeds {
		if s.steer(); s.closed.Load() {
			delete(l.feeds, queue) // its patrol is begun again in the next epoch
		}
	}
	for _, token := range slices.Sorted(maps.Keys(l.scans)) {
		(*feedEvents)(l).ScanEnded(token, 0, false)
	}
	maps.DeleteFunc(l.recalls, func(_ uint64, r Recaller) bool {
		_, lost := r.(*lostLoan)
		return lost
	})
	l.loanOwner.Store(0)
	l.uncatalogued = nil
	drain(&l.forceWaiters, func(w forceWaiter) { w.inForce() })
	l.unkept = nil
	(*feedEvents)(l).Committed(l.synced)
}

// mindCatalog is a cluster's part of a turn.
func (l *Loop) mindCatalog() {
	if l.takeUpEpoch(); l.index == 0 {
		l.followCatalog()
	}
	if lapses := l.catalog.Lapses(); lapses != l.lapses {
		// That node may have said that it took messages, or may yet, and not got so far.
		l.lapses = lapses
		for _, s := range l.feeds {
			s.feed.suspect = s.backlog.Tail()
		}
		l.reread((*subscription).spans)
	}
	if len(l.forceWaiters) > 0 {
		reached := l.catalog.InForce()
		drain(&l.forceWaiters, func(w forceWaiter) {
			if w.ticket <= reached {
				w.inForce()
			} else {
				l.forceWaiters = append(l.forceWaiters, w)
			}
		})
	}
}

type forceWaiter struct {
	member  *Member
	ticket  uint64
	inForce func()
}

// whenInForce calls inForce, perhaps before it returns, once every node with a
// lease has followed a ticket of the Catalog.
func (m *Member) whenInForce(ticket uint64, inForce func()) {
	l := m.consumer.loop
	if ticket <= l.catalog.InForce() {
		inForce()
		return
	}
	l.forceWaiters = append(l.forceWaiters, forceWaiter{m, ticket, inForce})
}

// awaitedTicket is 0 unless the member waits for the Catalog to agree to it.
func (m *Member) awaitedTicket() uint64 {
	for _, w := range m.consumer.loop.forceWaiters {
		if w.member == m {
			return w.ticket
		}
	}
	return 0
}

// needsLease refuses a change to durable state on a node that is cut off.
func (l *Loop) needsLease(durable bool) error {
	if durable && !l.Leased() {
		return ErrNoMajority
	}
	return nil
}
