package partition

import "encoding/binary"

var little = binary.LittleEndian

// A post is a partition, a kind, and then a Raft message or a note.
const (
	kindRaft byte = iota
	// A replica without a leader says hello, with the position of its last entry.
	kindHello
	// A leader that takes proposals announces its term, and the oldest entry that a follower needs.
	kindAnnounce
	// A leader dismisses a replica that is no member as of a committed position.
	kindDismiss
	// A replica whose node is stopping asks not to be made the leader.
	kindLeaving

	// The rest begin streams, and are never posted.

	// A leader offers a replica a snapshot, in its term.
	kindOffer
	// A post that is too large to be posted follows.
	kindBulk
)

// A position is an entry's.
type position struct{ term, index uint64 }

func (p position) after(other position) bool {
	return p.term > other.term || p.term == other.term && p.index > other.index
}

// A note is what replicas say to each other outside Raft.
type note struct {
	partition uint8
	kind      byte
	settled   bool
	replica   uint64 // the sender, or whom a dismissal or an offer is for
	position
}

const noteSize = 3 + 3*8

func (n note) appendTo(dst []byte) []byte {
	var settled byte
	if n.settled {
		settled = 1
	}
	dst = append(dst, n.partition, n.kind, settled)
	return little.AppendUint64(little.AppendUint64(little.AppendUint64(dst, n.replica), n.term), n.index)
}

func decodeNote(data []byte) (note, bool) {
	if len(data) != noteSize {
		return note{}, false
	}
	return note{data[0], data[1], data[2] != 0, little.Uint64(data[3:]), position{little.Uint64(data[11:]), little.Uint64(data[19:])}}, true
}
