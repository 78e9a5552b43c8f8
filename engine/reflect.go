package engine

import (
	"bytes"
	"slices"
)

// changesPerTurn bounds a turn's part in following the catalog.
const changesPerTurn = 4096

// followCatalog runs on the first loop.
func (l *Loop) followCatalog() {
	queues, done := l.catalog.Changes(changesPerTurn)
	if done == nil {
		return
	}
	for _, queue := range queues {
		l.reflect(queue)
	}
	// A change may be passed on to its owner, and from there to a member's loop.
	l.afterAllMail(func() { l.afterAllMail(func() { l.afterAllMail(done) }) })
}

// reflect makes a queue's mirror agree with the catalog, on the loop that owns it.
func (l *Loop) reflect(queue uint64) {
	l.takeUpEpoch()
	l.engine.mu.Lock()
	owner, then := l.reconcile(queue)
	l.engine.mu.Unlock()
	if owner != l {
		l.call(owner, func() { owner.reflect(queue) })
	} else if then != nil {
		then()
	}
}

// reconcile has done nothing if the owner is another loop. then is for after the lock.
func (l *Loop) reconcile(queue uint64) (owner *Loop, then func()) {
	// Under the lock, so that no command can come between the record and its use.
	s, r := l.cluster.mirrorOf(queue), l.catalog.Record(queue)
	if !r.Pending {
		defer l.dropOldRoute(queue, r)
	}
	switch {
	case s != nil && s.loop != l:
		return s.loop, nil
	case s != nil && (r.Ended || r.Definition == nil && !r.Pending):
		return l, l.overrule(s, func() { l.reflect(queue) })
	case r.Definition == nil && r.Ended && !r.Pending:
		return l, func() { l.wrapUp(queue, definition{}, r) }
	case r.Definition == nil || s == nil && r.Pending:
		return l, nil
	case s != nil && (r.Pending || !s.mirror().redefined && bytes.Equal(s.mirror().definition, r.Definition)) && s.queue.Load() != 0:
		return l, s.follow(r)
	}
	d, err := l.engine.decodeDefinition(r.Definition)
	if err != nil {
		l.engine.log.Warn("cannot route to a durable subscription of the cluster", "queue", queue, "cause", err)
		return l, nil
	}
	if s == nil {
		return l.admitMirror(queue, d, r)
	}
	if !r.Pending {
		s.redefine(d, r)
	}
	return l, s.follow(r)
}

// dropOldRoute follows askToEnd, once the queue has ended or has a new mirror.
func (l *Loop) dropOldRoute(queue uint64, r Record) {
	if r.Definition != nil && !r.Ended && l.cluster.mirrorOf(queue) == nil {
		return
	}
	if ending, found := l.cluster.ending.LoadAndDelete(queue); found {
		old := ending.(*subscription)
		l.engine.routes.Remove(old.filter, old)
	}
}

// admitMirror is for a subscription that another node made.
func (l *Loop) admitMirror(queue uint64, d definition, r Record) (owner *Loop, then func()) {
	e := l.engine
	var s *subscription
	if owner = e.ownerFor(d); d.Shared && !r.Ended {
		s = e.shared[sharedKey{Key: d.Key}]
	}
	switch {
	case s != nil && s.loop != l:
		return s.loop, nil
	case s != nil && (s.mirror() != nil || s.differsFrom(Spec{Filter: d.Filter, Selector: d.Selector}) != nil):
		return l, l.overrule(s, func() { l.reflect(queue) })
	case s != nil: // a group that has become durable
		s.becomeMirror(queue)
		defer l.tell(s) // after follow, which would take it for refused
	case owner != l:
		return owner, nil
	case r.Ended:
		return l, func() { l.wrapUp(queue, d, r) }
	default:
		s = l.newSubscription(d)
		s.becomeMirror(queue)
		s.queue.Store(queue)
		s.openFeed()
		e.enlist(s)
	}
	s.redefine(d, r)
	return l, s.follow(r)
}

func (e *Engine) ownerFor(d definition) *Loop {
	if d.Shared {
		return e.loops[e.LoopFor(d.Key.Name)]
	}
	return e.loops[e.LoopFor(d.Key.Owner)]
}

// overrule ends a mirror that the catalog does not have, and returns what sends its consumers away.
func (l *Loop) overrule(s *subscription, then func()) func() {
	l.retire(s)
	return func() {
		s.close(false)
		s.evictLocal()
		then()
	}
}

// evictLocal also reaches the members that wait to be seated.
func (s *subscription) evictLocal() {
	members := []*Member{&s.sole}
	if s.group != nil {
		unlock := s.lock()
		members = slices.Clone(s.group.local)
		unlock()
	}
	for _, m := range members {
		if c := m.consumer; c != nil {
			s.loop.call(c.loop, func() {
				if m.attached {
					c.sink.Evict(ErrConflict)
				}
			})
		}
	}
}

// redefine needs the lock.
func (s *subscription) redefine(d definition, r Record) {
	s.mirror().definition, s.mirror().redefined = r.Definition, false
	if g := s.group; g != nil {
		g.pinned, g.administrative = d.Pinned, d.administrative
	}
	if own, policy := s.sources(); own != d.Terms || policy != d.Policy || s.contract.Load() != nil {
		s.loop.sign(s, d.Terms, d.Policy)
	}
}

// follow takes up what the catalog says of the other nodes. It needs the lock, and what it returns does not.
func (s *subscription) follow(r Record) func() {
	l, m := s.loop, s.mirror()
	if s.queue.Load() == 0 && !l.Leased() { // its backlog could not be stored
		l.putOff[s] = true
		return nil
	}
	first, inherits := m.tenure == 0, r.Home && !m.home
	m.elsewhere.Store(uint32(r.Elsewhere))
	m.home, m.homed, m.tenure = r.Home, r.Homed, r.Tenure
	if inherits && l.findPolicy != nil { // its last home may have died before a change
		l.applyPolicy(s)
	}
	if c := s.contract.Load(); c != nil {
		idles := c.IdleExpiry > 0 && !s.attended() && !s.declared()
		c.idleSince.Store(r.IdleSince * int64(count(idles)))
		l.expireBy(c.idleDeadline())
	}
	refused := !r.Pending && l.Leased() && m.told&^r.Here&Attached != 0
	if r.Movable {
		m.movable.Store(true)
	}
	apply := func() {
		s.applyTerms()
		s.updatePresence()
		if s.steer(); refused {
			s.evictLocal()
		}
		if first && s.group != nil {
			l.cluster.seatEarlyProxies(l, m.queue)
		}
	}
	if s.queue.Load() == 0 {
		return func() { s.convert(apply) }
	}
	return apply
}

// wrapUp has an ended subscription's home pass on what it owes, and delete its queue.
func (l *Loop) wrapUp(queue uint64, d definition, r Record) {
	if !r.Home || !l.Leased() || l.feeds[queue] != nil {
		return
	}
	s := &subscription{loop: l, key: d.Key, filter: d.Filter, slot: -1}
	s.queue.Store(queue)
	s.ended.Store(true)
	s.closed.Store(true)
	s.openFeed()
	epoch := l.epoch
	s.patrol(errandDelete, func(removed int64) {
		if l.logEnded(s, removed); l.feeds[queue] == s {
			delete(l.feeds, queue)
		}
		if l.epoch == epoch {
			l.deleteQueue(s)
			l.catalog.Forget(queue)
		}
	})
}
