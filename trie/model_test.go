package trie

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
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

type pair struct {
	filter string
	value  int
}

func assertMatch(t rapid.TB, m *Matcher[int], topic string, want ...int) {
	t.Helper()
	borrowed := []byte(topic)
	got := slices.Sorted(slices.Values(m.Match(borrowed)))
	clear(borrowed)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("Match(%q) = %v, want %v", topic, got, want)
	}
}

func TestMatchingRules(t *testing.T) {
	deep := strings.Repeat("level/", 4000)
	for _, c := range []struct {
		filter     string
		hits, miss []string
	}{
		{"a/b", []string{"a/b"}, []string{"a", "a/b/", "/a/b", "a/B", "a/b\x00"}},
		{"a/#", []string{"a", "a/", "a/b/c", "a/$b"}, []string{"ab", "b/a"}},
		{"a/+", []string{"a/", "a/b"}, []string{"a", "a/b/c"}},
		{"a//b", []string{"a//b"}, []string{"a/b", "a/x/b"}},
		{"+/+", []string{"/", "/a", "a/$b"}, []string{"a", "$a/b"}},
		{"#", []string{"a", "/", "a/b"}, []string{"$SYS", "$SYS/a"}},
		{"$SYS/#", []string{"$SYS", "$SYS/a"}, []string{"SYS"}},
		{"$SYS/+", []string{"$SYS/a"}, []string{"$SYS"}},
		{"12345678/é", []string{"12345678/é"}, []string{"1234567/é", "123456789/é", "12345678/e"}},
		{strings.Repeat("+/", 4000) + "x", []string{deep + "x"}, []string{deep + "y", deep + "x/x"}},
	} {
		trie := New[int]()
		trie.Insert(c.filter, 1)
		m := trie.NewMatcher()
		for _, topic := range c.hits {
			assertMatch(t, m, topic, 1)
		}
		for _, topic := range c.miss {
			assertMatch(t, m, topic)
		}
	}
}

func TestAgainstModel(t *testing.T) {
	levels := []string{"a", "b", "", "$s", ".", "seven77", "eight888", "a rather long level"}
	rapid.Check(t, func(t *rapid.T) {
		// Few levels per run, so that filters and topics meet.
		few := rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3).Draw(t, "levels")
		path := func(levels []string) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3).Draw(t, "path"), "/")
		}
		drawPair := func() pair {
			filter := path(append([]string{"+"}, few...))
			filter = rapid.SampledFrom([]string{filter, filter, filter + "/#", filter + "/#", "#"}).Draw(t, "filter")
			return pair{filter, rapid.IntRange(0, 3).Draw(t, "value")}
		}

		trie := New[int]()
		m := trie.NewMatcher()
		var pairs []pair
		var topics []string
		remove := func(t *rapid.T, p pair) {
			i := slices.Index(pairs, p)
			if got := trie.Remove(p.filter, p.value); got != (i >= 0) {
				t.Fatalf("Remove(%v) = %v", p, got)
			}
			if i >= 0 {
				pairs = slices.Delete(pairs, i, i+1)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"insert": func(*rapid.T) {
				p := drawPair()
				trie.Insert(p.filter, p.value)
				if !slices.Contains(pairs, p) {
					pairs = append(pairs, p)
				}
			},
			"remove any": func(t *rapid.T) { remove(t, drawPair()) },
			"remove present": func(t *rapid.T) {
				if len(pairs) > 0 {
					remove(t, rapid.SampledFrom(pairs).Draw(t, "pair"))
				}
			},
			"new topic": func(*rapid.T) { topics = append(topics, path(few), path(few)) },
			"": func(t *rapid.T) {
				slices.Reverse(topics) // so that the previous match comes up again
				for _, topic := range topics {
					var want []int
					for _, p := range pairs {
						if filterMatches(p.filter, topic) {
							want = append(want, p.value)
						}
					}
					assertMatch(t, m, topic, want...)
				}
				if trie.count() != len(pairs) {
					t.Fatalf("count = %d, want %d", trie.count(), len(pairs))
				}
			},
		})
		for len(pairs) > 0 {
			remove(t, pairs[0])
		}
		if !trie.root.isEmpty() {
			t.Fatal("an empty trie still has nodes")
		}
	})
}

// Sizes swing up and down, through the growth and shrinking of an edge table and
// a value set, and through a cache that fills, rests and returns.
func TestWideNodesAgainstModel(t *testing.T) {
	const keys = 10_000
	random := rand.New(rand.NewPCG(1, 2))
	trie, present := New[int](), map[int]bool{}
	m := trie.NewMatcher()
	child := func(k int) string { return fmt.Sprintf("wide/%0*d", k%12, k) }
	check := func(k int) {
		if present[k] {
			assertMatch(t, m, child(k), k)
		} else {
			assertMatch(t, m, child(k))
		}
	}
	for _, share := range []float64{0.9, 0.5, 0.01, 0.6, 0} {
		for i, k := range random.Perm(keys) {
			check(k)
			if random.Float64() < share {
				trie.Insert(child(k), k)
				trie.Insert("crowd", k)
				present[k] = true
			} else {
				if trie.Remove(child(k), k) != present[k] || trie.Remove("crowd", k) != present[k] {
					t.Fatalf("Remove of %d did not return %v", k, present[k])
				}
				delete(present, k)
			}
			check(k)
			check(random.IntN(keys))
			if i%4000 == 0 {
				assertMatch(t, m, "crowd", slices.Collect(maps.Keys(present))...)
			}
		}
	}
	if trie.count() != 0 || !trie.root.isEmpty() {
		t.Fatalf("%d pairs or their nodes are left", trie.count())
	}
}

func TestReadLevelAgainstSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.SliceOf(rapid.SampledFrom([]byte("/.aaab\x00\xaf\xff"))).Draw(t, "topic")
		start := 0
		for level := range strings.SplitSeq(string(topic), "/") {
			key, end := readLevel(topic, start)
			alone, _ := readLevel([]byte(level), 0)
			if end != start+len(level) || key != alone || key.isHashed() != (len(level) >= wordSize) {
				t.Fatalf("level %q at %d: key %x (alone %x), end %d", level, start, key, alone, end)
			}
			start = end + 1
		}
	})
}

func TestEqualHashesAreNotTrusted(t *testing.T) {
	n := node[int]{key: hashedKey | 1, text: "first long level"}
	if n.is(n.key, []byte("other long level")) {
		t.Error("a node took another level with its key for its own")
	}

	c := New[int]().NewMatcher().cache
	for i := range 100 {
		topic := fmt.Appendf(nil, "topic/%d", i)
		e, slot := c.find(7, topic)
		if e != nil {
			t.Fatalf("%s was found under another topic's hash", topic)
		}
		c.add(slot, 7, 1, topic, nil, []int{i})
		if e, _ = c.find(7, topic); e == nil || sliceOf(c.values, e.values)[0] != i {
			t.Fatalf("%s was not found after it was added", topic)
		}
	}
}
