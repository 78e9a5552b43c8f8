// Package shard is the engine's store in a cluster: it spreads the journals'
// records over the partitions, and serves those that this node leads.
package shard

import (
	"context"
	"errors"
	"log/slog"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/store"
)

// Errors of the blocking calls, beside the context's.
var (
	// ErrNoLease leaves it open whether a write was applied.
	ErrNoLease = errors.New("this node has no lease")
	ErrClosed  = errors.New("this node is stopping")
	// ErrUncertain says that a batch was applied, but its guards' verdict was lost with a leader.
	ErrUncertain = errors.New("the partition's leader changed before it told the outcome")
)

// Replicas is a partition.Set.
type Replicas interface {
	Leader(partition uint8) uint64
	Propose(partition uint8, term uint64, entry []byte) bool
	Full() bool
}

// Posts is a link.Mesh.
type Posts interface {
	Post(to uint64, service uint8, payload []byte) bool
	OnPost(service uint8, handle func(from uint64, payload []byte))
}

// Options configure a Store.
type Options struct {
	Self       uint64 // this node's ID
	Partitions int
	Replicas   Replicas
	// Epoch is the catalog's, and Leases is meta.Group.Leases. Neither is called before Start.
	Epoch  func() uint64
	Leases func() *meta.Leases
	// Memory is the bytes for batches that await their answers; 0 means 16 MiB.
	Memory int64
	Log    *slog.Logger
}

// A Store is an engine.Store, and the partition.Observer of this node's replicas.
type Store struct{ options Options }

// New returns a Store whose journals wait for Start.
func New(options Options) *Store { return &Store{options} }

// Start comes before that of the replicas.
func (s *Store) Start(mesh Posts) {}

// Close comes after the loops have stopped, and after that of the replicas.
func (s *Store) Close() {}

// Lead implements partition.Observer.
func (s *Store) Lead(partition uint8, term uint64, replica *store.Store) {}

// Unlead implements partition.Observer.
func (s *Store) Unlead(partition uint8) {}

// LeaderChanged implements partition.Observer.
func (s *Store) LeaderChanged(partition uint8) {}

// NewJournal returns a *Journal.
func (s *Store) NewJournal(wake func()) engine.Journal { return &Journal{} }

// Full reports that a node in reach has a full replica.
func (s *Store) Full() bool { return false }

// Partitions is their number.
func (s *Store) Partitions() int { return s.options.Partitions }

// Home is the partition of a client's messages.
func (s *Store) Home(clientID string) uint8 { return 0 }

// NewID is for a queue, or for an owner whose holds any loop may release.
func (s *Store) NewID() uint64 { return 0 }

// NewOwner is for an owner that one loop at a time uses. Its low byte is the client's Home.
func (s *Store) NewOwner(clientID string) uint64 { return 0 }

// EpochOf returns the epoch in which NewID or NewOwner gave an ID.
func EpochOf(id uint64) uint64 { return 0 }

// A Hold is a slot of an owner, as one partition has it.
type Hold struct {
	Owner     uint64
	Slot      uint32
	Partition uint8
	Note      uint64
	Message   uint64 // as the engine knows it, or 0
	Size      int    // of the message as stored
}

// ListHolds returns the owners' holds by owner, slot and partition. It sees all that was committed or
// submitted here before the call, and nothing can follow from an epoch that had lapsed by then.
func (s *Store) ListHolds(ctx context.Context, owners ...uint64) ([]Hold, error) { return nil, nil }

// Holds is ListHolds for owners that a loop is about to take up: the journals learn
// where the holds lie. A slot that comes twice needs Journal.Resolve.
func (s *Store) Holds(ctx context.Context, owners ...uint64) ([]Hold, error) { return nil, nil }

// Recall returns a hold's message, or nil.
func (s *Store) Recall(ctx context.Context, partition uint8, owner uint64, slot uint32) ([]byte, error) {
	return nil, nil
}

// QueueStats describes the queues that have messages or feeds, summed over all partitions.
func (s *Store) QueueStats(ctx context.Context) (map[uint64]store.QueueStats, error) { return nil, nil }

// Led lists the partitions that this node leads.
func (s *Store) Led() []uint8 { return nil }

// Owners lists those with holds in a partition, if this node leads it.
func (s *Store) Owners(partition uint8) []uint64 { return nil }

// Queues lists a partition's queues, if this node leads it.
func (s *Store) Queues(partition uint8) []uint64 { return nil }

// A Journal is one loop's engine.ClusterJournal.
type Journal struct{ engine.ClusterJournal }

// LostLease reports that the epoch in which the journal writes is over. No ticket commits until LoseLease.
func (j *Journal) LostLease() bool { return false }

// LoseLease drops what is open or unanswered, and lets all tickets pass at the next Poll.
func (j *Journal) LoseLease() {}

// Resolve releases the stale one of two holds that share an owner and a slot.
func (j *Journal) Resolve(keep, stale Hold) {}

// Forget frees what the journal knows of an owner that leaves this node with its holds.
func (j *Journal) Forget(owner uint64) {}
