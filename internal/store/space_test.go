package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestNewStoreIsSmall(t *testing.T) {
	dir := t.TempDir()
	r := openRig(t, Options{Dir: dir})
	if size := dirBytes(dir); size > 2<<20 || r.store.Stats().DiskBytes != size {
		t.Errorf("%d bytes; %+v", size, r.store.Stats())
	}
}

// Whatever frees 4 MiB, queue 2 stays stalled with a message in every segment.
func TestSpaceComesBack(t *testing.T) {
	const messages = 4000
	for _, how := range []string{"ack", "expire", "delete", "replace", "release"} {
		t.Run(how, func(t *testing.T) {
			o := Options{SegmentBytes: 64 << 10, tune: func(t *tuning) { t.pageWords = 32 }}
			s := newScript(t, o)
			j := s.NewJournal(func() {})
			j.CreateQueue(1, nil)
			j.CreateQueue(2, nil)
			var want []string
			for id := uint64(1); id <= messages; id++ {
				data := payload(id, 1000)
				switch {
				case id%40 == 0:
					add(j, 0, fmt.Sprint("stalled ", id), 2)
					want = append(want, fmt.Sprintf("[2] #%d stalled %d", id, id))
					s.expect(j)
				case how == "replace":
					j.Put(data[:8], nil, data)
				case how == "release":
					j.HoldNew(1, uint32(id), 0, nil, data)
				case how == "expire":
					j.Append([]uint64{1}, 20_000+int64(id), 0, nil, data)
				default:
					j.Append([]uint64{1}, 0, 0, nil, data)
				}
			}
			if s.pass(10 * time.Second); s.disk.Used() < messages*950 {
				t.Fatalf("only %d bytes to begin with", s.disk.Used())
			}
			for id := uint64(1); id <= messages; id++ {
				switch how {
				case "ack":
					j.Ack(1, id)
				case "replace":
					j.Put(payload(id, 8), nil, nil)
				case "release":
					j.Release(1, uint32(id))
				}
			}
			if how == "delete" {
				j.DeleteQueue(1)
			}
			j.Submit()
			s.pass(30 * time.Second)
			if stats := s.Stats(); s.disk.Used() > 600<<10 || stats.Segments > 8 || stats.DiskBytes != s.disk.Used() {
				t.Errorf("%d bytes are left; %+v", s.disk.Used(), stats)
			}
			s.disk.PowerCut(seeded(), 0)
			s.open(o)
			j = s.NewJournal(func() {})
			j.Request(2, plenty, plenty)
			s.expect(j, append(want, "2 behind false")...)
		})
	}
}

func TestColdSegmentsAreCompressed(t *testing.T) {
	o := Options{Dir: t.TempDir(), SegmentBytes: 256 << 10, CompressCold: true, Now: hurried(), tune: func(t *tuning) { t.coldAfter = 1000 }}
	r := openRig(t, o)
	r.CreateQueue(1, nil)
	want := append(r.fill([]uint64{1}, 0, 5, 200<<10), r.fill([]uint64{1}, 5, 5000, 1000)...)
	r.nudged("compression", func() bool { return dirBytes(o.Dir) < 4<<20 }) // of 6 MB, half of them zeros
	r.wantMarks(1, want)
	wantMessages(t, r.backlog(1), want)
	r.close()
	wantMessages(t, openRig(t, Options{Dir: o.Dir}).backlog(1), want)
}

