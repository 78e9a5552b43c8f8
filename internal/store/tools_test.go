package store

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
