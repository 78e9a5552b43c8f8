package engine

import (
	"slices"
	"time"
)

// pokeTime is how long a subscription is watched after a message was routed
// to it, which the store may not yet have counted.
const pokeTime = 2 * time.Second

// care is the state of a subscription's upkeep, which most never need.
type care struct {
	watched  bool // in loop.watched
	pokedAt  time.Duration
	trimFrom time.Duration

	// For lookForTakers.
	chosenAt   uint64          // as last seen
	movable    bool            // it may hold messages for Any
	unseen     bool            // some came since it last looked
	stranded   map[string]bool // the topics of those that stayed then
	lookedAt   uint64          // Engine.joins; 0 to look again in any case
	justLooked bool
	restUntil  time.Duration

	ages []age
}

func (s *subscription) needCare() *care {
	if s.care == nil {
		s.care = new(care)
	}
	return s.care
}

// poke has the owner watch a subscription that was just given a message.
func (l *Loop) poke(s *subscription) {
	switch {
	case s.poked.Load() || s.poked.Swap(true):
	case s.loop == l:
		s.watch()
	default:
		l.post(s.loop, op{kind: opWatch, sub: s})
	}
}

func (s *subscription) watch() {
	if c := s.needCare(); !c.watched {
		c.watched, c.pokedAt = true, s.loop.clock
		s.loop.watched = append(s.loop.watched, s)
	}
}

func (l *Loop) tendWatched() {
	round, served := lookout{joins: l.engine.joins.Load()}, 0
	for i, s := range l.watched {
		c := s.care
		if s.closed.Load() {
			continue
		}
		if s.poked.Load() && s.poked.Swap(false) {
			if c.pokedAt = l.clock; s.chosenAt.Load() != c.chosenAt {
				c.chosenAt, c.movable, c.unseen = s.chosenAt.Load(), true, true
			}
		}
		if s.discards.Load() {
			s.trim()
		}
		if s.drawsMovable() {
			c.movable, c.unseen = true, true
		}
		if c.movable && round.effort < effortPerTick {
			s.lookForTakers(&round)
			served = i + 1
		}
	}
	if round.effort >= effortPerTick { // the others go first next time
		l.watched = append(l.watched[served:], l.watched[:served]...)
	}
	l.watched = slices.DeleteFunc(l.watched, func(s *subscription) bool {
		c := s.care
		if s.drawsMovable() {
			return s.closed.Load()
		}
		c.watched = !s.closed.Load() && (c.movable || s.discards.Load() && s.drawnFromAfar() || s.poked.Load() || l.clock-c.pokedAt < pokeTime)
		return !c.watched
	})
}
