package store

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
)

// batch is what one journal gathered in one turn of its loop.
type batch struct {
	next *batch
	sections
	controls []control
	journal  *Journal // nil for the store's own
	ticket   uint64   // 0 if nobody waits

	// The store's goroutine sets these.
	first   uint64 // the first blob's ID
	time    int64
	offsets []int // of each blob in data, once the batch is among the recent
	lent    bool  // an event points into data, which so cannot be reused
}

type controlKind uint8

const (
	controlRequest controlKind = iota
	controlRewind
	controlRecall
	controlScan
	controlWatch
	controlForget
	controlClose
)

// control is a call that is not logged, and its place among the records.
type control struct {
	at              int
	queue           uint64 // or the owner of a hold to recall
	messages, bytes int64
	token, after    uint64
	gauge           *atomic.Int64
	slot            uint32
	selection
	kind controlKind
}

const (
	controlSize   = 64
	batchOverhead = 256
)

func (j *Journal) addControl(c control) {
	c.at = len(j.open.records)
	j.open.controls = append(j.open.controls, c)
}

func (b *batch) Link() **batch { return &b.next }

func (b *batch) weight() int64 {
	return int64(batchOverhead + b.len() + len(b.controls)*controlSize)
}

func (b *batch) Footprint() int64 {
	return int64(batchOverhead + cap(b.records) + cap(b.sizes) + cap(b.data) +
		cap(b.controls)*controlSize + cap(b.offsets)*8)
}

func (b *batch) recycle() {
	if b.journal == nil || b.lent {
		return
	}
	b.reset()
	b.controls, b.offsets, b.ticket = b.controls[:0], b.offsets[:0], 0
	b.journal.batches.put(b, b.journal.store.bufferBytes.Load())
}

// Journal is one event loop's way into the store. Only that loop may call it.
// No method blocks, does I/O or, once warm, allocates; arguments are copied.
// Records gather in an open batch, which is atomic across a crash.
type Journal struct {
	store *Store
	wake  func()

	// The loop's.
	open         *batch
	tickets      uint64
	usedIDs      uint64   // the last opUsedIDs
	lastAck      uint64   // in the open batch
	lastQueues   []uint64 // of the open batch's last opAppend, if it may be repeated
	lastDeadline int64
	lastMarks    uint8
	_            [64]byte

	// Shared.
	batches     batchPool
	blocks      pool[eventBlock, *eventBlock]
	events      handoff[eventBlock, *eventBlock]
	uncommitted atomic.Int64 // weight of the submitted batches
	unpolled    atomic.Int64 // weight of the events
	quiet       atomic.Bool  // the store has gone quiet, so idle batches can go
	paused      atomic.Bool  // Busy said yes, so the loop needs a wake
	_           [64]byte

	// The store's.
	out    outbox
	closed bool
}

// NewJournal makes the journal for one event loop. wake may be called from any
// goroutine, must not block, and means "call Poll".
func (s *Store) NewJournal(wake func()) *Journal {
	j := &Journal{store: s, wake: wake}
	j.open = &batch{journal: j}
	s.journalsMu.Lock()
	defer s.journalsMu.Unlock()
	s.openJournals = append(s.openJournals, j)
	s.countJournals()
	s.ring()
	return j
}

// countJournals needs journalsMu.
func (s *Store) countJournals() {
	if len(s.openJournals) > 0 {
		s.firstJournal.CompareAndSwap(nil, s.openJournals[0])
	}
	journals := int64(max(len(s.openJournals), 1))
	s.journals.Store(journals)
	s.allowance.Store(s.tuning.allowance(journals))
	s.bufferBytes.Store(s.tuning.bufferBytes(journals))
}

// MakeDefault has this journal, instead of the oldest, hear of the expiry in queues without a feed.
func (j *Journal) MakeDefault() { j.store.firstJournal.Store(j) }

// Close submits, and then ends the journal's feeds and frees its share of memory.
// Its gauges stay. It must not be used again, though wake may still be called.
func (j *Journal) Close() {
	s := j.store
	s.journalsMu.Lock()
	s.openJournals = slices.DeleteFunc(s.openJournals, func(other *Journal) bool { return other == j })
	s.firstJournal.CompareAndSwap(j, nil)
	s.countJournals()
	s.journalsMu.Unlock()
	j.addControl(control{kind: controlClose})
	j.Submit()
}

func (s *Store) closeJournal(j *Journal) {
	j.closed = true
	for _, q := range s.queueList {
		if q.journal == j {
			s.endFeed(q)
		}
	}
}

func (j *Journal) addBlob(head, body []byte) {
	b := j.open
	if size := len(b.data) + len(head) + len(body); size > cap(b.data) {
		j.batches.enlarge(b, size, j.store.bufferBytes.Load())
	}
	b.addBlob(head, body)
}

// CreateQueue makes an empty queue. If it exists, only its definition changes.
func (j *Journal) CreateQueue(queue uint64, definition []byte) {
	j.lastQueues = j.lastQueues[:0]
	j.open.records = appendBytes(appendNumbers(j.open.records, opCreateQueue, queue), definition)
}

