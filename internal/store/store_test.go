package store

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestFeed(t *testing.T) {
	s := newScript(t, Options{})
	j, other := s.NewJournal(func() {}), s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	j.CreateQueue(2, nil)
	j.Request(1, 1, 100)
	j.Request(2, 100, 5)
	s.expect(j, "1 behind false", "2 behind false")

	add(other, 0, "one", 1, 2, 99)
	add(other, 0, "two", 2, 1)
	add(other, 0, "three", 1, 2)
	if first, again := other.Ticket(), other.Ticket(); first != 1 || again != 1 {
		t.Fatal("a batch has one ticket, from 1")
	}
	s.expect(other, "committed 1")
	s.expect(j, "[1 2] #1 one", "1 behind true", "[2] #2 two", "2 behind true") // bytes overshoot

	j.Request(1, 5, 0)
	j.Request(2, 0, 1) // still not above 0
	s.expect(j, "[1] #2 two", "[1] #3 three", "1 behind false")

	j.Ack(1, 2)
	j.Ack(1, 2)
	j.Ack(1, 77)
	j.Rewind(1)
	s.expect(j, "1 rewound") // the credit is gone
	other.Request(1, 10, 100)
	s.expect(other, "[1] #1 one", "[1] #3 three", "1 behind false")

	j.Ack(2, 3) // unfed
	s.expect(j, "2 behind false")
	j.DeleteQueue(1)
	j.DeleteQueue(1)
	j.Rewind(1)
	add(j, 0, "four", 1)
	j.Ticket()
	s.expect(j, "1 deleted 2", "1 deleted 0", "1 rewound", "committed 1")
	s.expect(other)
}

func TestExpiry(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	j.Request(1, 1, 100)
	add(j, 2000, "fed", 1)
	add(j, 2000, "soon", 1)
	add(j, 0, "never", 1)
	add(j, 60_000, "after the restart", 1)
	s.expect(j, "1 behind false", "[1] #1 fed", "1 behind true")
	s.pass(900 * time.Millisecond)
	s.expect(j)
	s.pass(300 * time.Millisecond)
	s.expect(j, "1 expired 1")

	must(t, s.Close())
	s.time = s.time.Add(time.Minute)
	s.open(Options{})
	j = s.NewJournal(func() {})
	s.settle()
	must(t, s.Queues(func(queue uint64, _ []byte, _ uint8) error {
		if backlog := s.QueueStats()[queue].Backlog; backlog != 3 {
			t.Errorf("backlog %d: nothing may expire before the engine has counted it", backlog)
		}
		return nil
	}))
	s.expect(j, "1 expired 2")
	j.Request(1, 9, 99)
	s.expect(j, "[1] #3 never", "1 behind false")
}

func TestSyncModes(t *testing.T) {
	for _, c := range []struct {
		name           string
		interval       time.Duration
		ticket         bool
		atOnce, within int64
	}{
		{"ticket", 0, true, 1, 0},
		{"no ticket", 0, false, 0, lazySync},
		{"interval", 200 * time.Millisecond, true, 0, 200},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript(t, Options{SyncInterval: c.interval})
			journals := []*Journal{s.NewJournal(func() {}), s.NewJournal(func() {})}
			var want []string
			for _, j := range journals {
				if j.Put([]byte("k"), nil, nil); c.ticket {
					j.Ticket()
					want = []string{"committed 1"}
				}
				j.Submit()
			}
			s.expect(journals[1], want...)
			if stats := s.Stats(); stats.Syncs != c.atOnce || stats.Objects != 1 {
				t.Fatalf("at the commit: %+v", stats)
			}
			if s.pass(time.Duration(c.within) * time.Millisecond); s.Stats().Syncs != 1 {
				t.Fatalf("after %d ms: %+v", c.within, s.Stats())
			}
		})
	}
}

func TestEmptyTicketSyncsEarlierBatches(t *testing.T) {
	s := newScript(t, Options{})
	j, other := s.NewJournal(func() {}), s.NewJournal(func() {})
	j.Put([]byte("k"), nil, nil)
	s.expect(j)
	for ticket := range 2 { // the second finds nothing to sync
		other.Ticket()
		if s.expect(other, fmt.Sprint("committed ", ticket+1)); s.Stats().Syncs != 1 {
			t.Fatalf("%+v", s.Stats())
		}
	}
}

