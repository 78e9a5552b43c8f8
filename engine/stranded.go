package engine

import (
	"slices"
	"time"

	"github.com/rotamq/rota/ring"
)

// strandedTopicsMax is how many topics of messages that found no taker are
// remembered, so that looking again need not read the disk.
const strandedTopicsMax = 16

// What a loop may spend on looking for takers, in subscriptions and entries looked at.
const (
	effortPerTick   = 1 << 20
	effortPerMatch  = 64
	effortPerPatrol = effortPerTick / 256
)

// A lookout is one tick's search for takers.
type lookout struct {
	joins    uint64          // Engine.joins before it began
	attended map[string]bool // by topic, as many subscriptions may ask about one
	effort   int
}

// lookAgain says that s may have movable messages that were not yet looked at.
func (s *subscription) lookAgain() {
	s.watch()
	s.care.movable, s.care.unseen, s.care.lookedAt = true, true, 0
}

// lookForTakers moves what it can out of a subscription without a consumer, if
// any consumer has come since it last tried.
func (s *subscription) lookForTakers(round *lookout) {
	l, c, joins := s.loop, s.care, round.joins
	if s.connected() || l.clock < c.restUntil || s.feed != nil && (len(s.feed.patrols) > 0 || !s.draws()) {
		return
	}
	// A publisher that chose s just before that consumer came is heard of a tick later.
	news, late := c.lookedAt != joins, c.justLooked && c.unseen
	c.lookedAt, c.justLooked = joins, news
	if !late && (!news || !c.unseen && len(c.stranded) <= strandedTopicsMax && !s.mayHaveTaker(round)) {
		return
	}
	c.unseen, c.stranded = false, nil
	round.effort += s.backlog.Len()
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.marks&markMovable != 0 && e.kind != inQueue && s.tryToMove(e.open(&l.buried), e.id, e.kind) == passed {
			s.withdraw(position)
			s.remove(position, e.ref)
		}
	})
	if s.feed != nil {
		round.effort += effortPerPatrol
		s.patrolOnce(errandMove)
	} else {
		s.doneLooking(0)
	}
}

func (s *subscription) mayHaveTaker(round *lookout) bool {
	for topic := range s.care.stranded {
		if round.hasConsumer(s.loop, topic) {
			return true
		}
	}
	return false
}

func (round *lookout) hasConsumer(l *Loop, topic string) bool {
	attended, known := round.attended[topic]
	if known {
		return attended
	}
	matches := l.matcher.Match([]byte(topic))
	attended = slices.ContainsFunc(matches, func(s *subscription) bool { return standing(s.presence.Load())&hasConsumer != 0 })
	if round.effort += effortPerMatch + len(matches); round.attended == nil {
		round.attended = make(map[string]bool)
	}
	round.attended[topic] = attended
	return attended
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
