package store

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
)

// simLoop plays an event loop: it makes random batches and checks its feed.
type simLoop struct {
	sim      *simulation
	journal  *Journal
	open     []change
	tickets  map[uint64]int // how many batches each covers
	lastLive uint64
	recalls  []holdKey
	scans    map[uint64]*simScan // by token
}

// simFeed is what a loop knows of a queue's feed.
type simFeed struct {
	live            bool
	last            uint64
	fed             []uint64 // and not acknowledged
	messages, bytes int      // credit
	rewinds         int      // unanswered
	scanned         []uint64 // and not acknowledged
	lapses          int
	gauge           *atomic.Int64
	gaugeBatch      int // that has its Watch
}

func newSimLoop(sim *simulation) *simLoop {
	return &simLoop{sim: sim, journal: sim.store.NewJournal(func() {}), tickets: map[uint64]int{}, scans: map[uint64]*simScan{}}
}

func (sim *simulation) loopOf(queue uint64) *simLoop { return sim.loops[queue%2] }

func (sim *simulation) feed(queue uint64) *simFeed {
	if sim.feeds[queue] == nil {
		sim.feeds[queue] = new(simFeed)
	}
	return sim.feeds[queue]
}

func (l *simLoop) did(c change) {
	c(l.sim.latest)
	l.open = append(l.open, c)
}

func (l *simLoop) request(queue uint64, messages, bytes int) {
	f := l.sim.feed(queue)
	f.messages, f.bytes = f.messages+messages, f.bytes+bytes
	l.journal.Request(queue, messages, bytes)
}

func (l *simLoop) rewind(queue uint64) {
	f := l.sim.feed(queue)
	f.rewinds, f.messages, f.bytes = f.rewinds+1, 0, 0
	l.journal.Rewind(queue)
}

func (l *simLoop) submitRandomBatch() {
	sim := l.sim
	for range 1 + sim.random.IntN(12) {
		l.randomRecord()
	}
	number := sim.numbered + uint64(len(sim.batches)) + 1
	l.journal.Hold(progressKey.owner, uint32(progressKey.slot), number, 0)
	l.did(func(m *model) { m.holds[progressKey] = modelHold{note: number} })
	sim.batches, l.open = append(sim.batches, l.open), nil
	if sim.random.IntN(3) == 0 {
		l.tickets[l.journal.Ticket()] = len(sim.batches)
	}
	l.journal.Submit()
}

func (l *simLoop) randomData() []byte {
	l.sim.serial++
	switch n := l.sim.random.IntN(400); n {
	case 0:
		return payload(l.sim.serial, 20_000) // larger than a segment
	case 1, 2, 3:
		return []byte{}
	default:
		return payload(l.sim.serial, n/2)
	}
}

func (l *simLoop) randomRecord() {
	sim, j, random := l.sim, l.journal, l.sim.random
	ids := sortedKeys(sim.latest.queues)
	if len(ids) < 3 || (len(ids) < 8 && random.IntN(60) == 0) {
		id, definition := sim.store.NewID(), fmt.Sprint("queue ", sim.serial)
		j.CreateQueue(id, []byte(definition))
		l.did(func(m *model) { m.queues[id] = &modelQueue{definition, map[uint64]modelMessage{}} })
		return
	}
	sim.stalled = ids[0]
	queue := ids[random.IntN(len(ids))]
	key, name := holdKey{2, uint64(random.IntN(8))}, fmt.Sprint("key", random.IntN(10))
	switch n := random.IntN(1000); {
	case n < 400:
		l.randomAppend(ids)
	case n < 440:
		l.randomScan(queue)
	case n < 445:
		l.watch(queue)
	case n < 700:
		l.randomAcks(queue, key)
	case n < 850:
		if sim.loopOf(queue) == l && (queue != sim.stalled || n < 703) {
			l.request(queue, random.IntN(30), random.IntN(4000))
		}
	case n < 860:
		if sim.loopOf(queue) == l {
			l.rewind(queue)
		}
	case n < 864:
		j.DeleteQueue(queue)
		l.did(func(m *model) { delete(m.queues, queue) })
	case n < 890:
		data := l.randomData()
		j.HoldNew(key.owner, uint32(key.slot), uint64(n), nil, data)
		held := modelHold{note: uint64(n), message: string(data), has: true}
		sim.held[key] = append(sim.held[key], held)
		l.did(func(m *model) {
			m.holds[key] = held
			m.nextID++
		})
	case n < 900:
		j.Recall(key.owner, uint32(key.slot))
		l.recalls = append(l.recalls, key)
	case n < 925:
		j.Release(key.owner, uint32(key.slot))
		l.did(func(m *model) { delete(m.holds, key) })
	case n < 980:
		data := l.randomData()
		j.Put([]byte(name), data[:len(data)/3], data[len(data)/3:])
		l.did(func(m *model) {
			m.objects[name] = string(data)
			m.nextID++
		})
	default:
		j.Delete([]byte(name))
		l.did(func(m *model) { delete(m.objects, name) })
	}
}

