package trie

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
)

// workload is a trie and the topics to match against it, in rotation.
type workload struct {
	trie   *Trie[int]
	topics [][]byte
}

// newWorkload spreads topics over filters, each topic matching one, beside idle
// filters that match none. The order is shuffled, so that the order in which
// nodes were allocated does not help.
func newWorkload(topics, filters, idle int) workload {
	w := workload{trie: New[int]()}
	for i := range idle {
		w.trie.Insert(fmt.Sprintf("site/idle%d/+/state", i), -1)
	}
	for i := range filters {
		w.trie.Insert(fmt.Sprintf("site/%d/+/state", i), i)
	}
	var text []byte // contiguous, as in a read buffer
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(topics) {
		start := len(text)
		text = fmt.Appendf(text, "site/%d/d%d/state", i%filters, i)
		w.topics = append(w.topics, text[start:])
	}
	return w
}

// rotation returns a function that matches the next topic through a warm matcher.
func (w workload) rotation() func() []int {
	m, i := w.trie.NewMatcher(), 0
	for range 3 {
		for _, topic := range w.topics {
			m.Match(topic)
		}
	}
	return func() []int {
		if i++; i == len(w.topics) {
			i = 0
		}
		return m.Match(w.topics[i])
	}
}

func (w workload) run(b *testing.B) {
	b.Helper()
	next := w.rotation()
	b.ReportAllocs()
	for b.Loop() {
		if len(next()) == 0 {
			b.Fatal("no match")
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, c := range []struct{ topics, filters int }{
		{16, 16}, {4096, 4096}, {131072, 16}, {131072, 4096}, {131072, 131072},
	} {
		b.Run(fmt.Sprintf("topics=%d/filters=%d", c.topics, c.filters), func(b *testing.B) {
			newWorkload(c.topics, c.filters, 100_000).run(b)
		})
	}
}

// idleGlobs are shapes of pattern that match no topic of a workload.
var idleGlobs = []struct {
	name    string
	pattern func(i int) string
}{
	{"prefix", func(i int) string { return fmt.Sprintf("site/idle%d/*", i) }},
	{"scattered", func(i int) string { return fmt.Sprintf("%x*", uint32(i)*0x9e3779b9) }},
	{"star", func(i int) string { return fmt.Sprintf("*idle%d*", i) }},
	{"starslash", func(i int) string { return fmt.Sprintf("*/%d/idle", i) }},
	{"class", func(i int) string { return fmt.Sprintf("*[%c%c]idle", 'A'+i%26, '一'+i) }},
}

// Few topics are answered from the cache, and many by a walk.
func BenchmarkMatchBesideIdleGlobs(b *testing.B) {
	for _, topics := range []int{16, 131072} {
		b.Run(fmt.Sprintf("topics=%d/globs=none", topics), func(b *testing.B) { newWorkload(topics, 16, 0).run(b) })
		for _, shape := range idleGlobs {
			b.Run(fmt.Sprintf("topics=%d/globs=%s", topics, shape.name), func(b *testing.B) {
				w := newWorkload(topics, 16, 0)
				for i := range 10_000 {
					w.trie.Insert(GlobPrefix+shape.pattern(i), -1)
				}
				w.run(b)
			})
		}
	}
}

// Every node of the pattern fits at once. The time for a byte does not grow with the topic.
func BenchmarkMatchWorstGlob(b *testing.B) {
	for _, c := range []struct{ stars, bytes int }{{8, 256}, {8, 65535}, {32, 65535}} {
		b.Run(fmt.Sprintf("stars=%d/bytes=%d", c.stars, c.bytes), func(b *testing.B) {
			trie := New[int]()
			trie.Insert(GlobPrefix+strings.Repeat("*a", c.stars)+"b", 1)
			m, topic := trie.NewMatcher(), bytes.Repeat([]byte("a"), c.bytes)
			b.SetBytes(int64(c.bytes))
			for b.Loop() {
				m.walker.walk(trie, topic, false)
			}
		})
	}
}

func BenchmarkInsertRemoveGlob(b *testing.B) {
	for _, shape := range idleGlobs {
		b.Run(shape.name, func(b *testing.B) {
			const size = 10_000
			trie, filters := New[int](), make([]string, 2*size)
			for i := range filters {
				filters[i] = GlobPrefix + shape.pattern(i)
			}
			for i := range size {
				trie.Insert(filters[i], i)
			}
			for i := size; b.Loop(); i++ {
				trie.Insert(filters[i%len(filters)], i)
				trie.Remove(filters[(i-size)%len(filters)], i-size)
			}
		})
	}
}

func BenchmarkMatchRunOfOneTopic(b *testing.B) {
	w := newWorkload(1, 1, 0)
	for v := range 99 {
		w.trie.Insert("site/#", v)
	}
	m, topic := w.trie.NewMatcher(), w.topics[0]
	for b.Loop() {
		if len(m.Match(topic)) != 100 {
			b.Fatal("wrong match")
		}
	}
}

// Compare with BenchmarkMatch. It needs a second core for the writer.
func BenchmarkMatchUnderChurn(b *testing.B) {
	for _, c := range []struct{ topics, filters int }{{16, 16}, {4096, 4096}, {131072, 16}} {
		b.Run(fmt.Sprintf("topics=%d/filters=%d", c.topics, c.filters), func(b *testing.B) {
			w := newWorkload(c.topics, c.filters, 100_000)
			defer churn(w.trie, 10_000)()
			w.run(b)
		})
	}
}

// churn inserts and removes perSecond filters a second beside a workload's.
func churn(trie *Trie[int], perSecond int) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(time.Millisecond)
		defer ticker.Stop()
		for start, i := time.Now(), 0; ; {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			for ; i < int(time.Since(start).Seconds()*float64(perSecond)); i++ {
				trie.Insert(fmt.Sprintf("site/churn%d/+/state", i), i)
				trie.Remove(fmt.Sprintf("site/churn%d/+/state", i-100), i-100)
			}
		}
	})
	return func() { close(done); wg.Wait() }
}

// Run with -cpu 1,2 to see scaling. Few topics are answered from each
// goroutine's cache, and many by walks of the nodes that all share.
func BenchmarkMatchParallel(b *testing.B) {
	for _, topics := range []int{16, 131072} {
		w := newWorkload(topics, 16, 100_000)
		b.Run(fmt.Sprintf("topics=%d", topics), func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				m := w.trie.NewMatcher()
				for i := 0; pb.Next(); i++ {
					if len(m.Match(w.topics[i&(topics-1)])) == 0 {
						b.Error("no match")
						return
					}
				}
			})
		})
	}
}

func BenchmarkInsertRemove(b *testing.B) {
	for _, shape := range []string{"children", "values"} {
		for _, size := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprintf("%s=%d", shape, size), func(b *testing.B) {
				filters := make([]string, 2*size)
				for i := range filters {
					filters[i] = "dev/all/#"
					if shape == "children" {
						filters[i] = fmt.Sprintf("dev/%d/#", i)
					}
				}
				trie := New[int]()
				for i := range size {
					trie.Insert(filters[i], i)
				}
				for i := size; b.Loop(); i++ {
					trie.Insert(filters[i%len(filters)], i)
					trie.Remove(filters[(i-size)%len(filters)], i-size)
				}
			})
		}
	}
}
