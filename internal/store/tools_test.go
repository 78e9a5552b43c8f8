package store

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestRepair(t *testing.T) {
	// Messages come 20 to a batch, and 60 to a segment.
	without := func(from, to int) func([]string) []string {
		return func(all []string) []string { return slices.Delete(all, from, to) }
	}
	message := func(n int) func(*testing.T, string, []string) {
		return func(t *testing.T, dir string, all []string) { flip(t, dir, all[n]) }
	}
	at := func(name string, offset int) func(*testing.T, string, []string) {
		return func(t *testing.T, dir string, _ []string) { flipAt(t, dir, name, offset) }
	}
	for _, c := range []struct {
		name string
		harm func(t *testing.T, dir string, messages []string)
		left func(messages []string) []string
		says string
	}{
		{"old message", message(100), without(100, 120), `lost: messages: 20, of queue 1 "jobs"`},
		{"old frame header", at("0000000002.log", 70), without(60, 80), "lost: messages: 20"},
		{"old file header", at("0000000002.log", 20), without(0, 0), "lost: nothing"},
		{"checkpoint", at(checkpointName, 70), without(0, 0), "lost: nothing"},
		{"batch in the tail", message(285), without(280, 300), "lost: batches of changes: 1, with messages or values: 20"},
		{"last batch", message(305), without(300, 320), "lost: whatever the log had after batch"},
		{"object", func(t *testing.T, dir string, _ []string) { flip(t, dir, "the value") }, without(0, 0), `lost: object "key\n"`},
		{"missing file", func(t *testing.T, dir string, _ []string) {
			must(t, os.Remove(filepath.Join(dir, "0000000002.log")))
		}, without(60, 120), "lost: messages: 60"},
		{"missing checkpoint", func(t *testing.T, dir string, _ []string) {
			must(t, os.Remove(filepath.Join(dir, checkpointName)))
		}, without(0, 0), "lost: the checkpoint"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, o, all := filled(t, 260)
			r.Put([]byte("key\n"), nil, []byte("the value"))
			r.commit()
			r.close()
			o.SegmentBytes = 1 << 20 // so that no checkpoint follows
			r = openRig(t, o)
			all = append(all, r.fill([]uint64{1}, 260, 320, 200)...)
			r.awaitWitness()
			r.kill()
			c.harm(t, o.Dir, all)
			original := readFiles(t, o.Dir)

			found, err := Verify(t.Context(), o.Dir, nil)
			must(t, err)
			if !maps.Equal(original, readFiles(t, o.Dir)) {
				t.Error("Verify changed files")
			}
			if err := Backup(t.Context(), o.Dir, new(bytes.Buffer), nil); !errors.As(err, new(*DamageError)) {
				t.Errorf("Backup: %v", err)
			}
			repaired, err := Repair(t.Context(), o.Dir, nil)
			must(t, err)
			wantMark := slices.Contains([]string{"batch in the tail", "last batch", "object", "missing checkpoint"}, c.name)
			for _, report := range []Report{found, repaired} {
				var text strings.Builder
				if must(t, report.WriteDamage(&text)); len(report.Damage) != 1 || !strings.Contains(text.String(), c.says) {
					t.Errorf("want %q in:\n%s", c.says, &text)
				}
				if strings.Contains(text.String(), "kept: subscriptions") != wantMark {
					t.Errorf("want a line on subscriptions: %t, in:\n%s", wantMark, &text)
				}
			}
			kept := readFiles(t, o.Dir)
			maps.Copy(kept, readFiles(t, repaired.Originals))
			for name, data := range original {
				if kept[name] != data {
					t.Errorf("the original %s is gone", name)
				}
			}
			if again, err := Repair(t.Context(), o.Dir, nil); err != nil || len(again.Damage) > 0 || again.Originals != "" {
				t.Errorf("a second Repair: %v, %+v", err, again)
			}

			r = openRig(t, o)
			objects := r.objects()
			if _, marked := objects[RepairMark]; marked != wantMark {
				t.Errorf("the mark is there: %t", marked)
			}
			if delete(objects, RepairMark); (len(objects) == 0) != (c.name == "object") {
				t.Errorf("objects: %q", objects)
			}
			left := c.left(all)
			r.wantMarks(1, left)
			wantMessages(t, r.backlog(1), left)
			if r.fed[1][0] != 1 {
				t.Errorf("the first ID became %d", r.fed[1][0])
			}
			more := r.fill([]uint64{1}, 320, 340, 200)
			r.kill()
			wantMessages(t, openRig(t, o).backlog(1), append(left, more...))
		})
	}
}

