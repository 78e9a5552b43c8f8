package engine

import "github.com/rotamq/rota/ring"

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

// convert follows a group's becoming durable in a cluster. The node's publishers
// wait meanwhile, or a message for the queue could overtake one in the mail.
func (s *subscription) convert(then func()) {
	l, m := s.loop, s.mirror()
	if m.convertedAt.Swap(l.nowMilli()) != 0 {
		return
	}
	halt := func(change int) {
		for _, other := range l.engine.loops {
			l.call(other, func() {
				other.halts += change
				other.updateThrottle()
			})
		}
	}
	halt(1)
	l.afterAllMail(func() {
		if halt(-1); !s.closed.Load() { // the mail leaves after the batch
			s.storeBacklog()
			then()
		}
	})
}

// strayTime is how long after that, in ms, a keyed group's home takes what was on its way from other nodes.
const strayTime = 2000

func (s *subscription) takesStrays(l *Loop) bool {
	return s.part.dispatch > RoundRobin && l.nowMilli()-s.mirror().convertedAt.Load() < strayTime
}

// storeBacklog leaves what is in flight, which goes into the queue if it comes back.
func (s *subscription) storeBacklog() {
	l, queue := s.loop, s.mirror().queue
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.kind == inMemory || e.kind == onLoan {
			s.withdraw(position)
			s.store(position, e)
		}
	})
	l.submit() // ahead of what the other loops will route to it
	s.queue.Store(queue)
	s.openFeed()
	s.unattended = false
	s.refuses.Store(false)
	s.admitAgain()
	for _, m := range s.group.members {
		if c := m.consumer; !m.remote {
			l.call(c.loop, func() {
				if m.attached && m.inbox == nil { // it was not advertised under LocalOnly
					m.advertise()
				}
			})
		}
	}
}

// store moves an entry from memory to the end of the queue.
func (s *subscription) store(position uint64, e *entry) {
	s.append(s.loop, e.open(new(Message)))
	s.loop.forget(s, e.id, e.kind)
	s.remove(position, e.ref)
}

// append writes to l's open batch.
func (s *subscription) append(l *Loop, m *Message) {
	l.head = m.AppendHead(l.head[:0])
	l.journal.Append([]uint64{s.durableQueue()}, m.ExpiresAt, uint8(m.marks()), l.head, m.Payload)
}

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

// Moved implements ClusterFeed.
func (events *feedEvents) Moved() {
	(*Loop)(events).reread(func(s *subscription) bool { return s.feed.scope == DrawLed })
}

// Refused implements ClusterFeed.
func (events *feedEvents) Refused(owner uint64) {
	if refused := events.refusers[owner]; refused != nil {
		refused()
	}
}

// SetRefuser directs ClusterFeed.Refused for an owner; nil ignores it.
func (l *Loop) SetRefuser(owner uint64, refused func()) {
	if refused == nil {
		delete(l.refusers, owner)
		return
	}
	l.refusers[owner] = refused
}

// Reclaim routes anew the messages that were on loan to a node whose epoch has
// ended. Those in other slots were lost with a session, and get their notices.
func (l *Loop) Reclaim(owner uint64, slots []uint32) {
	if l.Leased() && l.recalls[owner] == nil {
		(&lostLoan{loop: l, owner: owner, slots: slots}).start()
	}
}
