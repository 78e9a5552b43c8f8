package engine

import "github.com/rotamq/rota/ring"

// sweepTicks is how often a backlog that does not move is swept.
const sweepTicks = 10

// sweep drops from a backlog in memory what has expired, as the store does for
// its own. A full one also drops what every member has turned down.
func (s *subscription) sweep() {
	l := s.loop
	crowded := s.full.Load() && s.group != nil && s.group.picky > 0 && s.connected()
	if !s.expiring && !crowded {
		return
	}
	s.expiring = s.expiring && s.backlog.Len() > 0
	s.cancelCopies(func(e *entry) bool { return l.expired(e.open(&l.opened)) })
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		switch {
		case l.expired(e.open(&l.opened)):
			s.discard(position, DropExpired)
		case crowded && s.group.refusedByAll(e.id):
			s.discard(position, DropRejected)
		}
	})
	if s.connected() {
		s.reschedule()
	}
}
