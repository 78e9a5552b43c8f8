package store

import (
	"bytes"
	"math"
)

// state is the deterministic machine: the same batches give the same state,
// apart from how the queues' IDs are cut into pages.
type state struct {
	position
	queues      map[uint64]*queue
	queueList   []*queue
	holds       holdTable
	objects     []object
	objectSlots map[string]int
	backlog     int64
	timeline    timeline
}

func newState() state {
	return state{position: position{term: 1, nextID: firstMessageID}, queues: map[uint64]*queue{}, objectSlots: map[string]int{}}
}

// position is how far a partition has come.
type position struct {
	term, index uint64
	nextID      uint64 // of the next blob
	highestUsed uint64 // among queues, owners and results of NewID
}

type object struct {
	key   string
	value uint64
}

// application is the progress of one batch through apply.
type application struct {
	decoder
	batch   *batch
	blobs   int // taken so far
	offset  int // of the next one
	lastAck uint64
	acked   *queue
	result  *Result // nil unless replicated

	// With Store.targets, of the last opAppend.
	deadline int64
	marks    uint8
}

// blob takes the batch's next blob.
func (a *application) blob() (uint64, []byte) {
	b := a.batch
	if a.blobs == b.count() || b.size(a.blobs) > len(b.data)-a.offset {
		a.fail()
		return 0, nil
	}
	from := a.offset
	a.offset += b.size(a.blobs)
	a.blobs++
	return b.first + uint64(a.blobs-1), b.data[from:a.offset]
}

// apply runs a committed batch, live or in replay. It reads no clock.
func (s *Store) apply(b *batch) error {
	a := application{batch: b}
	s.targets = s.targets[:0]
	for i := range b.controls {
		c := &b.controls[i]
		a.data = b.records[:c.at]
		s.applyRecords(&a)
		s.control(b.journal, c)
	}
	a.data = b.records
	s.applyRecords(&a)
	if a.bad || a.blobs != b.count() {
		return errMalformed
	}
	if len(b.records) > 0 {
		s.index++
		s.nextID = b.first + uint64(a.blobs)
	}
	if a.blobs > 0 && s.timeline.note(b.first, b.time) {
		s.timelineChanged = true
	}
	return nil
}

func (s *Store) control(j *Journal, c *control) {
	switch c.kind {
	case controlRequest, controlRewind:
		s.steerFeed(j, c)
	case controlForget:
		if q := s.queues[c.queue]; q != nil && q.journal == j {
			s.endFeed(q)
		}
	case controlClose:
		s.closeJournal(j)
	case controlRecall:
		s.recalls = append(s.recalls, recall{journal: j, owner: c.queue, slot: c.slot})
	case controlScan:
		s.beginScan(j, c)
	case controlWatch:
		s.watch(c.queue, c.gauge)
		c.gauge = nil // the batch is reused
	}
}

func (s *Store) applyRecords(a *application) {
	for a.more() {
		switch op := a.tag(); op {
		case opAppend:
			s.resolveTargets(a)
			s.applyAppend(a)
		case opAppendAgain:
			s.applyAppend(a)
		case opAck:
			s.applyAck(a)
		case opHold:
			key, value := holdKey{a.number(), a.number()}, holdValue{a.number(), a.number()}
			if value.message >= a.batch.first+uint64(a.blobs) {
				value.message = 0 // it must not come to mean a later one
			}
			s.setHold(key, value)
		case opHoldNew:
			key, note := holdKey{a.number(), a.number()}, a.number()
			id, _ := a.blob()
			s.setHold(key, holdValue{note, id})
		case opRelease:
			s.holds.delete(holdKey{a.number(), a.number()})
			s.upkeep.freed = true
		case opPut:
			key := a.bytes()
			id, _ := a.blob()
			s.putObject(key, id)
		case opDelete:
			s.deleteObject(a.bytes())
		case opCreateQueue:
			s.createQueue(a.number(), a.bytes())
		case opDeleteQueue:
			id := a.number()
			if backlog := s.deleteQueue(id, a.batch.journal); a.result != nil {
				a.result.Deleted = append(a.result.Deleted, Deletion{id, backlog})
			}
			a.acked, s.targets = nil, s.targets[:0]
		case opExpire:
			if q, after, through := s.queues[a.number()], a.number(), a.number(); q != nil && after < through {
				s.expire(q, after, through, a.batch.time)
			}
		case opUsedIDs:
			s.highestUsed = max(s.highestUsed, a.number())
		default:
			s.applyReplicated(a, op)
		}
	}
}

