package store

import (
	"maps"
	"sync/atomic"
	"testing"
	"time"
)

func TestWatch(t *testing.T) {
	s := newScript(t, Options{})
	var gauge, missing atomic.Int64
	var atWake int64
	j := s.NewJournal(func() { atWake = gauge.Load() })
	want := func(backlog int64, events ...string) {
		t.Helper()
		if s.expect(j, events...); gauge.Load() != backlog || (len(events) > 0 && atWake != backlog) {
			t.Fatalf("the gauge is %d, and was %d at the wake; want %d", gauge.Load(), atWake, backlog)
		}
	}
	j.CreateQueue(1, nil)
	add(j, 0, "before", 1)
	s.expect(j)
	j.Watch(1, &gauge)
	missing.Store(5)
	j.Watch(2, &missing)
	if want(1); missing.Load() != 0 {
		t.Error("a missing queue has a backlog")
	}
	add(j, 2000, "expires", 1)
	add(j, 0, "stays", 1)
	j.Ticket()
	want(3, "committed 1")
	j.Ack(1, 1)
	want(2)
	s.pass(2 * time.Second)
	want(1, "1 expired 1")
	j.Watch(1, nil)
	add(j, 0, "unseen", 1)
	want(1)
	j.Watch(1, &gauge)
	want(2)
	j.DeleteQueue(1)
	want(0, "1 deleted 2")
}

func TestQueueStats(t *testing.T) {
	o := Options{tune: func(t *tuning) { t.pageWords = 4 }}
	s := newScript(t, o)
	j := s.NewJournal(func() {})
	want := func(all map[uint64]QueueStats) {
		t.Helper()
		j.Submit()
		s.settle()
		if have := s.QueueStats(); !maps.Equal(have, all) {
			t.Fatalf("have %v\nwant %v", have, all)
		}
	}
	for queue := range uint64(3) {
		j.CreateQueue(queue+1, nil)
	}
	for id := range int64(20) { // each in a word of its own, 2 s apart
		s.time = time.UnixMilli(2000 * (id + 1))
		add(j, 1<<40+id, "message", 3)
		s.expect(j)
	}
	add(j, 0, "acked", 2)
	j.Ack(2, 21)
	j.DeleteQueue(1)
	want(map[uint64]QueueStats{2: {0, 1, 1, time.Time{}}, 3: {20, 20, 20, time.UnixMilli(2000)}})
	for _, id := range []uint64{1, 2, 3, 4, 5, 7} {
		j.Ack(3, id)
	}
	want(map[uint64]QueueStats{2: {0, 1, 1, time.Time{}}, 3: {14, 20, 20, time.UnixMilli(12_000)}})

	// From the log, from a checkpoint, and then with that page on disk.
	restarted := map[uint64]QueueStats{2: {}, 3: {14, 14, 0, time.UnixMilli(12_000)}}
	s.pass(2 * lazySync * time.Millisecond)
	s.disk.PowerCut(seeded(), 0)
	for range 3 {
		s.open(o)
		j = s.NewJournal(func() {})
		want(restarted)
		j.Put(nil, nil, nil)
		j.Submit()
		s.returnPage(s.queues[3], &s.queues[3].pages[0])
		s.settle()
		must(t, s.Close())
	}
	if s.queues[3].pages[0].body != nil {
		t.Error("the page never went to disk")
	}
}

func TestQueueStatsDoNotWaitForATurn(t *testing.T) {
	r := openRig(t, Options{Dir: t.TempDir()})
	r.CreateQueue(1, nil)
	r.fill([]uint64{1}, 0, 3, 10)
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if stats := r.store.QueueStats()[1]; stats.Backlog != 3 {
		t.Errorf("%+v", stats)
	}
}

func TestTimelineIsShortAndNeverLate(t *testing.T) {
	const tenYears = 10 * 365 * 24 * 3600 * 1000
	random := seeded()
	for _, setBack := range []bool{false, true} {
		var line timeline
		var times []int64 // by ID, from 1
		now := int64(1e12)
		// Ever shorter steps fill each part of the timeline.
		for left := int64(tenYears); len(times) < 20_000; {
			step := random.Int64N(max(left/300, 700))
			if now, left = now+step, left-step; setBack && random.IntN(2000) == 0 {
				now -= random.Int64N(3_600_000)
			}
			times = append(times, now)
			line.note(uint64(len(times)), now)
		}
		if len(line) > 1000 {
			t.Errorf("setBack=%v: %d moments", setBack, len(line))
		}
		d := decoder{data: line.appendTo(nil)[1:]}
		line = d.timeline()
		for i, at := range times {
			early := at - line.timeOf(uint64(i+1))
			if setBack && early > -timelineStep {
				continue
			}
			if early < 0 || early > max(timelineStep, (now-at)/timelineParts) {
				t.Fatalf("setBack=%v: a message of %d ms is %d ms early", setBack, now-at, early)
			}
		}
	}
}

func BenchmarkQueueStats(b *testing.B) {
	r := openRig(b, Options{Dir: b.TempDir()})
	for queue := range uint64(100_000) {
		r.CreateQueue(queue+1, nil)
		r.Append([]uint64{queue + 1}, 0, 0, nil, nil)
	}
	r.commit()
	for b.Loop() {
		r.store.QueueStats()
	}
}
