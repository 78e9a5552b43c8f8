package shard

import (
	"sync/atomic"

	"github.com/rotamq/rota/engine"
)

// A route is a journal's view of a stream.
type route struct {
	pipe  uint64 // 0 while there is none
	led   bool   // by this node
	ripe  bool   // for long enough to feed DrawLed
	feeds int    // that are open on the pipe
	part  *part  // of the open batch, or nil
}

// A Journal is one loop's engine.ClusterJournal. Only that loop may call it.
type Journal struct {
	store *Store
	loop  uint16
	wake  func()

	// The loop's.
	epoch      uint64 // in which it writes, or 0
	routes     []route
	open       *batch
	openWeight int64 // a close guess
	tickets    uint64
	passed     uint64 // by LoseLease
	committed  uint64 // as the feed was told
	serial     uint64 // of opened feeds and scans' places
	draws      map[uint64]*draw
	due        []*draw  // may need credit
	rewound    []uint64 // queues that await Feed.Rewound
	unsure     []*draw  // may need Feed.Behind
	places     ownPlaces
	recalls    recalls
	scans      scans

	blocks       [][]byte // of events
	blockAt      int      // in the first
	queues       []uint64 // scratch
	spareBlocks  [][]byte
	spareBatches []*batch
	spareParts   []*part
	spareBytes   int
	_            [64]byte

	// Shared.
	mail       mailbox
	unanswered atomic.Int64 // weight of the submitted parts
	paused     atomic.Bool  // Busy said yes, so the loop needs a wake
	taught     atomic.Bool  // sharedPlaces has news
	_          [64]byte

	out outbox // the router's
}

var _ engine.ClusterJournal = (*Journal)(nil)

func newJournal(s *Store, loop uint16, wake func()) *Journal {
	j := &Journal{
		store: s, loop: loop, wake: wake,
		routes: make([]route, s.options.Partitions), draws: make(map[uint64]*draw),
		places: ownPlaces{owners: make(map[uint64]slotPlaces)},
		scans:  scans{active: make(map[uint64]*scan), trails: make(map[uint64][]*trail)},
	}
	j.open = &batch{journal: j}
	return j
}

// part returns the open batch's part for a partition.
func (j *Journal) part(partition uint8) *part {
	r := &j.routes[partition]
	if r.part == nil {
		if r.part = pop(&j.spareParts); r.part == nil {
			r.part = &part{journal: j}
		} else {
			j.spareBytes -= r.part.footprint()
		}
		r.part.partition, r.part.pipe = partition, r.pipe
		j.open.parts = append(j.open.parts, r.part)
	}
	return r.part
}

// control sends an item to a partition's leader, if there is a pipe. An ordered
// one takes effect after the records that this node has for the partition.
func (j *Journal) control(partition uint8, kind itemKind, ordered bool, numbers ...uint64) {
	if j.routes[partition].pipe == 0 {
		return
	}
	p := j.part(partition)
	p.controls = appendItem(p.controls, address{kind, partition, j.loop}, nil, numbers...)
	p.ordered = p.ordered || ordered
}

// CreateQueue does nothing: a queue exists wherever it has messages.
func (j *Journal) CreateQueue(uint64, []byte) {}

// Put must not be called, as objects are the catalog's.
func (j *Journal) Put(_, _, _ []byte) { panic("shard: a cluster's journal has no objects") }

// Delete must not be called, as objects are the catalog's.
func (j *Journal) Delete([]byte) { panic("shard: a cluster's journal has no objects") }

// DeleteQueue implements engine.Journal. It also ends the queue's Draw and Watch.
func (j *Journal) DeleteQueue(queue uint64) {
	j.Draw(queue, engine.DrawNone, 0)
	j.Watch(queue, nil)
	for partition := range j.routes {
		j.part(uint8(partition)).records.DeleteQueue(queue)
	}
	j.open.deletes = append(j.open.deletes, queue)
}

// Append implements engine.Journal.
func (j *Journal) Append(queues []uint64, expiresAt int64, marks uint8, head, body []byte) {
	j.openWeight += int64(len(head) + len(body))
	j.part(j.store.PartitionOf(head)).records.Append(queues, expiresAt, marks, head, body)
}

// Ack implements engine.Journal.
func (j *Journal) Ack(queue, message uint64) {
	partition, stored := splitID(message)
	j.part(partition).records.Ack(queue, stored)
}