// DeleteQueue drops a queue and its backlog. Feed.Deleted answers it.
func (j *Journal) DeleteQueue(queue uint64) {
	j.lastQueues = j.lastQueues[:0]
	j.open.records = appendNumbers(j.open.records, opDeleteQueue, queue)
}

// Append adds the message head+body to each of the queues that exists.
// expiresAt is in Unix ms, and 0 means never. marks is MarkNotify, MarkMovable,
// both or neither; other bits are ignored.
func (j *Journal) Append(queues []uint64, expiresAt int64, marks uint8, head, body []byte) {
	if len(queues) == 0 {
		return
	}
	b := j.open
	j.addBlob(head, body)
	if expiresAt == j.lastDeadline && marks == j.lastMarks && slices.Equal(queues, j.lastQueues) {
		b.records = append(b.records, opAppendAgain)
		return
	}
	j.lastQueues, j.lastDeadline, j.lastMarks = append(j.lastQueues[:0], queues...), expiresAt, marks
	b.records = appendTargets(b.records, queues, expiresAt, marks)
}

// Ack removes a message from a queue. An unknown or repeated one is a no-op.
func (j *Journal) Ack(queue, message uint64) {
	b := j.open
	b.records = binary.AppendVarint(binary.AppendUvarint(append(b.records, opAck), queue), int64(message-j.lastAck))
	j.lastAck = message
}

// Hold sets or replaces a hold, which keeps message (0 for none) alive. If
// nothing else was keeping it alive, the hold may come back without it.
func (j *Journal) Hold(owner uint64, slot uint32, note, message uint64) {
	j.open.records = appendNumbers(j.open.records, opHold, owner, uint64(slot), note, message)
}

// HoldNew is Hold for the message head+body, which is in no queue.
func (j *Journal) HoldNew(owner uint64, slot uint32, note uint64, head, body []byte) {
	j.addBlob(head, body)
	j.open.records = appendNumbers(j.open.records, opHoldNew, owner, uint64(slot), note)
}

// Release drops a hold, if there is one.
func (j *Journal) Release(owner uint64, slot uint32) {
	j.open.records = appendNumbers(j.open.records, opRelease, owner, uint64(slot))
}

// Put sets an object's value to head+body.
func (j *Journal) Put(key, head, body []byte) {
	j.addBlob(head, body)
	j.open.records = appendBytes(append(j.open.records, opPut), key)
}

// Delete drops an object, if there is one.
func (j *Journal) Delete(key []byte) {
	j.open.records = appendBytes(append(j.open.records, opDelete), key)
}

// Request adds credit to a queue's feed, which goes to this journal from now
// on. It is not logged, but takes effect at its place in the batch.
func (j *Journal) Request(queue uint64, messages, bytes int) {
	j.addControl(control{kind: controlRequest, queue: queue, messages: int64(messages), bytes: int64(bytes)})
}

// Rewind cancels a queue's credit and restarts its feed from the oldest
// unacknowledged message. It is not logged. Feed.Rewound answers it.
func (j *Journal) Rewind(queue uint64) {
	j.addControl(control{kind: controlRewind, queue: queue})
}

// Resume is Rewind, but the feed goes on after that ID. In a replicated store,
// Request, Rewind and Resume create the queue, and start no feed unless it leads.
func (j *Journal) Resume(queue, after uint64) {
	j.addControl(control{kind: controlRewind, queue: queue, after: after})
}

// Forget ends a queue's feed, if this journal has it, so that an empty queue can go.
func (j *Journal) Forget(queue uint64) { j.addControl(control{kind: controlForget, queue: queue}) }

// Ticket asks that the open batch, and all that any journal submitted before
// it, be made durable. Feed.Committed answers with the number returned.
func (j *Journal) Ticket() uint64 {
	if j.open.ticket == 0 {
		j.tickets++
		j.open.ticket = j.tickets
	}
	return j.open.ticket
}

// Submit hands over the open batch, if there is anything in it. Batches are
// logged in the order of these calls across all journals.
func (j *Journal) Submit() {
	s, b := j.store, j.open
	s.startExpiry()
	if len(b.records) == 0 && len(b.controls) == 0 && b.ticket == 0 {
		return
	}
	// An ID may appear only inside a definition or value, where the store cannot see it.
	if used := s.usedIDs.Load(); used != j.usedIDs && len(b.records) > 0 {
		j.usedIDs = used
		b.records = appendNumbers(b.records, opUsedIDs, used)
	}
	j.uncommitted.Add(b.weight())
	j.open = j.batches.get(len(b.data))
	s.inbox.push(b)
	s.ring()
	j.open.journal = j
	j.lastAck, j.lastQueues = 0, j.lastQueues[:0]
}

// Busy reports that too many bytes are open or not yet committed. After a yes,
// wake is called when that has cleared.
func (j *Journal) Busy() bool {
	room := j.store.allowance.Load() - j.open.weight()
	if j.uncommitted.Load() < room {
		return false
	}
	j.paused.Store(true)
	return j.uncommitted.Load() >= room // the store may have just missed the flag
}
