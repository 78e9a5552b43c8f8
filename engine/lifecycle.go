package engine

import (
	"fmt"

	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/ring"
)

func (l *Loop) roomFor(spec Spec) error {
	switch e := l.engine; {
	case spec.Durable && !l.Leased():
		return ErrNoMajority
	case e.StateFull():
		return ErrMemoryFull
	case spec.Key.Owner == OwnerQueues && spec.Durable && e.stateBytes.Load() >= e.options.Memory/8*3:
		// Queues are never deleted, so they must leave room for everything else.
		return ErrMemoryFull
	case spec.Durable && e.options.Store.Full():
		return ErrStoreFull
	}
	return nil
}

// replace makes a subscription, and ends old unless that is nil or this fails.
// It needs Engine.mu if they are shared.
func (l *Loop) replace(old *subscription, d definition) (_ *subscription, err error) {
	if err := l.roomFor(d.Spec); err != nil {
		return nil, err
	}
	if d.selectorFromPolicy = d.Selector == nil && d.Policy.Selector != ""; d.selectorFromPolicy {
		if d.Selector, err = l.engine.options.CompileSelector(d.Policy.Selector); err != nil {
			return nil, fmt.Errorf("policy %q: %w", d.Policy.Name, err)
		}
	}
	if old != nil {
		l.end(old)
	}
	s := l.newSubscription(d)
	if d.Durable {
		l.makeDurable(s)
		s.queue.Store(s.durableQueue())
		s.openFeed()
	}
	s.applyTerms()
	s.readvertise()
	if d.Replay {
		// Under one lock, each retained message is either replayed or routed live.
		retained := &l.engine.retained
		retained.mu.Lock()
		defer retained.mu.Unlock()
		s.replay = retained.newReplay(s.filter)
	}
	l.engine.enlist(s)
	return s, nil
}

// makeDurable needs the lock. A cluster's group keeps its backlog in memory until the catalog has agreed.
func (l *Loop) makeDurable(s *subscription) {
	if l.cluster != nil {
		l.create(s)
		return
	}
	l.define(s, l.engine.options.Store.NewID())
}

func (l *Loop) newSubscription(d definition) *subscription {
	s := &subscription{loop: l, key: d.Key, filter: d.Filter, unattended: (d.Pinned || d.administrative) && !d.Durable}
	if d.Shared {
		s.group = &group{pinned: d.Pinned, administrative: d.administrative, exclusive: d.Exclusive, volatile: d.Volatile, user: d.User}
	}
	if s.sieve = newSieve(d); l.cluster != nil {
		s.joinCluster(d)
	}
	if d.Terms != (Terms{}) || d.Policy != (Policy{}) {
		l.sign(s, d.Terms, d.Policy)
	}
	l.generations++
	s.generation = l.generations
	s.presence.Store(uint32(keepsQoS))
	if last := len(l.vacant) - 1; last >= 0 {
		s.slot, l.vacant = l.vacant[last], l.vacant[:last]
		l.all[s.slot] = s
	} else {
		s.slot, l.all = int32(len(l.all)), append(l.all, s)
	}
	l.engine.stateBytes.Add(s.cost())
	l.engine.countUser(s, 1)
	if l.stats.Subscriptions++; s.spans() || s.part != nil && d.Durable {
		l.stats.Spanning++
	}
	return s
}

// enlist starts routing to s, and lets others join it.
func (e *Engine) enlist(s *subscription) {
	if e.routes.Insert(s.filter, s); s.group != nil {
		e.shared[s.sharedKey()] = s
	}
}

// A userCount is who made an owner's subscriptions, and how many there are.
type userCount struct {
	user  string
	count int
}

// countUser needs Engine.mu.
func (e *Engine) countUser(s *subscription, change int) {
	if s.group == nil || s.group.user == "" {
		return
	}
	if count := e.users[s.key.Owner].count + change; count > 0 {
		e.users[s.key.Owner] = userCount{s.group.user, count}
	} else {
		delete(e.users, s.key.Owner)
	}
}