// Take implements engine.ClusterJournal.
func (j *Journal) Take(queue, message, owner uint64, slot uint32, note uint64) {
	partition, stored := splitID(message)
	p := j.partToHold(partition, owner, slot)
	p.records.Take(queue, stored, owner, slot, note)
	if n := len(p.takers); n == 0 || p.takers[n-1] != owner {
		p.takers = append(p.takers, owner)
	}
}

// Hold implements engine.Journal. Without a message, it stays where the slot lies.
func (j *Journal) Hold(owner uint64, slot uint32, note, message uint64) {
	partition, stored := splitID(message)
	if message == 0 {
		partition = j.placeOf(owner, slot)
	}
	j.partToHold(partition, owner, slot).records.Hold(owner, slot, note, stored)
}

// HoldNew implements engine.Journal.
func (j *Journal) HoldNew(owner uint64, slot uint32, note uint64, head, body []byte) {
	j.openWeight += int64(len(head) + len(body))
	j.partToHold(j.store.PartitionOf(head), owner, slot).records.HoldNew(owner, slot, note, head, body)
}

// partToHold releases the slot if it lies in another partition.
func (j *Journal) partToHold(partition uint8, owner uint64, slot uint32) *part {
	if old, known := j.place(owner, slot, partition); known && old != partition {
		j.part(old).records.Release(owner, slot)
	}
	return j.part(partition)
}

// Release implements engine.Journal.
func (j *Journal) Release(owner uint64, slot uint32) {
	j.part(j.unplace(owner, slot)).records.Release(owner, slot)
}

// Resolve releases the stale one of two holds that share an owner and a slot.
func (j *Journal) Resolve(keep, stale Hold) {
	j.place(keep.Owner, keep.Slot, keep.Partition)
	j.part(stale.Partition).records.Release(stale.Owner, stale.Slot)
}

// Watch implements engine.Journal; a nil gauge ends it. The gauge has the sum
// over all partitions by the next ticket, and then follows other nodes' writes too.
func (j *Journal) Watch(queue uint64, gauge *atomic.Int64) {
	j.open.watches = append(j.open.watches, watchCall{queue, gauge})
}

// Ticket implements engine.Journal. When it commits, every message that any node
// saw committed before it was submitted has been fed, or its queue is behind.
func (j *Journal) Ticket() uint64 {
	if j.open.ticket == 0 {
		j.tickets++
		j.open.ticket = j.tickets
	}
	return j.open.ticket
}

// Submit implements engine.Journal. Without an epoch, it drops the records.
func (j *Journal) Submit() {
	j.shareCredit()
	b := j.open
	if len(b.parts)+len(b.watches)+len(b.deletes) == 0 && b.ticket == 0 {
		return
	}
	j.takeUpEpoch()
	b.epoch = j.epoch
	var weight int64
	for _, p := range b.parts {
		weight += p.weight()
		j.routes[p.partition].part = nil
	}
	if b.ticket != 0 {
		for partition := range j.routes {
			if j.routes[partition].feeds > 0 {
				b.syncs = append(b.syncs, uint8(partition))
			}
		}
	}
	j.unanswered.Add(weight)
	if j.open, j.openWeight = pop(&j.spareBatches), 0; j.open == nil {
		j.open = &batch{journal: j}
	}
	j.store.tell(func(in *inbox) { in.batches = append(in.batches, b) })
}

// Busy implements engine.Journal. After a yes, wake is called when that may have cleared.
func (j *Journal) Busy() bool {
	room := j.store.allowance.Load() - j.openWeight
	if j.unanswered.Load() < room {
		return false
	}
	j.paused.Store(true)
	return j.unanswered.Load() >= room // the router may have just missed the flag
}

func (j *Journal) takeUpEpoch() {
	if j.epoch == 0 {
		j.epoch = j.store.epoch()
	}
}

// LostLease reports that the epoch in which the journal writes is over. No ticket commits until LoseLease.
func (j *Journal) LostLease() bool { return j.epoch != 0 && j.epoch != j.store.epoch() }

// LoseLease drops the records that are open or unanswered, and the recalls. It lets all
// tickets pass at the next Poll, so nobody must be left to take them for a promise.
func (j *Journal) LoseLease() {
	for _, p := range j.open.parts {
		p.records.Reset()
		p.takers = p.takers[:0]
	}
	j.epoch, j.passed, j.open.ticket, j.openWeight = 0, j.tickets, 0, 0
	j.recalls.abandon()
	j.wake()
}