func (l *simLoop) randomAppend(ids []uint64) {
	sim, random := l.sim, l.sim.random
	targets := []uint64{1 << 50} // unknown
	for range 1 + random.IntN(3) {
		if id := ids[random.IntN(len(ids))]; id != sim.stalled || random.IntN(5) == 0 {
			targets = append(targets, id) // perhaps twice
		}
	}
	var deadline int64
	if random.IntN(3) == 0 {
		deadline = sim.now.UnixMilli() + int64(random.IntN(10_000))
	}
	sent := sim.now.UnixMilli()
	for range 1 + random.IntN(3) {
		data := l.randomData()
		var marks uint8
		if random.IntN(sim.markEvery) == 0 {
			marks = uint8(random.IntN(4))
		}
		l.journal.Append(targets, deadline, marks, data[:len(data)/2], data[len(data)/2:])
		l.did(func(m *model) {
			for _, id := range targets {
				if q := m.queues[id]; q != nil {
					q.messages[m.nextID] = modelMessage{string(data), deadline, marks, sent}
				}
			}
			m.nextID++
		})
	}
}

func (l *simLoop) randomAcks(queue uint64, key holdKey) {
	sim, f := l.sim, l.sim.feed(queue)
	ack := func(id uint64) {
		l.journal.Ack(queue, id)
		l.did(func(m *model) { delete(m.queues[queue].messages, id) })
	}
	if sim.random.IntN(10) == 0 { // unfed, repeated, another queue's or unknown
		ack(sim.latest.nextID - sim.random.Uint64N(min(sim.latest.nextID, 200)))
	}
	for _, id := range f.scanned {
		if sim.random.IntN(3) == 0 {
			ack(id)
		}
	}
	f.scanned = nil
	for n := sim.random.IntN(12); n > 0 && len(f.fed) > 0; n-- {
		i := sim.random.IntN(len(f.fed))
		id := f.fed[i]
		f.fed = slices.Delete(f.fed, i, i+1)
		if message, ok := sim.latest.queues[queue].messages[id]; ok && n == 5 {
			late := sim.random.IntN(4) == 0
			if late {
				ack(id)
			}
			l.journal.Hold(key.owner, uint32(key.slot), id, id)
			// After a Rewind, the store may expire it again.
			held := modelHold{note: id, message: message.data, has: true, maybe: late || message.mayBeGone(math.MaxInt64)}
			sim.held[key] = append(sim.held[key], held)
			l.did(func(m *model) { m.holds[key] = held })
		}
		ack(id)
	}
}

func (l *simLoop) Committed(ticket uint64) {
	if l.sim.options.SyncInterval == 0 {
		l.sim.committed = max(l.sim.committed, l.tickets[ticket])
	}
}

func (l *simLoop) Message(queues []uint64, id uint64, data []byte) {
	sim, anyLive := l.sim, false
	for _, queue := range queues {
		f := sim.feed(queue)
		if id <= f.last {
			sim.failf("queue %d fed message %d after %d", queue, id, f.last)
		}
		if f.rewinds == 0 {
			if f.messages <= 0 || f.bytes <= 0 {
				sim.failf("queue %d fed message %d without credit", queue, id)
			}
			f.messages, f.bytes = f.messages-1, f.bytes-len(data)
		}
		l.checkSkipped(queue, id)
		if q := sim.latest.queues[queue]; q != nil {
			if want, ok := q.messages[id]; ok && want.data != string(data) {
				sim.failf("message %d has the wrong contents", id)
			}
		}
		f.last, f.fed, anyLive = id, append(f.fed, id), anyLive || f.live
	}
	if !anyLive {
		return
	}
	if id <= l.lastLive {
		sim.failf("live message %d came after %d", id, l.lastLive)
	}
	l.lastLive = id
	// A queue that counts as caught up has nothing older to come.
	for _, queue := range sortedKeys(sim.feeds) {
		if sim.loopOf(queue) == l && sim.feeds[queue].live {
			l.checkSkipped(queue, id)
		}
	}
}

func (l *simLoop) checkSkipped(queue, before uint64) {
	sim, last := l.sim, l.sim.feed(queue).last
	if q := sim.latest.queues[queue]; q != nil {
		for id, message := range q.messages {
			if id > last && id < before && !message.mayBeGone(sim.now.UnixMilli()) {
				sim.failf("queue %d skipped message %d", queue, id)
			}
		}
	}
}

func (l *simLoop) Behind(queue uint64, behind bool) {
	f := l.sim.feed(queue)
	if f.live != behind {
		l.sim.failf("queue %d was told behind=%v twice", queue, behind)
	}
	if f.live = !behind; f.live {
		l.checkSkipped(queue, l.sim.base.nextID)
	}
}

func (l *simLoop) Rewound(queue uint64) {
	f := l.sim.feed(queue)
	f.rewinds, f.live, f.last, f.fed = f.rewinds-1, false, 0, nil
}

// Recalled may bring any message that the hold has had in this run.
func (l *simLoop) Recalled(owner uint64, slot uint32, data []byte) {
	sim, key := l.sim, holdKey{owner, uint64(slot)}
	if len(l.recalls) == 0 || l.recalls[0] != key {
		sim.failf("hold %v was recalled out of turn", key)
		return
	}
	l.recalls = l.recalls[1:]
	held := modelHold{message: string(data), has: data != nil}
	if data != nil && !held.allowedBy(sim.base.holds[key]) && !slices.ContainsFunc(sim.held[key], held.allowedBy) {
		sim.failf("hold %v was recalled with the wrong message", key)
	}
}

func (l *simLoop) Expired(uint64, int64) { l.sim.seen["expiry"]++ }
func (l *simLoop) Deleted(uint64, int64) {}