// UserOf returns the Spec.User of an owner's subscriptions, of which there
// should be only one, or "" if none has any. Any goroutine may call it.
func (e *Engine) UserOf(owner string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.users[owner].user
}

// endUnlessWanted follows a change in what keeps a shared subscription.
func (l *Loop) endUnlessWanted(s *subscription) {
	if !s.wanted() && s.mirror() == nil {
		l.end(s)
		return
	}
	l.runIdleClock(s)
	l.define(s, s.queue.Load())
}

// end needs the lock, and reports whether it wrote to the store. A queue that
// may hold messages that are owed something is only marked as ended, and its
// owner deletes it after a patrol.
func (l *Loop) end(s *subscription) (stored bool) {
	if s.mirror() != nil {
		l.askToEnd(s)
		return true
	}
	l.retire(s)
	queue := s.queue.Load()
	lingers := queue != 0 && l.engine.hasMarks.Load()
	if lingers {
		l.define(s, queue)
	} else if queue != 0 {
		l.deleteQueue(s)
	}
	l.call(s.loop, func() { s.close(lingers) })
	return queue != 0
}

// retire keeps messages and members from s. It needs the lock.
func (l *Loop) retire(s *subscription) {
	l.delist(s)
	l.engine.routes.Remove(s.filter, s)
}

// delist keeps members from s. It needs the lock.
func (l *Loop) delist(s *subscription) {
	e := l.engine
	if s.ended.Store(true); s.mirror() != nil {
		l.cluster.mirrors.CompareAndDelete(s.mirror().queue, s)
	}
	if s.group != nil && e.shared[s.sharedKey()] == s {
		delete(e.shared, s.sharedKey())
	}
	e.stateBytes.Add(-s.cost())
	e.countUser(s, -1)
	if l.stats.Subscriptions--; s.spans() || s.mirror() != nil {
		l.stats.Spanning--
	}
}

func (l *Loop) deleteQueue(s *subscription) {
	l.deleting[s.queue.Load()] = s
	l.journal.DeleteQueue(s.queue.Load())
}

// close drops the backlog. Entries in flight stay until they are settled.
func (s *subscription) close(lingers bool) {
	l := s.loop
	s.closed.Store(true)
	s.endReplay()
	if s.readvertise(); s.slot >= 0 {
		l.all[s.slot], l.vacant = nil, append(l.vacant, s.slot)
	}
	// The store has the rest.
	s.removeIf(func(_ uint64, e *entry) bool { return e.kind == inQueue })
	var lost int64
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.marks&markMovable == 0 {
			lost++
		}
		s.bequeath(position)
	})
	l.logEnded(s, lost)
	s.admitAgain()
	if s.group == nil && s.sole.consumer != nil {
		s.sole.consumer.rank(s)
	}
	if s.drops.Load() != nil {
		l.engine.dropping.Delete(s)
	}
	if !lingers {
		s.closeFeed()
		return
	}
	if s.feed == nil {
		s.openFeed()
	}
	s.patrol(errandDelete, func(removed int64) {
		l.logEnded(s, removed)
		delete(l.feeds, s.queue.Load())
		l.deleteQueue(s)
	})
}

func (s *subscription) closeFeed() {
	l, queue := s.loop, s.queue.Load()
	if l.feeds[queue] != s {
		return
	}
	if delete(l.feeds, queue); s.part != nil && s.contract.Load() != nil {
		l.journal.Watch(queue, nil)
	}
	if s.feed.scope != DrawNone {
		// The catalog may yet keep the queue, for another mirror.
		s.feed.scope = DrawNone
		l.partitions.Draw(queue, DrawNone, 0)
		l.journal.Rewind(queue)
		s.feed.rewinds++
	}
	if s.part != nil && s.feed.rewinds > 0 {
		l.staleRewinds[queue] += s.feed.rewinds
	}
}

func (l *Loop) logEnded(s *subscription, backlog int64) {
	if backlog > 0 {
		l.engine.log.Info("subscription ended with a backlog", append(s.key.logArgs(), "messages", backlog)...)
	}
}

func (k Key) logArgs() []any {
	return []any{"owner", quietlog.Clip(k.Owner), "name", quietlog.Clip(k.Name)}
}
