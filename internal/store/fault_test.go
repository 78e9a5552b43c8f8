package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
)

func wantDamage(t *testing.T, err error, file string, near int) {
	t.Helper()
	var damage *DamageError
	if !errors.As(err, &damage) {
		t.Fatalf("want damage, have %v", err)
	}
	if damage.File != file || damage.Offset > int64(near) || damage.Offset < int64(near)-8192 {
		t.Errorf("want %s just before %d, have %v", file, near, err)
	}
	for _, part := range []string{file, fmt.Sprint("offset ", damage.Offset), "rota store repair"} {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not say %q", err, part)
		}
	}
}

// wantRefusal opens a store that must fail, and must be left as it is.
func wantRefusal(t *testing.T, o Options) error {
	t.Helper()
	before := readFiles(t, o.Dir)
	s, err := Open(o)
	if err == nil {
		_ = s.Close()
		t.Fatal("the store opened")
	}
	if !maps.Equal(before, readFiles(t, o.Dir)) {
		t.Error("a failed Open changed files")
	}
	return err
}

func TestTornTailIsCutQuietly(t *testing.T) {
	r, o, want := filled(t, 20)
	r.close()
	now := time.Now()
	o.Now = func() time.Time { return now } // so that no lazy sync comes before the kill
	r = openRig(t, o)
	for _, text := range []string{"unsynced and torn", "unsynced but whole"} {
		add(r.Journal, 0, text, 1)
		r.Submit()
	}
	r.eventually("the writes", func() bool { return r.store.Stats().Backlog == 22 })
	r.kill()
	flip(t, o.Dir, "unsynced and torn")

	r = openRig(t, o)
	wantMessages(t, r.backlog(1), want)
	r.kill()
}

func TestCutTailNeverComesBack(t *testing.T) {
	s := newScript(t, Options{})
	write := func(texts ...string) {
		j := s.NewJournal(func() {})
		for _, text := range texts {
			j.Put([]byte(text), nil, nil)
			j.Submit()
		}
		s.settle()
		s.Abandon()
	}
	write("torn", "stale")
	segment, err := s.disk.Map("0000000001.log")
	must(t, err)
	segment.Bytes[fileHeaderSize+frameHeaderSize] ^= 1
	s.open(Options{})
	write("torn") // the very same batch, at the same place and time
	if s.open(Options{}); s.Stats().Objects != 1 {
		t.Errorf("%d objects", s.Stats().Objects)
	}
}

func TestDamageToSyncedDataStopsOpen(t *testing.T) {
	for name, message := range map[string]int{"an earlier batch": 3, "the last batch": 39} {
		for how, stop := range map[string]func(*rig){"Close": (*rig).close, "kill": (*rig).kill} {
			t.Run(name+" after "+how, func(t *testing.T) {
				r, o, messages := filled(t, 40)
				r.awaitWitness()
				stop(r)
				file, offset := flip(t, o.Dir, messages[message])
				wantDamage(t, wantRefusal(t, o), file, offset)
			})
		}
	}
}

func TestLostFilesStopOpen(t *testing.T) {
	const old, last = "0000000002.log", "0000000005.log"
	remove := func(t *testing.T, dir, name string) { must(t, os.Remove(filepath.Join(dir, name))) }
	cut := func(t *testing.T, dir, name string) { must(t, os.Truncate(filepath.Join(dir, name), 100)) }
	header := func(t *testing.T, dir, name string) { flipAt(t, dir, name, 9) }
	for _, c := range []struct {
		name, file string
		harm       func(t *testing.T, dir, name string)
	}{
		{"missing", old, remove}, {"missing", last, remove}, {"missing", checkpointName, remove},
		{"cut", last, cut}, {"cut", checkpointName, cut}, {"header", last, header}, {"header", checkpointName, header},
		{"foreign", last, func(t *testing.T, dir, name string) {
			r, o, _ := filled(t, 300)
			r.close()
			must(t, os.Rename(filepath.Join(o.Dir, name), filepath.Join(dir, name)))
		}},
	} {
		t.Run(c.name+" "+c.file, func(t *testing.T) {
			r, o, _ := filled(t, 300)
			r.close()
			c.harm(t, o.Dir, c.file)
			wantDamage(t, wantRefusal(t, o), c.file, 100)
		})
	}
}

