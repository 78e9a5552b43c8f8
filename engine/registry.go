package engine

import "errors"

// The reasons for which Subscribe, Pin and Unpin refuse.
var (
	ErrFilterMismatch = errors.New("a subscription of that name is in use with another topic filter, selector or no-local")
	ErrKindMismatch   = errors.New("a shared and an unshared subscription cannot have one name")
	ErrInUse          = errors.New("the subscription has a consumer, or messages that are not acknowledged")
	ErrNotFound       = errors.New("there is no such subscription")
	ErrStoreFull      = errors.New("the store is full")
	ErrMemoryFull     = errors.New("the memory budget is used up")
)

// The owners of the subscriptions that belong to no one client.
const (
	OwnerGroups           = "__SharedM"
	OwnerSharedDurable    = "__Shared"
	OwnerSharedNonDurable = "__SharedND"
	OwnerQueues           = "__Queue"
)

// A Spec says which subscription to create or join.
type Spec struct {
	Key    Key
	Filter string
	// Shared subscriptions are found by their key. Any other is new each time,
	// and is served in order with its consumer's other unshared ones.
	Shared bool
	// Durable makes the subscription durable, if it is not yet.
	Durable bool
	// Replay sends the retained messages, if the subscription is new.
	Replay bool

	// The rest is for shared subscriptions.

	// Volatile puts the key in a namespace apart from durable subscriptions.
	Volatile bool
	// Pinned keeps the subscription without members, until Unpin. An idle one
	// that differs from the spec is replaced, backlog and all.
	Pinned bool
	// Exclusive admits one member at a time.
	Exclusive bool
	// NoLocal keeps out the messages of the client that is Key.Owner.
	NoLocal  bool
	Selector Selector
	// AnySelector joins whatever selector the subscription has.
	AnySelector bool
}

type sharedKey struct {
	Key
	volatile bool
}

func (s *subscription) sharedKey() sharedKey { return sharedKey{s.key, s.group.volatile} }

// spec needs Engine.mu if s is shared.
func (s *subscription) spec() Spec {
	spec := Spec{Key: s.key, Filter: s.filter, Shared: s.group != nil, Durable: s.queue.Load() != 0}
	if g := s.group; g != nil {
		spec.Volatile, spec.Pinned, spec.Exclusive = g.volatile, g.pinned, g.exclusive
	}
	if s.sieve != nil {
		spec.Selector, spec.NoLocal = s.sieve.selector, s.sieve.noLocal
	}
	return spec
}

func selectorText(selector Selector) string {
	if selector == nil {
		return ""
	}
	return selector.String()
}

func (s *subscription) differsFrom(spec Spec) bool {
	own := s.spec()
	return own.Filter != spec.Filter || own.NoLocal != spec.NoLocal ||
		!spec.AnySelector && selectorText(own.Selector) != selectorText(spec.Selector)
}

// Subscribe creates or joins a subscription; the member is not yet attached.
// What it writes to the store is durable with the next Ticket after Attach.
func (c *Consumer) Subscribe(spec Spec, options MemberOptions) (*Member, error) {
	l := c.loop
	if l.engine.stateOverflows() {
		return nil, ErrMemoryFull
	}
	find := l.create
	if spec.Shared {
		l.engine.mu.Lock()
		defer l.engine.mu.Unlock()
		find = l.findShared
	}
	s, err := find(spec)
	if err != nil {
		return nil, err
	}
	member := c.join(s, options)
	if member.pins = spec.Pinned; member.pins {
		s.group.pinners++
	}
	return member, nil
}

// Pin makes sure that a shared subscription exists, as Subscribe would with
// Pinned set, but does not join it.
func (l *Loop) Pin(spec Spec) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	spec.Shared, spec.Pinned = true, true
	_, err := l.findShared(spec)
	return err
}

// Pinned returns the spec of a pinned subscription that is not volatile.
func (l *Loop) Pinned(key Key) (Spec, bool) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	s := l.engine.shared[sharedKey{Key: key}]
	if s == nil || !s.group.pinned {
		return Spec{}, false
	}
	return s.spec(), true
}

// Unpin ends a pinned subscription that is not volatile, or leaves it to its
// other sharers. It refuses while a member that joined with Pinned remains.
// The change is durable with the next Ticket.
func (l *Loop) Unpin(key Key) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	s := l.engine.shared[sharedKey{Key: key}]
	switch {
	case s == nil || !s.group.pinned:
		return ErrNotFound
	case s.group.pinners > 0:
		return ErrInUse
	}
	if s.group.pinned = false; s.group.sharers == 0 {
		delete(l.engine.shared, s.sharedKey())
		l.end(s)
	} else {
		l.define(s, s.queue.Load())
	}
	return nil
}

