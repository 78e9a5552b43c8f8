package engine

import (
	"slices"
	"sync/atomic"
)

// A mirror is the part of a cluster's durable subscription that follows the
// Catalog. Every node has one for each.
type mirror struct {
	queue       uint64 // which subscription.queue has too, unless the backlog is still in memory
	movable     atomic.Bool
	convertedAt atomic.Int64  // Unix ms; 0 if it was durable from the start
	elsewhere   atomic.Uint32 // an Attendance

	// Under the subscription's lock.
	told      Attendance
	redefined bool   // here, since definition was reflected
	ticket    uint64 // of the last command

	// The owner's alone.
	definition  []byte // as last reflected
	home, homed bool
	tenure      uint64 // 0 until it is reflected
}

// mirror is nil unless s is durable in a cluster.
func (s *subscription) mirror() *mirror {
	if s.part == nil {
		return nil
	}
	return s.part.mirror.Load()
}

// durableQueue is 0 unless s is durable, or about to be.
func (s *subscription) durableQueue() uint64 {
	if m := s.mirror(); m != nil {
		return m.queue
	}
	return s.queue.Load()
}

func (c *cluster) mirrorOf(queue uint64) *subscription {
	s, _ := c.mirrors.Load(queue)
	found, _ := s.(*subscription)
	return found
}

func (s *subscription) becomeMirror(queue uint64) *mirror {
	m := &mirror{queue: queue}
	s.part.mirror.Store(m)
	s.loop.cluster.mirrors.Store(queue, s)
	return m
}

func (d *definition) entry() Entry {
	e := Entry{Definition: d.append(nil)}
	terms := d.Terms.Or(d.Policy.Terms)
	for trait, has := range map[Traits]bool{
		Kept: d.Pinned || d.administrative || d.Key.Owner == OwnerNamed, Sole: d.Exclusive, Pinned: d.Pinned,
		Permanent: d.Key.Owner == OwnerQueues,
		// One node must see all the messages to keep a key from two members, or to discard the oldest.
		Homed: !d.Shared || d.Exclusive || terms.Dispatch > RoundRobin || terms.MaxMessages > 0 && terms.Overflow == DiscardOld,
	} {
		e.Traits |= trait * Traits(count(has))
	}
	if !d.Shared {
		e.Session = d.Key.Owner
		return e
	}
	identity := definition{Spec: Spec{Key: d.Key}}
	if e.Name = d.Key.text(); e.Traits&Permanent == 0 {
		identity.Filter, identity.Selector, identity.Exclusive, identity.NoLocal = d.Filter, d.Selector, d.Exclusive, d.NoLocal
	}
	e.Identity = string(identity.append(nil))
	return e
}

func (k Key) text() string { return string(appendField(nil, k.Owner)) + k.Name }

// create tells the catalog of a subscription that is new, or newly durable. It needs the lock.
func (l *Loop) create(s *subscription) {
	d := s.definition()
	entry := d.entry()
	queue, ticket := l.catalog.Create(entry)
	m := s.becomeMirror(queue)
	if s.group != nil && entry.Traits&Kept == 0 {
		m.told = Sharing
	}
	l.commanded(m, ticket)
}

// askToEnd ends a mirror. The catalog may refuse, or never hear, so messages
// go on to the queue until it has decided. It needs the lock.
func (l *Loop) askToEnd(s *subscription) {
	m, name := s.mirror(), ""
	if s.group != nil {
		name = s.key.text()
	}
	l.commanded(m, l.catalog.End(m.queue, name))
	if s.queue.Load() == 0 {
		l.retire(s)
	} else {
		l.cluster.ending.Store(m.queue, s)
		l.delist(s)
	}
	l.call(s.loop, func() { s.close(false) })
}

// superseded reports an ended mirror whose queue a new one among the matches has.
func (s *subscription) superseded(matches []*subscription) bool {
	return slices.ContainsFunc(matches, func(other *subscription) bool {
		return other.queue.Load() == s.queue.Load() && !other.ended.Load()
	})
}

func (l *Loop) commanded(m *mirror, ticket uint64) {
	m.ticket = ticket
	l.AwaitCatalog(ticket)
}

// attendanceHere leaves the other nodes' members out. It needs the lock.
func (s *subscription) attendanceHere() Attendance {
	g := s.group
	if g == nil {
		return Attached*Attendance(count(s.sole.attached)) | Lossy*Attendance(count(s.sole.consumer != nil && s.sole.options.MaxQoS == 0))
	}
	return Sharing*Attendance(count(g.sharers > g.remoteSharers)) | Attached*Attendance(count(len(g.local) > 0)) |
		Pinning*Attendance(count(g.pinners > 0))
}

// attendance is that of the whole cluster, as far as it is known. It needs the lock.
func (s *subscription) attendance() Attendance {
	if m := s.mirror(); m != nil {
		return s.attendanceHere() | Attendance(m.elsewhere.Load())
	}
	if g := s.group; g != nil {
		return s.attendanceHere() | Sharing*Attendance(count(g.sharers > 0)) | Attached*Attendance(count(g.attached > 0))
	}
	return s.attendanceHere()
}

// tell follows a change of members, and reports whether the catalog had to hear. It needs the lock.
func (l *Loop) tell(s *subscription) bool {
	m := s.mirror()
	if m == nil || s.ended.Load() {
		return false
	}
	here := s.attendanceHere()
	if here == m.told {
		return false
	}
	if m.told = here; l.Leased() {
		l.commanded(m, l.catalog.Attend(m.queue, here))
	} else if s.group != nil {
		l.putOff[s] = true
	}
	return true
}

// noteMovable follows the routing to s of a message for Any. The nodes that
// draw its queue see no publisher, and must be told to look for such.
func (l *Loop) noteMovable(s *subscription) {
	if m := s.mirror(); m != nil && !m.movable.Load() && l.Leased() && !m.movable.Swap(true) {
		l.catalog.NoteMovable(m.queue)
	}
}

// Resume gives a consumer back its share in a cluster's subscription, not
// attached. It returns nil if there is no such queue.
func (c *Consumer) Resume(queue uint64, options MemberOptions) *Member {
	s := c.loop.cluster.mirrorOf(queue)
	if s == nil || s.group == nil && (s.loop != c.loop || s.sole.consumer != nil) {
		return nil
	}
	defer s.lock()()
	if s.ended.Load() {
		return nil
	}
	return c.join(s, options)
}

// Abandon is for a member whose session goes to another node: it leaves this
// one, and a durable subscription stays as it is.
func (m *Member) Abandon() {
	s := m.sub
	if s.group != nil || s.mirror() == nil {
		m.Unsubscribe()
		return
	}
	m.Detach()
	s.sole = Member{sub: s}
	s.mirror().told = 0
}

// UsesDurable reports whether the consumer is attached to a durable subscription.
func (c *Consumer) UsesDurable() bool {
	for _, m := range c.members {
		if m.sub.durableQueue() != 0 {
			return true
		}
	}
	return false
}

// FindQueue returns a cluster's durable subscription. Any goroutine may call it.
func (e *Engine) FindQueue(queue uint64) (_ Handle, found bool) {
	if e.cluster == nil {
		return Handle{}, false
	}
	s := e.cluster.mirrorOf(queue)
	return Handle{s}, s != nil
}
