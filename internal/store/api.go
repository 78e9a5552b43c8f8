package store

import (
	"context"
	"errors"
	"io"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk"
)

var (
	// ErrShortage means that Save or Apply lacked space or descriptors. Nothing of
	// the call may be acknowledged; repeat it later with the same arguments.
	ErrShortage = errors.New("the store cannot write for now")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the store is closed")
	// ErrStaleSnapshot means that the replica's own log already has the snapshot's last entry.
	ErrStaleSnapshot = errors.New("the replica already has all that is in the snapshot")

	errUnbuilt = errors.New("the replicated mode is not built yet")
)

// IsDamage reports whether err, from any call or from Failed, means that the
// store has lost something that it had synced.
func IsDamage(err error) bool { return errors.As(err, new(*DamageError)) }

// Outcome is what became of an entry.
type Outcome uint8

const (
	// Applied is a proposal that took effect, apart from its refusals.
	Applied Outcome = iota
	// Duplicate is a number that was applied before.
	Duplicate
	// Gap is a number beyond the next.
	Gap
	// Fenced is an epoch that is fenced, or older than the node's newest.
	Fenced
	// Empty is the entry with which a leader begins its term.
	Empty
	// Reconfigured is a change of membership. Pass exactly these to ApplyConfChange.
	Reconfigured
	// Malformed is an entry that cannot be decoded, or an impossible change of membership.
	Malformed
)

// Result describes an applied entry.
type Result struct {
	Index uint64
	Header
	Outcome Outcome
	// Position is the node's after the entry.
	Position Position
	// Refused says that a Take or Require of this entry failed.
	Refused       bool
	RefusedOwners []uint64 // of the Takes that failed
	Deleted       []Deletion
}

// Deletion answers a DeleteQueue.
type Deletion struct {
	Queue   uint64
	Backlog int64
}

// Position is how far a node's stream has come.
type Position struct {
	Epoch, Number uint64 // of its last applied entry
	LastRefused   uint64 // the last number of that epoch with a refusal, or 0
	Fence         uint64 // the highest fenced epoch
}

var _ raft.Storage = (*Store)(nil)

// InitialState implements raft.Storage. The membership is that as of Applied.
func (s *Store) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return nil, nil, errUnbuilt
}

// Entries implements raft.Storage. Like the other methods of that, it never
// waits for a Save. Damage gives raft.ErrCompacted, and fails the store.
func (s *Store) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) { return nil, errUnbuilt }

// Term implements raft.Storage.
func (s *Store) Term(i uint64) (uint64, error) { return 0, errUnbuilt }

// LastIndex implements raft.Storage.
func (s *Store) LastIndex() (uint64, error) { return 0, errUnbuilt }

// FirstIndex implements raft.Storage.
func (s *Store) FirstIndex() (uint64, error) { return 0, errUnbuilt }

// Snapshot implements raft.Storage with metadata alone, as of Applied. OpenSnapshot has the contents.
func (s *Store) Snapshot() (*raftpb.Snapshot, error) { return nil, errUnbuilt }

// ReplicaID is the Options.ReplicaID with which the store was created.
func (s *Store) ReplicaID() uint64 { return 0 }

// Applied is the index of the last applied entry. Open applies all that it knows
// to be committed, so this is raft.Config.Applied.
func (s *Store) Applied() uint64 { return 0 }

// Membership gives the members as of Applied, which the store works out from the
// log, and the last Context that a change had. Neither may be changed.
func (s *Store) Membership() (members *raftpb.ConfState, context []byte) { return nil, nil }

// Save logs a Ready's hard state, which may be nil or empty, and its entries,
// which must never change again. It syncs if asked to, and in any case for a new term or vote
// or a commit index that covers a change of membership. One goroutine at a time
// may call it; Apply and feeds go on while it waits for the disk. Any error but
// ErrShortage is for good.
func (s *Store) Save(state *raftpb.HardState, entries []*raftpb.Entry, sync bool) error {
	return errUnbuilt
}

