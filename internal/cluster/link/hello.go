package link

import (
	"encoding/binary"
	"io"
)

// versions is a range of versions of the protocol, ends included.
type versions struct{ Oldest, Newest uint16 }

// The versions of all that nodes say to each other, on links and in membership.
const (
	OldestVersion = 1
	NewestVersion = 1
)

var spoken = versions{OldestVersion, NewestVersion}

// A purpose is what a connection is for. The first two are lanes.
type purpose uint8

const (
	forSession purpose = iota
	forPosts
	forStream
	forCallback // a stream that the other side asked for

	lanes = 2
)

// A process is one run of a node.
type process struct{ ID, Born uint64 }

func (n Node) process() process { return process{n.ID, n.Born} }

// A hello is the first record from each side. Every version must begin with it.
type hello struct {
	Versions versions
	From     process
	To       process // in an answer, zero unless membership has added the dialer
	Purpose  purpose
	Call     uint64 // which request a callback is for
}

// A proposal is the leader's record on the connection that it has picked.
type proposal struct {
	Serial   uint64 // rises with each one
	Current  uint64 // its session, or 0
	Next     uint64 // the session to begin, unless the follower has Current
	Received [channels]position
}

// A choice is the follower's answer.
type choice struct {
	Session  uint64
	Received [channels]position
}

// maxRecord leaves room for later versions to add fields, which are ignored.
const maxRecord = 1024

// writeRecord writes a length in two bytes, and then record's fields.
func writeRecord(w io.Writer, record any) error {
	b, err := binary.Append(binary.BigEndian.AppendUint16(nil, uint16(binary.Size(record))), binary.BigEndian, record)
	if err == nil {
		_, err = w.Write(b)
	}
	return err
}

func readRecord(r io.Reader, record any) error {
	b := make([]byte, maxRecord)
	if _, err := io.ReadFull(r, b[:2]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint16(b))
	if size < binary.Size(record) || size > maxRecord {
		return refuse(refusedGarbage, "its handshake has a record of %d bytes", size)
	}
	if _, err := io.ReadFull(r, b[:size]); err != nil {
		return err
	}
	_, err := binary.Decode(b, binary.BigEndian, record)
	return err
}

// agree returns the highest version in both ranges.
func (v versions) agree(theirs versions) (int, error) {
	version := min(v.Newest, theirs.Newest)
	if version < max(v.Oldest, theirs.Oldest) {
		return 0, refuse(refusedVersion, "it speaks versions %d to %d, and this node %d to %d", theirs.Oldest, theirs.Newest, v.Oldest, v.Newest)
	}
	return int(version), nil
}
