package engine

import "slices"

// matchWithOptions is match for a message with options, or in a cluster.
func (l *Loop) matchWithOptions(clientID string, m *Message, except *subscription) []*subscription {
	matches := l.narrow(clientID, m, except, everywhere)
	if l.cluster != nil {
		return l.address(m, matches)
	}
	return matches
}

// narrow returns only the subscriptions that would take m, leaving out except,
// and for Any only the best of them that has waited longest.
func (l *Loop) narrow(clientID string, m *Message, except *subscription, reach Reach) []*subscription {
	e := l.engine
	// Before the match, so that whoever ends a subscription that it finds sees this.
	if m.marks() != 0 && !e.hasMarks.Load() {
		e.hasMarks.Store(true)
	}
	if m.Delivery == All {
		m.joins = l.joinsNow()
	}
	clear(l.narrowed)
	l.narrowed = l.narrowed[:0]
	var best standing
	matches := l.matcher.Match(m.Topic)
	for _, s := range matches {
		if s == except || !s.within(l, reach) || l.excludes(s, clientID, m) {
			continue
		}
		if s.ended.Load() && s.mirror() != nil && (except != nil || s.superseded(matches)) {
			continue
		}
		if m.Delivery != Any {
			l.narrowed = append(l.narrowed, s)
		} else if len(l.narrowed) == 0 {
			l.narrowed, best = append(l.narrowed, s), s.standingFor(m)
		} else if st := s.standingFor(m); st > best || st == best && s.chosenAt.Load() < l.narrowed[0].chosenAt.Load() {
			l.narrowed[0], best = s, st
		}
	}
	return l.narrowed
}

// within reports whether a message that came with that reach is for s.
func (s *subscription) within(l *Loop, reach Reach) bool {
	switch {
	case reach == everywhere:
		return true
	case s.queue.Load() != 0:
		return reach&ReachKeyed != 0 && s.takesStrays(l)
	case s.spans():
		return reach&ReachKeyed != 0 && s.homed()
	}
	return reach&ReachOwn != 0 && !s.stub()
}

// address turns the matches of a message published here into where it must go:
// each peer's relay stands, once, for that peer's stubs and for the keyed groups
// that it is home to. A stub that is full stays, for the publisher to wait on.
func (l *Loop) address(m *Message, matches []*subscription) []*subscription {
	clear(l.addressed)
	out, home, lendings, relays := l.addressed[:0], l.cluster.homeFor(matches), 0, 0
	m.unaddress()
	relayTo := func(p *Peer) {
		if !slices.Contains(out, p.relay) {
			out, relays = append(out, p.relay), relays+1
		}
	}
	for _, s := range matches {
		stub := s
		switch {
		case s.stub():
			if relayTo(s.part.peer); m.Delivery == Any {
				m.target = s.part.peer.slot
				s.takeTurn()
			}
		case home != nil && s.homed():
			relayTo(home)
			stub, m.target, m.forHome = s.part.fullElsewhere.Load(), home.slot, true
			if m.Delivery == Any {
				s.chosenAt.Store(l.engine.choices.Add(1))
			}
		default:
			if out = append(out, s); s.spans() && s.part.proxies.Load() > 0 && s.queue.Load() == 0 {
				lendings++
			}
			continue
		}
		if stub != nil && m.QoS > 0 && stub.full.Load() {
			out = append(out, stub)
		}
	}
	if m.Retain {
		for _, p := range *l.cluster.peers.Load() {
			relayTo(p)
		}
	} else {
		m.stamp = 0
	}
	if lendings > 0 && (lendings+relays > 1 || m.Delivery == All) {
		m.serial = l.newSerial()
	}
	l.addressed = out
	return out
}

// homeFor returns nil if this node must dispatch a message to its keyed groups.
// It does so for all or none of them, since a home gives it to all that it has.
func (c *cluster) homeFor(matches []*subscription) *Peer {
	home := c.home.Load()
	if home == nil {
		return nil
	}
	for _, s := range matches {
		if s.homed() && s.part.lacking.has(home.slot) {
			return nil
		}
	}
	return home
}

func (l *Loop) newSerial() uint64 {
	l.serials++
	return l.serials*uint64(len(l.engine.loops)) + uint64(l.index)
}

// takeTurn lets a stub be chosen for Any once for each subscription behind it.
func (s *subscription) takeTurn() {
	if s.part.turns.Add(1) >= s.part.count.Load() {
		s.part.turns.Store(0)
		s.chosenAt.Store(s.loop.engine.choices.Add(1))
	}
}
