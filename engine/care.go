package engine

import (
	"slices"
	"time"

	"github.com/rotamq/rota/ring"
)

// pokeTime is how long a subscription is watched after a message was routed
// to it, which the store may not yet have counted.
const pokeTime = 2 * time.Second

// care is the state of a subscription's upkeep, which most never need.
type care struct {
	watched  bool // in loop.watched
	pokedAt  time.Duration
	trimFrom time.Duration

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

// An age says that the entries before a position were there at some time.
type age struct {
	before uint64
	at     int64 // Unix ms
}

const agesMax = 64

// noteAge is called about once a second, since entries carry no time.
func (s *subscription) noteAge() {
	if s.feed != nil || s.care == nil && s.backlog.ReadyLen() == 0 && s.loop.clock-s.movedAt < time.Second {
		return
	}
	c := s.needCare()
	c.ages = s.liveAges()
	if n := len(c.ages); s.backlog.Len() == 0 || n > 0 && c.ages[n-1].before == s.backlog.Tail() {
		return
	}
	if len(c.ages) == agesMax {
		for i := range agesMax / 2 {
			c.ages[i] = age{c.ages[2*i+1].before, c.ages[2*i].at}
		}
		c.ages = c.ages[:agesMax/2]
	}
	c.ages = append(c.ages, age{s.backlog.Tail(), s.loop.nowMilli()})
}

func (s *subscription) liveAges() []age {
	oldest, e, _ := s.backlog.Next(0)
	return slices.DeleteFunc(s.care.ages, func(a age) bool { return e == nil || a.before <= oldest })
}