func TestIdleStoreDoesNothing(t *testing.T) {
	s := newScript(t, Options{SegmentBytes: 4096})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	for id := range uint64(100) {
		add(j, 0, string(payload(id, 500)), 1)
		j.Ack(1, id/2*2)
		s.expect(j)
	}
	idle := s.pass(10 * time.Second)
	changes := s.disk.Changes()
	if s.pass(time.Minute); !idle || s.disk.Changes() != changes {
		t.Errorf("idle=%v, and %d more file operations", idle, s.disk.Changes()-changes)
	}
}

func TestBusyWakesWhenItClears(t *testing.T) {
	r := openRig(t, Options{Dir: t.TempDir()})
	messages := 0
	for ; !r.Busy(); messages++ {
		r.Append([]uint64{1}, 0, 0, nil, make([]byte, 64<<10))
	}
	if messages != 64 {
		t.Errorf("busy after %d messages of 64 KiB", messages)
	}
	r.await("Busy to clear", func() bool { return !r.Busy() }) // no ticket, and no event
}

func TestUnpolledJournalFallsBehind(t *testing.T) {
	publisher := openRig(t, Options{Dir: t.TempDir()})
	consumer := newRig(t, publisher.store)
	consumer.CreateQueue(1, nil)
	consumer.Request(1, plenty, plenty)
	consumer.commit()
	want := publisher.fill([]uint64{1}, 0, 400, 100<<10)
	if unpolled := consumer.unpolled.Load(); unpolled > publisher.store.bufferBytes.Load()+2*readBytes {
		t.Errorf("%d bytes of events are waiting", unpolled)
	}
	consumer.await("all messages", func() bool { return len(consumer.fed[1]) == len(want) && consumer.live[1] })
	for i, id := range consumer.fed[1] {
		if consumer.data[id] != want[i] {
			t.Fatalf("message %d differs", i)
		}
	}
}

func TestLoopsShareOneOrder(t *testing.T) {
	consumer := openRig(t, Options{Dir: t.TempDir(), SegmentBytes: 64 << 10})
	consumer.CreateQueue(1, nil)
	consumer.Request(1, 10, plenty)
	consumer.commit()
	const loops, each = 4, 3000
	var order sync.Mutex
	var wg sync.WaitGroup
	defer wg.Wait()
	var sent, received uint64
	for range loops {
		j := consumer.store.NewJournal(func() {})
		wg.Go(func() {
			for range each {
				order.Lock()
				j.Append([]uint64{1}, 0, 0, nil, payload(sent, 50))
				sent++
				j.Submit()
				order.Unlock()
			}
		})
	}
	consumer.onMessage = func(_ []uint64, id uint64, data []byte) {
		if !bytes.Equal(data, payload(received, 50)) {
			t.Errorf("message %d is out of order", received)
		}
		received++
		consumer.Ack(1, id)
		consumer.Request(1, 1, 0)
	}
	consumer.await("all messages", func() bool { return received == loops*each })
}

