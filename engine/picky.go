package engine

import (
	"math"
	"slices"

	"github.com/rotamq/rota/ring"
)

// refusalsMax is how many messages one member may turn down for good. Past it
// they are forgotten, and may come to it again.
const refusalsMax = 65536

// A taste is what one member takes of a group's backlog, and how far it has
// looked. While any member is picky every member has one, and first-in
// first-out gives way to a scan for each.
type taste struct {
	scan     uint64 // it wants nothing before this position
	selector Selector
	refused  map[uint64]bool // by entry ID
	browses  bool
	seen     map[uint8]uint64 // the last ID browsed, by partition
	lane     lane
	weight   uint64 // for a keyed group; 0 until it is needed
}

func (t *taste) picky() bool { return t != nil && (t.selector != nil || t.browses || t.refused != nil) }

func (s *subscription) seatTaste(member *Member, options MemberOptions) {
	g := s.group
	if options.Selector != nil || options.Browses {
		member.seat.taste = &taste{selector: options.Selector, browses: options.Browses, seen: map[uint8]uint64{}}
		g.picky++
	}
	if g.giveTastes(); g.lanes != nil {
		g.lanes.stale = true
	}
	if s.feed != nil && s.feed.skipped {
		s.rewind()
	}
}

func (g *group) giveTastes() {
	for i := 0; g.picky > 0 && i < len(g.members); i++ {
		if seat := &g.members[i].seat; seat.taste == nil {
			seat.taste = new(taste)
		}
	}
}

func (s *subscription) unseatTaste(member *Member) {
	g := s.group
	t := member.seat.taste
	if member.seat.taste = nil; g.lanes != nil {
		s.abandonLane(t.lane)
	}
	if t.picky() {
		g.lessPicky()
	}
}

func (g *group) lessPicky() {
	if g.picky--; g.picky == 0 {
		for _, other := range g.members {
			other.seat.taste = nil
		}
	}
}

// refuse keeps an entry from going to the member again.
func (s *subscription) refuse(member *Member, id uint64) {
	if member.seat.place == 0 {
		return
	}
	if !member.seat.taste.picky() {
		s.group.picky++
		s.group.giveTastes()
	}
	t := member.seat.taste
	if t.refused == nil || len(t.refused) >= refusalsMax {
		t.refused = make(map[uint64]bool)
	}
	t.refused[id] = true
}

func (g *group) rescanFrom(position uint64) {
	for _, member := range g.members {
		member.seat.taste.scan = min(member.seat.taste.scan, position)
	}
}

// dispatchPicky gives each member in turn the oldest message that it wants.
func (s *subscription) dispatchPicky() {
	g := s.group
	for idle := 0; idle < g.open && g.picky > 0; {
		member := g.next()
		position, e, m := s.nextFor(member.seat.taste)
		if g.lanes != nil && s.serveLane(member, position) {
			idle = 0
			continue
		}
		// While lanes alone make the group picky, a local member wants it too.
		if e == nil || g.picky == 1 && g.lanes != nil && g.passesOver(member) {
			idle++
			continue
		}
		idle = 0
		if !s.reserveOrPark(member, m) {
			continue
		}
		sent, t := *e, member.seat.taste
		if t.scan = position + 1; t.browses {
			t.seen[s.partitionOf(e)], sent.ref, sent.kind, sent.marks = e.id, s.loop.share(m), browsed, 0
			position = s.push(&sent, ring.InFlight)
		} else {
			s.backlog.Set(position, ring.InFlight)
		}
		s.send(member, position, &sent, m)
	}
}

// nextFor scans on to the first ready entry that suits t. If there is none, e
// is nil and the position is past all others.
func (s *subscription) nextFor(t *taste) (position uint64, e *entry, m *Message) {
	l := s.loop
	for s.backlog.ReadyLen() > 0 || t.browses {
		position, e, state := s.backlog.Next(t.scan)
		if e == nil {
			break
		}
		t.scan = position
		waits := state == ring.Ready || state == ring.Assigned && t.browses
		if waits && !t.refused[e.id] && (!t.browses || e.id > t.seen[s.partitionOf(e)]) {
			if m := e.open(&l.opened); l.expired(m) {
				s.discard(position, DropExpired)
			} else if t.selector == nil || t.selector.Selects(l.index, m) {
				return position, e, m
			}
		}
		t.scan++
	}
	return math.MaxUint64, nil, nil
}

// refusedByAll is for a picky group.
func (g *group) refusedByAll(id uint64) bool {
	return !slices.ContainsFunc(g.members, func(member *Member) bool { return !member.seat.taste.refused[id] })
}

// somebodyWaits reports, after a dispatch, that a member with room wants
// nothing that is ready: any other would have been parked.
func (s *subscription) somebodyWaits() bool { return s.group.open > 0 }

// skipUnwanted lets go of the cached messages that every member has passed over.
func (s *subscription) skipUnwanted() {
	if s.group == nil || s.group.picky == 0 || s.backlog.ReadyLen() == 0 {
		return
	}
	passed := uint64(math.MaxUint64)
	for _, member := range s.group.members {
		// A parked member has looked no further than it had to.
		s.nextFor(member.seat.taste)
		passed = min(passed, member.seat.taste.scan)
	}
	s.removeIf(func(position uint64, e *entry) bool {
		_, state := s.backlog.At(position)
		skips := position < passed && state == ring.Ready && s.feed.letGo(e)
		s.feed.skipped = s.feed.skipped || skips
		return skips
	})
}
