package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/store/disk"
)

// goldenDir was written by format version 1, and must open for good. Never
// rewrite it: a new version gets a directory of its own.
const goldenDir = "testdata/v1"

// goldenBackup is a Backup of goldenDir.
const goldenBackup = "testdata/v1.tar.zst"

const goldenDeadline = 4_000_000_000_000 // in the year 2096

func copyGolden(tb testing.TB) string {
	dir := tb.TempDir()
	must(tb, os.CopyFS(dir, os.DirFS(goldenDir)))
	return dir
}

func goldenText(id uint64) string { return fmt.Sprintf("message %04d of the golden store", id) }

// goldenMarks and goldenLapse are those of the messages in queue 1.
func goldenMarks(id uint64) uint8 { return uint8(id % 4) }

func goldenLapse(id uint64) int64 {
	if id%60 == 45 {
		return goldenDeadline
	}
	return 0
}

func TestGoldenStoreOpens(t *testing.T) {
	if report, err := Verify(t.Context(), goldenDir, nil); err != nil || len(report.Damage) > 0 {
		t.Fatal(err, report.Damage)
	}
	wantGolden(t, copyGolden(t))
}

func TestGoldenBackupRestores(t *testing.T) {
	t.Parallel()
	archive, err := os.ReadFile(goldenBackup)
	must(t, err)
	dir := t.TempDir()
	_, err = Restore(t.Context(), dir, bytes.NewReader(archive), nil)
	must(t, err)
	wantGolden(t, dir)

	newer := recompressed(t, archive, func(plain []byte) {
		header := plain[bytes.Index(plain, []byte(fileMagic)):]
		le.PutUint32(header[8:], FormatVersion+1)
		le.PutUint64(header[56:], xxhash.Sum64(header[:56]))
	})
	if _, err := Restore(t.Context(), t.TempDir(), newer, nil); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a newer archive: %v", err)
	}
}

func wantGolden(t *testing.T, dir string) {
	o := Options{Dir: dir}
	r := openRig(t, o)
	var have []string
	must(t, r.store.Queues(func(queue uint64, definition []byte, marks uint8) error {
		stats := r.store.QueueStats()[queue]
		have = append(have, fmt.Sprintf("queue %d %s %d, marks %d, since %d", queue, definition, stats.Backlog, marks, stats.Oldest.UnixMilli()))
		return nil
	}))
	must(t, r.store.wholeHolds(func(owner uint64, slot uint32, note uint64, message []byte) error {
		have = append(have, fmt.Sprintf("hold %d %d %d %s", owner, slot, note, message))
		return nil
	}))
	slices.Sort(have)
	want := []string{
		"hold 9 1 11 " + goldenText(3), "hold 9 3 33 held in the tail", "hold 9 4 44 " + goldenText(6),
		"queue 1 thirds 100, marks 3, since 1000", "queue 2 deadlines 30, marks 0, since 1000", "queue 4 late 2, marks 2, since 21050",
	}
	if !slices.Equal(have, want) {
		t.Errorf("have %q\nwant %q", have, want)
	}
	if objects := r.objects(); !maps.Equal(objects, map[string]string{"old": "checkpointed", "new": "replayed"}) {
		t.Errorf("objects: %q", objects)
	}
	want = nil
	for id := uint64(9); id <= 300; id += 3 {
		want = append(want, goldenText(id))
	}
	wantMessages(t, r.backlog(1), append(want, "tail one", "tail two"))
	if r.fed[1][0] != 9 || r.store.NewID() != 51 {
		t.Errorf("the first ID is %d, or NewID is off", r.fed[1][0])
	}
	for _, mark := range []uint8{MarkNotify, MarkMovable} {
		var have []uint64
		r.scan(1, selection{only: mark}, func(id uint64, _ []byte) { have = append(have, id) })
		want := slices.DeleteFunc(slices.Clone(r.fed[1][:98]), func(id uint64) bool { return goldenMarks(id)&mark == 0 })
		if mark == MarkMovable {
			want = append(want, r.fed[1][99])
		}
		if !slices.Equal(have, want) {
			t.Errorf("mark %d: have %v\nwant %v", mark, have, want)
		}
	}
	r.close()

	o.Now = func() time.Time { return time.UnixMilli(goldenDeadline + 1000) }
	r = openRig(t, o)
	r.await("deadlines", func() bool { return r.expired[2] == 30 && r.lapsed[1] > 0 })
	var lapsed []uint64
	r.scan(1, selection{only: MarkNotify, due: true}, func(id uint64, _ []byte) { lapsed = append(lapsed, id) })
	if !slices.Equal(lapsed, []uint64{45, 105, 165, 225, 285}) {
		t.Errorf("lapsed: %v", lapsed)
	}
}

