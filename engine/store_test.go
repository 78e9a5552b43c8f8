package engine_test

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
)

// A memoryStore keeps the Store contract, and applies one batch per step.
type memoryStore struct {
	full   bool
	busyAt int // records of one journal that wait; 0 for never

	now   func() time.Time
	first *memoryJournal

	lastID, lastMessage uint64
	submitted           []func()
	queues              map[uint64]*queue
	holds               map[slot][]byte
	objects             map[string][]byte
	// What deleted queues had, and what came for them afterwards.
	deleted, tooLate map[uint64][][]byte
}

type slot struct {
	owner  uint64
	number uint32
}

type stored struct {
	id       uint64
	data     []byte
	marks    uint8
	deadline int64
}

type queue struct {
	id              uint64
	definition      []byte
	backlog         []stored
	journal         *memoryJournal
	cursor          uint64
	messages, bytes int
	live            bool
	gauge           *atomic.Int64
}

func newMemoryStore() *memoryStore {
	return &memoryStore{
		queues: map[uint64]*queue{}, holds: map[slot][]byte{}, objects: map[string][]byte{},
		deleted: map[uint64][][]byte{}, tooLate: map[uint64][][]byte{},
	}
}

func (s *memoryStore) NewJournal(wake func()) engine.Journal {
	j := &memoryJournal{store: s, wake: wake}
	if s.first == nil {
		s.first = j
	}
	return j
}
func (s *memoryStore) Full() bool { return s.full }

func (s *memoryStore) NewID() uint64 {
	s.lastID++
	return s.lastID
}

func (s *memoryStore) step() bool {
	if len(s.submitted) == 0 {
		return false
	}
	s.submitted[0]()
	s.submitted = s.submitted[1:]
	return true
}

// crash loses the batches not yet applied, and the feeds.
func (s *memoryStore) crash() {
	s.submitted, s.first = nil, nil
	for id, q := range s.queues {
		s.queues[id] = &queue{id: id, definition: q.definition, backlog: q.backlog}
	}
}

func (q *queue) hasCredit() bool { return q.messages > 0 && q.bytes > 0 }

func (q *queue) charge(m stored) {
	q.cursor, q.messages, q.bytes = m.id, q.messages-1, q.bytes-len(m.data)
}

func (q *queue) setLive(live bool) {
	if q.live != live {
		q.live = live
		q.journal.emit(func(f engine.Feed) { f.Behind(q.id, !live) })
	}
}

func (q *queue) catchUp() {
	for _, m := range q.backlog {
		if m.id <= q.cursor {
			continue
		}
		if !q.hasCredit() {
			return
		}
		q.charge(m)
		q.journal.emitMessage([]uint64{q.id}, m)
	}
	q.setLive(true)
}

type memoryJournal struct {
	store   *memoryStore
	wake    func()
	open    []func()
	events  []func(engine.Feed)
	waiting int // records not yet applied
	paused  bool

	tickets, openTicket uint64
}

func (j *memoryJournal) record(apply func()) {
	j.open = append(j.open, apply)
	j.waiting++
}

func (j *memoryJournal) emit(event func(engine.Feed)) {
	j.events = append(j.events, event)
	j.wake()
}

func (j *memoryJournal) emitMessage(queues []uint64, m stored) {
	j.emit(func(f engine.Feed) {
		data := slices.Clone(m.data)
		f.Message(queues, m.id, data)
		clear(data)
	})
}

func (j *memoryJournal) CreateQueue(id uint64, definition []byte) {
	definition = slices.Clone(definition)
	j.record(func() {
		if j.store.queues[id] == nil {
			j.store.queues[id] = &queue{id: id}
		}
		j.store.queues[id].definition = definition
	})
}

func (j *memoryJournal) DeleteQueue(id uint64) {
	j.record(func() {
		backlog := j.store.queues[id].backlog
		for _, m := range backlog {
			j.store.deleted[id] = append(j.store.deleted[id], m.data)
		}
		delete(j.store.queues, id)
		j.emit(func(f engine.Feed) { f.Deleted(id, int64(len(backlog))) })
	})
}

func (j *memoryJournal) Append(queues []uint64, deadline int64, marks uint8, head, body []byte) {
	s, queues, data := j.store, slices.Clone(queues), slices.Concat(head, body)
	j.record(func() {
		s.lastMessage++
		m, fed := stored{s.lastMessage, data, marks, deadline}, map[*memoryJournal][]uint64{}
		for _, id := range queues {
			q := s.queues[id]
			if q == nil {
				s.tooLate[id] = append(s.tooLate[id], data)
				continue
			}
			if q.backlog = append(q.backlog, m); q.live && q.hasCredit() {
				q.charge(m)
				fed[q.journal] = append(fed[q.journal], id)
			} else {
				q.setLive(false)
			}
		}
		for journal, ids := range fed {
			journal.emitMessage(ids, m)
		}
	})
}

