package store

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestScan(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	j.Request(1, 2, 100)
	addMarked(j, 0, 0, "plain", 1)
	addMarked(j, 500, MarkNotify, "lapsed", 1)
	addMarked(j, 0, MarkMovable, "movable", 1)
	addMarked(j, 9000, 0xff, "both", 1)
	s.expect(j, "1 behind false", "[1] #1 plain", "[1] #2 lapsed", "1 behind true")

	j.Scan(7, 1, 0, 0, AllData, false, 9, 99)
	s.expect(j, "scan 7 #1 plain", "scan 7 #2 lapsed", "scan 7 #3 movable", "scan 7 #4 both", "scan 7 ended at 4, more false")
	j.Scan(7, 1, 0, MarkMovable, MarkNotify, false, 9, 99)
	s.expect(j, "scan 7 #3 ", "scan 7 #4 both", "scan 7 ended at 4, more false")
	j.Scan(7, 1, 0, MarkNotify, 0, true, 9, 0)
	s.expect(j, "scan 7 #2 ", "scan 7 ended at 4, more false")
	j.Scan(7, 1, 1, 0, 0, false, 2, 0)
	s.expect(j, "scan 7 #2 ", "scan 7 #3 ", "scan 7 ended at 3, more true")
	j.Scan(7, 1, 0, 0, AllData, false, 9, 6)
	s.expect(j, "scan 7 #1 plain", "scan 7 #2 lapsed", "scan 7 ended at 2, more true")
	j.Scan(7, 1, 0, 0, 0, false, 0, 0)
	j.Scan(8, 99, 5, 0, 0, false, 9, 99)
	j.Scan(9, 1, 1<<64-1, 0, 0, false, 9, 99)
	s.expect(j, "scan 7 ended at 0, more true", "scan 8 ended at 5, more false", "scan 9 ended at 18446744073709551615, more false")

	j.Ack(1, 1)
	j.Ack(1, 4)
	j.Scan(7, 1, 0, 0, 0, false, 9, 0)
	add(j, 0, "later", 1)
	s.expect(j, "scan 7 #2 ", "scan 7 #3 ", "scan 7 ended at 4, more false")
	j.Request(1, 9, 99)
	s.expect(j, "[1] #3 movable", "[1] #5 later", "1 behind false")

	j.Scan(7, 1, 0, 0, AllData, false, 9, 99)
	j.DeleteQueue(1)
	s.expect(j, "1 deleted 3", "scan 7 ended at 5, more false")
}

// overtaken makes a change while the reader has the store's next read.
func (s *script) overtaken(j *Journal, change func()) {
	j.Submit()
	s.turn()
	r := <-s.reads
	change()
	j.Submit()
	s.turn()
	s.fetch(&reader{catalog: &s.catalog}, r)
}

func TestScanLeavesOutWhatGoesDuringItsRead(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	add(j, 2000, "expired", 1)
	add(j, 0, "acked", 1)
	add(j, 0, "kept", 1)
	j.Scan(7, 1, 0, 0, AllData, false, 9, 99)
	s.overtaken(j, func() {
		s.time = time.UnixMilli(3000)
		j.Ack(1, 2)
	})
	s.expect(j, "1 expired 1", "scan 7 #3 kept", "scan 7 ended at 3, more false")
}

func TestAcksOfUnfedMessagesDoNotStarveTheFeed(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	for _, text := range []string{"discarded", "second", "moved", "fourth"} {
		add(j, 0, text, 1)
	}
	j.Request(1, 9, 99)
	s.overtaken(j, func() {
		j.Ack(1, 1)
		j.Ack(1, 3)
	})
	s.turn()
	var have transcript
	if j.Poll(&have); !slices.Equal(have, transcript{"[1] #2 second", "[1] #4 fourth", "1 behind false"}) {
		t.Errorf("the first read brought %q", have)
	}
}

func TestLapsed(t *testing.T) {
	s := newScript(t, Options{})
	first, j := s.NewJournal(func() {}), s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	j.Request(1, 1, 100)
	addMarked(j, 1500, MarkNotify, "fed", 1)
	addMarked(j, 2000, MarkNotify, "unfed", 1)
	addMarked(j, 2000, MarkMovable, "expires", 1)
	addMarked(j, 0, MarkNotify, "never", 1)
	s.expect(j, "1 behind false", "[1] #1 fed", "1 behind true")
	s.pass(900 * time.Millisecond)
	s.expect(j)
	s.pass(300 * time.Millisecond)
	s.expect(j, "1 lapsed", "1 expired 1")
	s.pass(2 * time.Second)
	s.expect(j, "1 lapsed", "1 lapsed")

	j.Ack(1, 2)
	s.expect(j)
	if idle := s.pass(10 * time.Second); !idle {
		t.Error("the store still waits for a deadline")
	}
	j.Rewind(1)
	s.expect(j, "1 rewound", "1 lapsed")
	s.expect(first)

	must(t, s.Close())
	s.open(Options{})
	first = s.NewJournal(func() {})
	s.expect(first, "1 lapsed")
}

