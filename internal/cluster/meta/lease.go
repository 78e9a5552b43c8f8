package meta

import (
	"errors"
	"fmt"
	"time"
)

const (
	// leaseTime after the others last applied a node's batch, they may act on its absence.
	leaseTime = 5 * time.Second
	// The node itself counts from before it proposed that batch, and stops
	// leaseMargin sooner, for clocks that run at different rates.
	leaseMargin = 250 * time.Millisecond
	renewTime   = time.Second
)

// EpochBits is the room that the IDs of queues and owners have for an epoch.
const EpochBits = 21

const (
	lastEpoch = 1<<EpochBits - 1
	// From scarceEpochs on, each new lease comes with a warning.
	scarceEpochs = 2_000_000
)

var errNoEpochLeft = errors.New("the cluster has used up its leases")

// A Lease is a node's standing with the majority.
type Lease struct {
	Name string
	// Epoch is that of the node's latest lease. Epochs rise across the whole cluster.
	Epoch uint64
	// Leased is false once the majority has acted on the node's absence.
	Leased bool
}

// Leases are those of all nodes, by ID. They are never changed.
type Leases map[uint64]Lease

// Live reports whether an epoch is that of a lease in force.
func (leases Leases) Live(epoch uint64) bool {
	for _, lease := range leases {
		if lease.Epoch == epoch {
			return lease.Leased
		}
	}
	return false
}

// HasLease reports that no other node has acted on this one's absence, and
// that this one has caught up with the log since it last lacked a lease.
func (g *Group) HasLease() bool { return g.now() < time.Duration(g.leaseEnd.Load()) }

func (g *Group) renewed(node, stamp uint64) {
	g.clock.observe(stamp)
	g.renewedAt[node] = g.now()
}

// Epoch is that of this node's lease, or 0 without one. Once it has been 0 it
// never has its old value again.
func (g *Group) Epoch() uint64 {
	epoch := g.epoch.Load()
	if epoch != 0 && !g.HasLease() {
		g.epoch.CompareAndSwap(epoch, 0)
		return 0
	}
	return epoch
}

// vetEpoch comes before the node takes up a new one. Past the last, its IDs would repeat
// those of old queues and sessions, and mix up their messages.
func (g *Group) vetEpoch(epoch uint64) error {
	if epoch > lastEpoch {
		return fmt.Errorf("%w: it can grant %d in its life, one for each start or return of a node; "+
			"nodes that still have theirs go on, so move the clients to a new cluster", errNoEpochLeft, lastEpoch)
	}
	if epoch >= scarceEpochs {
		g.log.Warn("the cluster is running out of leases, after which no node can start or return: "+
			"look for one that keeps restarting or losing its majority", "left", lastEpoch-epoch)
	}
	return nil
}

// Leases are as this node has applied them. The pointer changes when they do.
func (g *Group) Leases() *Leases { return g.leases.Load() }

func (g *Group) leasesChanged(leases Leases) { g.leases.Store(&leases) }

func (s *state) leases() Leases {
	leases := make(Leases, len(s.nodes))
	for id, node := range s.nodes {
		leases[id] = Lease{node.name, node.epoch, node.leased}
	}
	return leases
}

func (s *state) announceLeases(at Origin) {
	leases := s.leases()
	s.observer.leasesChanged(leases)
	for _, section := range s.sections {
		section.LeasesChanged(at, leases)
	}
}

// noteLease tells of a change.
func (g *Group) noteLease(now time.Duration) {
	leased := g.HasLease()
	if leased == g.leased {
		return
	}
	if g.leased, g.leasedSince = leased, now; leased {
		g.log.Info("this node has its lease from the majority")
	} else if !g.leaving {
		g.log.Warn("this node has lost its lease, as it cannot reach a majority of the voters")
		g.hooks.LeaseLost()
	}
}
