package store

// Feed receives a journal's events, in order, during Poll. Its methods may
// call the journal, except for Poll.
type Feed interface {
	// Committed says that every batch up to this one is durable, by the sync
	// mode, and applied.
	Committed(ticket uint64)
	// Message is the next message of each of these queues. Per queue, IDs rise,
	// and each unacknowledged message comes once per run or Rewind. It takes one
	// message and len(data) bytes of each queue's credit, and is sent whenever
	// both are above 0. The slices live for the call and must not be changed.
	Message(queues []uint64, id uint64, data []byte)
	// Behind says that the queue has messages that were not fed, or that all
	// were and new ones follow in log order across the journal's caught-up
	// queues. It is sent on changes only, and true comes before any later message
	// of another queue. A queue starts behind, also after a Rewind and when its
	// feed moves to another journal.
	Behind(queue uint64, behind bool)
	// Rewound says that later Message events belong to the restarted feed.
	Rewound(queue uint64)
	// Recalled answers Recall, in the order of the calls. data lives for the
	// call, and is nil if there is no such hold or it has no message.
	Recalled(owner uint64, slot uint32, data []byte)
	// Expired counts unfed messages that were removed for their deadline.
	Expired(queue uint64, count int64)
	// Lapsed says that an unfed message with MarkNotify is past its deadline. The
	// store never removes one, and says so each second until it is fed or acknowledged.
	Lapsed(queue uint64)
	// Scanned is the next message of a Scan. data lives for the call, and is nil
	// unless it was asked for.
	Scanned(token, id uint64, data []byte)
	// ScanEnded is the last answer to each Scan. If there may be more, the next
	// step is a Scan after last.
	ScanEnded(token, last uint64, more bool)
	// Deleted tells the journal that called DeleteQueue how many messages went.
	Deleted(queue uint64, backlog int64)
}

type eventKind uint8

const (
	eventMessage eventKind = iota
	eventCommitted
	eventBehind
	eventRewound
	eventRecalled
	eventExpired
	eventDeleted
	eventLapsed
	eventScanned
	eventScannedData
	eventScanEnded
)

type event struct {
	kind    eventKind
	queues  uint32 // how many of the block's queues are this message's
	subject uint64 // a message, ticket or queue
	amount  int64  // a size, count or flag
}

const (
	blockEvents = 2048
	blockBytes  = 256 << 10
	largeBlob   = 128 << 10 // from here on, blobs are passed on without a copy
	pollBytes   = 1 << 20   // one Poll stops after this weight
)

// eventBlock carries events from the store to a journal.
type eventBlock struct {
	next   *eventBlock
	events []event
	queues []uint64 // and the token of each scan event
	data   []byte
	large  [][]byte
	weight int64
}

func (b *eventBlock) Link() **eventBlock { return &b.next }

func (b *eventBlock) Footprint() int64 {
	return int64(batchOverhead + cap(b.events)*24 + cap(b.queues)*8 + cap(b.data))
}

// Poll delivers a bounded amount of pending events, and calls wake if more remain.
func (j *Journal) Poll(f Feed) {
	if j.store.startExpiry(); j.quiet.Load() {
		j.shedBatches()
	}
	var weight int64
	limit := j.store.bufferBytes.Load()
	for weight < pollBytes {
		b := j.events.pop()
		if b == nil {
			break
		}
		b.deliver(f)
		weight += b.weight
		clear(b.large)
		*b = eventBlock{events: b.events[:0], queues: b.queues[:0], data: b.data[:0], large: b.large[:0]}
		j.blocks.put(b, limit)
	}
	if weight == 0 {
		return
	}
	if left := j.unpolled.Add(-weight); left < limit && left+weight >= limit {
		j.store.ring()
	}
	if j.events.peek() != nil {
		j.wake()
	}
}

