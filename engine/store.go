package engine

import "sync/atomic"

// A Store keeps durable state: queues of message IDs, the messages, holds
// (a numbered slot of some owner, which may keep a message alive) and objects.
// Its methods are safe for concurrent use.
type Store interface {
	// NewJournal returns the journal of one loop. wake asks for a Poll.
	NewJournal(wake func()) Journal
	// NewID returns a number never used for a queue or an owner, and not 0.
	NewID() uint64
	// Full reports that nothing new should be admitted.
	Full() bool
}

// A Journal is one loop's way to the store. No method blocks, and arguments
// are copied. Records gather in a batch that is atomic across a crash, and
// batches are logged in the order of the Submit calls of all journals.
type Journal interface {
	CreateQueue(queue uint64, definition []byte)
	DeleteQueue(queue uint64)
	// Append stores the message head+body once for all queues. expiresAt is in
	// Unix milliseconds, or 0. marks are two bits for Scan; a message with the
	// lower one is never expired by the store, which sends Feed.Lapsed instead.
	Append(queues []uint64, expiresAt int64, marks uint8, head, body []byte)
	Ack(queue, message uint64)

	// Hold sets a slot; message may be 0. HoldNew brings its own message.
	Hold(owner uint64, slot uint32, note, message uint64)
	HoldNew(owner uint64, slot uint32, note uint64, head, body []byte)
	Release(owner uint64, slot uint32)
	// Recall asks for a slot's message, which Feed.Recalled brings.
	Recall(owner uint64, slot uint32)

	Put(key, head, body []byte)
	Delete(key []byte)

	// Ticket asks that the open batch and all before it be made durable, and
	// returns the number that Feed.Committed will reach when they are.
	Ticket() uint64
	Submit()
	// Busy reports that too much is waiting for the disk.
	Busy() bool

	// Request adds credit to a queue's feed.
	Request(queue uint64, messages, bytes int)
	// Rewind cancels the credit and restarts the feed at the oldest message.
	Rewind(queue uint64)
	// Scan lists some of a queue's messages with IDs above after, apart from its
	// feed: those with a mark in only, or all for 0, and if due is set only the
	// expired. Those with a mark in with come with their data, or all for 0xff.
	Scan(token, queue, after uint64, only, with uint8, due bool, messages, bytes int)
	// Watch keeps a queue's backlog in gauge, as of the newest commit.
	Watch(queue uint64, gauge *atomic.Int64)
	Poll(Feed)
}

// A Feed takes a journal's events. Slices die with the call.
type Feed interface {
	Committed(ticket uint64)
	// Message is the next message of each of the queues.
	Message(queues []uint64, id uint64, data []byte)
	// Behind reports whether a queue has messages that were not yet fed.
	Behind(queue uint64, behind bool)
	Rewound(queue uint64)
	// Recalled brings a hold's message, or nil if it has none.
	Recalled(owner uint64, slot uint32, data []byte)
	Expired(queue uint64, count int64)
	Lapsed(queue uint64)
	Scanned(token, id uint64, data []byte)
	// ScanEnded gives the place from which another Scan would go on.
	ScanEnded(token, last uint64, more bool)
	Deleted(queue uint64, backlog int64)
}
