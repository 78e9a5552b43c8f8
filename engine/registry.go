package engine

import (
	"errors"
	"fmt"
	"slices"
)

// The reasons for which subscribing, attaching and deleting are refused.
var (
	ErrFilterMismatch = errors.New("a subscription of that name is in use with another topic filter, selector or no-local")
	ErrKindMismatch   = errors.New("a shared and an unshared subscription cannot have one name")
	ErrInUse          = errors.New("the subscription has a consumer, or messages that are not acknowledged")
	ErrExclusive      = errors.New("the subscription is exclusive, and another consumer is connected")
	ErrAdministrative = errors.New("the subscription is declared by an administrator")
	ErrQueue          = errors.New("a queue can be purged, but not deleted")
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
	// OwnerNamed has the named durables, which must be Shared and Durable. They
	// last without members, until Member.Cancel.
	OwnerNamed = "__Named"
)

// ReservedOwner reports whether no client may have that ID.
func ReservedOwner(id string) bool {
	return slices.Contains([]string{OwnerGroups, OwnerSharedDurable, OwnerSharedNonDurable, OwnerQueues, OwnerNamed, ownerNodes}, id)
}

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
	// Selector is nil to take the policy's. A joiner without one inherits a
	// policy's or an administrator's, and with AnySelector any other too.
	Selector    Selector
	AnySelector bool
	// QoSFilter applies if the subscription is new.
	QoSFilter QoSFilter
	// Terms are a new subscription's own. A joiner's must agree with those in force.
	Terms Terms
	// Policy applies if the subscription has none.
	Policy Policy

	// The rest is for shared subscriptions.

	// Permit, if set, is asked first if the subscription is durable or would
	// become so, and its error is returned. creates is false for a mere joiner.
	// It runs under the engine's lock.
	Permit func(creates bool) error
	// User is who makes it, if it is new. UserOf gives it back.
	User string
	// Volatile puts the key in a namespace apart from durable subscriptions.
	Volatile bool
	// Pinned keeps the subscription without members, until Unpin. An idle one
	// that differs from the spec is replaced, backlog and all.
	Pinned bool
	// Exclusive admits one member at a time; if it is named, one that is connected.
	Exclusive bool
	// NoLocal keeps out the messages of the client that is Key.Owner.
	NoLocal bool
}

type sharedKey struct {
	Key
	volatile bool
}

func (s *subscription) sharedKey() sharedKey { return sharedKey{s.key, s.group.volatile} }

func (s *subscription) named() bool { return s.group != nil && s.key.Owner == OwnerNamed }

// declared reports that no client made s, or can end it. It needs the lock.
func (s *subscription) declared() bool {
	return s.group != nil && (s.group.administrative || s.key.Owner == OwnerQueues)
}

// wanted reports that something keeps a shared subscription. It needs the lock.
func (s *subscription) wanted() bool {
	g := s.group
	return g.sharers > 0 || g.pinned || g.administrative || s.named()
}

// spec needs the lock.
func (s *subscription) spec() Spec {
	spec := Spec{Key: s.key, Filter: s.filter, Shared: s.group != nil, Durable: s.durableQueue() != 0}
	spec.Terms, spec.Policy = s.sources()
	if g := s.group; g != nil {
		spec.Volatile, spec.Pinned, spec.Exclusive, spec.User = g.volatile, g.pinned, g.exclusive, g.user
	}
	if v := s.sieve; v != nil {
		spec.Selector, spec.NoLocal, spec.QoSFilter = v.selector, v.noLocal, v.qos
	}
	return spec
}

// differsFrom needs the lock.
func (s *subscription) differsFrom(spec Spec) error {
	own := s.spec()
	inherits := spec.Selector == nil && (spec.AnySelector || s.declared() || s.sieve != nil && s.sieve.fromPolicy ||
		s.spans() && spec.Policy.Selector == selectorText(own.Selector)) // a replica does not know where its selector came from
	switch {
	case own.Filter != spec.Filter || own.NoLocal != spec.NoLocal:
		return ErrFilterMismatch
	case !inherits && selectorText(own.Selector) != selectorText(spec.Selector):
		return fmt.Errorf("%w: its selector is %.64q", ErrFilterMismatch, selectorText(own.Selector))
	}
	return nil
}

// admits needs the lock.
func (s *subscription) admits(spec Spec) error {
	if err := s.differsFrom(spec); err != nil {
		return err
	}
	return s.terms().admits(spec.Terms)
}

// Subscribe creates or joins a subscription; the member is not yet attached.
// What it writes to the store is durable with the next Ticket after Attach.
func (c *Consumer) Subscribe(spec Spec, options MemberOptions) (*Member, error) {
	l := c.loop
	if l.engine.stateOverflows() {
		return nil, ErrMemoryFull
	}
	find := func(spec Spec) (*subscription, error) { return l.replace(nil, definition{Spec: spec}) }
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
		l.tell(s)
	}
	return member, nil
}

