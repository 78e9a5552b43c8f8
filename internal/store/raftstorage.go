package store

import (
	"bytes"
	"errors"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// This file is a replica's log as Raft reads it.

var _ raft.Storage = (*Store)(nil)

func (s *Store) lockEntries() *entryIndex {
	l := &s.replica.entries
	l.mu.Lock()
	return l
}

// InitialState implements raft.Storage. The membership is that as of Applied.
func (s *Store) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	hard := &raftpb.HardState{Term: new(l.hard.term), Vote: new(l.hard.vote), Commit: new(max(l.hard.commit, l.applied))}
	return hard, proto.CloneOf(l.members.state), nil
}

// Term implements raft.Storage.
func (s *Store) Term(i uint64) (uint64, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return l.term(i)
}

// LastIndex implements raft.Storage.
func (s *Store) LastIndex() (uint64, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return l.last(), nil
}

// FirstIndex implements raft.Storage.
func (s *Store) FirstIndex() (uint64, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return l.base + 1, nil
}

// Snapshot implements raft.Storage with metadata alone, as of Applied. OpenSnapshot has the contents.
func (s *Store) Snapshot() (*raftpb.Snapshot, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return &raftpb.Snapshot{Metadata: l.metadata()}, nil
}

func (l *entryIndex) metadata() *raftpb.SnapshotMetadata {
	term, _ := l.term(l.applied) // which is never forgotten
	return &raftpb.SnapshotMetadata{Index: new(l.applied), Term: &term, ConfState: proto.CloneOf(l.members.state)}
}

// Applied is the index of the last applied entry. Open applies all that it knows
// to be committed, so this is raft.Config.Applied.
func (s *Store) Applied() uint64 {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return l.applied
}

// Membership gives the members as of Applied, which the store works out from the
// log, and the last Context that a change had. Neither may be changed.
func (s *Store) Membership() (members *raftpb.ConfState, context []byte) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	return l.members.state, l.members.context
}

// Entries implements raft.Storage. Like the other methods of that, it does not
// wait for a Save. Damage gives raft.ErrCompacted, and fails the store.
func (s *Store) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	var entries []*raftpb.Entry
	var size uint64
	for index := lo; index < hi && (index == lo || size < maxSize); index++ {
		ref, err := s.findEntry(index)
		if err == nil && ref.entry == nil {
			ref.entry, err = s.readEntry(index, ref)
		}
		if err != nil {
			return nil, err
		}
		if size += uint64(proto.Size(ref.entry)); size <= maxSize || index == lo {
			entries = append(entries, ref.entry)
		}
	}
	return entries, nil
}

func (s *Store) findEntry(index uint64) (entryRef, error) {
	l := s.lockEntries()
	defer l.mu.Unlock()
	switch {
	case index <= l.base:
		return entryRef{}, raft.ErrCompacted
	case index > l.last():
		return entryRef{}, raft.ErrUnavailable
	}
	return *l.at(index), nil
}

// readEntry has only one error to give, as Raft panics on any other.
func (s *Store) readEntry(index uint64, ref entryRef) (e *raftpb.Entry, _ error) {
	c := &s.catalog
	if s.closing.Load() || !c.useUnlessRetired(ref.file) {
		return nil, raft.ErrCompacted
	}
	defer s.unmapIfClosed()
	defer c.release(ref.file)
	v, err := c.open(ref.file)
	if err == nil {
		err = guard(c.fault, func() error {
			f, ok := wholeFrameAt(v.Bytes, ref.file.fileID, ref.offset)
			if !ok || f.index != index || f.term != ref.term {
				return c.damage(ref.file.fileID, ref.offset, "a frame fails its checksum")
			}
			e = entryOf(&f, f.body(v.Bytes, ref.offset))
			return nil
		})
	}
	if err != nil {
		if !errors.Is(err, errRetired) {
			_ = s.failOnRead(err)
		}
		return nil, raft.ErrCompacted
	}
	return e, nil
}

// entryOf copies an entry out of its frame.
func entryOf(f *frame, body []byte) *raftpb.Entry {
	e := &raftpb.Entry{Term: new(f.term), Index: new(f.index), Type: new(raftpb.EntryType(f.kind - frameEntry))}
	if len(body) > 0 {
		e.Data = bytes.Clone(body)
	}
	return e
}
