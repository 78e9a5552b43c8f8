package topicindex

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/internal/glob"
)

// TestMain fixes the seed of the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// filterMatches is the reference for the matching rules.
func filterMatches(filter, topic string) bool {
	if filter == "" {
		return true
	}
	if text, ok := strings.CutPrefix(filter, glob.FilterPrefix); ok {
		pattern, err := glob.Parse(text)
		return err == nil && pattern.Match(topic)
	}
	want, have := strings.Split(filter, "/"), strings.Split(topic, "/")
	if strings.HasPrefix(topic, "$") && (want[0] == "+" || want[0] == "#") {
		return false
	}
	for i, level := range want {
		if level == "#" {
			return true
		}
		if i == len(have) || level != "+" && level != have[i] {
			return false
		}
	}
	return len(want) == len(have)
}

// levels sort on both sides of the separator and of "$".
var levels = []string{"a", "", "a-", "a0", "b", "$", "$a", "!", "%"}

// paths returns every path of up to depth of the given levels.
func paths(levels []string, depth int) []string {
	all := slices.Clone(levels)
	if depth > 1 {
		for _, rest := range paths(levels, depth-1) {
			for _, level := range levels {
				all = append(all, level+"/"+rest)
			}
		}
	}
	return all
}

func TestEveryShortFilter(t *testing.T) {
	filters := []string{"#"}
	for _, filter := range paths([]string{"+", "a", "", "a-", "$"}, 3) {
		filters = append(filters, filter, filter+"/#")
	}
	for _, pattern := range append(paths([]string{"*", "a", "a*", "", "$?", "[!a]"}, 2), "[") {
		filters = append(filters, glob.FilterPrefix+pattern)
	}
	for _, stride := range []int{1, 7} { // a dense index and a sparse one
		var x Index[int]
		var topics []string
		for i, topic := range slices.Sorted(slices.Values(paths(levels, 3))) {
			if i%stride == 0 {
				x.Set([]byte(topic), i)
				topics = append(topics, topic)
			}
		}
		for _, filter := range filters {
			var got []string
			done := x.Scan(NewCursor(filter), 1<<30, func(topic []byte, _ int) bool {
				got = append(got, string(topic))
				return true
			})
			want := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !filterMatches(filter, topic) })
			if !done || !slices.Equal(got, want) {
				t.Fatalf("filter %q: done %v after %q, want %q", filter, done, got, want)
			}
		}
	}
}

func TestScanAcrossChanges(t *testing.T) {
	topics := rapid.SampledFrom(paths(levels[:6], 3))
	filters := rapid.SampledFrom([]string{
		"", "#", "+", "a/#", "+/a", "+/+/a", "a/+/#", "+/a/#", "$/+", "a/a", "/+", "$glob/a*", "$glob/*/a?",
	})
	rapid.Check(t, func(t *rapid.T) {
		var x Index[int]
		model, writes := map[string]int{}, 0
		set := func(topic string) {
			writes++
			x.Set([]byte(topic), writes)
			model[topic] = writes
		}
		for _, topic := range rapid.SliceOfN(topics, 150, 200).Draw(t, "initial") {
			set(topic)
		}

		filter := filters.Draw(t, "filter")
		cursor, owed := NewCursor(filter), maps.Clone(model)
		var visited []string
		for done := false; !done; {
			budget, stopAfter, visits := rapid.IntRange(0, 8).Draw(t, "budget"), rapid.IntRange(1, 8).Draw(t, "stop"), 0
			done = x.Scan(cursor, budget, func(borrowed []byte, v int) bool {
				topic := string(borrowed)
				if !filterMatches(filter, topic) || model[topic] != v || len(visited) > 0 && topic <= slices.Max(visited) {
					t.Fatalf("visited %q = %d after %q", topic, v, visited)
				}
				visited = append(visited, topic)
				delete(owed, topic)
				visits++
				return visits < stopAfter
			})
			if visits > min(max(budget, 1), stopAfter) {
				t.Fatalf("%d visits", visits)
			}

			set(topics.Draw(t, "set"))
			topic := topics.Draw(t, "delete")
			if len(visited) > 0 && rapid.Bool().Draw(t, "under the cursor") {
				topic = visited[len(visited)-1]
			}
			want, present := model[topic]
			for _, read := range []func([]byte) (int, bool){x.Get, x.Delete} {
				if v, ok := read([]byte(topic)); v != want || ok != present {
					t.Fatalf("%q gave %d, %v, want %d, %v", topic, v, ok, want, present)
				}
			}
			delete(model, topic)
			delete(owed, topic)
			if x.Len() != len(model) {
				t.Fatalf("Len = %d, want %d", x.Len(), len(model))
			}
		}
		for topic := range owed {
			if filterMatches(filter, topic) {
				t.Fatalf("%q was never visited", topic)
			}
		}
	})
}

