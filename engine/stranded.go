package engine

import (
	"time"

	"github.com/rotamq/rota/ring"
)

// strandedTopicsMax is how many topics of messages that found no taker are
// remembered, so that looking again need not read the disk.
const strandedTopicsMax = 16

// lookAgain says that s may have movable messages that were not yet looked at.
func (s *subscription) lookAgain() {
	s.watch()
	s.care.movable, s.care.unseen, s.care.lookedAt = true, true, 0
}

// lookForTakers moves what it can out of a subscription without a consumer, if
// any consumer has come since it last tried.
func (s *subscription) lookForTakers() {
	l, c := s.loop, s.care
	joins := l.engine.joins.Load()
	if s.connected() || l.clock < c.restUntil || s.feed != nil && len(s.feed.patrols) > 0 {
		return
	}
	// A publisher that chose s just before that consumer came is heard of a tick later.
	news, late := c.lookedAt != joins, c.justLooked && c.unseen
	c.lookedAt, c.justLooked = joins, news
	if !late && (!news || !c.unseen && len(c.stranded) <= strandedTopicsMax && !s.mayHaveTaker()) {
		return
	}
	c.unseen, c.stranded = false, nil
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.marks&markMovable != 0 && e.kind != inQueue && s.tryToMove(e.open(&l.buried), e.id, e.kind) == passed {
			s.withdraw(position)
			s.remove(position, e.ref)
		}
	})
	if s.feed != nil {
		s.patrolOnce(errandMove)
	} else {
		s.doneLooking(0)
	}
}

func (s *subscription) mayHaveTaker() bool {
	for topic := range s.care.stranded {
		for _, other := range s.loop.matcher.Match([]byte(topic)) {
			if standing(other.presence.Load())&hasConsumer != 0 {
				return true
			}
		}
	}
	return false
}

func (s *subscription) tryToMove(m *Message, id uint64, kind entryKind) passage {
	c := s.care
	result := s.passOn(m, id, kind, true)
	switch {
	case result == takerFull && kind != inQueue:
		s.lookAgain()
	case result == noTaker && len(c.stranded) <= strandedTopicsMax:
		if c.stranded == nil {
			c.stranded = make(map[string]bool)
		}
		c.stranded[string(m.Topic)] = true
	}
	return result
}

// doneLooking rests for longer the more messages stayed, so that clients that
// come and go cannot keep the loop reading a backlog.
func (s *subscription) doneLooking(stayed int64) {
	c := s.care
	c.movable = c.unseen || len(c.stranded) > 0
	c.restUntil = s.loop.clock + time.Duration(stayed+int64(s.backlog.Len()))*restPerMessage
}

const restPerMessage = 10 * time.Microsecond
