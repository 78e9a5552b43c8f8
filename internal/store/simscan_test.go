package store

import (
	"maps"
	"sync/atomic"
	"time"
)

// simScan is a scan under way, and what the model had at its place.
type simScan struct {
	queue, after uint64
	selection
	messages, bytes int // left
	had             map[uint64]modelMessage
	began           int64
}

func (l *simLoop) scan(sc *simScan) {
	sim := l.sim
	if q := sim.latest.queues[sc.queue]; q != nil {
		sc.had = maps.Clone(q.messages)
	}
	sim.serial++
	sc.began, l.scans[sim.serial] = sim.now.UnixMilli(), sc
	l.journal.Scan(sim.serial, sc.queue, sc.after, sc.only, sc.with, sc.due, sc.messages, sc.bytes)
}

func (l *simLoop) randomScan(queue uint64) {
	random := l.sim.random
	sc := &simScan{
		queue: queue, messages: random.IntN(40), bytes: 1 + random.IntN(2000),
		selection: selection{uint8(random.IntN(4)), []uint8{0, 1, 2, 3, AllData}[random.IntN(5)], random.IntN(3) == 0},
	}
	switch random.IntN(10) {
	case 0:
		sc.queue = 1 << 50 // unknown
	case 1, 2, 3, 4:
		sc.after = random.Uint64N(l.sim.latest.nextID + 10)
	}
	l.scan(sc)
}

// pass moves a scan on. It may have missed only what is gone by now.
func (l *simLoop) pass(sc *simScan, through uint64) {
	sim := l.sim
	if q := sim.latest.queues[sc.queue]; q != nil {
		for id, message := range sc.had {
			_, still := q.messages[id]
			if still && id > sc.after && id <= through && message.selected(sc.selection, sc.began) && !message.mayBeGone(sim.now.UnixMilli()) {
				sim.failf("a scan of queue %d missed message %d", sc.queue, id)
			}
		}
	}
	sc.after = through
}

func (l *simLoop) Scanned(token, id uint64, data []byte) {
	sim, sc := l.sim, l.scans[token]
	if sc == nil {
		sim.failf("scan %d is not under way", token)
		return
	}
	sim.seen["scan"]++
	message, had := sc.had[id]
	if sc.with != AllData && message.marks&sc.with == 0 {
		if message.data = ""; data != nil {
			sim.failf("message %d was scanned with data", id)
		}
	}
	switch {
	case !had || id <= sc.after || !message.selected(sc.selection, sim.now.UnixMilli()):
		sim.failf("a scan of queue %d found message %d, which it should not have", sc.queue, id)
	case message.data != string(data):
		sim.failf("message %d was scanned with the wrong contents", id)
	case sc.messages <= 0 || sc.bytes <= 0:
		sim.failf("a scan of queue %d passed its limits", sc.queue)
	}
	l.pass(sc, id-1)
	sc.after, sc.messages, sc.bytes = id, sc.messages-1, sc.bytes-len(data)
	f := sim.feed(sc.queue)
	f.scanned = append(f.scanned, id)
}

func (l *simLoop) ScanEnded(token, last uint64, more bool) {
	sc := l.scans[token]
	if sc == nil || last < sc.after {
		l.sim.failf("scan %d ended twice, or too far back", token)
		return
	}
	delete(l.scans, token)
	if l.pass(sc, last); !more {
		l.pass(sc, l.sim.latest.nextID)
	} else if sc.messages > plenty/2 { // one of checkScans
		l.scan(sc)
	}
}

// checkScans looks for each mark in all of each recovered queue.
func (sim *simulation) checkScans() {
	if sim.err != nil {
		return
	}
	for _, queue := range sortedKeys(sim.latest.queues) {
		for _, sel := range []selection{{MarkNotify, 0, false}, {MarkMovable, AllData, false}, {MarkNotify, MarkNotify, true}} {
			sim.loopOf(queue).scan(&simScan{queue: queue, selection: sel, messages: plenty, bytes: plenty})
		}
	}
	sim.runUntil("a scan", func() bool { return len(sim.loops[0].scans)+len(sim.loops[1].scans) == 0 })
	for _, f := range sim.feeds {
		f.scanned = nil
	}
}

func (l *simLoop) Lapsed(queue uint64) {
	l.sim.seen["lapse"]++
	l.sim.feed(queue).lapses++
}

// checkLapses wants one Lapsed for just those recovered queues that have cause.
func (sim *simulation) checkLapses() {
	sim.now = sim.now.Add(time.Duration(sim.random.IntN(2000)) * time.Millisecond)
	turns := 0
	if !sim.runUntil("a sweep", func() bool { turns++; return turns > 2 }) {
		return
	}
	for queue, q := range sim.latest.queues {
		want := 0
		for _, message := range q.messages {
			if message.selected(selection{only: MarkNotify, due: true}, sim.now.UnixMilli()) {
				want = 1
			}
		}
		if have := sim.feed(queue).lapses; have != want {
			sim.failf("queue %d lapsed %d times, not %d", queue, have, want)
		}
	}
}

func (l *simLoop) watch(queue uint64) {
	f := l.sim.feed(queue)
	f.gauge, f.gaugeBatch = new(atomic.Int64), len(l.sim.batches)+1
	f.gauge.Store(-1)
	l.journal.Watch(queue, f.gauge)
}

// checkFigures compares what a turn has published with the queues themselves.
func (sim *simulation) checkFigures() {
	s := sim.store
	if s.err != nil {
		return
	}
	all := s.QueueStats()
	if len(all) != len(s.queues) {
		sim.failf("there are figures for %d queues of %d", len(all), len(s.queues))
	}
	for id, q := range s.queues {
		if stats, ok := all[id]; !ok || stats.Backlog != q.backlog || stats.BacklogHigh < q.backlog || stats.Oldest.IsZero() != (q.backlog == 0) {
			sim.failf("queue %d has %d messages, and the figures %+v", id, q.backlog, stats)
		}
	}
	for id, f := range sim.feeds {
		if f.gauge != nil && f.gaugeBatch <= sim.committed {
			if sim.seen["gauge"]++; f.gauge.Load() != all[id].Backlog {
				sim.failf("queue %d has %d messages, and its gauge %d", id, all[id].Backlog, f.gauge.Load())
			}
		}
	}
}

// checkOldest judges the figures from before a queue was fed to its end.
func (sim *simulation) checkOldest(queue uint64, stats QueueStats) {
	fed := sim.feed(queue).fed
	if len(fed) == 0 || int64(len(fed)) != stats.Backlog {
		return
	}
	sent, now := sim.latest.queues[queue].messages[fed[0]].sent, sim.now.UnixMilli()
	if oldest := stats.Oldest.UnixMilli(); oldest < sent-max(timelineStep, (now-sent)/timelineParts) || oldest != sim.store.timeline.timeOf(fed[0]) {
		sim.failf("queue %d has message %d from %d, and says %d", queue, fed[0], sent, oldest)
	}
}
