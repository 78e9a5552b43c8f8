package engine

import (
	"math"

	"github.com/rotamq/rota/ring"
)

// refusalsMax is how many messages one member may turn down for good. Past it
// they are forgotten, and may come to it again.
const refusalsMax = 65536

// A Selector picks messages by their content.
type Selector interface {
	// Selects is called on the loop with that index, and on several at once.
	Selects(loop int, m *Message) bool
	// String is the text that Options.CompileSelector makes it from.
	String() string
}

// A sieve keeps out of a subscription some of what its filter matches.
type sieve struct {
	selector Selector // may be nil
	noLocal  bool     // its owner's own messages
}

// A taste is what one member takes of a group's backlog, and how far it has
// looked. While any member is picky every member has one, and first-in
// first-out gives way to a scan for each.
type taste struct {
	scan     uint64 // it wants nothing before this position
	selector Selector
	refused  map[uint64]bool // by entry ID
	browses  bool
	seen     uint64 // the last ID browsed
}

func (t *taste) picky() bool { return t != nil && (t.selector != nil || t.browses || t.refused != nil) }

func (s *subscription) seatTaste(member *Member, options MemberOptions) {
	g := s.group
	if options.Selector != nil || options.Browses {
		member.seat.taste = &taste{selector: options.Selector, browses: options.Browses}
		g.picky++
	}
	g.giveTastes()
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
	wasPicky := member.seat.taste.picky()
	member.seat.taste = nil
	if !wasPicky {
		return
	}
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
		if e == nil {
			idle++
			continue
		}
		idle = 0
		if !s.reserveOrPark(member, m) {
			continue
		}
		sent, t := *e, member.seat.taste
		if t.scan = position + 1; t.browses {
			t.seen, sent.ref, sent.kind = e.id, s.loop.share(m), browsed
			position = s.push(sent, ring.InFlight)
		} else {
			s.backlog.Set(position, ring.InFlight)
		}
		s.send(member, position, sent, m)
	}
}

// nextFor scans on to the first ready entry that suits t; e is nil if there is none.
func (s *subscription) nextFor(t *taste) (position uint64, e *entry, m *Message) {
	l := s.loop
	for {
		position, e, state := s.backlog.Next(t.scan)
		if e == nil {
			return 0, nil, nil
		}
		t.scan = position
		if state == ring.Ready && !t.refused[e.id] && (!t.browses || e.id > t.seen) {
			if m := e.open(&l.opened); l.expired(m) {
				s.settle(nil, position, Expired)
			} else if t.selector == nil || t.selector.Selects(l.index, m) {
				return position, e, m
			}
		}
		t.scan++
	}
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
