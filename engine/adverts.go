package engine

import (
	"slices"
	"sync"
)

// An advertTable is what this node tells the others. Each change raises its
// version, and waits in every peer's queue until that peer's loop sends it.
type advertTable struct {
	mu        sync.Mutex
	version   uint64
	byID      map[uint64]*advert
	interests map[interestKey]*advert
	waiters   []advertWaiter
	names     map[string]int // those that peers proclaim
}

type interestKey struct {
	filter, selector string
	qos              QoSFilter
}

// An advert's ID is the version that added it. Its fields are guarded by advertTable.mu.
type advert struct {
	Advert
	withdrawn bool
	queued    [peersMax/64 + 1]uint64 // a bit for each peer that has it in its queue

	member                   *Member
	reliable, refuses, stuck int
	full                     []*subscription
}

type advertWaiter struct {
	version uint64
	loop    *Loop
	inForce func()
}

func newAdvertTable() advertTable {
	return advertTable{byID: make(map[uint64]*advert), interests: make(map[interestKey]*advert), names: make(map[string]int)}
}

// changed needs the lock. It adds an advert that has no ID yet.
func (c *cluster) changed(a *advert) {
	t := &c.adverts
	if t.version++; a.ID == 0 {
		a.ID = t.version
		t.byID[a.ID] = a
	}
	if a.withdrawn {
		delete(t.byID, a.ID)
	}
	for _, p := range *c.peers.Load() {
		p.enqueue(a)
	}
}

// update changes an advert, or adds it.
func (c *cluster) update(a *advert, change func()) {
	c.adverts.mu.Lock()
	defer c.adverts.mu.Unlock()
	change()
	c.changed(a)
}

func (c *cluster) withdraw(a *advert) { c.update(a, func() { a.withdrawn = true }) }

// A stance is what other nodes have been told of one subscription.
type stance struct{ present, reliable, full, refuses, stuck bool }

func (s *subscription) stanceNow() stance {
	full := s.full.Load()
	now := stance{true, standing(s.presence.Load())&keepsQoS != 0, full, s.refuses.Load(), full && s.stuck.Load()}
	switch {
	case s.closed.Load() || s.queue.Load() != 0 || s.spans() && !s.homed() && !now.stuck:
		return stance{}
	case s.homed() && s.loop.draining && s.loop.cluster.home.Load() == nil:
		// A home that is stopping pauses the other nodes' publishers until it has
		// left, so that none of its messages is lost or overtaken.
		now.full, now.stuck = true, true
	}
	return now
}

// announceStop has Drained wait until the other nodes have heard.
func (l *Loop) announceStop() {
	for _, s := range l.all {
		if s != nil && s.homed() {
			s.readvertise()
			l.announcing = true
		}
	}
	if t := &l.cluster.adverts; l.announcing {
		t.mu.Lock()
		version := t.version
		t.mu.Unlock()
		l.whenConfirmed(version, func() { l.announcing = false })
	}
}

// readvertise brings the stance up to date, on the owner.
func (s *subscription) readvertise() {
	p := s.part
	if p == nil || p.peer != nil || p.inbox != nil {
		return
	}
	now, was := s.stanceNow(), p.stance
	if p.stance = now; now == was {
		return
	}
	c := s.loop.cluster
	c.adverts.mu.Lock()
	defer c.adverts.mu.Unlock()
	key := interestKey{filter: s.filter}
	if s.sieve != nil {
		key.selector, key.qos = selectorText(s.sieve.selector), s.sieve.qos
	}
	if !was.present {
		p.advert = c.advertFor(s, key)
	}
	a := p.advert
	a.Count += uint32(count(now.present) - count(was.present))
	a.reliable += count(now.reliable) - count(was.reliable)
	a.refuses += count(now.refuses) - count(was.refuses)
	a.stuck += count(now.stuck) - count(was.stuck)
	if a.Stuck = a.stuck > 0; now.full && !was.full {
		a.full = append(a.full, s)
	} else if was.full && !now.full {
		a.full = slices.DeleteFunc(a.full, func(other *subscription) bool { return other == s })
	}
	a.MaxQoS, a.Full, a.Refuses, a.withdrawn = uint8(min(a.reliable, 1)), len(a.full) > 0, a.refuses > 0, a.Count == 0
	if c.changed(a); a.withdrawn && !p.spans {
		delete(c.adverts.interests, key)
	}
	if p.since == 0 && !p.spans {
		p.since = a.ID
	}
}

func (c *cluster) advertFor(s *subscription, key interestKey) *advert {
	if s.part.spans {
		return &advert{Advert: Advert{Kind: AdvertReplica, Key: s.key}}
	}
	a := c.adverts.interests[key]
	if a == nil {
		a = &advert{Advert: Advert{Filter: key.filter, Selector: key.selector, QoSFilter: key.qos}}
		c.adverts.interests[key] = a
	}
	return a
}

// whenConfirmed calls inForce, perhaps before it returns, once every peer has
// the adverts up to a version or is gone.
func (l *Loop) whenConfirmed(version uint64, inForce func()) {
	t := &l.cluster.adverts
	t.mu.Lock()
	waits := version > l.cluster.confirmed()
	if waits {
		t.waiters = append(t.waiters, advertWaiter{version, l, inForce})
	}
	t.mu.Unlock()
	if !waits {
		inForce()
	}
}

// confirmed needs the lock.
func (c *cluster) confirmed() uint64 {
	version := c.adverts.version
	for _, p := range *c.peers.Load() {
		version = min(version, p.confirmed)
	}
	return version
}

// releaseWaiters follows a confirmation, or the loss of a peer.
func (l *Loop) releaseWaiters() {
	t := &l.cluster.adverts
	var released []advertWaiter
	t.mu.Lock()
	confirmed := l.cluster.confirmed()
	t.waiters = slices.DeleteFunc(t.waiters, func(w advertWaiter) bool {
		if w.version <= confirmed {
			released = append(released, w)
		}
		return w.version <= confirmed
	})
	t.mu.Unlock()
	for _, w := range released {
		l.call(w.loop, w.inForce)
	}
}

// Proclaim makes a name known to the other nodes until retract is called. It
// calls inForce, perhaps before it returns, once they know it and all that this
// node has subscribed to so far. On a single node it does nothing else.
func (l *Loop) Proclaim(name string, inForce func()) (retract func()) {
	c := l.cluster
	if c == nil {
		inForce()
		return func() {}
	}
	a := &advert{Advert: Advert{Kind: AdvertName, Key: Key{Name: name}}}
	c.update(a, func() {})
	l.whenConfirmed(a.ID, inForce)
	return func() { c.withdraw(a) }
}

// Proclaimed reports whether another node proclaims a name. Any goroutine may call it.
func (e *Engine) Proclaimed(name string) bool {
	if e.cluster == nil {
		return false
	}
	t := &e.cluster.adverts
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names[name] > 0
}
