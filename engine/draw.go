package engine

// In a cluster each node draws part of a durable subscription's queue into its
// cache, or all of it, or none.

// steer starts or stops drawing, as the catalog and the lease say.
func (s *subscription) steer() {
	m, f, l := s.mirror(), s.feed, s.loop
	if m == nil || f == nil || s.closed.Load() {
		return
	}
	scope := DrawNone
	switch {
	case !l.Leased() || m.tenure == 0:
	case !m.homed:
		scope = DrawLed
	case m.home:
		scope = DrawAll
	}
	if scope != f.scope || scope != DrawNone && m.tenure != f.tenure {
		f.scope, f.tenure = scope, m.tenure
		l.partitions.Draw(m.queue, scope, m.tenure)
		s.rewind()
		s.markDue()
	}
	// No publisher of another node can poke it.
	if s.draws() && m.movable.Load() {
		s.lookAgain()
	} else if s.draws() && s.discards.Load() {
		s.watch()
	}
}

// draws is for a durable subscription.
func (s *subscription) draws() bool { return s.loop.cluster == nil || s.feed.scope != DrawNone }

// drawnFromAfar reports a subscription that gets messages of which this node's publishers know nothing.
func (s *subscription) drawnFromAfar() bool { return s.mirror() != nil && s.feed != nil && s.draws() }

// drawsMovable reports one that may so get messages for Any at any time.
func (s *subscription) drawsMovable() bool { return s.drawnFromAfar() && s.mirror().movable.Load() }

// reread rewinds the feeds that pick says, so that the partitions decide what is still to be delivered.
func (l *Loop) reread(pick func(*subscription) bool) {
	for _, s := range l.feeds {
		if (s.feed.requested || len(s.feed.stillOut) > 0) && !s.closed.Load() && pick(s) {
			s.rewind()
		}
	}
}

// doubt has the queue read again, once for all the messages of a tick that may still be in it.
func (s *subscription) doubt() {
	if s.feed.doubting {
		return
	}
	s.feed.doubting = true
	s.loop.nextTick = append(s.loop.nextTick, func() {
		if s.feed.doubting = false; !s.closed.Load() {
			s.rewind()
		}
	})
}
