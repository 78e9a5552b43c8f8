package engine

import "github.com/rotamq/rota/ring"

// discardOldest makes a backlog in memory fit its limit.
func (s *subscription) discardOldest() {
	limitBytes := s.loop.engine.options.MaxQueuedBytes
	for s.backlog.Len()-int(s.failing) > int(s.limit) || s.failing == 0 && s.bytes > limitBytes && s.backlog.Len() > 1 {
		position, e := s.backlog.FirstReady()
		if s.delays != nil || s.group != nil && s.group.lanes != nil {
			position, e = s.firstWaiting()
		}
		if e == nil {
			break
		}
		s.discard(position, DropEvicted)
	}
	s.reschedule()
}

// undiscardableMax messages past its limit make even a subscription that discards pause publishers.
const undiscardableMax = 1024

// undiscardable counts the entries that wait for their notices or for their copies.
func (s *subscription) undiscardable() int {
	if s.group == nil || s.group.lanes == nil {
		return int(s.failing)
	}
	return int(s.failing) + s.group.lanes.originals
}

func (s *subscription) firstWaiting() (uint64, *entry) {
	position, e, state := s.backlog.Next(0)
	for state == ring.InFlight {
		position, e, state = s.backlog.Next(position + 1)
	}
	return position, e
}

// trim makes any backlog fit its limit.
func (s *subscription) trim() {
	if s.feed == nil {
		s.discardOldest()
		return
	}
	if s.feed.holds > 0 {
		s.trimHolds()
	}
	// Once a tick: messages in flight are not discarded, and could alone be too many.
	if c := s.needCare(); s.contract.Load().excess() > 0 && c.trimFrom <= s.loop.clock {
		c.trimFrom = s.loop.clock + 1
		s.patrolOnce(errandTrim)
	}
}

// trimHolds discards first what a group had before it became durable.
func (s *subscription) trimHolds() {
	excess := s.contract.Load().excess() + int64(s.held()) - int64(s.failing)
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if excess > 0 && e.kind == inHold {
			s.discard(position, DropEvicted)
			excess--
		}
	})
}
