package engine

import "github.com/rotamq/rota/ring"

// A group becomes durable with its first persistent sharer, and keeps its backlog:
// in holds on a single node, and in its queue in a cluster.

// becomeDurable follows the first persistent sharer of a group. The backlog
// goes into holds and not the queue, where newer messages may be already. The
// feed waits for those that other loops routed before they knew.
func (s *subscription) becomeDurable() {
	if s.feed != nil || s.closed.Load() || s.queue.Load() == 0 || s.part != nil {
		return
	}
	s.openFeed()
	var view Message // the loop's own may be showing the caller's message
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		if e.marks&markCopy != 0 {
			original, _ := s.backlog.At(position - uint64(e.key))
			if original != nil {
				e.id, e.kind = original.id, original.kind
			}
			continue
		}
		s.loop.forget(s, e.id, e.kind) // a loan
		e.id, e.kind = s.hold(e.open(&view)), inHold
	}
	s.refuses.Store(false)
	s.admitAgain()
	s.feed.settlingIn = true
	s.loop.afterAllMail(func() {
		s.feed.settlingIn = false
		drain(&s.feed.whenSettled, func(f func()) { f() })
		s.markDue()
	})
}

func (s *subscription) whenSettledIn(f func()) {
	s.becomeDurable()
	if s.feed != nil && s.feed.settlingIn {
		s.feed.whenSettled = append(s.feed.whenSettled, f)
		return
	}
	f()
}

func (s *subscription) hold(m *Message) (slot uint64) {
	l := s.loop
	s.feed.holds++
	l.head = m.AppendHead(l.head[:0])
	l.journal.HoldNew(s.queue.Load(), s.feed.holds, 0, l.head, m.Payload)
	return uint64(s.feed.holds)
}

// held counts the entries in holds, which come before all that the queue has fed.
func (s *subscription) held() (n int) {
	for position, e, _ := s.backlog.Next(0); e != nil && e.kind != inQueue; position, e, _ = s.backlog.Next(position + 1) {
		if e.kind == inHold && e.counts() {
			n++
		}
	}
	return n
}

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