func TestDamageInOldSegmentIsFoundWhenRead(t *testing.T) {
	r, o, messages := filled(t, 300)
	r.close()
	file, offset := flip(t, o.Dir, messages[100])
	r = openRig(t, o)
	r.Request(1, plenty, plenty)
	r.Submit()
	wantDamage(t, r.failure(), file, offset)
	r.Ticket()
	r.Submit()
	wantDamage(t, r.store.Close(), file, offset)
	if r.Poll(r); r.committed != 0 || len(r.fed[1]) > 100 {
		t.Errorf("ticket %d committed, and %d messages were fed", r.committed, len(r.fed[1]))
	}
}

func TestFaultInMappingIsNoCrash(t *testing.T) {
	r, o, want := filled(t, 300)
	wantMessages(t, r.backlog(1), want) // maps the files
	must(t, os.Truncate(filepath.Join(o.Dir, "0000000002.log"), 0))
	r.Rewind(1)
	r.Request(1, plenty, plenty)
	r.Submit()
	wantDamage(t, r.failure(), "0000000002.log", 100)
}

func TestFailedSyncIsNeverASuccess(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		s := newScript(t, Options{})
		j := s.NewJournal(func() {})
		syncs := 0
		s.disk.SetFault(func(op, _ string) error {
			if op == "sync" {
				if syncs++; syncs == 1 {
					return cause
				}
			}
			return nil
		})
		for _, key := range []string{"in the cache only", "after the failure"} {
			j.Put([]byte(key), nil, payload(1, 5000))
			j.Ticket()
			s.expect(j)
			s.pass(3 * time.Second)
		}
		if err := <-s.Failed(); !errors.Is(err, cause) || !errors.Is(s.Close(), cause) || syncs != 1 {
			t.Fatalf("%v, after %d syncs", err, syncs)
		}

		// The next run sees the first batch in the cache, and builds on it.
		s.open(Options{})
		j = s.NewJournal(func() {})
		j.Put([]byte("acknowledged"), nil, nil)
		j.Ticket()
		s.expect(j, "committed 1")
		s.disk.PowerCut(seeded(), 0)
		if s.open(Options{}); s.Stats().Objects != 2 {
			t.Errorf("%d objects after the power cut", s.Stats().Objects)
		}
	}
}

func TestFailedWriteStopsTheStore(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	s.disk.SetFault(func(string, string) error { return syscall.EIO })
	j.Put(nil, nil, nil)
	j.Ticket()
	if s.expect(j); !errors.Is(<-s.Failed(), syscall.EIO) {
		t.Error("the failure does not name its cause")
	}
}

func TestShortageIsWaitedOut(t *testing.T) {
	for op, cause := range map[string]error{"write": syscall.ENOSPC, "resize": syscall.EDQUOT, "create": syscall.EMFILE} {
		s := newScript(t, Options{SegmentBytes: 4096})
		j := s.NewJournal(func() {})
		s.disk.SetFault(func(have, _ string) error {
			if have == op {
				return cause
			}
			return nil
		})
		j.Put(nil, nil, payload(1, 5000))
		j.Ticket()
		s.expect(j)
		if s.pass(5 * time.Second); !s.Full() {
			t.Errorf("%v: not full", cause)
		}
		s.expect(j)
		s.disk.SetFault(nil)
		s.pass(time.Second)
		if s.expect(j, "committed 1"); s.Full() {
			t.Errorf("%v: still full", cause)
		}
	}
}

func TestRefusals(t *testing.T) {
	r, o, _ := filled(t, 1)
	r.awaitWitness()
	if err := wantRefusal(t, o); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), o.Dir) {
		t.Errorf("a second Open: %v", err)
	}
	if _, err := Repair(t.Context(), o.Dir, nil); !errors.Is(err, ErrLocked) {
		t.Errorf("Repair of an open store: %v", err)
	}
	r.close()
	if err := wantRefusal(t, Options{Dir: o.Dir, Limit: MinLimit - 1}); !strings.Contains(err.Error(), "8 MiB") {
		t.Errorf("a small limit: %v", err)
	}
	for _, name := range []string{"0000000001.log", checkpointName} {
		original := readFiles(t, o.Dir)[name][:fileHeaderSize]
		header := []byte(original)
		le.PutUint32(header[8:], FormatVersion+1)
		le.PutUint64(header[56:], xxhash.Sum64(header[:56]))
		overwrite(t, o.Dir, name, 0, header)
		if err := wantRefusal(t, o); !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "version 2") {
			t.Errorf("a newer %s: %v", name, err)
		}
		if _, err := Repair(t.Context(), o.Dir, nil); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("Repair of a newer %s: %v", name, err)
		}
		overwrite(t, o.Dir, name, 0, []byte(original)) // or it would be refused in the next file's place
	}
}
