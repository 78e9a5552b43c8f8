// Package partition keeps a node's replicas of the partitions: one Raft group
// each, over a store whose segments are the Raft log.
package partition

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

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
	// Failed reports an error other than damage, after which the node must be stopped.
	Failed func(error)
}

// An Observer is told about the partitions. Calls for one partition come one at
// a time from its goroutine, which waits for them. They may call the Set.
type Observer interface {
	// Lead says that this node leads, and has applied all that earlier leaders committed.
	Lead(partition uint8, term uint64, s *store.Store)
	// Applied has a result for each entry that is applied between Lead and Unlead. They live for the call.
	Applied(partition uint8, results []store.Result)
	// Unlead ends a Lead. The store may be closed once it returns. What was
	// proposed and not reported as applied may or may not be committed.
	Unlead(partition uint8)
	// LeaderChanged follows a change of what Set.Leader returns, or of that leader's term.
	LeaderChanged(partition uint8)
}

// leaveTime bounds the wait of Close for other nodes to take over.
const leaveTime = time.Second

// A Set is this node's replicas. It is safe for concurrent use.
type Set struct {
	options Options
	folders osFolders
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	sends   chan struct{}             // has an element for each snapshot that is being sent
	runners atomic.Pointer[[]*runner] // one for each partition, from Start and the first plan

	mu        sync.Mutex
	mesh      *link.Mesh
	observer  Observer
	plan      atomic.Pointer[Plan]
	resigning atomic.Bool
}

// New returns a Set that does nothing before Start and its first plan.
func New(options Options) *Set {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Set{options: options, folders: osFolders{root: options.Dir}, sends: make(chan struct{}, sendsMost)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.runners.Store(new([]*runner))
	return s
}

// Start joins the mesh.
func (s *Set) Start(mesh *link.Mesh, observer Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mesh, s.observer = mesh, observer
	mesh.OnPost(service, s.receivePost)
	mesh.OnStream(service, s.receiveStream)
	s.folders.emptyTrash()
	s.followPlan()
}

// SetPlan never blocks. It may come before Start. The number of partitions must not change.
func (s *Set) SetPlan(plan *Plan) {
	if len(plan.Partitions) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan.Store(plan)
	s.followPlan()
}

func (s *Set) followPlan() {
	plan := s.plan.Load()
	if s.mesh == nil || plan == nil || s.ctx.Err() != nil {
		return
	}
	if len(s.all()) == 0 {
		runners := make([]*runner, len(plan.Partitions))
		for partition := range runners {
			runners[partition] = newRunner(s, uint8(partition))
		}
		s.runners.Store(&runners)
		for _, r := range runners {
			s.running.Go(r.run)
		}
		s.running.Go(s.tick)
	}
	for _, r := range s.all() {
		r.wake()
	}
}

func (s *Set) all() []*runner { return *s.runners.Load() }

// runner returns nil before the first plan.
func (s *Set) runner(partition uint8) *runner {
	if all := s.all(); int(partition) < len(all) {
		return all[partition]
	}
	return nil
}

// tick is one timer for all replicas, so that their heartbeats travel together.
func (s *Set) tick() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		for _, r := range s.all() {
			r.tickDue.Store(true)
			r.wake()
		}
	}
}

// Leader returns the ID of the node that last was known to take proposals, or 0. It takes no lock.
func (s *Set) Leader(partition uint8) uint64 {
	if r := s.runner(partition); r != nil {
		return r.replica.leader.Load()
	}
	return 0
}

// Propose copies an entry for the log, and never blocks. It returns false unless this node
// leads in that term and has room. Entries that it takes are applied in order, up to Unlead.
func (s *Set) Propose(partition uint8, term uint64, entry []byte) bool {
	r := s.runner(partition)
	if r == nil || !r.replica.proposals.add(term, entry) {
		return false
	}
	r.wake()
	return true
}

// Full reports that one of this node's replicas is full.
func (s *Set) Full() bool {
	for _, r := range s.all() {
		if st := r.replica.store.Load(); st != nil && st.Full() {
			return true
		}
	}
	return false
}

// StoreStats adds up this node's replicas. The counts of work start again when one is rebuilt.
func (s *Set) StoreStats() (sum store.Stats) {
	for _, r := range s.all() {
		st := r.replica.store.Load()
		if st == nil {
			continue
		}
		one := st.Stats()
		sum.DiskBytes += one.DiskBytes
		sum.Segments += one.Segments
		sum.Queues += one.Queues
		sum.Backlog += one.Backlog
		sum.Holds += one.Holds
		sum.Objects += one.Objects
		sum.Batches += one.Batches
		sum.BytesWritten += one.BytesWritten
		sum.Syncs += one.Syncs
		sum.Checkpoints += one.Checkpoints
		sum.Compactions += one.Compactions
		sum.ColdReads += one.ColdReads
		sum.Expired += one.Expired
	}
	return sum
}

// Status has an element for each partition, and none before the first plan. It is at most a tick old.
func (s *Set) Status() (all []Status) {
	for _, r := range s.all() {
		all = append(all, *r.replica.status.Load())
	}
	return all
}

// HandOver gives up every leadership that another voter can take, and takes no
// new one. It returns once that is done, or ctx is.
func (s *Set) HandOver(ctx context.Context) {
	s.resigning.Store(true)
	all := s.all()
	for _, r := range all {
		r.wake()
	}
	for _, r := range all {
		select {
		case <-r.resigned:
		case <-ctx.Done():
		}
	}
}

// Close hands over for up to a second, and closes the stores. It comes before the mesh is closed.
func (s *Set) Close() (err error) {
	ctx, cancel := context.WithTimeout(s.ctx, leaveTime)
	defer cancel()
	s.HandOver(ctx)
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
	s.folders.emptying.Wait()
	for _, r := range s.all() {
		err = errors.Join(err, r.err)
	}
	return err
}