func (b *eventBlock) deliver(f Feed) {
	queues, data, large := b.queues, b.data, b.large
	take := func(size int64) (blob []byte) {
		if size < largeBlob {
			blob, data = data, data[size:]
		} else {
			blob, large = large[0], large[1:]
		}
		return blob[:size:size]
	}
	for _, e := range b.events {
		switch e.kind {
		case eventMessage:
			f.Message(queues[:e.queues:e.queues], e.subject, take(e.amount))
			queues = queues[e.queues:]
		case eventCommitted:
			f.Committed(e.subject)
		case eventBehind:
			f.Behind(e.subject, e.amount != 0)
		case eventRewound:
			f.Rewound(e.subject)
		case eventRecalled:
			f.Recalled(e.subject, uint32(e.amount), large[0])
			large = large[1:]
		case eventExpired:
			f.Expired(e.subject, e.amount)
		case eventDeleted:
			f.Deleted(e.subject, e.amount)
		case eventLapsed:
			f.Lapsed(e.subject)
		case eventScanned:
			f.Scanned(queues[0], e.subject, nil)
			queues = queues[1:]
		case eventScannedData:
			f.Scanned(queues[0], e.subject, take(e.amount))
			queues = queues[1:]
		case eventScanEnded:
			f.ScanEnded(queues[0], e.subject, e.amount != 0)
			queues = queues[1:]
		}
	}
}

// outbox is the store's side of a journal.
type outbox struct {
	block      *eventBlock // being filled
	recipients int         // the last of block.queues, which await their message
	ticket     uint64      // committed and not yet announced
	released   int64       // weight of the batches committed in this turn
	listed     bool        // in Store.notified
	sent       bool        // a block went out in this turn
	clogged    bool        // too much is unpolled; in Store.clogged
}

// notify schedules a journal for the end of the turn.
func (s *Store) notify(j *Journal) {
	if !j.out.listed {
		j.out.listed = true
		s.notified = append(s.notified, j)
	}
}

func (s *Store) block(j *Journal) *eventBlock {
	if j.out.block == nil {
		j.out.block = j.blocks.get()
		s.notify(j)
	}
	return j.out.block
}

// emit queues an event other than a message.
func (s *Store) emit(j *Journal, kind eventKind, subject uint64, amount int64) {
	b := s.block(j)
	b.events = append(b.events, event{kind: kind, subject: subject, amount: amount})
	b.weight += 64
	if len(b.events) >= blockEvents && j.out.recipients == 0 {
		s.send(j)
	}
}

// address charges a message to a queue's credit and lists the queue for its
// journal's next emitMessage.
func (s *Store) address(q *queue, id uint64, size int) {
	q.cursor = id
	q.messages--
	q.bytes -= int64(size)
	b := s.block(q.journal)
	b.queues = append(b.queues, q.id)
	q.journal.out.recipients++
}

// carry copies data, unless it is large: then it must never change again.
func (b *eventBlock) carry(data []byte) {
	if len(data) < largeBlob {
		b.data = append(b.data, data...)
	} else {
		b.large = append(b.large, data)
	}
	b.weight += int64(len(data))
}

func (s *Store) emitMessage(j *Journal, id uint64, data []byte) {
	b := j.out.block
	b.carry(data)
	b.events = append(b.events, event{kind: eventMessage, queues: uint32(j.out.recipients), subject: id, amount: int64(len(data))})
	b.weight += int64(32 * j.out.recipients)
	j.out.recipients = 0
	if b.weight >= blockBytes {
		s.send(j)
	}
}

// emitScan queues an event of a scan. data is only for eventScannedData.
func (s *Store) emitScan(sc *scan, e event, data []byte) {
	b := s.block(sc.journal)
	b.carry(data)
	b.events, b.queues = append(b.events, e), append(b.queues, sc.token)
	if b.weight += 64; b.weight >= blockBytes {
		s.send(sc.journal)
	}
}

func (s *Store) send(j *Journal) {
	b := j.out.block
	if b == nil {
		return
	}
	if j.out.block = nil; j.closed {
		return
	}
	j.out.sent = true
	if j.unpolled.Add(b.weight) >= s.bufferBytes.Load() && !j.out.clogged {
		j.out.clogged = true
		s.clogged = append(s.clogged, j)
	}
	j.events.push(b)
}

// wakeJournals ends a turn with at most one wake per journal.
func (s *Store) wakeJournals() {
	for _, j := range s.notified {
		if j.out.ticket != 0 {
			s.emit(j, eventCommitted, j.out.ticket, 0)
		}
		s.send(j)
		j.uncommitted.Add(-j.out.released)
		resumed := j.out.released > 0 && j.paused.Swap(false)
		if (j.out.sent || resumed) && !s.closing.Load() {
			j.wake()
		}
		j.out = outbox{clogged: j.out.clogged}
	}
	s.notified = s.notified[:0]
}
