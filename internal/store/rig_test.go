package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a running store with one loop, which is the test's goroutine.
type rig struct {
	testing.TB
	*Journal
	store *Store
	woken chan struct{}

	committed  uint64
	fed        map[uint64][]uint64 // by queue
	data       map[uint64]string   // by message
	live       map[uint64]bool
	expired    map[uint64]int64
	deleted    map[uint64]int64
	lapsed     map[uint64]int
	rewound    int
	scanEnd    *scanEnd
	onScanned  func(id uint64, data []byte)
	onRecalled func(owner uint64, slot uint32, data []byte)
	onMessage  func(queues []uint64, id uint64, data []byte) // instead of fed and data
}

func openRig(tb testing.TB, o Options) *rig {
	tb.Helper()
	s, err := Open(o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return newRig(tb, s)
}

func newRig(tb testing.TB, s *Store) *rig {
	r := &rig{
		TB: tb, store: s, woken: make(chan struct{}, 1), fed: map[uint64][]uint64{}, data: map[uint64]string{},
		live: map[uint64]bool{}, expired: map[uint64]int64{}, deleted: map[uint64]int64{}, lapsed: map[uint64]int{},
	}
	r.Journal = s.NewJournal(func() {
		select {
		case r.woken <- struct{}{}:
		default:
		}
	})
	return r
}

func (r *rig) Committed(ticket uint64)          { r.committed = ticket }
func (r *rig) Behind(queue uint64, behind bool) { r.live[queue] = !behind }
func (r *rig) Expired(queue uint64, n int64)    { r.expired[queue] += n }
func (r *rig) Deleted(queue uint64, n int64)    { r.deleted[queue] = n }

func (r *rig) Recalled(owner uint64, slot uint32, data []byte) {
	if r.onRecalled == nil {
		r.Error("an unasked Recalled")
		return
	}
	r.onRecalled(owner, slot, data)
}

func (r *rig) Lapsed(queue uint64) { r.lapsed[queue]++ }

func (r *rig) Scanned(_, id uint64, data []byte) { r.onScanned(id, data) }

func (r *rig) ScanEnded(_, last uint64, more bool) { r.scanEnd = &scanEnd{last, more} }

type scanEnd struct {
	last uint64
	more bool
}

// scan takes step after step through all of a queue.
func (r *rig) scan(queue uint64, sel selection, visit func(id uint64, data []byte)) {
	r.Helper()
	r.onScanned = visit
	for end := (scanEnd{more: true}); end.more; end = *r.scanEnd {
		r.scanEnd = nil
		r.Scan(0, queue, end.last, sel.only, sel.with, sel.due, 4096, 1<<20)
		r.await("a scan", func() bool { return r.scanEnd != nil })
	}
}

func (r *rig) Rewound(queue uint64) {
	r.rewound++
	r.fed[queue], r.live[queue] = nil, false
}

func (r *rig) Message(queues []uint64, id uint64, data []byte) {
	if r.onMessage != nil {
		r.onMessage(queues, id, data)
		return
	}
	r.data[id] = string(data)
	for _, queue := range queues {
		r.fed[queue] = append(r.fed[queue], id)
	}
}

const testTimeout = 30 * time.Second

// await runs the loop until done, polling only when woken, as a real one does.
func (r *rig) await(what string, done func() bool) {
	r.Helper()
	timeout := time.NewTimer(testTimeout)
	defer timeout.Stop()
	for r.Submit(); !done(); r.Submit() {
		select {
		case <-r.woken:
			r.Poll(r)
		case err := <-r.store.Failed():
			r.Fatalf("waiting for %s: %v", what, err)
		case <-timeout.C:
			r.Fatalf("timed out waiting for %s: %+v", what, r.store.Stats())
		}
	}
}

// eventually waits for something that comes without a wake.
func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting for %s: %+v", what, r.store.Stats())
		}
	}
}

func (r *rig) commit() {
	r.Helper()
	ticket := r.Ticket()
	r.await("a commit", func() bool { return r.committed >= ticket })
}

