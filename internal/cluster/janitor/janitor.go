// Package janitor clears up, in the partitions that a node leads, after nodes
// that lost their lease in the middle of something.
package janitor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/store"
)

const (
	// A round follows each change of leases or leaders, which is looked for every
	// pollTime, and otherwise comes every roundTime.
	pollTime  = 200 * time.Millisecond
	roundTime = 5 * time.Second
	// roundTimeMax keeps a partition without a leader from holding a round for good.
	roundTimeMax = time.Minute
	// patience is how long something stays unknown to the catalog before it is
	// deleted. Its messages may reach a partition ahead of its definition.
	patience = 15 * time.Second
)

// Store is a *shard.Store.
type Store interface {
	Led() []uint8
	Owners(partition uint8) []uint64
	Queues(partition uint8) []uint64
	Holds(ctx context.Context, owners ...uint64) ([]shard.Hold, error)
	ListHolds(ctx context.Context, owners ...uint64) ([]shard.Hold, error)
	Recall(ctx context.Context, partition uint8, owner uint64, slot uint32) ([]byte, error)
	Write(ctx context.Context, partition uint8, batch *store.Proposal) error
}

// Catalog is a *catalog.Catalog.
type Catalog interface {
	Epoch() uint64
	Sync(ctx context.Context) error
	HasQueue(queue uint64) bool
	Condemn(queue uint64) bool
	HasOwner(owner uint64) bool
}

// Options are what a janitor works with.
type Options struct {
	Store   Store
	Catalog Catalog
	// Leases is meta.Group.Leases.
	Leases func() *meta.Leases
	// Reclaim has a loop run engine.Loop.Reclaim.
	Reclaim func(owner uint64, slots []uint32)
	Log     *slog.Logger
}

type janitor struct {
	Options
	looked time.Time // when this round began
	// Since when queues and owners have been unknown.
	strayQueues, strayOwners map[uint64]time.Time
	reclaims                 map[uint64]reclaim // by owner
}

// Run works until ctx ends.
func Run(ctx context.Context, options Options) {
	j := &janitor{Options: options, reclaims: make(map[uint64]reclaim)}
	var leases *meta.Leases
	var led []uint8
	var due time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollTime):
		}
		nowLeases, nowLed := j.Leases(), j.Store.Led()
		if j.Catalog.Epoch() == 0 || nowLeases == leases && slices.Equal(nowLed, led) && time.Now().Before(due) {
			continue
		}
		if err := j.round(ctx, nowLed); err != nil {
			j.Log.Debug("clearing up after other nodes will be tried again", "cause", err)
			continue
		}
		leases, led, due = nowLeases, nowLed, time.Now().Add(roundTime)
	}
}

func (j *janitor) round(ctx context.Context, led []uint8) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeMax)
	defer cancel()
	epoch := j.Catalog.Epoch()
	j.looked = time.Now()
	owners, queues := make(map[uint64]bool), make(map[uint64]bool)
	for _, partition := range led {
		for _, owner := range j.Store.Owners(partition) {
			if j.abandoned(owner) {
				owners[owner] = true
			}
		}
		for _, queue := range j.Store.Queues(partition) {
			if !j.Catalog.HasQueue(queue) {
				queues[queue] = true
			}
		}
	}
	if len(owners)+len(queues) > 0 {
		// This node's view may be older than what it has just listed.
		if err := j.Catalog.Sync(ctx); err != nil {
			return err
		}
		maps.DeleteFunc(owners, func(owner uint64, _ bool) bool { return !j.abandoned(owner) })
		maps.DeleteFunc(queues, func(queue uint64, _ bool) bool { return j.Catalog.HasQueue(queue) })
	}
	if epoch == 0 || j.Catalog.Epoch() != epoch {
		return shard.ErrNoLease
	}
	j.strayOwners, j.strayQueues = stillStray(j.strayOwners, owners), stillStray(j.strayQueues, queues)
	maps.DeleteFunc(j.reclaims, func(owner uint64, _ reclaim) bool { return !owners[owner] })
	j.condemnQueues()
	return j.clearOwners(ctx, slices.Sorted(maps.Keys(owners)), led)
}

// abandoned reports that no node answers for an owner's holds.
func (j *janitor) abandoned(owner uint64) bool {
	if isTransaction(owner) {
		return !j.Leases().Live(transactionEpoch(owner))
	}
	return !j.Catalog.HasOwner(owner) && !j.Leases().Live(shard.EpochOf(owner))
}

// stillStray keeps the times of those that are found again, and starts those of the others.
func stillStray(before map[uint64]time.Time, found map[uint64]bool) map[uint64]time.Time {
	since, now := make(map[uint64]time.Time, len(found)), time.Now()
	for id := range found {
		if since[id] = before[id]; since[id].IsZero() {
			since[id] = now
		}
	}
	return since
}

// condemnQueues leaves their deletion to the engine, as their messages may be owed something.
func (j *janitor) condemnQueues() {
	for queue, since := range j.strayQueues {
		if j.looked.Sub(since) >= patience && j.Catalog.Condemn(queue) {
			j.Log.Info("deleting what is left of a subscription that has ended", "queue", queue)
		}
	}
}

// A writer gathers records for several partitions.
type writer struct {
	store   Store
	batches map[uint8]*store.Proposal
}

func (j *janitor) newWriter() *writer { return &writer{j.Store, make(map[uint8]*store.Proposal)} }

func (w *writer) batch(partition uint8) *store.Proposal {
	if w.batches[partition] == nil {
		w.batches[partition] = new(store.Proposal)
	}
	return w.batches[partition]
}

// flush returns once all is committed. A guard that refuses only shows that
// another janitor came first.
func (w *writer) flush(ctx context.Context) error {
	for _, partition := range slices.Sorted(maps.Keys(w.batches)) {
		if err := w.store.Write(ctx, partition, w.batches[partition]); err != nil {
			return err
		}
	}
	clear(w.batches)
	return nil
}
