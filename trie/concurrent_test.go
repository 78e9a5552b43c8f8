package trie

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// readWhile calls read on two goroutines, each with a matcher of its own, until
// every writer has returned or the test has failed.
func readWhile(t *testing.T, trie *Trie[int], read func(*Matcher[int], *rand.Rand), writers ...func()) {
	t.Helper()
	var reading, writing sync.WaitGroup
	var done atomic.Bool
	for seed := range uint64(2) {
		reading.Go(func() {
			m, random := trie.NewMatcher(), rand.New(rand.NewPCG(seed, 0))
			for i := 0; !done.Load() && !t.Failed(); i++ {
				read(m, random)
				if i%64 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	for _, write := range writers {
		writing.Go(write)
	}
	writing.Wait()
	done.Store(true)
	reading.Wait()
}

func TestSteadyValuesAreSeenOnceUnderChurn(t *testing.T) {
	const devices, transient = 50, -1 // transient values are negative
	trie := New[int]()
	for d := range devices {
		trie.Insert(fmt.Sprintf("dev/%d/+", d), d)
	}
	trie.Insert("dev/#", devices)
	for d := range devices {
		trie.Insert(fmt.Sprintf("$glob/*[u-w]/%d/*", d), devices+1+d)
	}

	swell := func(rounds int, filter func(i int) string) func() {
		return func() {
			for range rounds {
				for i := range 400 {
					trie.Insert(filter(i), transient-i)
				}
				for i := range 400 {
					trie.Remove(filter(i), transient-i)
				}
			}
		}
	}
	readWhile(t, trie, func(m *Matcher[int], random *rand.Rand) {
		d := random.IntN(devices)
		got := m.Match(fmt.Appendf(nil, "dev/%d/%d", d, random.IntN(300)))
		steady := slices.DeleteFunc(slices.Clone(got), func(v int) bool { return v < 0 })
		if slices.Sort(steady); !slices.Equal(steady, []int{d, devices, devices + 1 + d}) {
			t.Errorf("device %d matched the steady values %v", d, steady)
		}
	},
		swell(30, func(i int) string { return fmt.Sprintf("dev/sibling%d/+", i) }),
		swell(30, func(i int) string { return fmt.Sprintf("dev/%d/+", i%devices) }),
		swell(30, func(int) string { return "dev/#" }),
		swell(3, func(i int) string { return fmt.Sprintf("$glob/*[u-w]/%d*", i) }),
		swell(3, func(i int) string { return fmt.Sprintf("$glob/*[%c-%c]/*", 'a'+i%20, 'u'+i/20) }),
	)
}

func TestMatchReflectsFinishedWrites(t *testing.T) {
	// The writer inserts 1, 2, 3... and removes each before the next, under
	// filters whose nodes come and go.
	filters := []string{
		"a/b/c", "a/+/c", "a/#", "#", "+/b/+", "a/b/c/#", "$glob/a/b/c", "$glob/*", "$glob/*b*", "$glob/[ab]/?/c",
	}
	trie := New[int]()
	var inserted, removing, removed, reads atomic.Int64
	awaitReads := func() {
		for target := reads.Load() + 3; reads.Load() < target && !t.Failed(); {
			runtime.Gosched()
		}
	}
	readWhile(t, trie, func(m *Matcher[int], random *rand.Rand) {
		if random.IntN(2) == 0 {
			m.Match([]byte("other")) // so that the cache answers next, not the previous match
		}
		newest, gone := inserted.Load(), removed.Load()
		got := m.Match([]byte("a/b/c"))
		if removing.Load() < newest && !slices.Contains(got, int(newest)) {
			t.Errorf("got %v after %d was inserted", got, newest)
		}
		if len(got) > 0 && slices.Min(got) <= int(gone) {
			t.Errorf("got %v after %d was removed", got, gone)
		}
		reads.Add(1)
	}, func() {
		for v := 1; v <= 3000; v++ {
			filter := filters[v%len(filters)]
			trie.Insert(filter, v)
			inserted.Store(int64(v))
			awaitReads()
			removing.Store(int64(v))
			trie.Remove(filter, v)
			removed.Store(int64(v))
			awaitReads()
		}
	})
}

func TestReadersDoNotWaitForWriters(t *testing.T) {
	trie := New[int]()
	trie.Insert("a/+", 1)
	trie.Insert("$glob/*b", 2)
	trie.mu.Lock()
	defer trie.mu.Unlock()
	assertMatch(t, trie.NewMatcher(), "a/b", 1, 2)
}
