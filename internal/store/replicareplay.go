package store

import (
	"encoding/binary"
	"maps"
	"slices"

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

// snapshotReplica moves the start of the replay back to the first unapplied entry.
func (s *Store) snapshotReplica(snap *snapshot) {
	r, synced := s.replica, snap.place
	snap.place = s.placeOf(s.index + 1)
	snap.replica = appendNumbers(r.appendShared(nil), entryReplica, r.id, r.hard.term, r.hard.vote, synced.segment, uint64(synced.offset))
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
	case r.broken:
		return nil
	case early:
		if h.isEntry() && h.index <= r.index {
			r.refind(seg.file, h, offset)
		}
		return nil
	case h.kind == frameVote:
		if h.term > hard.term || (h.term == hard.term && h.index != 0) {
			hard.term, hard.vote = h.term, h.index
		}
	case h.isEntry():
		if h.index <= r.index || h.index > l.last()+1 || h.first != r.firstIDOf(h.index) {
			return r.breakOff(seg, offset)
		}
		l.put(h, seg.file, offset, entryOf(h, h.body(seg.data, offset)))
	}
	if h.committed > l.last() {
		return r.breakOff(seg, offset)
	}
	for hard.commit = max(hard.commit, h.committed); r.index < hard.commit && r.err == nil; {
		ref := l.at(r.index + 1)
		r.applyEntry(ref.term, ref.kind, ref.entry.GetData())
	}
	l.evict(0)
	return r.err
}

func (r *replay) breakOff(seg *segmentEnd, offset int64) error {
	r.broken = true
	return r.tolerateGap(seg.file.fileID, offset, "an entry is out of sequence")
}

// refind indexes an entry that the checkpoint has applied, for followers that
// lack it. Later frames replace it if it was superseded, and end at the applied one.
func (r *replay) refind(file *dataFile, h *frame, offset int64) {
	l := &r.replica.entries
	if h.index <= l.base || h.index > l.last()+1 {
		// The term of the one before is unknown, so this one gives only its term.
		l.base, l.baseTerm, l.refs = h.index, h.term, nil
		return
	}
	l.put(h, file, offset, nil)
}
