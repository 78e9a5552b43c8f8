package store

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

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

func TestMarksSurviveBackup(t *testing.T) {
	r, o, all := filled(t, 260)
	oldest := r.store.QueueStats()[1].Oldest
	var archive bytes.Buffer
	must(t, Backup(t.Context(), o.Dir, &archive, nil))
	o.Dir = filepath.Join(t.TempDir(), "restored")
	_, err := Restore(t.Context(), o.Dir, &archive, nil)
	must(t, err)
	r = openRig(t, o)
	r.wantMarks(1, all)
	if have := r.store.QueueStats()[1].Oldest; !have.Equal(oldest) {
		t.Errorf("the oldest message is from %v, not %v", have, oldest)
	}
}
