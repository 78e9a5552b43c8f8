package store

import (
	"encoding/binary"
	"maps"
	"slices"
	"sort"

	"go.etcd.io/raft/v3/raftpb"
)

// This file puts a replica's own state into checkpoints, and recovers it from them and the log.

// appendShared appends the entries on which all replicas agree.
func (r *replica) appendShared(dst []byte) []byte {
	m := r.entries.members
	dst = appendBytes(appendNumbers(dst, entryMembers, uint64(flag(m.state.GetAutoLeave()))), m.context)
	for _, ids := range [...][]uint64{m.state.GetVoters(), m.state.GetLearners(), m.state.GetVotersOutgoing(), m.state.GetLearnersNext()} {
		dst = binary.AppendUvarint(dst, uint64(len(ids)))
		for _, id := range ids {
			dst = binary.AppendUvarint(dst, id)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(r.proposers)) {
		p := r.proposers[node]
		dst = appendNumbers(dst, entryProposer, node, p.Epoch, p.Number, p.LastRefused, p.Fence)
	}
	return dst
}

// snapshotReplica moves the start of the replay back to the first unapplied
// entry, and chooses the older segments that stay for their entries.
func (s *Store) snapshotReplica(snap *snapshot) {
	r, synced := s.replica, snap.place
	snap.place = s.placeOf(s.index + 1)
	snap.keptFrom = s.keptFrom()
	snap.spareFrom = s.placeOf(snap.keptFrom).segment
	r.heldAt = snap.spareFrom
	r.holding.Store(r.heldAt < synced.segment)

	l := &r.entries
	base := l.base + uint64(sort.Search(len(l.refs), func(i int) bool { return l.refs[i].file.number >= snap.spareFrom }))
	baseTerm, _ := l.term(base)
	oldest := s.placeOf(base + 1)
	snap.replica = appendNumbers(r.appendShared(nil), entryReplica, r.id, r.hard.term, r.hard.vote,
		synced.segment, uint64(synced.offset), base, baseTerm, oldest.segment, uint64(oldest.offset))
}

func (s *Store) restoreReplica(d *decoder, tag byte) {
	switch r := s.replica; {
	case tag == entryMembers && r == nil:
		m := membership{state: &raftpb.ConfState{AutoLeave: new(d.number() != 0)}}
		m.context = append([]byte(nil), d.bytes()...)
		for _, ids := range [...]*[]uint64{&m.state.Voters, &m.state.Learners, &m.state.VotersOutgoing, &m.state.LearnersNext} {
			for range d.length() {
				*ids = append(*ids, d.number())
			}
		}
		s.becomeReplica(m)
	case tag == entryProposer && r != nil:
		node := d.number()
		r.proposers[node] = Position{d.number(), d.number(), d.number(), d.number()}
	case tag == entryReplica && r != nil:
		r.id, r.hard.term, r.hard.vote = d.number(), d.number(), d.number()
		r.vouched = logPlace{d.number(), int64(d.number())}
		r.older.base, r.older.baseTerm, r.oldest = d.number(), d.number(), logPlace{d.number(), int64(d.number())}
	default:
		d.fail()
	}
}

// vouched gives the place up to which the checkpoint knows the log to be synced.
func (r *replay) vouched() logPlace {
	if r.replica != nil && r.replica.vouched.segment != 0 {
		return r.replica.vouched
	}
	return r.from
}

// replayRaft takes a frame that has an entry, a vote or a commit index.
// early says that it lies before the checkpoint's place.
func (r *replay) replayRaft(seg *segmentEnd, h *frame, offset int64, early bool) error {
	if r.replica == nil { // verify goes on without a checkpoint
		r.becomeReplica(membership{state: new(raftpb.ConfState)})
	}
	l, hard := &r.replica.entries, &r.replica.hard
	switch {
	case r.broken || early:
		return nil
	case h.kind == frameVote:
		if h.term > hard.term || (h.term == hard.term && h.index != 0) {
			hard.term, hard.vote = h.term, h.index
		}
	case h.isEntry():
		if h.index <= hard.commit || h.index > l.last()+1 || h.first != r.firstIDOf(h.index) {
			return r.breakOff(seg, offset)
		}
		l.put(h, seg.file, offset, entryOf(h, h.body(seg.data, offset)))
	}
	if h.committed > l.last() {
		return r.breakOff(seg, offset)
	}
	hard.commit = max(hard.commit, h.committed)
	// Up to there, the index pages that the checkpoint names may be yet to come.
	if (logPlace{seg.file.number, offset}).before(r.vouched()) {
		return nil
	}
	return r.applyCommitted()
}

func (r *replay) applyCommitted() error {
	l := &r.replica.entries
	for r.index < r.replica.hard.commit && r.err == nil {
		ref := l.at(r.index + 1)
		r.applyEntry(ref.term, ref.kind, ref.entry.GetData())
	}
	l.uncache(0)
	return r.err
}

func (r *replay) breakOff(seg *segmentEnd, offset int64) error {
	r.broken = true
	return r.tolerateGap(seg.file.fileID, offset, "an entry is out of sequence")
}

// refind indexes the entries before the checkpoint's place, for followers that lack
// them. It reads only headers, and those of older segments only if a follower lagged.
func (r *replay) refind() error {
	older := &r.replica.older
	for _, f := range r.catalog.files {
		if oldest := r.replica.oldest; f.kind == kindLog && f.number >= oldest.segment && f.number <= r.from.segment {
			offset := int64(fileHeaderSize)
			if f.number == oldest.segment {
				offset = oldest.offset
			}
			if err := r.refindIn(f, offset); err != nil {
				return err
			}
		}
	}
	l := &r.replica.entries
	if term, err := older.term(l.base); err != nil || term != l.baseTerm {
		return r.catalog.damage(fileID{kind: kindCheckpoint}, fileHeaderSize, "the entries that it has applied are not in the log")
	}
	refs := older.refs[:l.base-older.base]
	for i := 0; i < len(l.refs) && len(refs) > 0; i++ {
		l.refs[i].through += refs[len(refs)-1].through
	}
	l.base, l.baseTerm, l.refs, older.refs = older.base, older.baseTerm, append(refs, l.refs...), nil
	return nil
}

func (r *replay) refindIn(f *dataFile, offset int64) error {
	r.catalog.use(f)
	defer r.catalog.release(f)
	v, err := r.catalog.open(f)
	if err != nil {
		return err
	}
	for older := &r.replica.older; (logPlace{f.number, offset}).before(r.from); {
		h, ok := frameAt(v.Bytes, f.fileID, offset)
		switch {
		case !ok:
			return r.catalog.damage(f.fileID, offset, "a frame header fails its checksum")
		case h.kind == frameSeal:
			return nil
		case !h.isEntry():
		case h.index <= older.base || h.index > older.last()+1:
			return r.catalog.damage(f.fileID, offset, "an entry is out of sequence")
		default:
			older.put(&h, f, offset, nil)
		}
		offset += h.size()
	}
	return nil
}