// fleet returns an index of four topics for each device, and those topics.
func fleet(devices int) (x *Index[int], topics [][]byte) {
	x = new(Index[int])
	for d := range devices {
		for _, format := range []string{"dev/%d/state", "dev/%d/config", "gw/%d/state", "$SYS/%d/state"} {
			topic := fmt.Appendf(nil, format, d)
			x.Set(topic, d)
			topics = append(topics, topic)
		}
	}
	return x, topics
}

func TestScanSkipsWhatCannotMatch(t *testing.T) {
	x, _ := fleet(10_000)
	for filter, want := range map[string]int{
		"dev/42/#": 2, "+/42/state": 2, "dev/42/state": 1, "+/42/+": 3, "+": 0, "none/#": 0, "+/none/#": 0,
		"$glob/dev/42/*": 2, "$glob/gw/999?/state": 10, "$glob/$SYS/42/*": 1, "$glob/e*": 0,
	} {
		visits := 0
		done := x.Scan(NewCursor(filter), 16, func([]byte, int) bool { visits++; return true })
		if !done || visits != want {
			t.Errorf("%s: done %v after %d visits, want %d", filter, done, visits, want)
		}
	}
	if x.Scan(NewCursor("dev/+/none"), 16, nil) {
		t.Error("topics that did not match were not charged to the budget")
	}
}

func TestGetDoesNotAllocate(t *testing.T) {
	var x Index[int]
	topic := []byte(strings.Repeat("level/", 20))
	x.Set(topic, 1)
	if allocs := testing.AllocsPerRun(100, func() { x.Get(topic) }); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestOldValuesAreReleased(t *testing.T) {
	type payload [64]byte
	var x Index[*payload]
	old := make([]weak.Pointer[payload], 1000)
	for i := range old {
		p := new(payload)
		old[i] = weak.Make(p)
		x.Set(fmt.Appendf(nil, "%04d", i), p)
	}
	for i := range old {
		if topic := fmt.Appendf(nil, "%04d", i); i%197 == 0 {
			x.Delete(topic)
		} else {
			x.Set(topic, nil)
		}
	}
	runtime.GC()
	for i, p := range old {
		if p.Value() != nil {
			t.Fatalf("value %d is still reachable", i)
		}
	}
	runtime.KeepAlive(&x)
}

func BenchmarkIndex(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		x, topics := fleet(size / 4)
		b.Run(fmt.Sprintf("topics=%d/fill", size), func(b *testing.B) {
			for b.Loop() {
				fleet(size / 4)
			}
		})
		b.Run(fmt.Sprintf("topics=%d/get", size), func(b *testing.B) {
			for i := 0; b.Loop(); i = (i + 7919) % size {
				x.Get(topics[i])
			}
		})
		for _, filter := range []string{"#", "dev/+/state", "+/42/state"} {
			b.Run(fmt.Sprintf("topics=%d/scan=%s", size, filter), func(b *testing.B) {
				for b.Loop() {
					for c, done := NewCursor(filter), false; !done; {
						done = x.Scan(c, 256, func([]byte, int) bool { return true })
					}
				}
			})
		}
	}
}