func (j *memoryJournal) Ack(id, message uint64) {
	j.record(func() {
		if q := j.store.queues[id]; q != nil {
			q.backlog = slices.DeleteFunc(q.backlog, func(m stored) bool { return m.id == message })
		}
	})
}

func (j *memoryJournal) Hold(owner uint64, number uint32, _, message uint64) {
	j.record(func() {
		var data []byte
		for _, q := range j.store.queues {
			if i := slices.IndexFunc(q.backlog, func(m stored) bool { return m.id == message }); i >= 0 {
				data = q.backlog[i].data
			}
		}
		j.store.holds[slot{owner, number}] = data
	})
}

func (j *memoryJournal) HoldNew(owner uint64, number uint32, _ uint64, head, body []byte) {
	data := slices.Concat(head, body)
	j.record(func() { j.store.holds[slot{owner, number}] = data })
}

func (j *memoryJournal) Release(owner uint64, number uint32) {
	j.record(func() { delete(j.store.holds, slot{owner, number}) })
}

func (j *memoryJournal) Recall(owner uint64, number uint32) {
	j.record(func() {
		data := j.store.holds[slot{owner, number}]
		j.emit(func(f engine.Feed) { f.Recalled(owner, number, data) })
	})
}

func (j *memoryJournal) Put(key, head, body []byte) {
	name, value := string(key), slices.Concat(head, body)
	j.record(func() { j.store.objects[name] = value })
}

func (j *memoryJournal) Delete(key []byte) {
	name := string(key)
	j.record(func() { delete(j.store.objects, name) })
}

func (j *memoryJournal) Request(id uint64, messages, bytes int) {
	j.record(func() {
		if q := j.store.queues[id]; q != nil {
			q.journal, q.messages, q.bytes = j, q.messages+messages, q.bytes+bytes
			q.catchUp()
		}
	})
}

func (j *memoryJournal) Rewind(id uint64) {
	j.record(func() {
		j.emit(func(f engine.Feed) { f.Rewound(id) })
		if q := j.store.queues[id]; q != nil {
			q.journal, q.messages, q.bytes, q.cursor, q.live = j, 0, 0, 0, false
			q.catchUp()
		}
	})
}

// Scan takes small steps, so that a patrol meets other work.
func (j *memoryJournal) Scan(token, id, after uint64, only, with uint8, due bool, messages, _ int) {
	j.record(func() {
		left := min(messages, 5)
		for _, m := range j.store.queues[id].backlog {
			if left == 0 || m.id <= after || only != 0 && m.marks&only == 0 || due && !j.store.due(m) {
				continue
			}
			if left, after = left-1, m.id; with != 0xff && m.marks&with == 0 {
				m.data = nil
			}
			j.emit(func(f engine.Feed) { f.Scanned(token, m.id, m.data) })
		}
		j.emit(func(f engine.Feed) { f.ScanEnded(token, after, left == 0) })
	})
}

func (s *memoryStore) due(m stored) bool { return m.deadline != 0 && m.deadline <= s.now().UnixMilli() }

// lapse tells of the unfed messages that are due a notice.
func (s *memoryStore) lapse() {
	for _, id := range slices.Sorted(maps.Keys(s.queues)) {
		q := s.queues[id]
		if slices.ContainsFunc(q.backlog, func(m stored) bool { return m.id > q.cursor && m.marks&1 != 0 && s.due(m) }) {
			s.first.emit(func(f engine.Feed) { f.Lapsed(id) })
		}
	}
}

func (j *memoryJournal) Watch(id uint64, gauge *atomic.Int64) {
	j.record(func() { j.store.queues[id].gauge = gauge })
}

func (j *memoryJournal) Ticket() uint64 {
	if j.openTicket == 0 {
		j.tickets++
		j.openTicket = j.tickets
	}
	return j.openTicket
}

func (j *memoryJournal) Submit() {
	records, ticket := j.open, j.openTicket
	if len(records) == 0 && ticket == 0 {
		return
	}
	j.open, j.openTicket = nil, 0
	j.store.submitted = append(j.store.submitted, func() {
		for _, apply := range records {
			apply()
		}
		for _, q := range j.store.queues {
			if q.gauge != nil {
				q.gauge.Store(int64(len(q.backlog)))
			}
		}
		if ticket != 0 {
			j.emit(func(f engine.Feed) { f.Committed(ticket) })
		}
		if j.waiting -= len(records); j.paused {
			j.paused = false
			j.wake()
		}
	})
}

func (j *memoryJournal) Busy() bool {
	busy := j.store.busyAt > 0 && j.waiting >= j.store.busyAt
	j.paused = j.paused || busy
	return busy
}

func (j *memoryJournal) Poll(f engine.Feed) {
	events := j.events
	j.events = nil
	for _, event := range events {
		event(f)
	}
}