// deepBacklog gives queue 1 a page on disk for about each 8 messages. Each has
// the deadline 50,000 + its ID, and is lapsing if its ID is among those given.
func deepBacklog(t *testing.T, messages uint64, lapsing ...uint64) (*script, *Journal) {
	o := Options{SegmentBytes: 64 << 10, tune: func(t *tuning) { t.pageWords = 8 }}
	s := newScript(t, o)
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	for id := uint64(1); id <= messages; id++ {
		if slices.Contains(lapsing, id) {
			addMarked(j, 50_000+int64(id), MarkNotify, fmt.Sprint("lapsing ", id), 1)
		} else {
			add(j, 1<<40+int64(id), "filler", 1)
		}
	}
	s.expect(j)
	must(t, s.Close())
	s.open(o)
	return s, s.NewJournal(func() {})
}

func (s *script) pagesInMemory(queue uint64) (n int) {
	for _, p := range s.queues[queue].pages {
		n += int(flag(p.body != nil))
	}
	return n
}

func TestScanReadsOnlyMarkedPages(t *testing.T) {
	s, j := deepBacklog(t, 20_000, 5000, 15_000)
	s.time = time.UnixMilli(60_000)
	s.expect(j, "1 lapsed")
	before := s.pagesInMemory(1)
	j.Scan(7, 1, 0, MarkNotify, MarkNotify, true, 9, 99)
	s.expect(j, "scan 7 #5000 lapsing 5000", "scan 7 ended at 20000, more false")
	if read := s.pagesInMemory(1) - before; before > 1 || read != 1 {
		t.Errorf("%d pages were in memory, and %d were read", before, read)
	}

	// A page that has lost its mark is not read for it again.
	j.Ack(1, 5000)
	s.expect(j)
	must(t, s.Close())
	s.open(Options{})
	j = s.NewJournal(func() {})
	before = s.pagesInMemory(1)
	j.Scan(7, 1, 0, MarkNotify, 0, false, 9, 99)
	s.expect(j, "scan 7 #15000 ", "scan 7 ended at 20000, more false")
	if read := s.pagesInMemory(1) - before; read != 1 {
		t.Errorf("%d pages were read", read)
	}
}

// halver acknowledges each second message that it scans.
type halver struct {
	transcript
	journal *Journal
	found   int
	scanEnd
}

func (h *halver) Scanned(_, id uint64, _ []byte) {
	if h.found++; id%2 == 0 {
		h.journal.Ack(1, id)
	}
}

func (h *halver) ScanEnded(_, last uint64, more bool) { h.scanEnd = scanEnd{last, more} }

func TestPassOverABacklogKeepsFewPages(t *testing.T) {
	const messages = 20_000
	s, j := deepBacklog(t, messages)
	s.upkeep.cycle = new(cycle) // no checkpoint cools them
	h := &halver{journal: j, scanEnd: scanEnd{more: true}}
	for h.more {
		j.Scan(7, 1, h.last, 0, 0, false, plenty, 0)
		j.Submit()
		s.settle()
		j.Poll(h)
		if n := s.pagesInMemory(1); n > borrowedMost+1 {
			t.Fatalf("%d pages are in memory at message %d", n, h.last)
		}
	}
	s.expect(j)
	if backlog := s.QueueStats()[1].Backlog; h.found != messages || backlog != messages/2 {
		t.Errorf("%d were found, and %d are left", h.found, backlog)
	}
	if pages := uint(len(s.queues[1].pages)); s.borrowedCount > pages {
		t.Errorf("%d reads of %d pages: the acks did not find theirs in memory", s.borrowedCount, pages)
	}
}

func TestUnpolledScansWait(t *testing.T) {
	const scans, size = 300, 200 << 10
	s := newScript(t, Options{Memory: 1 << 20})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	data := payload(1, size)
	j.Append([]uint64{1}, 0, 0, nil, data[:size/2])
	j.Append([]uint64{1}, 0, 0, nil, data)
	for token := range uint64(scans) {
		j.Scan(token, 1, 0, 0, AllData, false, 9, plenty)
	}
	j.Submit()
	found, r := 0, &rig{TB: t}
	r.onScanned = func(id uint64, have []byte) {
		if found++; !bytes.Equal(have, data[:id*size/2]) {
			t.Fatalf("message %d has the wrong contents", id)
		}
	}
	for polls := 0; found < 2*scans; polls++ {
		s.settle()
		if unpolled := j.unpolled.Load(); unpolled > s.bufferBytes.Load()+2*readBytes || polls > 2*scans {
			t.Fatalf("%d bytes await poll %d, after %d messages", unpolled, polls, found)
		}
		j.Poll(r)
	}
}

func TestMixedMarksTakeNoMorePages(t *testing.T) {
	s := newScript(t, Options{tune: func(t *tuning) { t.pageWords = 8 }})
	j := s.NewJournal(func() {})
	for queue := uint64(1); queue <= 2; queue++ {
		j.CreateQueue(queue, nil)
		for n := range uint64(10_000) {
			addMarked(j, 0, uint8(n%4*(queue-1)), "m", queue)
		}
	}
	s.expect(j)
	if plain, mixed := len(s.queues[1].pages), len(s.queues[2].pages); mixed != plain || s.pagesInMemory(2) != 1 {
		t.Errorf("%d pages without marks, and %d with, of which %d are in memory", plain, mixed, s.pagesInMemory(2))
	}
}
