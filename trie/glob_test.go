package trie

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/internal/alloctest"
	"github.com/rotamq/rota/internal/glob"
)

// globMatches is the reference here; package glob holds it to regular expressions.
func globMatches(pattern, topic string) bool {
	p, err := glob.Parse(pattern)
	return err == nil && p.Match(topic)
}

func TestGlobRules(t *testing.T) {
	for _, c := range []struct {
		pattern    string
		hits, miss []string
	}{
		{"bl*", []string{"bl", "black", "bl/u/e"}, []string{"b", "Blue", "able"}},
		{"h?t", []string{"hit", "h/t", "h€t"}, []string{"ht", "heat"}},
		{"b[ae]t", []string{"bat", "bet"}, []string{"bit", "baet"}},
		{"*[!é]", []string{"è", "éa"}, []string{"é", "aé", "$a"}},
		{"*é*€", []string{"é€", "èé€€"}, []string{"è€", "é€é"}},
		{"?SYS", []string{"xSYS"}, []string{"$SYS"}},
		{"[$]SYS", nil, []string{"$SYS"}},
		{"$*", []string{"$", "$SYS/a"}, []string{"a$"}},
		{"a/+/#", []string{"a/+/#"}, []string{"a/b", "a/b/c"}},
		{"a[", nil, []string{"a[", "a"}},
	} {
		trie := New[int]()
		trie.Insert(GlobPrefix+c.pattern, 1)
		m := trie.NewMatcher()
		for _, topic := range c.hits {
			assertMatch(t, m, topic, 1)
		}
		for _, topic := range c.miss {
			assertMatch(t, m, topic)
		}
		if removed, valid := trie.Remove(GlobPrefix+c.pattern, 1), CheckGlob(c.pattern) == nil; removed != valid || trie.count() != 0 {
			t.Errorf("%s: valid %v, removed %v, %d left", c.pattern, valid, removed, trie.count())
		}
	}
}

func TestGlobsAgainstModel(t *testing.T) {
	chars := []string{"a", "b", "/", "$", "é", "è", "€"}
	wildcards := []string{"*", "*", "*", "*", "?", "[ab]", "[!a]", "[b-é]", "[$€]", "[!è€]", "[è]"}
	rapid.Check(t, func(t *rapid.T) {
		few := rapid.SliceOfN(rapid.SampledFrom(chars), 1, 3).Draw(t, "characters")
		text := func(parts []string, most int) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most).Draw(t, "text"), "")
		}
		drawPair := func() pair {
			pattern := text(slices.Concat(few, few, few, wildcards), 5)
			for strings.Contains(pattern, "**") { // one spelling for each pattern
				pattern = strings.ReplaceAll(pattern, "**", "*")
			}
			return pair{pattern, rapid.IntRange(0, 2).Draw(t, "value")}
		}

		const plain = -1
		trie := New[int]()
		trie.Insert("#", plain)
		m := trie.NewMatcher()
		var pairs []pair
		var topics []string
		known := map[[2]string]bool{} // by pattern and topic
		insert := func() {
			p := drawPair()
			trie.Insert(GlobPrefix+p.filter, p.value)
			if !slices.Contains(pairs, p) {
				pairs = append(pairs, p)
			}
		}
		remove := func(t *rapid.T, p pair) {
			if got := trie.Remove(GlobPrefix+p.filter, p.value); got != slices.Contains(pairs, p) {
				t.Fatalf("Remove(%v) = %v", p, got)
			}
			pairs = slices.DeleteFunc(pairs, func(other pair) bool { return other == p })
		}
		t.Repeat(map[string]func(*rapid.T){
			"insert":         func(*rapid.T) { insert() },
			"insert several": func(*rapid.T) { insert(); insert(); insert() },
			"remove any":     func(t *rapid.T) { remove(t, drawPair()) },
			"remove present": func(t *rapid.T) {
				if len(pairs) > 0 {
					remove(t, rapid.SampledFrom(pairs).Draw(t, "pair"))
				}
			},
			"new topic": func(*rapid.T) { topics = append(topics, text(few, 3), text(few, 8)) },
			"": func(t *rapid.T) {
				slices.Reverse(topics)
				for _, topic := range topics {
					var want []int
					if filterMatches("#", topic) {
						want = append(want, plain)
					}
					for _, p := range pairs {
						key := [2]string{p.filter, topic}
						if _, ok := known[key]; !ok {
							known[key] = globMatches(p.filter, topic)
						}
						if known[key] {
							want = append(want, p.value)
						}
					}
					assertMatch(t, m, topic, want...)
				}
				if trie.count() != len(pairs)+1 {
					t.Fatalf("count = %d, want %d", trie.count(), len(pairs)+1)
				}
			},
		})
		for len(pairs) > 0 {
			remove(t, pairs[0])
		}
		if !trie.globs.isLeaf() || trie.globs.newest.Load() != 0 {
			t.Fatal("a trie without globs still walks them")
		}
	})
}