func TestSegmentsAreRecycled(t *testing.T) {
	s := newScript(t, Options{SegmentBytes: 64 << 10})
	j, made := s.NewJournal(func() {}), 0
	s.disk.SetFault(func(op, name string) error {
		if op == "create" && name == nextSegmentName {
			made++
		}
		return nil
	})
	for range 3000 {
		j.Put(nil, nil, make([]byte, 1000))
		s.expect(j)
	}
	if made > 4 || s.log.id.number < 40 {
		t.Errorf("%d of %d segments were new files", made, s.log.id.number)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryDoesNotGrow(t *testing.T) {
	// Every message has its own deadline and marks, which is the worst case for the index.
	const far, round = 1 << 50, 400_000
	for _, stalled := range []bool{true, false} {
		r := openRig(t, Options{Dir: t.TempDir(), SegmentBytes: 1 << 20})
		r.CreateQueue(1, nil)
		if !stalled {
			r.Request(1, plenty, plenty)
		}
		r.onMessage = func(_ []uint64, id uint64, _ []byte) {
			if id != 1 {
				r.Ack(1, id)
			}
		}
		var heap [2]int64
		for i := range heap {
			for n := range int64(round) {
				if r.Append([]uint64{1}, far+n*n, uint8(n%4), nil, nil); n%2000 == 1999 {
					r.commit()
				}
			}
			r.eventually("a moment between cycles", func() bool {
				r.store.mu.Lock()
				defer r.store.mu.Unlock()
				idle := r.store.upkeep.cycle == nil
				heap[i] = liveHeap()
				return idle
			})
		}
		if grown := heap[1] - heap[0]; grown > round {
			t.Errorf("stalled=%v: %d more bytes for %d more messages", stalled, grown, round)
		}
		r.close()
	}
}

// fillUntilFull admits messages as the engine does.
func (r *rig) fillUntilFull(watch func()) (admitted int) {
	for !r.store.Full() {
		for !r.Busy() && !r.store.Full() {
			queues := []uint64{1}
			if admitted%100 == 0 {
				queues = append(queues, 2)
			}
			r.Append(queues, 0, 0, nil, payload(uint64(admitted), 1000))
			admitted++
		}
		r.await("Busy to clear", func() bool { return !r.Busy() })
		watch()
	}
	r.commit()
	return admitted
}

// testFull fills a store, reopens it, and drains queue 1 while 2 is stalled.
func testFull(t *testing.T, o Options, least int, watch, whenFull func()) {
	r := openRig(t, o)
	r.CreateQueue(1, nil)
	r.CreateQueue(2, nil)
	admitted := r.fillUntilFull(watch)
	if admitted < least {
		t.Errorf("full after only %d messages", admitted)
	}
	whenFull()
	r.close()

	r = openRig(t, o)
	if !r.store.Full() {
		t.Error("not full after a restart")
	}
	received := 0
	r.onMessage = func(_ []uint64, id uint64, data []byte) {
		if !slices.Equal(data, payload(uint64(received), 1000)) {
			t.Errorf("message %d differs", received)
		}
		received++
		r.Ack(1, id)
		r.Submit() // the most wasteful way
		r.Request(1, 1, 0)
	}
	r.Request(1, 100, plenty)
	r.await("the drain", func() bool {
		watch()
		return received == admitted
	})
	r.commit()
	r.eventually("Full to clear", func() bool {
		watch()
		return !r.store.Full()
	})
	r.onMessage = nil
	if stalled := r.backlog(2); len(stalled) != (admitted+99)/100 {
		t.Errorf("the stalled queue has %d messages of %d", len(stalled), admitted)
	}
	r.close()
}

func TestLimit(t *testing.T) {
	dir := t.TempDir()
	testFull(t, Options{Dir: dir, Limit: MinLimit}, 4500, func() {
		if size := dirBytes(dir); size > MinLimit {
			t.Fatalf("%d bytes on disk", size)
		}
	}, func() {})
}

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %v: %s", err, out)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, 0)) })
	return dir
}

// takeAllSpace is another program that fills the disk.
func takeAllSpace(t *testing.T, dir string) string {
	path := filepath.Join(dir, "hog")
	if err := os.WriteFile(path, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	return path
}

func TestFullDisk(t *testing.T) {
	dir := smallDisk(t)
	testFull(t, Options{Dir: filepath.Join(dir, "data")}, 6000, func() {}, func() { takeAllSpace(t, dir) })
}

func TestFullDiskClearsByItself(t *testing.T) {
	dir := smallDisk(t)
	r := openRig(t, Options{Dir: filepath.Join(dir, "data")})
	r.CreateQueue(1, nil)
	hog := takeAllSpace(t, dir)
	want := r.fill([]uint64{1}, 0, 1, 600<<10) // the reserve has room for this
	r.eventually("Full", r.store.Full)

	want = append(want, string(payload(1, 3<<20))) // and not for this
	r.Append([]uint64{1}, 0, 0, nil, []byte(want[1]))
	ticket := r.Ticket()
	r.Submit()
	r.eventually("the write to fail", func() bool {
		r.store.mu.Lock()
		defer r.store.mu.Unlock()
		return r.store.starved
	})
	must(t, os.Remove(hog))
	r.await("the commit", func() bool { return r.committed == ticket })
	r.eventually("Full to clear", func() bool { return !r.store.Full() })
	wantMessages(t, r.backlog(1), want)
}