func (s *Store) resolveTargets(a *application) {
	a.deadline = int64(min(a.number(), math.MaxInt64))
	marks := a.number()
	if a.marks = uint8(marks); marks > uint64(knownMarks) {
		a.fail()
	}
	s.targets = s.targets[:0]
	for range a.length() {
		if q := s.summon(a.number()); q != nil {
			s.change(q)
			s.targets = append(s.targets, q)
		}
	}
}

// summon finds a queue, which a replica makes if it is missing.
func (s *Store) summon(id uint64) *queue {
	q := s.queues[id]
	if q == nil && s.replica != nil {
		return s.createQueue(id, nil)
	}
	return q
}

func (s *Store) applyAppend(a *application) {
	id, data := a.blob()
	if a.bad {
		return
	}
	s.upkeep.work += int64(len(s.targets))
	if len(s.targets) == 0 {
		s.upkeep.freed = true
	}
	addressed := s.addressed[:0]
	for _, q := range s.targets {
		if !s.add(q, id, a.deadline, a.marks) {
			continue
		}
		s.backlog++
		if !q.live || !q.canFeed() {
			s.leaveUnfed(q, a)
			continue
		}
		if q.journal.out.recipients == 0 {
			addressed = append(addressed, q.journal)
		}
		s.address(q, id, len(data))
	}
	for _, j := range addressed {
		s.emitMessage(j, id, data)
		a.batch.lent = a.batch.lent || len(data) >= largeBlob
	}
	s.addressed = addressed
}

func (s *Store) applyAck(a *application) {
	queueID := a.number()
	a.lastAck += uint64(a.signed())
	q := a.acked
	if q == nil || q.id != queueID {
		if q = s.queues[queueID]; q == nil {
			return
		}
		s.change(q)
		a.acked = q
	}
	if !s.remove(q, a.lastAck) {
		return
	}
	s.backlog--
	s.upkeep.freed = true
	if a.lastAck > q.cursor {
		s.dropUnfed(q, 1)
	}
}

func (s *Store) setHold(key holdKey, value holdValue) {
	s.holds.set(key, value)
	s.highestUsed = max(s.highestUsed, key.owner)
	s.upkeep.freed = true // it may have replaced one
}

func (s *Store) putObject(key []byte, value uint64) {
	if slot, ok := s.objectSlots[string(key)]; ok {
		s.objects[slot].value = value
		s.upkeep.freed = true
		return
	}
	o := object{string(key), value}
	s.objectSlots[o.key] = len(s.objects)
	s.objects = append(s.objects, o)
}

func (s *Store) deleteObject(key []byte) {
	slot, ok := s.objectSlots[string(key)]
	if !ok {
		return
	}
	gone, last := s.objects[slot].key, len(s.objects)-1
	s.objects[slot] = s.objects[last]
	s.objectSlots[s.objects[slot].key] = slot
	s.objects[last] = object{}
	s.objects = s.objects[:last]
	delete(s.objectSlots, gone)
	s.upkeep.freed = true
}

func (s *Store) createQueue(id uint64, definition []byte) *queue {
	q := s.queues[id]
	if q == nil {
		q = &queue{id: id, slot: len(s.queueList), saved: s.upkeep.generation}
		s.queues[id], s.queueList = q, append(s.queueList, q)
		s.highestUsed = max(s.highestUsed, id)
	}
	s.change(q)
	q.definition = bytes.Clone(definition)
	return q
}

func (s *Store) deleteQueue(id uint64, j *Journal) (backlog int64) {
	if q := s.queues[id]; q != nil {
		s.save(q)
		last := len(s.queueList) - 1
		s.queueList[q.slot] = s.queueList[last]
		s.queueList[q.slot].slot = q.slot
		s.republish(s.queueList[q.slot])
		s.queueList[last] = nil
		s.queueList = s.queueList[:last]
		delete(s.queues, id)
		backlog = q.backlog
		s.backlog -= backlog
		s.upkeep.freed = true
		q.backlog = 0
		q.updateGauge()
		// Work lists may still name it, and will find nothing to do.
		*q = queue{id: id, saved: math.MaxUint64, version: q.version + 1}
	}
	if j != nil {
		s.emit(j, eventDeleted, id, backlog)
	}
	return backlog
}
