package mqtt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// An Exporter turns a single node's stored sessions into records for a cluster's
// catalog. The zero value is ready. A session's holds keep their slots and notes.
type Exporter struct {
	sessions map[string]ExportedSession
	shares   map[uint64][]ExportedShare
}

// An ExportedSession has the single node's number for the owner of its holds.
type ExportedSession struct {
	ClientID string
	Owner    uint64
	Record   []byte
	Shares   []ExportedShare
}

// An ExportedShare has the single node's number for its queue. Its record is good for any other.
type ExportedShare struct {
	Filter string
	Queue  uint64
	Record []byte
}

// Object takes what Restorer.Object would, in any order, and copies it.
func (e *Exporter) Object(key, value []byte) error {
	if e.sessions == nil {
		e.sessions, e.shares = make(map[string]ExportedSession), make(map[uint64][]ExportedShare)
	}
	if queue, _, ok := decodeShare(value); ok && isSubscriptionKey(key) {
		owner := binary.BigEndian.Uint64(key[1:])
		e.shares[owner] = append(e.shares[owner], ExportedShare{string(key[keyIDEnd:]), queue, bytes.Clone(value)})
		return nil
	}
	r, err := decodeRecord(value)
	if err != nil || !isSessionKey(key) {
		return fmt.Errorf("object %q: %w", key, errRecord)
	}
	// Of two that a repair has left, the newer wins.
	if owner := binary.BigEndian.Uint64(key[1:]); owner > e.sessions[r.clientID].Owner {
		e.sessions[r.clientID] = ExportedSession{ClientID: r.clientID, Owner: owner, Record: bytes.Clone(value)}
	}
	return nil
}

// Sessions lists them by client ID.
func (e *Exporter) Sessions() []ExportedSession {
	var sessions []ExportedSession
	for _, clientID := range slices.Sorted(maps.Keys(e.sessions)) {
		s := e.sessions[clientID]
		s.Shares = e.shares[s.Owner]
		sessions = append(sessions, s)
	}
	return sessions
}