// Pin makes sure that a shared subscription exists, as Subscribe would with
// Pinned set, but does not join it.
func (l *Loop) Pin(spec Spec) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	spec.Shared, spec.Pinned = true, true
	s, err := l.findShared(spec)
	if err == nil && s.mirror() != nil {
		l.AwaitCatalog(s.mirror().ticket) // another loop may have only just made it
	}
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

// HasVolatile reports whether a subscription with Spec.Volatile has that key.
// Any goroutine may call it.
func (e *Engine) HasVolatile(key Key) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.shared[sharedKey{key, true}] != nil
}

// Unpin ends a pinned subscription that is not volatile, or leaves it to its
// other sharers. It refuses while a member that joined with Pinned remains.
// The change is durable with the next Ticket.
func (l *Loop) Unpin(key Key) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	s := l.engine.shared[sharedKey{Key: key}]
	switch {
	case !l.Leased():
		return ErrNoMajority
	case s == nil || !s.group.pinned:
		return ErrNotFound
	case s.attendance()&Pinning != 0:
		return ErrInUse
	}
	s.group.pinned = false
	l.endUnlessWanted(s)
	return nil
}

// findShared needs Engine.mu.
func (l *Loop) findShared(spec Spec) (*subscription, error) {
	e, key := l.engine, sharedKey{spec.Key, spec.Volatile}
	s := e.shared[key]
	durable := s != nil && s.durableQueue() != 0
	if err := l.needsLease(durable || spec.Durable); err != nil {
		return nil, err
	}
	if spec.Permit != nil && (durable || spec.Durable) {
		if err := spec.Permit(!durable || spec.Pinned && s.differsFrom(spec) != nil); err != nil {
			return nil, err
		}
	}
	if s != nil {
		g, differs, members := s.group, s.differsFrom(spec), s.attendance()
		switch {
		case g.exclusive != spec.Exclusive:
			return nil, ErrKindMismatch
		case g.exclusive && s.named() && members&Attached != 0:
			return nil, ErrExclusive
		case g.exclusive && !s.named() && members&Sharing != 0:
			return nil, ErrInUse
		case differs == nil:
			if err := s.terms().admits(spec.Terms); err != nil {
				return nil, err
			}
			return s, l.upgrade(s, spec)
		case !spec.Pinned || members&Sharing != 0 || g.administrative:
			return nil, differs
		}
	}
	return l.replace(s, definition{Spec: spec})
}

// upgrade makes an existing subscription durable or pinned, if spec is, and
// gives it a policy if it has none.
func (l *Loop) upgrade(s *subscription, spec Spec) error {
	queue := s.durableQueue()
	becomesDurable, becomesPinned := spec.Durable && queue == 0, spec.Pinned && !s.group.pinned
	if becomesDurable && l.engine.options.Store.Full() {
		return ErrStoreFull
	}
	if s.group.pinned = s.group.pinned || spec.Pinned; becomesDurable {
		l.makeDurable(s)
	} else if becomesPinned {
		l.define(s, queue)
	}
	// A policy's limit for a backlog in memory is not meant for one on disk.
	if own, policy := s.sources(); policy.Name == "" || becomesDurable {
		l.amend(s, own, spec.Policy)
	}
	return nil
}

// join needs Engine.mu if s is shared.
func (c *Consumer) join(s *subscription, options MemberOptions) *Member {
	member := &s.sole
	if s.group != nil {
		member = new(Member)
		member.remote = c.remote
		s.group.sharers++
		s.group.remoteSharers += count(c.remote)
		c.loop.engine.stateBytes.Add(s.memberCost())
	}
	member.sub, member.consumer, member.options = s, c, options
	if s.group == nil {
		s.updatePresence()
	}
	c.loop.tell(s)
	return member
}

// Unsubscribe gives up the member's share. The last one ends a subscription
// that nothing else keeps, and reports whether that wrote to the store.
func (m *Member) Unsubscribe() (stored bool) { return m.leave(false) }

// Cancel is Unsubscribe at the client's own wish, which also ends a named
// durable whose only connected consumer this is. Ended then tells which it was.
func (m *Member) Cancel() (stored bool) { return m.leave(m.attached && m.sub.named()) }

func (m *Member) leave(cancels bool) (stored bool) {
	m.Detach()
	s, l := m.sub, m.consumer.loop
	defer s.lock()()
	if g := s.group; g != nil {
		l.engine.stateBytes.Add(-s.memberCost())
		if g.sharers--; m.pins {
			g.pinners--
		}
		g.remoteSharers -= count(m.remote)
		// The catalog knows when a cluster's last sharer has left.
		if (s.wanted() || s.mirror() != nil) && (!cancels || s.attended() || g.administrative || !l.Leased()) {
			return l.tell(s)
		}
	}
	return !s.ended.Load() && l.end(s)
}