// TestWriteGoldenStore makes the directory for a new version, in ROTA_GOLDEN_DIR.
// It has every kind of frame, record and checkpoint entry.
func TestWriteGoldenStore(t *testing.T) {
	dir := goldenTarget(t)
	o := Options{SegmentBytes: 4096, CompressCold: true, tune: func(t *tuning) { t.pageWords, t.coldAfter = 4, 0 }}
	s := newScript(t, o)
	j := s.NewJournal(func() {})
	for id, definition := range []string{"thirds", "deadlines", "doomed"} {
		j.CreateQueue(uint64(id+1), []byte(definition))
	}
	for id := uint64(1); id <= 300; id++ {
		switch {
		case id%3 == 0:
			addMarked(j, goldenLapse(id), goldenMarks(id), goldenText(id), 1, 3)
		case id%3 == 1 && id < 90:
			add(j, goldenDeadline+int64(id)*3+10, goldenText(id), 2)
		default:
			add(j, 0, goldenText(id), 99)
		}
		if id%15 == 0 {
			s.expect(j)
		}
		if id == 150 { // plain packs from here on
			s.pass(10 * time.Second)
			s.compressCold = false
		}
	}
	j.Hold(9, 1, 11, 3)
	j.Ack(1, 3)
	j.Hold(9, 2, 22, 0)
	j.Put([]byte("old"), nil, []byte("checkpointed"))
	j.Put([]byte("gone"), nil, nil)
	j.Submit()
	s.pass(10 * time.Second)
	must(t, s.Close())

	s.open(Options{SegmentBytes: 4096})
	s.upkeep.cycle = new(cycle) // no more checkpoints
	j = s.NewJournal(func() {})
	for range 50 - 9 {
		s.NewID()
	}
	j.CreateQueue(4, []byte("late"))
	j.DeleteQueue(3)
	add(j, 1, "expired", 4)
	add(j, 0, "tail one", 1, 4)
	addMarked(j, 0, MarkMovable, "tail two", 1, 4)
	j.Hold(9, 4, 44, 6)
	j.Ack(1, 6)
	j.Submit()
	s.pass(time.Second)
	must(t, s.roll(4096, 0))
	j.Release(9, 2)
	j.HoldNew(9, 3, 33, nil, []byte("held in the tail"))
	j.Put([]byte("new"), nil, []byte("replayed"))
	j.Delete([]byte("gone"))
	j.Submit()
	s.pass(2 * time.Second)
	export(t, s.disk, dir)
	must(t, BackupToFile(t.Context(), dir, dir+".tar.zst", nil))
}

func goldenTarget(t *testing.T) string {
	dir := os.Getenv("ROTA_GOLDEN_DIR")
	if dir == "" {
		t.Skip("ROTA_GOLDEN_DIR is not set")
	}
	return filepath.Clean(dir)
}

func export(t *testing.T, from disk.Dir, dir string) {
	names, err := from.List()
	must(t, err)
	must(t, os.Mkdir(dir, 0o755))
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !isStoreFile(name) }) {
		m, err := from.Map(name)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), m.Bytes, 0o644))
	}
}