// Apply runs committed entries that were saved, feeds their messages, and appends
// a result for each to results. It skips those that it has applied.
func (s *Store) Apply(entries []*raftpb.Entry, results []Result) ([]Result, error) {
	return results, errUnbuilt
}

// Keep holds back the segments with the entries from this index on, for followers
// that lack them: up to Options.KeepBytes and 65,536 entries, and none while the
// store is full. It is cheap. Until the first call, all are wanted.
func (s *Store) Keep(from uint64) {}

// SetLeading starts feeds and expiry, or with nil cancels them. propose gets the
// data of entries that expire messages, and may drop it. It is called with the
// store locked, so it must neither block nor call the store.
func (s *Store) SetLeading(propose func(data []byte)) {}

// PositionOf gives a node's position as of Applied.
func (s *Store) PositionOf(node uint64) Position { return Position{} }

// Resume is Rewind, but the feed goes on after that ID. In a replicated store,
// Request, Rewind and Resume create the queue, and start no feed unless it leads.
func (j *Journal) Resume(queue, after uint64) {}

// Forget ends a queue's feed, if this journal has it, so that an empty queue can go.
func (j *Journal) Forget(queue uint64) {}

// MakeDefault has this journal, instead of the first, hear of the expiry in queues without a feed.
func (j *Journal) MakeDefault() {}

// Close submits, and then ends the journal's feeds and frees its share of memory.
// The journal must not be used again, though wake may still be called.
func (j *Journal) Close() {}

// HoldInfo describes a hold.
type HoldInfo struct {
	Owner   uint64
	Slot    uint32
	Note    uint64
	Message uint64 // its ID, or 0
	Size    int    // of the message; 0 if it is gone
}

// HoldsOf lists the holds of these owners in a replicated store, by owner and
// slot. Like the other lookups it is for any goroutine, and may wait for the disk.
func (s *Store) HoldsOf(owners ...uint64) ([]HoldInfo, error) { return nil, errUnbuilt }

// ReadHold gives a hold and a copy of its message, or nil if it has none.
func (s *Store) ReadHold(owner uint64, slot uint32) (info HoldInfo, message []byte, ok bool, err error) {
	return info, nil, false, errUnbuilt
}

// Owners lists, in order, the owners that have holds in a replicated store.
func (s *Store) Owners() []uint64 { return nil }

// Object gives a copy of an object's value.
func (s *Store) Object(key []byte) (value []byte, ok bool, err error) { return nil, false, errUnbuilt }

// ObjectKeys lists, in order, the keys that begin with prefix.
func (s *Store) ObjectKeys(prefix string) []string { return nil }

// TimeOf says when a message was stored, as roughly as QueueStats.Oldest. It never waits.
func (s *Store) TimeOf(id uint64) time.Time { return time.Time{} }

// Snapshot is a replica's applied state at one index. Until Close, the files that
// it needs keep their disk space, and Keep is taken to want the entries after it.
type Snapshot struct {
	Metadata *raftpb.SnapshotMetadata
}

// OpenSnapshot fixes the state as of Applied. The store goes on.
func (s *Store) OpenSnapshot() (*Snapshot, error) { return nil, errUnbuilt }

// Send writes the snapshot as a zstd stream, on any goroutine. progress may be nil.
func (sn *Snapshot) Send(ctx context.Context, to io.Writer, progress Progress) error {
	return errUnbuilt
}

// Close lets the files go.
func (sn *Snapshot) Close() {}

// Install is Open, but first replaces the state and the log with a stream from
// Send, which it reads to its end. The directory may be empty, or have a closed replica, which keeps its own
// ID, term and vote. After an error or a crash it has the old contents or the new;
// one that was empty may have become a replica at index 0.
func Install(ctx context.Context, o Options, from io.Reader, progress Progress) (*Store, error) {
	return nil, errUnbuilt
}

// Exists reports whether a directory has a store, or a part of one.
func Exists(dir disk.Dir) (bool, error) { return false, errUnbuilt }

// Erase removes the closed store in a directory. If it is interrupted, Open finds
// the whole store, damage, or nothing.
func Erase(dir disk.Dir) error { return errUnbuilt }
