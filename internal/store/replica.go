package store

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk"
)

// replica is what a store has only as a member of a Raft group.
type replica struct {
	id   uint64 // fixed by Open
	keep atomic.Uint64
	// holding says that the last cycle spared segments for their entries.
	holding atomic.Bool
	entries entryIndex

	// Under Store.mu.
	proposers             map[uint64]Position
	hard                  hardState // as Raft last told it
	logged, durable       hardState
	written               uint64 // the entries up to here are in their files
	saveWaits, applyWaits bool   // the last call met a shortage
	heldAt                uint64 // while holding, the first segment that was spared
	snapshots             []*Snapshot
	propose               func([]byte) // nil unless leading

	// From the checkpoint, for Open.
	vouched logPlace   // the log was synced up to here
	older   entryIndex // the entries that it has applied
	oldest  logPlace   // of the first of those
}

type hardState struct{ term, vote, commit uint64 }

func (h hardState) sameVote(other hardState) bool {
	return h.term == other.term && h.vote == other.vote
}

// becomeReplica must come after the position is set, and before any hold is.
func (s *Store) becomeReplica(members membership) {
	r := &replica{proposers: map[uint64]Position{}, hard: hardState{term: s.term, commit: s.index}}
	r.entries.members = members
	r.entries.applied, r.entries.cachedFrom = s.index, s.index+1
	r.entries.base, r.entries.baseTerm = s.index, s.term
	s.replica, s.catalog.replica = r, true
	s.holds.owners = map[uint64]*holdBlock{}
}

// found gives a new replica its identity and first members.
func (s *Store) found(id uint64, voters []uint64) {
	if s.term = 0; len(voters) > 0 {
		s.term, s.index = 1, 1
	}
	s.becomeReplica(membership{state: raftpb.EnsureConfState(&raftpb.ConfState{Voters: slices.Compact(slices.Sorted(slices.Values(voters)))})})
	s.replica.id = id
}

// recovered notes that all of the log is durable.
func (r *replica) recovered() {
	r.logged, r.durable, r.written = r.hard, r.hard, r.entries.last()
	r.entries.setHard(r.hard)
}

// ReplicaID is the Options.ReplicaID with which the store was created.
func (s *Store) ReplicaID() uint64 { return s.replica.id }

func (s *Store) usable() error {
	if s.err == nil && s.closing.Load() {
		return ErrClosed
	}
	return s.err
}

// conclude ends a Save or Apply.
func (s *Store) conclude(err error) error {
	// A turn for each call would double the hand-offs. One that is about to come will do.
	if next := s.nextTurn(); err != nil || s.starved || s.spaceDue <= s.now ||
		s.alarm == 0 || s.alarm > s.now+witnessAfter || (next != 0 && next < s.alarm) {
		s.ring()
	}
	if passing(err) {
		if disk.NoSpace(err) && s.log.written != s.log.end {
			s.space.shed(s.log.end - s.log.written)
		}
		return fmt.Errorf("%w: %w", ErrShortage, err)
	}
	if err != nil && !s.closing.Load() {
		s.fail(err)
	}
	return s.usable()
}

var errUnsaved = errors.New("an entry to apply was not saved, or is out of sequence")

// Apply runs committed entries that were saved, feeds their messages, and appends
// a result for each to results, even if it then fails. It skips those that it has applied.
func (s *Store) Apply(entries []*raftpb.Entry, results []Result) ([]Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil || len(entries) == 0 {
		return results, err
	}
	s.readClock()
	r := s.replica
	err := s.takeControls()
	for _, e := range entries {
		if err != nil || e.GetIndex() <= s.index {
			continue
		}
		if err = s.prepareApply(e); err == nil {
			result := s.applyEntry(e.GetTerm(), r.entries.at(e.GetIndex()).kind, e.GetData())
			if err = s.err; err == nil {
				results = append(results, result)
			}
		}
	}
	if s.err == nil {
		// Applying is work for the next checkpoint, though it writes nothing.
		s.upkeep.logged, s.upkeep.lastWrite = s.upkeep.logged+1, s.now
		r.entries.uncache(s.tuning.recentBytes())
		r.entries.forget(max(s.index, entriesMost) - entriesMost)
		s.witnessCommit()
		s.deliver()
	}
	r.applyWaits = passing(err)
	return results, s.conclude(err)
}

func (s *Store) prepareApply(e *raftpb.Entry) error {
	r, index := s.replica, e.GetIndex()
	if index != s.index+1 || index > r.written || r.entries.at(index).term != e.GetTerm() {
		return fmt.Errorf("%w: %d of term %d", errUnsaved, index, e.GetTerm())
	}
	if r.hard.commit = max(r.hard.commit, index); !s.owesCommit(index) {
		return nil
	}
	if r.logged.commit < index {
		if err := s.stageVote(r.hard); err != nil {
			return err
		}
	}
	if err := s.log.flush(); err != nil {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	r.durable = r.logged
	return nil
}

// controlsMost batches are taken at a time, so that busy journals cannot hold up the log.
const controlsMost = 4096

// takeControls is commit for a replica, whose journals have nothing to log.
func (s *Store) takeControls() error {
	for range controlsMost {
		b := s.inbox.pop()
		if b == nil {
			break
		}
		if len(b.records) > 0 {
			return errors.New("a journal wrote to a replicated store, which takes only proposals")
		}
		for i := range b.controls {
			s.control(b.journal, &b.controls[i])
		}
		s.answer(b)
	}
	return nil
}

// SetLeading starts feeds and expiry, or with nil cancels them. propose gets the
// data of entries that expire messages, and may drop it. It is called with the
// store locked, so it must neither block nor call the store.
func (s *Store) SetLeading(propose func(data []byte)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.ring()
	if s.usable() != nil {
		return
	}
	if err := s.takeControls(); err != nil {
		s.fail(err)
	}
	if s.replica.propose = propose; propose == nil {
		for _, q := range s.queueList {
			if q.journal != nil {
				s.endFeed(q)
			}
		}
	}
}

// following reports whether the store is a replica that does not lead.
func (s *Store) following() bool { return s.replica != nil && s.replica.propose == nil }

// dropIdleQueues removes a replica's changed queues that have no messages, feed
// or gauge. Such a queue is the same as none, so replicas need not agree on when.
func (s *Store) dropIdleQueues() {
	for _, q := range s.changed {
		if q.changed && q.backlog == 0 && q.journal == nil && q.gauge == nil {
			s.deleteQueue(q.id, nil)
		}
	}
}
