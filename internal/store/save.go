package store

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
)

// This file writes Raft's entries and hard state to a replica's log.

// Save logs a Ready's hard state, which may be nil or empty, and its entries,
// which must never change again. It syncs if asked to, and in any case for a new
// term or vote, or a commit index that covers a change of membership. One
// goroutine at a time may call it; Apply and feeds go on while it waits for the
// disk. Any error but ErrShortage is for good.
func (s *Store) Save(state *raftpb.HardState, entries []*raftpb.Entry, sync bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	s.readClock()
	r := s.replica
	hard := r.hard
	if state.GetTerm() != 0 {
		hard = hardState{state.GetTerm(), state.GetVote(), max(state.GetCommit(), hard.commit)}
	}
	err := s.logReady(hard, entries)
	if err == nil && (sync || !r.durable.sameVote(hard) || s.owesCommit(hard.commit)) {
		err = s.syncUnlocked()
	}
	r.saveWaits = passing(err)
	return s.conclude(err)
}

// owesCommit reports whether a change of membership up to commit could seem
// uncommitted after a crash. Raft needs a replica to be at most one change behind.
func (s *Store) owesCommit(commit uint64) bool {
	r := s.replica
	for index := max(r.durable.commit, s.index) + 1; index <= commit; index++ {
		if r.entries.at(index).kind != frameEntry {
			return true
		}
	}
	return false
}

// logReady writes what is not yet in the log, so it can be repeated after a shortage.
func (s *Store) logReady(hard hardState, entries []*raftpb.Entry) error {
	r := s.replica
	if hard.term < r.hard.term {
		return fmt.Errorf("term %d comes after term %d", hard.term, r.hard.term)
	}
	// The term goes before its entries, and the commit index after those that it covers.
	if !r.logged.sameVote(hard) {
		if err := s.stageVote(hardState{hard.term, hard.vote, r.hard.commit}); err != nil {
			return err
		}
	}
	for i, e := range entries {
		term, err := r.entries.term(e.GetIndex())
		same := err == nil && term == e.GetTerm()
		cuts := i == len(entries)-1 && e.GetIndex() < r.entries.last() && e.GetIndex() > r.hard.commit
		if e.GetIndex() < r.entries.base || (same && !cuts) {
			continue
		}
		if err := s.stageEntry(e, hard.commit); err != nil {
			return err
		}
	}
	if last := r.entries.last(); hard.commit > last {
		return fmt.Errorf("commit index %d is beyond the last entry, %d", hard.commit, last)
	}
	r.hard.commit = hard.commit
	if r.logged.commit < hard.commit && s.owesCommit(hard.commit) {
		if err := s.stageVote(r.hard); err != nil {
			return err
		}
	}
	if err := s.log.flush(); err != nil {
		return err
	}
	r.written = r.entries.last()
	r.entries.setHard(r.hard)
	s.witnessCommit()
	return nil
}

// witnessCommit has a witness record the commit index, if no entry comes to do so.
func (s *Store) witnessCommit() {
	if r := s.replica; r.logged.commit < r.hard.commit {
		s.log.witnessDue = earlier(s.log.witnessDue, s.now+witnessAfter)
	}
}

func (s *Store) stageVote(hard hardState) error {
	if err := s.stage(&frame{kind: frameVote, term: hard.term, index: hard.vote, committed: hard.commit}, &sections{}); err != nil {
		return err
	}
	s.replica.hard, s.replica.logged = hard, hard
	return nil
}

func (s *Store) stageEntry(e *raftpb.Entry, commit uint64) error {
	r, index := s.replica, e.GetIndex()
	if index <= r.hard.commit || index > r.entries.last()+1 || e.GetType() < 0 || e.GetType() > raftpb.EntryConfChangeV2 {
		return fmt.Errorf("entry %d of type %d does not fit a log that is committed to %d and ends at %d",
			index, e.GetType(), r.hard.commit, r.entries.last())
	}
	f := frame{
		kind: frameEntry + frameKind(e.GetType()), term: e.GetTerm(), index: index,
		committed: min(commit, index), first: s.firstIDOf(index),
	}
	body := sections{records: e.GetData()}
	if f.kind == frameEntry {
		body, _ = splitEntry(e.GetData())
	}
	if err := s.stage(&f, &body); err != nil {
		return err
	}
	r.entries.put(&f, s.log.segment, s.log.end-f.size(), e)
	r.written = min(r.written, index-1)
	r.hard.commit = max(r.hard.commit, f.committed)
	r.logged.commit = max(r.logged.commit, f.committed)
	s.counts.Batches++
	return nil
}

// firstIDOf gives the first blob ID of an unapplied entry, or of the next.
func (s *Store) firstIDOf(index uint64) uint64 {
	if index == s.index+1 {
		return s.nextID
	}
	return s.replica.entries.at(index - 1).endID
}

// syncUnlocked is sync without holding up the store. All that is staged must be written.
func (s *Store) syncUnlocked() error {
	l, r := &s.log, s.replica
	file, id, written, logged := l.file, l.id, l.written, r.logged
	if l.synced < written {
		l.syncMu.Lock() // which keeps the file open
		s.mu.Unlock()
		err := l.syncOnce(file)
		l.syncMu.Unlock()
		s.mu.Lock()
		if err != nil {
			return err
		}
		if s.readClock(); l.id == id && l.synced < written {
			s.noteSync(written)
		}
	}
	r.durable = hardState{logged.term, logged.vote, max(logged.commit, r.durable.commit)}
	return nil
}