func TestStateSurvives(t *testing.T) {
	for name, stop := range map[string]func(*rig){"Close": (*rig).close, "kill": (*rig).kill} {
		t.Run(name, func(t *testing.T) {
			o := Options{Dir: t.TempDir() + "/new/dir", SegmentBytes: 1 << 20}
			r := openRig(t, o)
			queue, unseen := r.store.NewID(), r.store.NewID()
			large := payload(9, 3<<20)
			r.CreateQueue(queue, []byte("old"))
			add(r.Journal, 0, "moved", queue)
			r.Append([]uint64{queue}, 0, 0, large[:5], large[5:])
			r.CreateQueue(queue, []byte("new"))
			r.Hold(7, 1, 10, 1)
			r.Ack(queue, 1)
			r.Hold(7, 2, 20, 0)
			r.HoldNew(7, 3, 30, nil, nil)
			r.Hold(7, 4, 40, 4) // not yet a message
			r.Put([]byte("large"), nil, large)
			r.Put([]byte("gone"), nil, nil)
			r.Put(nil, []byte("a"), []byte("b"))
			r.Delete([]byte("gone"))
			for range 20 {
				unseen = r.store.NewID()
			}
			r.commit()
			stop(r)

			r = openRig(t, o)
			var have []string
			must(t, r.store.Queues(func(queue uint64, definition []byte, _ uint8) error {
				have = append(have, fmt.Sprintf("queue %d %s %d", queue, definition, r.store.QueueStats()[queue].Backlog))
				return nil
			}))
			must(t, r.store.wholeHolds(func(owner uint64, slot uint32, note uint64, message []byte) error {
				have = append(have, fmt.Sprintf("hold %d %d %d %q %v", owner, slot, note, message, message != nil))
				return nil
			}))
			slices.Sort(have)
			want := []string{`hold 7 1 10 "moved" true`, `hold 7 2 20 "" false`, `hold 7 3 30 "" true`, `hold 7 4 40 "" false`, "queue 1 new 1"}
			if !slices.Equal(have, want) {
				t.Errorf("have %q\nwant %q", have, want)
			}
			if !maps.Equal(r.objects(), map[string]string{"large": string(large), "": "ab"}) {
				t.Error("the objects differ")
			}
			wantMessages(t, r.backlog(queue), []string{string(large)})
			if id := r.store.NewID(); id <= unseen {
				t.Errorf("NewID gave %d again", id)
			}
		})
	}
}

func TestCloseWritesWhatWasSubmitted(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() { t.Error("a wake after the loops stopped") })
	j.Put([]byte("k"), nil, nil)
	j.Ticket()
	j.Submit()
	must(t, s.Close())
	s.disk.PowerCut(seeded(), 0)
	if s.open(Options{}); s.Stats().Objects != 1 || s.upkeep.logged != 0 {
		t.Errorf("%+v, after replaying %d bytes", s.Stats(), s.upkeep.logged)
	}
}

func TestFanOutStoresOnce(t *testing.T) {
	r := openRig(t, Options{Dir: t.TempDir()})
	queues := make([]uint64, 20_000)
	for i := range queues {
		queues[i] = r.store.NewID()
		r.CreateQueue(queues[i], nil)
		r.Request(queues[i], 1, 1)
	}
	var events, recipients int
	r.onMessage = func(queues []uint64, _ uint64, _ []byte) {
		events++
		recipients += len(queues)
	}
	r.fill(queues, 0, 2, 100<<10)
	if stats := r.store.Stats(); events != 1 || recipients != 20_000 || stats.Backlog != 40_000 || stats.BytesWritten > 400<<10 {
		t.Errorf("%d events for %d queues; %+v", events, recipients, stats)
	}
}

// A follower's log: batches arrive before they are committed, and a new leader
// replaces some.
func TestLaterBatchSupersedesUncommittedTail(t *testing.T) {
	for _, roll := range []bool{false, true} {
		s := newScript(t, Options{SegmentBytes: 4096})
		j := s.NewJournal(func() {})
		j.CreateQueue(1, nil)
		s.expect(j)
		follow := func(term, index, committed, first uint64, texts ...string) {
			from := &Journal{store: new(Store), open: new(batch)}
			for _, text := range texts {
				add(from, 0, text, 1)
			}
			must(t, s.stage(&frame{kind: frameBatch, term: term, index: index, committed: committed, first: first}, &from.open.sections))
			must(t, s.log.flush())
		}
		follow(1, 2, 1, 1, "kept")
		follow(1, 3, 1, 2, "replaced", "replaced too")
		follow(1, 4, 2, 4, "replaced as well")
		if roll {
			must(t, s.roll(4096, 0))
		}
		follow(2, 3, 2, 2, "new")
		follow(2, 4, 3, 3, "never committed")
		s.Abandon()

		for run := range 2 { // by replay, then by checkpoint
			s.open(Options{SegmentBytes: 4096})
			j = s.NewJournal(func() {})
			if run == 0 {
				add(j, 0, "own", 1)
			}
			j.Request(1, 9, 99)
			s.expect(j, "[1] #1 kept", "[1] #2 new", "[1] #3 own", "1 behind false")
			must(t, s.Close())
		}
	}
}