// Whichever byte is damaged, Repair reports a loss or the queue is unchanged,
// and the store then feeds only true messages.
func TestRepairAnyByte(t *testing.T) {
	golden, random := readFiles(t, goldenDir), seeded()
	names := slices.Sorted(maps.Keys(golden))
	intact := openRig(t, Options{Dir: copyGolden(t)})
	want := intact.backlog(1)
	for range envNumber(t, "ROTA_REPAIRS", 60) {
		dir, name := copyGolden(t), names[random.IntN(len(names))]
		offset := random.IntN(len(strings.TrimRight(golden[name], "\x00")))
		flipAt(t, dir, name, offset)
		report, err := Repair(t.Context(), dir, nil)
		if err != nil {
			t.Fatalf("%s at %d: %v", name, offset, err)
		}
		r := openRig(t, Options{Dir: dir})
		r.objects()
		if have := r.backlog(1); !report.Loses() && !slices.Equal(have, want) {
			t.Errorf("%s at %d: a silent change from %d messages to %d", name, offset, len(want), len(have))
		}
		for id, data := range r.data {
			if known, ok := intact.data[id]; ok && known != data {
				t.Errorf("%s at %d: message %d changed", name, offset, id)
			}
		}
		r.close()
	}
}

func TestToolsRefuseWhatIsNoStore(t *testing.T) {
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		_, verify := Verify(t.Context(), dir, nil)
		_, inspect := Inspect(dir)
		_, repair := Repair(t.Context(), dir, nil)
		backup := BackupToFile(t.Context(), dir, filepath.Join(t.TempDir(), "b"), nil)
		for _, err := range []error{verify, inspect, repair, backup} {
			if err == nil || !strings.Contains(err.Error(), dir) || dirBytes(dir) != 0 {
				t.Errorf("%v", err)
			}
		}
	}
}

func TestInspectQuotes(t *testing.T) {
	r, o, _ := filled(t, 3)
	r.CreateQueue(2, []byte("\x1b[2J\n"))
	r.Put([]byte("a\x00b"), nil, []byte("12345"))
	r.commit()
	report, err := Inspect(o.Dir)
	must(t, err)
	var text strings.Builder
	must(t, report.WriteContents(&text))
	for _, line := range []string{`queue 1 messages=3 definition="jobs"`, `queue 2 messages=0 definition="\x1b[2J\n"`, `object bytes=5 key="a\x00b"`} {
		if !strings.Contains(text.String(), line+"\n") {
			t.Errorf("want %s in:\n%s", line, &text)
		}
	}
}

func TestBackupUnderLoad(t *testing.T) {
	// Queue 1 is drained at once, so segments are recycled and compacted all the time.
	o := Options{Dir: t.TempDir(), SegmentBytes: 32 << 10}
	r := openRig(t, o)
	r.CreateQueue(1, nil)
	r.CreateQueue(2, nil)
	r.Request(1, plenty, plenty)
	r.commit()
	r.onMessage = func(_ []uint64, id uint64, _ []byte) { r.Ack(1, id) }
	var acknowledged atomic.Int64
	type backup struct {
		least   int
		archive bytes.Buffer
	}
	backups := make([]backup, 12)
	var done atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer done.Store(true)
		for i := range backups {
			for start := r.store.Stats().Compactions; r.store.Stats().Compactions == start && !t.Failed(); {
				if report, err := Verify(t.Context(), o.Dir, nil); err != nil || len(report.Damage) > 0 {
					t.Errorf("Verify: %v, %v", err, report.Damage)
				}
			}
			backups[i].least = int(acknowledged.Load())
			if err := Backup(t.Context(), o.Dir, &backups[i].archive, nil); err != nil {
				t.Error(err)
			}
		}
	})
	var want []string
	for n := 0; !done.Load(); n++ {
		r.Append([]uint64{1}, 0, 0, nil, payload(0, 4000))
		r.Put([]byte("count"), nil, fmt.Append(nil, n+1))
		want = append(want, r.fill([]uint64{2}, n, n+1, 50)...)
		acknowledged.Add(1)
	}
	for i := range backups {
		dir := filepath.Join(t.TempDir(), "restored")
		_, err := Restore(t.Context(), dir, &backups[i].archive, nil)
		must(t, err)
		restored := openRig(t, Options{Dir: dir})
		count, have := restored.objects()["count"], restored.backlog(2)
		if len(have) < backups[i].least || count != fmt.Sprint(len(have)) {
			t.Fatalf("%d messages, a count of %s, and %d acknowledged", len(have), count, backups[i].least)
		}
		wantMessages(t, have, want[:len(have)])
		restored.fill([]uint64{2}, 0, 40, 1000)
		restored.close()
	}
}

