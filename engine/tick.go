package engine

import (
	"time"

	"github.com/rotamq/rota/ring"
)

// shrinkTime without movement cuts a backlog's buffer down.
const shrinkTime = 2 * time.Second

// sweepTicks is how often a backlog that does not move is swept.
const sweepTicks = 10

// tick reports whether s needs more ticks.
func (s *subscription) tick(elapsed time.Duration) bool {
	flags := s.waiting.Load()
	if flags&wasHeld != 0 {
		s.waiting.And(wantsRetry)
	}
	if s.stall != nil {
		s.watchStall(flags, elapsed)
	} else if flags&wasHeld != 0 {
		s.stall = new(stall)
		s.watchStall(flags, 0) // it may have begun only just now
	}
	if s.delays != nil {
		s.releaseDelayed()
	}
	if s.part != nil && s.part.inbox != nil {
		s.watchInbox()
	}
	still := s.loop.clock - s.movedAt
	if s.loop.ticks%sweepTicks == 0 {
		s.noteAge()
		if still > shrinkTime/2 {
			s.sweep()
		}
	}
	if s.group != nil {
		s.closeIdleLanes()
	}
	s.updateFull()
	s.stuck.Store(s.full.Load() && still > stuckTime)
	s.readvertise()
	if still > shrinkTime {
		s.backlog.Shrink()
	}
	s.backed = s.backlog.Cap() > 0 || s.backlog.Len() > 0 || s.stall != nil || s.delays != nil
	return s.backed
}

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