// findShared needs Engine.mu.
func (l *Loop) findShared(spec Spec) (*subscription, error) {
	e, key := l.engine, sharedKey{spec.Key, spec.Volatile}
	s := e.shared[key]
	switch {
	case s == nil:
	case s.group.exclusive != spec.Exclusive:
		return nil, ErrKindMismatch
	case spec.Exclusive && s.group.sharers > 0:
		return nil, ErrInUse
	case !s.differsFrom(spec):
		return s, l.upgrade(s, spec)
	case !spec.Pinned || s.group.sharers > 0:
		return nil, ErrFilterMismatch
	}
	if err := e.roomFor(spec); err != nil {
		return nil, err
	}
	if s != nil {
		l.end(s)
	}
	s = l.open(spec)
	e.shared[key] = s
	return s, nil
}

// upgrade makes an existing subscription durable or pinned, if spec is.
func (l *Loop) upgrade(s *subscription, spec Spec) error {
	queue := s.queue.Load()
	becomesDurable, becomesPinned := spec.Durable && queue == 0, spec.Pinned && !s.group.pinned
	if becomesDurable {
		if l.engine.options.Store.Full() {
			return ErrStoreFull
		}
		queue = l.engine.options.Store.NewID()
	}
	if becomesDurable || becomesPinned {
		s.group.pinned = s.group.pinned || spec.Pinned
		l.define(s, queue)
	}
	return nil
}

func (e *Engine) roomFor(spec Spec) error {
	switch {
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

func (l *Loop) create(spec Spec) (*subscription, error) {
	if err := l.engine.roomFor(spec); err != nil {
		return nil, err
	}
	return l.open(spec), nil
}

func (l *Loop) newSubscription(spec Spec) *subscription {
	s := &subscription{loop: l, key: spec.Key, filter: spec.Filter, unattended: spec.Pinned && !spec.Durable}
	if spec.Shared {
		s.group = &group{pinned: spec.Pinned, exclusive: spec.Exclusive, volatile: spec.Volatile}
	}
	if spec.Selector != nil || spec.NoLocal {
		s.sieve = &sieve{spec.Selector, spec.NoLocal}
	}
	l.engine.stateBytes.Add(s.cost())
	l.stats.Subscriptions++
	return s
}

// open makes a subscription, and starts routing to it.
func (l *Loop) open(spec Spec) *subscription {
	s := l.newSubscription(spec)
	if spec.Durable {
		l.define(s, l.engine.options.Store.NewID())
		s.openFeed()
	}
	if spec.Replay {
		// Under one lock, each retained message is either replayed or routed live.
		retained := &l.engine.retained
		retained.mu.Lock()
		defer retained.mu.Unlock()
		s.replay = retained.newReplay(s.filter)
	}
	l.engine.routes.Insert(s.filter, s)
	return s
}

// join needs Engine.mu if s is shared.
func (c *Consumer) join(s *subscription, options MemberOptions) *Member {
	member := &s.sole
	if s.group != nil {
		member = new(Member)
		s.group.sharers++
		c.loop.engine.stateBytes.Add(s.memberCost())
	}
	member.sub, member.consumer, member.options = s, c, options
	return member
}

// Unsubscribe gives up the member's share. The last one ends a subscription
// that is not pinned, and reports whether that wrote to the store.
func (m *Member) Unsubscribe() (stored bool) {
	m.Detach()
	s, l := m.sub, m.consumer.loop
	if g := s.group; g != nil {
		l.engine.mu.Lock()
		defer l.engine.mu.Unlock()
		l.engine.stateBytes.Add(-s.memberCost())
		if m.pins {
			g.pinners--
		}
		if g.sharers--; g.sharers > 0 || g.pinned {
			return false
		}
		delete(l.engine.shared, s.sharedKey())
	}
	return l.end(s)
}

func (l *Loop) end(s *subscription) (stored bool) {
	l.engine.routes.Remove(s.filter, s)
	l.engine.stateBytes.Add(-s.cost())
	l.stats.Subscriptions--
	l.call(s.loop, s.close)
	queue := s.queue.Load()
	if queue != 0 {
		l.deleting[queue] = s
		l.journal.DeleteQueue(queue)
	}
	return queue != 0
}
