package partition

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store"
)

// storage is the store as Raft sees it.
type storage struct{ *store.Store }

// unreadable carries a store's error out of Raft, which has no way to return one.
type unreadable struct{ error }

// catch is deferred around calls of Raft.
func (g *group) catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case unreadable:
		g.awaitSave()
		*err = cmp.Or(g.store.Close(), cause.error) // Close knows why, if the store has failed
	default:
		panic(cause)
	}
}

// Term hides the start of the log, so that an empty replica gets a snapshot and not all history.
func (s storage) Term(index uint64) (uint64, error) {
	if index == 0 && s.Applied() > 0 {
		return 0, raft.ErrCompacted
	}
	term, err := s.Store.Term(index)
	if err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
		panic(unreadable{err})
	}
	return term, err
}

func (s storage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	entries, err := s.Store.Entries(lo, hi, maxSize)
	if err != nil && (lo > s.Applied() || !errors.Is(err, raft.ErrCompacted)) {
		panic(unreadable{err})
	}
	return entries, err
}

func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	snapshot, err := s.Store.Snapshot()
	if err != nil {
		return nil, raft.ErrSnapshotTemporarilyUnavailable // the store reports its own failure
	}
	return snapshot, nil
}

func lastPosition(s *store.Store) position {
	index, _ := s.LastIndex()
	term, _ := s.Term(index)
	return position{term, index}
}

func hardState(term, vote, commit uint64) *raftpb.HardState {
	return &raftpb.HardState{Term: &term, Vote: &vote, Commit: &commit}
}

func memberChange(kind raftpb.ConfChangeType, id uint64) *raftpb.ConfChange {
	return &raftpb.ConfChange{Type: &kind, NodeId: &id}
}

func changeEntry(at position, change *raftpb.ConfChange) *raftpb.Entry {
	data, _ := proto.Marshal(change) // two numbers
	return &raftpb.Entry{Term: &at.term, Index: &at.index, Type: raftpb.EntryConfChange.Enum(), Data: data}
}

// bootstrap gives a founder the entries with which every founder's log begins.
// It completes what a crash interrupted, as a part of them would be a smaller majority.
func bootstrap(s *store.Store, founders []uint64) error {
	count := uint64(len(founders))
	if s.Applied() >= count || !slices.Contains(founders, s.ReplicaID()) {
		return nil
	}
	var missing []*raftpb.Entry
	for index := lastPosition(s).index; index < count; index++ {
		missing = append(missing, changeEntry(position{1, index + 1}, memberChange(raftpb.ConfChangeAddNode, founders[index])))
	}
	state, _, err := s.InitialState()
	if err != nil {
		return err
	}
	return decree(s, hardState(max(state.GetTerm(), 1), state.GetVote(), count), missing)
}

// decree appends entries, and applies the log up to the state's commit index without asking anyone.
func decree(s *store.Store, state *raftpb.HardState, entries []*raftpb.Entry) error {
	if err := s.Save(hardState(state.GetTerm(), state.GetVote(), s.Applied()), entries, true); err != nil {
		return err
	}
	if err := s.Save(state, nil, true); err != nil {
		return err
	}
	for s.Applied() < state.GetCommit() {
		entries, err := s.Entries(s.Applied()+1, state.GetCommit()+1, applyMost)
		if err != nil {
			return fmt.Errorf("entry %d: %w", s.Applied()+1, err)
		}
		if _, err := s.Apply(entries, nil); err != nil {
			return err
		}
	}
	return nil
}

// catchUpTerm keeps a snapshot from leaving the log in a later term than the replica.
func catchUpTerm(s *store.Store) error {
	state, _, err := s.InitialState()
	if last := lastPosition(s); err == nil && state.GetTerm() < last.term {
		err = s.Save(hardState(last.term, raft.None, s.Applied()), nil, true)
	}
	return err
}

// unapplied returns the entries after the last that was applied.
func unapplied(s *store.Store) ([]*raftpb.Entry, error) {
	var all []*raftpb.Entry
	for next, last := s.Applied()+1, lastPosition(s).index; next <= last; {
		entries, err := s.Entries(next, last+1, math.MaxUint64)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", next, err)
		}
		all, next = append(all, entries...), next+uint64(len(entries))
	}
	return all, nil
}
