package store

import (
	"slices"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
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
