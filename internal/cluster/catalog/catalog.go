// Package catalog is the section of the metadata group that lists a cluster's
// durable subscriptions, its MQTT sessions and its configuration objects.
//
// A command is committed when the group has applied it, reflected when this
// node's engine has followed, and in force when all nodes with a lease have.
package catalog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// A Group is what a catalog needs of meta.Group.
type Group interface {
	AddSection(meta.SectionID, meta.Section)
	Self() uint64
	Epoch() uint64
	Wake()
}

// An Engine is what it needs of engine.Engine.
type Engine interface {
	WakeLoops()
	ChargeState(bytes int)
}

// A Catalog implements engine.Catalog. Its methods are safe for concurrent use.
type Catalog struct {
	group      Group
	self       uint64
	engine     Engine
	onSessions func(clientIDs []string)
	onObjects  func()
	now        func() time.Time

	// Written under mu.
	caughtUp, committed, inForce, lapses atomic.Uint64
	hasChanges                           atomic.Bool

	mu       sync.Mutex
	state    state
	charged  int
	progress chan struct{} // closed and replaced at each step
	outbox
	reflection
}

// New adds the section to a group that has yet to start.
func New(group Group) *Catalog {
	c := &Catalog{
		group: group, self: group.Self(), now: time.Now, onSessions: func([]string) {}, onObjects: func() {},
		state: newState(), progress: make(chan struct{}),
		outbox: outbox{pending: map[uint64]uint64{}, ending: map[uint64]uint64{}},
	}
	group.AddSection(meta.Catalog, (*section)(c))
	return c
}

// Attach must come before the group starts. The engine must have c as its Catalog.
func (c *Catalog) Attach(e Engine) { c.engine = e }

// Epoch is that of the node's lease once the engine and OnObjects have caught
// up with all that came before it, and else 0.
func (c *Catalog) Epoch() uint64 {
	if epoch := c.group.Epoch(); epoch == c.caughtUp.Load() {
		return epoch
	}
	return 0
}

// Committed implements engine.Catalog.
func (c *Catalog) Committed() uint64 { return c.committed.Load() }

// InForce implements engine.Catalog.
func (c *Catalog) InForce() uint64 { return c.inForce.Load() }

// Lapses implements engine.Catalog.
func (c *Catalog) Lapses() uint64 { return c.lapses.Load() }

// HasQueue reports whether a subscription has that queue, or had it and has yet to be cleared away.
func (c *Catalog) HasQueue(queue uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.subscriptions[queue] != nil
}

// Sync returns once this node's commands so far, and all that was committed
// before the call, are in force on every node that has a lease. That waits for
// their OnObjects, so the caller must hold nothing that this node's needs.
func (c *Catalog) Sync(ctx context.Context) error {
	epoch := c.Epoch()
	ticket := c.command(func(e *codec.Encoder) { e.Numbers(opBarrier) })
	if err := c.await(ctx, epoch, func() bool { return c.reflectedTicket >= ticket }); err != nil {
		return err
	}
	c.mu.Lock()
	want := c.state.versions
	c.mu.Unlock()
	return c.await(ctx, epoch, func() bool {
		all := c.seenByAll()
		return all.subscriptions >= want.subscriptions && all.objects >= want.objects
	})
}

// await fails with engine.ErrNoMajority unless the epoch lasts. It calls reached under the lock.
func (c *Catalog) await(ctx context.Context, epoch uint64, reached func() bool) error {
	for {
		c.mu.Lock()
		done, progress := reached(), c.progress
		c.mu.Unlock()
		switch {
		case epoch == 0 || c.Epoch() != epoch:
			return engine.ErrNoMajority
		case done:
			return nil
		}
		select {
		case <-progress:
		case <-time.After(100 * time.Millisecond): // a lease ends without a word
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// section is a Catalog as the group sees it.
type section Catalog

// Apply implements meta.Section.
func (s *section) Apply(from meta.Origin, commands []byte) error {
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.advance()
	return c.state.apply(from, commands)
}

// LeasesChanged implements meta.Section.
func (s *section) LeasesChanged(at meta.Origin, leases meta.Leases) {
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, n := range c.state.nodes {
		c.lapses.Add(codec.Bit(!leases[id].Leased || leases[id].Epoch != n.epoch))
	}
	c.state.followLeases(at, leases)
	c.advance()
}

// Snapshot implements meta.Section.
func (s *section) Snapshot() func() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	encoded := s.state.encode()
	return func() []byte { return encoded }
}

// Restore implements meta.Section.
func (s *section) Restore(snapshot []byte, _ meta.Leases) error {
	restored, err := decodeState(snapshot)
	if err != nil {
		return err
	}
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	restored.news = c.state.news
	for _, s := range []*state{&c.state, &restored} {
		for queue := range s.subscriptions {
			s.news.queues[queue] = true
		}
		for clientID, session := range s.sessions {
			s.news.hosts[clientID] = append(s.news.hosts[clientID], session.host)
		}
	}
	c.state = restored
	c.lapses.Add(1)
	c.advance()
	return nil
}
