package engine

import "slices"

// sweepTicks is how often a backlog that does not move is swept.
const sweepTicks = 10

// sweep drops from a backlog in memory what has expired, as the store does for
// its own. A full one also drops what every member has turned down.
func (s *subscription) sweep() {
	l := s.loop
	crowded := s.full.Load() && s.group != nil && s.group.picky > 0
	if !s.expiring && !crowded {
		return
	}
	s.expiring = s.expiring && s.backlog.Len() > 0
	s.removeIf(func(_ uint64, e *entry) bool {
		mayWant := func(member *Member) bool { return !member.seat.taste.refused[e.id] }
		switch {
		case l.expired(e.open(&l.opened)):
			l.drop(s, DropExpired, 1)
		case crowded && !slices.ContainsFunc(s.group.members, mayWant):
			l.drop(s, DropRejected, 1)
		default:
			return false
		}
		return true
	})
	if s.connected() {
		s.reschedule()
	}
}