// pausing is a slow destination for a backup.
type pausing struct {
	bytes.Buffer
	meanwhile func()
}

func (p *pausing) Write(data []byte) (int, error) {
	p.meanwhile()
	return p.Buffer.Write(data)
}

func TestBackupOutlivesItsFiles(t *testing.T) {
	r, o, want := filled(t, 2000)
	to := pausing{meanwhile: sync.OnceFunc(func() {
		r.DeleteQueue(1)
		r.fill([]uint64{1}, 0, 3000, 200)
		r.eventually("the old files to go", func() bool { return r.store.Stats().Segments < 10 })
	})}
	must(t, Backup(t.Context(), o.Dir, &to, nil))
	dir := t.TempDir()
	_, err := Restore(t.Context(), dir, &to, nil)
	must(t, err)
	wantMessages(t, openRig(t, Options{Dir: dir}).backlog(1), want)
}

// Not every old segment is taken for reuse, so it looks at all of them.
func TestPinnedSegmentsAreNotRecycled(t *testing.T) {
	r, o, _ := filled(t, 400)
	r.close()
	before := readFiles(t, o.Dir)
	pinned, err := pinStore(o.Dir)
	must(t, err)
	defer pinned.Close()
	sealed := slices.DeleteFunc(pinned.names(), func(name string) bool { return !strings.HasSuffix(name, ".log") })
	sealed = sealed[:len(sealed)-1]

	r = openRig(t, o)
	r.DeleteQueue(1)
	r.eventually("the pinned segments to be given up", func() bool {
		r.fill([]uint64{1}, 0, 100, 200)
		return r.store.Stats().Segments < int64(len(sealed))
	})
	r.fill([]uint64{1}, 0, 3000, 200)
	for _, name := range sealed {
		if string(pinned.files[name].Bytes) != before[name] {
			t.Errorf("the pinned %s was overwritten", name)
		}
	}
}

func TestBackupAndRestoreRefusals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup.tar.zst")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := BackupToFile(cancelled, goldenDir, path, nil); !errors.Is(err, context.Canceled) || len(readFiles(t, filepath.Dir(path))) > 0 {
		t.Errorf("a cancelled backup: %v", err)
	}
	must(t, BackupToFile(t.Context(), goldenDir, path, nil))
	if err := BackupToFile(t.Context(), goldenDir, path, nil); err == nil {
		t.Error("a backup overwrote another")
	}
	good, err := os.ReadFile(path)
	must(t, err)
	if _, err := Restore(t.Context(), filepath.Dir(path), bytes.NewReader(good), nil); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("into a directory with a file: %v", err)
	}

	golden := readFiles(t, goldenDir)
	archive := func(files map[string]string) []byte {
		var out bytes.Buffer
		zip, err := newCompressor(&out)
		must(t, err)
		w := tar.NewWriter(zip)
		for name, data := range files {
			must(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(data))}))
			_, err := w.Write([]byte(data))
			must(t, err)
		}
		must(t, errors.Join(w.Close(), zip.Close()))
		return out.Bytes()
	}
	flipped := slices.Clone(good)
	flipped[len(good)/2] ^= 1
	for name, bad := range map[string][]byte{
		"empty": nil, "text": []byte("hello"), "cut": good[:len(good)/2], "last byte": good[:len(good)-1], "flipped": flipped,
		"a path":     archive(map[string]string{"../" + checkpointName: golden[checkpointName]}),
		"incomplete": archive(map[string]string{checkpointName: golden[checkpointName]}),
	} {
		parent := t.TempDir()
		dir := filepath.Join(parent, "data")
		if _, err := Restore(t.Context(), dir, bytes.NewReader(bad), nil); err == nil || !strings.Contains(err.Error(), "archive is damaged") {
			t.Errorf("%s: %v", name, err)
		}
		if left := len(readFiles(t, dir)) + len(readFiles(t, parent)); left > 0 {
			t.Errorf("%s: %d files were left", name, left)
		}
	}
}

func TestPinningAgainTakesAllOfAPackThatWasBeingWritten(t *testing.T) {
	t.Parallel()
	o := Options{Dir: t.TempDir()}
	openRig(t, o).close()
	name := fileID{kind: kindPack, number: 9}.name()
	must(t, os.WriteFile(filepath.Join(o.Dir, name), []byte("half"), 0o600))
	p, err := pinStore(o.Dir)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(o.Dir, name), []byte("half and half"), 0o600))
	_, err = p.pinAll()
	must(t, err)
	if got := string(p.files[name].Bytes); got != "half and half" {
		t.Errorf("the pack is pinned as %q", got)
	}
	must(t, p.Close())
}