// Hundreds of classes and bytes lead from one node, and hundreds of stars hold at once.
func TestWideGlobNodesAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	char := func() rune { return []rune{'a', 'à', '一', '😀'}[random.IntN(4)] + random.Int32N(20) }
	trie := New[int]()
	m := trie.NewMatcher()
	patterns, present := make([]glob.Pattern, 600), map[int]bool{}
	filters := make([]string, len(patterns))
	for i := range patterns {
		a, b := char(), char()
		text := fmt.Sprintf([]string{"*[%c%c]*", "*[%c-%c]", "[!%c%c]*a*", "*%c*%c"}[i%4], min(a, b), max(a, b))
		patterns[i], _ = glob.Parse(text)
		filters[i] = GlobPrefix + text
	}
	for range 1500 {
		i := random.IntN(len(patterns))
		if present[i] = !present[i]; present[i] {
			trie.Insert(filters[i], i)
		} else if !trie.Remove(filters[i], i) {
			t.Fatalf("%s was not there", filters[i])
		}
		a, b := char(), char()
		topic := string([]rune{a, b, a, char(), b})
		var want []int
		for i, p := range patterns {
			if present[i] && p.Match(topic) {
				want = append(want, i)
			}
		}
		assertMatch(t, m, topic, want...)
	}
}

func TestStarsDoNotMultiplyStates(t *testing.T) {
	const stars = glob.MaxWidth / 2
	trie := New[int]()
	trie.Insert(GlobPrefix+strings.Repeat("*a", stars)+"b", 1)
	m, topic := trie.NewMatcher(), strings.Repeat("a", 2000)
	assertMatch(t, m, topic+"b", 1)
	assertMatch(t, m, topic)
	if states := len(m.walker.globs.states); states != 2*stars {
		t.Errorf("%d states for %d nodes", states, 2*stars)
	}
}

func TestWarmGlobMatchDoesNotAllocate(t *testing.T) {
	trie := New[int]()
	for v, pattern := range []string{"dev/*", "*[0-9]/é?", strings.Repeat("*a", 2*fewStars)} {
		trie.Insert(GlobPrefix+pattern, v)
	}
	m := trie.NewMatcher()
	var topics [][]byte
	for i := range 100 {
		topics = append(topics, fmt.Appendf(nil, "dev/%s/%d/é€", strings.Repeat("a", i), i))
	}
	if allocs := alloctest.Count(func() {
		for _, topic := range topics {
			m.Match(topic)
			m.walker.walk(trie, topic, true)
			m.walker.gainedGlob(trie, topic, 2)
		}
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestUnrelatedGlobsKeepTheCache(t *testing.T) {
	const topics = 1000
	for _, pattern := range []string{"other*", "dev/7/*", "*/other", "*other*", "???", "dev/*/state?", "[!d]*"} {
		trie := New[int]()
		trie.rootPath = 1 // which paths share a stamp must not vary between runs
		trie.Insert(GlobPrefix+"dev/*", 1)
		m := trie.NewMatcher()
		matchAll := func() {
			for i := range topics {
				m.Match(fmt.Appendf(nil, "dev/%d/state", i))
			}
		}
		matchAll()
		trie.Insert(GlobPrefix+pattern, 2)
		matchAll()
		trie.Remove(GlobPrefix+pattern, 2)
		matchAll()
		if m.hits < 2*topics*99/100 {
			t.Errorf("only %d of %d results outlived writes to %s", m.hits, 2*topics, pattern)
		}
	}
}

// The engine charges subscribers by this bound.
func TestMemoryPerGlob(t *testing.T) {
	const globs, perGlob, perByte = 200, 256, 144
	for _, tail := range []string{"", "/*", strings.Repeat("x", 100), strings.Repeat("*x", 30), strings.Repeat("?", 100), strings.Repeat("[!a]", 25)} {
		before := liveHeap()
		trie, size := New[*int](), 0
		for i := range globs {
			pattern := fmt.Sprint(i, tail)
			trie.Insert(GlobPrefix+pattern, nil)
			size += len(pattern)
		}
		used := liveHeap() - before
		t.Logf("%.8s: %d bytes for a pattern of %d", tail, used/trie.count(), size/globs)
		if used > perGlob*globs+perByte*size {
			t.Errorf("%.8s: %d bytes of patterns take %d", tail, size, used)
		}
	}
}

func FuzzGlobs(f *testing.F) {
	f.Add("a*[b-é]?", "*a*", "aaé€")
	f.Add(`\x24[]-]*`, "[!a]*", "$-")
	f.Add("*\uFFFD", "*?[", "a\xff")
	f.Fuzz(func(t *testing.T, first, second, topic string) {
		trie, patterns := New[int](), []string{first, second}
		m := trie.NewMatcher()
		var want []int
		check := func() {
			if m.Match([]byte(topic)); utf8.ValidString(topic) {
				assertMatch(t, m, topic, want...)
			}
		}
		for v, pattern := range patterns {
			trie.Insert(GlobPrefix+pattern, v)
			if globMatches(pattern, topic) {
				want = append(want, v)
			}
			check()
		}
		for v, pattern := range patterns {
			trie.Remove(GlobPrefix+pattern, v)
			want = slices.DeleteFunc(want, func(other int) bool { return other == v })
			check()
		}
		if !trie.globs.isLeaf() {
			t.Fatal("nodes are left")
		}
	})
}
