// Package placement is the section of the metadata group that says who is in
// the cluster, and which nodes keep each partition.
//
// A change is a whole new Roster, which applies only on top of the one that it
// was made from. So nodes of different versions need not balance alike.
package placement

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/config"
)

// Options are this node's settings.
type Options struct {
	// Partitions counts only if this node makes the cluster's first roster.
	Partitions int
	// Replicas becomes the cluster's once all its nodes have it.
	Replicas config.Replicas
	// ReplaceAfter is how long a node may be down before it is Lost.
	ReplaceAfter time.Duration
	// OnPlan, if set, is given each new plan on the group's goroutine, and must not block.
	OnPlan func(*partition.Plan)
	Log    *slog.Logger
}

// A Group is what a Placement needs of the metadata group.
type Group interface {
	AddSection(meta.SectionID, meta.Section)
	SetSteward(meta.Steward)
	HasLease() bool
	Leases() *meta.Leases
	Wake()
}

// A Placement is safe for concurrent use.
type Placement struct {
	options Options
	group   Group

	mu       sync.Mutex
	state    state
	plan     *partition.Plan
	changed  chan struct{} // closed and replaced when the state changes
	unsent   commands
	underWay bool // a batch has taken a roster
	current  bool // the log has been applied up to a batch of this run
	checked  bool // the settings have been compared with the cluster's
}

// New adds a Placement to a group that has not been started.
func New(group Group, options Options) *Placement {
	p := &Placement{options: options, group: group, state: newState(), changed: make(chan struct{})}
	p.unsent.Wish = options.Replicas
	group.AddSection(meta.Placement, section{p})
	group.SetSteward(section{p})
	return p
}

// Roster returns the latest that this node has applied, which is read-only.
func (p *Placement) Roster() *Roster {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.Roster
}

// Plan returns nil until the cluster has one and this node has caught up. Its number of partitions never changes.
func (p *Placement) Plan() *partition.Plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.plan
}

// AwaitPlan returns once there is a plan.
func (p *Placement) AwaitPlan(ctx context.Context) (*partition.Plan, error) {
	err := p.await(ctx, func() bool { return p.plan != nil })
	return p.Plan(), err
}

// await calls done with mu held.
func (p *Placement) await(ctx context.Context, done func() bool) error {
	for {
		p.mu.Lock()
		finished, changed := done(), p.changed
		p.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Found is partition.Options.Found.
func (p *Placement) Found(index uint8, founders []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state.Founders[index] != nil {
		return
	}
	if p.unsent.Founders == nil {
		p.unsent.Founders = map[uint8][]uint64{}
	}
	p.unsent.Founders[index] = slices.Clone(founders)
	p.group.Wake()
}

// propose needs mu. The draft is lost if another comes first.
func (p *Placement) propose(draft *Roster) {
	draft.Version++
	p.unsent.Roster = draft
	p.group.Wake()
}
