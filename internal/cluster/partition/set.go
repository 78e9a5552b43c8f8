// Package partition keeps a node's replicas of the partitions: one Raft group
// each, over a store whose segments are the Raft log.
package partition

import (
	"context"
	"errors"
	"log/slog"

	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/store"
)

// Options configure a Set.
type Options struct {
	// Dir gets a folder partition-N for each replica.
	Dir  string
	Self uint64 // this node's ID
	// Store is for the node as a whole: each replica gets a part of its Limit
	// and Memory. The Set fills in the folder and the mode.
	Store store.Options
	Log   *slog.Logger

	// The functions are called from any goroutine, and must not block.

	// Found asks the cluster to record a partition's Founders, unless it has
	// some. It is repeated until a plan has them.
	Found func(partition uint8, founders []uint64)
	// Changed, if set, follows a change of a Status's role, leader, members or Settled.
	Changed func()
	// Failed reports an error other than damage, after which the node must be stopped.
	Failed func(error)
}

// An Observer is told about the partitions. Calls for one partition come one at
// a time from its goroutine, which waits for them. They may call the Set.
type Observer interface {
	// Lead says that this node leads, and has applied all that earlier leaders committed.
	Lead(partition uint8, term uint64, s *store.Store)
	// Unlead ends a Lead. The store may be closed once it returns. What was
	// proposed and not reported as applied may or may not be committed.
	Unlead(partition uint8)
	// LeaderChanged follows a change of what Set.Leader returns.
	LeaderChanged(partition uint8)
}

// A Set is this node's replicas. It is safe for concurrent use.
type Set struct{ options Options }

// New returns a Set that does nothing before Start and its first plan.
func New(options Options) *Set { return &Set{options} }

// Start joins the mesh.
func (s *Set) Start(mesh *link.Mesh, observer Observer) {}

// SetPlan never blocks. It may come before Start. The number of partitions must not change.
func (s *Set) SetPlan(plan *Plan) {}

// Leader returns the ID of the node that last was known to lead, or 0. It takes no lock.
func (s *Set) Leader(partition uint8) uint64 { return 0 }

// Propose copies an entry for the log, and never blocks. It returns false unless this node
// leads in that term and has room. Entries that it takes are applied in order, up to Unlead.
func (s *Set) Propose(partition uint8, term uint64, entry []byte) bool { return false }

// Full reports that one of this node's replicas is full.
func (s *Set) Full() bool { return false }

// StoreStats adds up this node's replicas.
func (s *Set) StoreStats() store.Stats { return store.Stats{} }

// Status has an element for each partition, and none before the first plan.
func (s *Set) Status() []Status { return nil }

// HandOver gives up every leadership that another voter can take, and takes no
// new one. It returns once that is done, or ctx is.
func (s *Set) HandOver(ctx context.Context) {}

// Close hands over for up to a second, and closes the stores. It comes before the mesh is closed.
func (s *Set) Close() error { return nil }

// A Survivor is a replica on a stopped node. Of a partition's survivors, the
// best has the highest Term, and then the highest Index.
type Survivor struct {
	Partition   uint8
	Term, Index uint64 // of its last entry
	Err         error  // why it cannot be used
}

// Survivors lists the replicas in a stopped node's Options.Dir, but for empty ones.
func Survivors(dir string) ([]Survivor, error) { return nil, errors.ErrUnsupported }

// Recover makes a stopped node's replica the only voter of its partition, with
// all that its log has. Do it on one node only. Other survivors are rebuilt from it.
func Recover(dir string, partition uint8) error { return errors.ErrUnsupported }
