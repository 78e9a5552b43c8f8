package engine

import (
	"container/heap"
	"slices"

	"github.com/rotamq/rota/ring"
)

// A message for All takes a place in the lane of each member that was there
// when it was published. Its entry is the original, and each delivery is a
// copy with an entry of its own.

// copyToAll reports false if the entry is to be dispatched like any other.
func (s *subscription) copyToAll(position uint64, m *Message) bool {
	g := s.group
	if g.exclusive || len(g.members) == 0 {
		return false
	}
	g.openLanes()
	e, _ := s.backlog.At(position)
	e.key = 0
	for _, member := range g.members {
		if member.seat.joined <= m.joins && s.suits(member.seat.taste, e, m) {
			e.key++
			s.enterLane(member, place{position, position})
		}
	}
	if e.key == 0 {
		return false
	}
	e.marks |= markOriginal
	g.lanes.originals++
	s.backlog.Set(position, ring.InFlight)
	return true
}

func (s *subscription) isForAll(p place) bool {
	e, _ := s.backlog.At(p.position)
	return e != nil && e.marks&(markOriginal|markCopy) != 0
}

// sendCopy is for a member whose room has been reserved.
func (s *subscription) sendCopy(member *Member, p place, m *Message) {
	e, _ := s.backlog.At(p.position)
	sent, position := *e, p.position
	if sent.marks&markCopy == 0 {
		sent.ref, sent.marks = s.loop.share(m), sent.marks&markNotify|markCopy
		sent.key, sent.failures = uint32(s.backlog.Tail()-position), 0
		position = s.push(&sent, ring.InFlight)
	}
	if original, _ := s.backlog.At(p.order); original.key == 1 && original.marks&(markDeserted|markCancelled) == 0 {
		sent.marks |= markLast
	}
	s.send(member, position, &sent, m)
}

func (s *subscription) settleCopy(member *Member, position uint64, outcome Outcome) {
	e, _ := s.backlog.At(position)
	p := place{position - uint64(e.key), position}
	switch spent := s.countAttempt(e, outcome); {
	case spent:
		s.discard(position, DropRedeliveryLimit)
	case outcome == Accepted || outcome == Forbidden:
		s.finish(position, e)
	case outcome == Taken:
		s.finish(position, e)
		s.endCopy(p.order, markTaken)
		return
	case !outcome.returns() || outcome == Unwanted:
		s.discard(position, outcome.dropReason())
	case member.seat.place == 0:
		s.desertCopy(p)
		return
	default:
		s.loop.stats.Requeued++
		s.enterLane(member, p)
		return
	}
	s.endCopy(p.order, markConsumed)
}

// takeCopy removes the copy of a place, if it has come to one.
func (s *subscription) takeCopy(p place) {
	if p.position != p.order {
		e, _ := s.backlog.At(p.position)
		original, _ := s.backlog.At(p.order)
		original.failures = max(original.failures, e.failures)
		s.finish(p.position, e)
	}
}

// desertCopy ends the share of a member that has left.
func (s *subscription) desertCopy(p place) {
	s.takeCopy(p)
	if !s.connected() {
		s.endCopy(p.order, markDeserted)
		return
	}
	s.loop.drop(s, DropSessionEnded, 1)
	s.endCopy(p.order, 0)
}

// cancelCopy ends a share that is not to be sent. The count and the notice are
// left to the original.
func (s *subscription) cancelCopy(p place) {
	s.takeCopy(p)
	s.endCopy(p.order, markCancelled)
}

// cancelCopies does so for the waiting shares of the originals that f picks,
// and returns how many originals that was the end of.
func (s *subscription) cancelCopies(f func(original *entry) bool) (ended int) {
	if s.group == nil || s.group.lanes == nil || s.group.lanes.originals == 0 {
		return 0
	}
	var cancelled []place
	for _, member := range s.group.members {
		q := &member.seat.taste.lane
		*q = slices.DeleteFunc(*q, func(p place) bool {
			original, _ := s.backlog.At(p.order)
			picked := s.isForAll(p) && f(original)
			if picked {
				cancelled = append(cancelled, p)
			}
			return picked
		})
		heap.Init(q)
	}
	s.countPlaces(-len(cancelled))
	before := s.group.lanes.originals
	for _, p := range cancelled {
		s.cancelCopy(p)
	}
	return before - s.group.lanes.originals
}

// endCopy notes how one share ended. After the last, the message is requeued
// as a single one if nobody consumed it, or if the last member left without it.
func (s *subscription) endCopy(original uint64, how entryMarks) {
	e, _ := s.backlog.At(original)
	e.marks |= how
	if e.key--; e.key > 0 {
		return
	}
	s.group.lanes.originals--
	marks := e.marks
	e.marks &= markNotify
	switch {
	case marks&markTaken != 0:
		// It left the store with the first copy that must never come twice.
		if s.finish(original, e); marks&(markDeserted|markCancelled) != 0 {
			s.loop.drop(s, DropSessionEnded, 1)
		}
	case marks&markCancelled != 0 && s.loop.expired(e.open(new(Message))):
		s.discard(original, DropExpired)
	case marks&markCancelled != 0:
		s.discard(original, DropDeleted)
	case marks&markConsumed == 0 || marks&markDeserted != 0:
		s.requeue(original, e)
	default:
		s.loop.forget(s, e.id, e.kind)
		s.finish(original, e)
	}
}

// nextJoin numbers an attachment. Nodes compare the numbers, so in a cluster they follow the clock.
func (l *Loop) nextJoin() uint64 {
	l.joinsNow()
	return l.engine.joins.Add(1)
}

func (l *Loop) joinsNow() uint64 {
	for {
		joins := l.engine.joins.Load()
		if l.cluster == nil {
			return joins
		}
		if now := max(joins, uint64(l.host.Now().UnixNano())); l.engine.joins.CompareAndSwap(joins, now) {
			return now
		}
	}
}