func (r *rig) close() {
	r.Helper()
	if err := r.store.Close(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) kill() { r.store.Abandon() }

func (r *rig) failure() error {
	r.Helper()
	select {
	case err := <-r.store.Failed():
		return err
	case <-time.After(testTimeout):
		r.Fatal("the store did not fail")
		return nil
	}
}

const plenty = 1 << 40

// backlog feeds all of a queue from its start, and returns the messages.
func (r *rig) backlog(queue uint64) (messages []string) {
	r.Helper()
	rewound := r.rewound
	r.Rewind(queue)
	r.Request(queue, plenty, plenty)
	r.await("the backlog", func() bool { return r.rewound > rewound && r.live[queue] })
	for _, id := range r.fed[queue] {
		messages = append(messages, r.data[id])
	}
	return messages
}

// fill appends payloads from..to-1, committing every 20, and returns them.
// Payload n has the marks n%4.
func (r *rig) fill(queues []uint64, from, to, size int) (messages []string) {
	r.Helper()
	for n := from; n < to; n++ {
		data := payload(uint64(n), size)
		r.Append(queues, 0, uint8(n%4), nil, data)
		if messages = append(messages, string(data)); n%20 == 19 || n == to-1 {
			r.commit()
		}
	}
	return messages
}

// wantMarks checks the marks of a queue that has these messages from fill.
func (r *rig) wantMarks(queue uint64, messages []string) {
	r.Helper()
	for _, mark := range []uint8{MarkNotify, MarkMovable} {
		var have []string
		r.scan(queue, selection{only: mark, with: mark}, func(_ uint64, data []byte) { have = append(have, string(data)) })
		wantMessages(r, have, slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return m[7]&mark == 0 }))
	}
}

func (r *rig) objects() map[string]string {
	r.Helper()
	objects := map[string]string{}
	must(r, r.store.Objects(func(key, value []byte) error {
		objects[string(key)] = string(value)
		return nil
	}))
	return objects
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantMessages(tb testing.TB, have, want []string) {
	tb.Helper()
	if !slices.Equal(have, want) {
		tb.Fatalf("have %d messages, want %d, or their contents differ", len(have), len(want))
	}
}

// hurried is a clock that runs 20 times too fast, though timers do not.
func hurried() func() time.Time {
	start := time.Now()
	return func() time.Time { return start.Add(20 * time.Since(start)) }
}

// nudged is eventually, and wakes the store so that it sees a hurried clock.
func (r *rig) nudged(what string, done func() bool) {
	r.Helper()
	r.eventually(what, func() bool {
		r.store.ring()
		return done()
	})
}

func readFiles(tb testing.TB, dir string) map[string]string {
	tb.Helper()
	entries, err := os.ReadDir(dir)
	must(tb, err)
	files := map[string]string{}
	for _, entry := range entries {
		if !entry.IsDir() && entry.Name() != reserveName {
			data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			must(tb, err)
			files[entry.Name()] = string(data)
		}
	}
	return files
}

func dirBytes(dir string) (total int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

// flip damages the first file that has text, and says where.
func flip(tb testing.TB, dir, text string) (name string, offset int) {
	tb.Helper()
	for name, data := range readFiles(tb, dir) {
		if offset := bytes.Index([]byte(data), []byte(text)); offset >= 0 {
			flipAt(tb, dir, name, offset)
			return name, offset
		}
	}
	tb.Fatal("the text is in no file")
	return "", 0
}

func flipAt(tb testing.TB, dir, name string, offset int) {
	tb.Helper()
	overwrite(tb, dir, name, offset, []byte{readFiles(tb, dir)[name][offset] ^ 0x40})
}

func overwrite(tb testing.TB, dir, name string, offset int, data []byte) {
	tb.Helper()
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	must(tb, err)
	_, err = f.WriteAt(data, int64(offset))
	must(tb, err)
	must(tb, f.Close())
}

// wholeHolds is Holds with every message, which must have the size given.
func (s *Store) wholeHolds(visit func(owner uint64, slot uint32, note uint64, message []byte) error) error {
	from := &reader{catalog: &s.catalog}
	defer from.leave()
	return s.Holds(func(owner uint64, slot uint32, note uint64, size int, message []byte) (err error) {
		if id := s.holds.get(holdKey{owner, uint64(slot)}).message; id != 0 && s.queues[owner] == nil {
			if message, err = from.blob(id); err != nil && !errors.Is(err, errAbsent) {
				return err
			}
		}
		if len(message) != size {
			return fmt.Errorf("hold %d/%d has %d bytes, not %d", owner, slot, len(message), size)
		}
		return visit(owner, slot, note, message)
	})
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// filled has queue 1 with count messages of 200 bytes, in segments of 16 KiB.
func filled(t *testing.T, count int) (*rig, Options, []string) {
	o := Options{Dir: t.TempDir(), SegmentBytes: 16 << 10}
	r := openRig(t, o)
	r.CreateQueue(1, []byte("jobs"))
	return r, o, r.fill([]uint64{1}, 0, count, 200)
}

func (r *rig) awaitWitness() {
	r.eventually("the witness", func() bool {
		r.store.mu.Lock()
		defer r.store.mu.Unlock()
		return r.store.log.witnessDue == 0
	})
}

func envNumber(t testing.TB, name string, fallback int) int {
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(strings.TrimSpace(os.Getenv(name)))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}
