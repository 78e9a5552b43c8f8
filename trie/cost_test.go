package trie

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWarmMatchDoesNotAllocate(t *testing.T) {
	const batch = 20 * cacheEntriesMax // through a whole cycle of filling and resting
	trie := New[int]()
	trie.Insert("dev/+/a long last level", 1)
	trie.Insert("dev/#", 2)
	for name, distinct := range map[string]int{"one topic": 1, "cached": 1000, "never repeated": 1 << 30} {
		m, topic, i := trie.NewMatcher(), make([]byte, 0, 64), 0
		allocs := alloctest.Count(func() {
			for range batch {
				i++
				topic = strconv.AppendInt(append(topic[:0], "dev/"...), int64(1e9+i%distinct), 10)
				m.Match(append(topic, "/a long last level"...))
			}
		})
		if allocs > 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}

func TestUnrelatedWritesKeepTheCache(t *testing.T) {
	const topics = 1000
	for _, filter := range []string{"dev/new/#", "dev/new/+/state", "dev", "other/#", "+/other/x", "dev/7/other"} {
		trie := New[int]()
		trie.rootPath = 1 // which paths share a stamp must not vary between runs
		trie.Insert("+/idle", -1)
		for i := range topics {
			trie.Insert(fmt.Sprintf("dev/%d/state", i), i)
		}
		m := trie.NewMatcher()
		matchAll := func() {
			for i := range topics {
				assertMatch(t, m, fmt.Sprintf("dev/%d/state", i), i)
			}
		}
		matchAll()
		trie.Insert(filter, -1)
		trie.Remove(filter, -1)
		matchAll()
		if m.hits < topics*99/100 {
			t.Errorf("only %d of %d results outlived a write to %s", m.hits, topics, filter)
		}
	}
}

func TestCacheIsBoundedAndReturnsAfterResting(t *testing.T) {
	trie := New[int]()
	for v := range 100 {
		trie.Insert("many/#", v)
	}
	for _, prefix := range []string{"short/", "many/", strings.Repeat("long", 200), strings.Repeat("huge", 2000)} {
		before := liveHeap()
		m := trie.NewMatcher()
		for i := range 2 * cacheEntriesMax {
			m.Match(fmt.Appendf(nil, "%s%d", prefix, i))
		}
		if size := liveHeap() - before; size > 2<<20 {
			t.Errorf("%.5s: a matcher holds %d bytes", prefix, size)
		}
		for i := range restFactor * cacheEntriesMax {
			m.Match([]byte{'a' + byte(i%2)})
		}
		if m.hits == 0 {
			t.Errorf("%.5s: the cache did not return for topics that repeat", prefix)
		}
	}
}

func TestMemoryPerFilter(t *testing.T) {
	const filters = 15_000
	for _, format := range []string{"dev/%d", "dev/%d/cmd", "devices/sensor-%08d/commands", "%d/+/cmd"} {
		before := liveHeap()
		trie := New[*int]()
		for i := range filters {
			trie.Insert(fmt.Sprintf(format, i), nil)
		}
		each := (liveHeap() - before) / trie.count()
		runtime.KeepAlive(trie)
		t.Logf("%s: %d bytes", format, each)
		if each > 300 {
			t.Errorf("%s takes %d bytes per filter", format, each)
		}
	}
}

func TestRemovalFreesMemory(t *testing.T) {
	const peak, kept = 20_000, 50
	trie := New[int]()
	before := liveHeap()
	for i := range peak {
		trie.Insert(fmt.Sprintf("dev/%d/+", i), i)
		trie.Insert("all", i)
	}
	for i := range peak - kept {
		trie.Remove(fmt.Sprintf("dev/%d/+", i), i)
		trie.Remove("all", i)
	}
	if size := liveHeap() - before; size > 64<<10 {
		t.Errorf("%d pairs hold %d bytes", trie.count(), size)
	}
	runtime.KeepAlive(trie)
}
