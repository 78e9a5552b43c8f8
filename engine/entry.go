package engine

// An entry is one message in one subscription's backlog. It owns a reference.
type entry struct {
	ref
	// The message's ID in the store, or its slot if held, or else its place in
	// the loop's arrivals. IDs and places order a consumer's subscriptions.
	id uint64
	// key is what a keyed group dispatches it on. For an original it counts the
	// copies that are not settled, and for a copy it is the distance back to the original.
	key      uint32
	failures uint16
	kind     entryKind
	marks    entryMarks
}

type entryKind uint8

const (
	inMemory   entryKind = iota
	inQueue              // in the store's queue
	inHold               // in a hold of the store: it arrived before the queue existed
	onLoan               // in a hold of its loop: it came from a durable subscription to one that is not
	lent                 // in another node's backlog; its key is that peer's slot and token
	lentStored           // likewise, and in the group's queue, from which any node can remove it
	replayed             // a retained message, in memory only
	browsed              // a second reference, for a member that only looks
)

func (k entryKind) stored() bool {
	return k == inQueue || k == inHold || k == onLoan || k == lentStored
}

func (k entryKind) lent() bool { return k == lent || k == lentStored }

type entryMarks uint8

const (
	// The first two are the store's marks too.
	markNotify entryMarks = 1 << iota
	markMovable
	markHoldsKey // in flight, and counted in lanes.holders
	markCopy     // one member's share of an original, whose ID and kind it has
	markOriginal // a message for All, in flight until its copies are settled

	// What has become of an original's copies.
	markConsumed
	markTaken
	markDeserted                 // the last member left without it
	markCancelled = markHoldsKey // it expired or was purged; an original holds no key

	markLast = markConsumed // on a copy as it is sent: nobody else is owed the message

	everyMark = 0xff
)

// counts reports whether the entry is a message of the backlog, and not a
// second look at one.
func (e *entry) counts() bool { return e.kind != browsed && e.marks&markCopy == 0 }
