package engine

import (
	"errors"
	"math"
)

// The reasons for which a cluster ends a connection, and that its client should retry.
var (
	ErrNoMajority = errors.New("this node cannot reach a majority of its cluster")
	ErrConflict   = errors.New("another node changed the subscription at the same moment")
)

// A ClusterJournal is a Journal whose messages and holds lie in replicated
// partitions. Definitions and objects are the Catalog's, so CreateQueue, Put and
// Delete are not called, and a queue exists wherever it has messages.
//
// A message goes to the partition of its origin, which is also in the low byte of
// its ID. Records are ordered and atomic only within a partition, and IDs rise
// only there. A ticket covers all partitions. Poll is given a ClusterFeed.
type ClusterJournal interface {
	Journal
	// Draw says which part of a queue this journal's Request, Rewind and Scan
	// reach from now on. A partition serves the highest tenure that it has met.
	// It is followed by a Rewind.
	Draw(queue uint64, scope Scope, tenure uint64)
	// Take is Hold and Ack in one step, and only if the message is still in the
	// queue. If it may not have been, ClusterFeed.Refused comes before the ticket.
	Take(queue, message, owner uint64, slot uint32, note uint64)
}

// A Scope is the partitions from which a node draws a queue's messages.
type Scope uint8

const (
	// DrawNone has no feed, and scans every partition.
	DrawNone Scope = iota
	// DrawLed is those that the node leads.
	DrawLed
	// DrawAll is all of them.
	DrawAll
)

// A ClusterFeed takes a ClusterJournal's events.
type ClusterFeed interface {
	Feed
	// Moved says that the node has ceased to lead a partition, so that queues
	// with DrawLed must be rewound. One that it gains joins their feeds unasked.
	Moved()
	// Refused says that a Take for the owner may have failed.
	Refused(owner uint64)
}

// partitionOf tells the entries apart whose IDs rise apart.
func (s *subscription) partitionOf(e *entry) uint8 {
	if s.part == nil || e.kind != inQueue {
		return math.MaxUint8
	}
	return uint8(e.id)
}

// Origin is the hash of a client ID that its messages carry, and that chooses their partition.
func Origin(clientID string) uint32 { return originOf(clientID) }
