package store

import (
	"bytes"
	"errors"
	"slices"
	"sort"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	defaultKeepBytes = 256 << 20
	entriesMost      = 1 << 18 // applied ones that can be found again
	entriesSpare     = 1 << 13 // the same, of those that Keep does not ask for
	entryOverhead    = 128     // of one in memory
)

// entryIndex finds a replica's entries by index. Changes take both Store.mu and mu,
// so that Raft, which takes only mu, never waits for a turn or a sync.
type entryIndex struct {
	mu             sync.Mutex
	base, baseTerm uint64 // of the entry before refs
	refs           []entryRef
	applied        uint64
	hard           hardState
	members        membership // as of applied

	// The entries from here on are in memory, which includes all that are unapplied.
	cachedFrom  uint64
	cachedBytes int64
}

type entryRef struct {
	term, endID uint64
	file        *dataFile
	offset      int64
	through     int64 // bytes of all frames up to this one, from an arbitrary start
	entry       *raftpb.Entry
	kind        frameKind
}

func (l *entryIndex) last() uint64              { return l.base + uint64(len(l.refs)) }
func (l *entryIndex) at(index uint64) *entryRef { return &l.refs[index-l.base-1] }

func (l *entryIndex) term(index uint64) (uint64, error) {
	switch {
	case index < l.base:
		return 0, raft.ErrCompacted
	case index == l.base:
		return l.baseTerm, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

func cost(e *raftpb.Entry) int64 {
	if e == nil {
		return 0
	}
	return entryOverhead + int64(len(e.GetData()))
}

// put adds an entry in place of those from its index on. e is nil for an applied one.
func (l *entryIndex) put(f *frame, file *dataFile, offset int64, e *raftpb.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := int(f.index - l.base - 1)
	for _, ref := range l.refs[kept:] {
		l.cachedBytes -= cost(ref.entry)
	}
	clear(l.refs[kept:])
	ref := entryRef{term: f.term, endID: f.end(), file: file, offset: offset, through: f.size(), entry: e, kind: f.kind}
	if kept > 0 {
		ref.through += l.refs[kept-1].through
	}
	l.refs, l.cachedBytes = append(l.refs[:kept], ref), l.cachedBytes+cost(e)
}

func (l *entryIndex) setHard(hard hardState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hard = hard
}

func (l *entryIndex) setApplied(index uint64, members membership) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied, l.members = index, members
}

// uncache lets go of applied entries until the rest fit in limit bytes.
func (l *entryIndex) uncache(limit int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.cachedBytes > limit && l.cachedFrom <= l.applied {
		l.evictOne()
	}
}

func (l *entryIndex) evictOne() {
	ref := l.at(l.cachedFrom)
	l.cachedBytes -= cost(ref.entry)
	ref.entry = nil
	l.cachedFrom++
}

// forget makes the entries up to an applied index unavailable.
func (l *entryIndex) forget(through uint64) {
	if through <= l.base {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.cachedFrom <= through {
		l.evictOne()
	}
	gone := through - l.base
	l.base, l.baseTerm = through, l.at(through).term
	clear(l.refs[:gone])
	if l.refs = l.refs[gone:]; uint64(len(l.refs)) < gone {
		l.refs = slices.Clone(l.refs)
	}
}

// Keep holds back the segments with the entries from this index on, for followers
// that lack them: up to Options.KeepBytes and 262,144 entries, or half a segment
// while the store is full. It is cheap. Until the first call, all are wanted.
func (s *Store) Keep(from uint64) {
	if r := s.replica; r.keep.Swap(from) != from && r.holding.Load() {
		s.ring()
	}
}

// keptFrom gives the first entry that must stay in its segment.
func (s *Store) keptFrom() uint64 {
	r, l := s.replica, &s.replica.entries
	if len(l.refs) == 0 {
		return s.index + 1
	}
	from, limit := r.keep.Load(), s.tuning.keepBytes
	if s.full.Load() {
		limit = min(limit, s.tuning.segmentBytes/2)
	}
	for _, sn := range r.snapshots {
		from = min(from, sn.Metadata.GetIndex()+1)
	}
	floor := l.refs[len(l.refs)-1].through - limit
	within := sort.Search(len(l.refs), func(i int) bool { return l.refs[i].through > floor })
	return min(max(from, l.base+1+uint64(within)), s.index+1)
}

// placeOf gives the place of an entry's frame, or the synced end of the log for the next entry.
func (s *Store) placeOf(index uint64) logPlace {
	if l := &s.replica.entries; index <= l.last() {
		return logPlace{l.at(index).file.number, l.at(index).offset}
	}
	return logPlace{s.log.id.number, s.log.synced}
}

// reviewSpared asks for a cycle once a segment that the last one spared may go.
func (s *Store) reviewSpared() {
	if r := s.replica; r.holding.Load() && s.placeOf(s.keptFrom()).segment > r.heldAt {
		r.holding.Store(false)
		s.upkeep.freed = true
	}
}

// forgetCollected drops the entries up to the last whose segment went in a cycle.
func (s *Store) forgetCollected(cy *cycle) {
	l := &s.replica.entries
	through := min(max(s.index, entriesSpare)-entriesSpare, min(cy.keptFrom, s.keptFrom())-1)
	s.catalog.mu.Lock()
	for index := cy.keptFrom - 1; index > max(through, l.base); index-- {
		if l.at(index).file.retired {
			through = index
		}
	}
	s.catalog.mu.Unlock()
	l.forget(through)
}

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
