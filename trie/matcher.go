package trie

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// restFactor is how many matches go around the cache, for each entry that it
// held, after it filled up without paying for itself.
const restFactor = 16

// Matcher matches topics against one [Trie]. It belongs to one goroutine.
type Matcher[V comparable] struct {
	trie *Trie[V]

	// The previous match, which answers a run of one topic.
	lastTopic   []byte
	lastValues  []V
	lastVersion uint64

	walker walker[V]
	cache  cache[V]
	hits   int    // since the cache was last emptied
	rest   int    // matches left before the cache is tried again
	born   uint64 // the trie's version when the matcher was made or last trimmed

	_ [64]byte // keeps another goroutine's Matcher off these cache lines
}

// NewMatcher returns a matcher for one goroutine. It needs no closing.
func (t *Trie[V]) NewMatcher() *Matcher[V] {
	// At version 0 the trie is empty, so the zero previous match is right.
	// Scratch space starts at whole cache lines, which no other core will write.
	return &Matcher[V]{
		trie:      t,
		born:      t.changes.version.Load(),
		lastTopic: make([]byte, 0, 128),
		walker: walker[V]{
			sets:   make([]*valueSet[V], 0, 16),
			merged: make([]V, 0, 16),
			stamps: make([]stampID, 0, 64),
		},
		cache: cache[V]{index: make([]uint32, indexSlotsMin)},
	}
}

// Trim empties the matcher if the trie has changed since it was made or last
// emptied. Until then it may keep removed values from the garbage collector, so
// call this now and then. It ends the life of the last result.
func (m *Matcher[V]) Trim() {
	if m.born != m.trie.changes.version.Load() {
		*m = *m.trie.NewMatcher()
	}
}

// Match returns the value of every pair whose filter matches topic, so a value
// under two matching filters appears twice. The result is valid until the next
// Match and must not be modified. Match does not keep topic.
//
// The result reflects every Insert and Remove that returned before the call. It
// may or may not reflect one that overlaps the call.
func (m *Matcher[V]) Match(topic []byte) []V {
	version := m.trie.changes.version.Load()
	if version == m.lastVersion && bytes.Equal(topic, m.lastTopic) {
		return m.lastValues
	}
	if m.rest > 0 {
		m.rest--
		m.lastValues = m.walker.walk(m.trie, topic, false)
	} else {
		m.lastValues = m.matchThroughCache(topic, version)
	}
	m.lastTopic = append(m.lastTopic[:0], topic...)
	m.lastVersion = version
	return m.lastValues
}

func (m *Matcher[V]) matchThroughCache(topic []byte, version uint64) []V {
	c := &m.cache
	hash := uint32(xxhash.Sum64(topic))
	e, slot := c.find(hash, topic)
	if e != nil && (e.version == version || !m.isStale(e, topic)) {
		e.version = version
		m.hits++
		return sliceOf(c.values, e.values)
	}

	values := m.walker.walk(m.trie, topic, true)
	c.add(slot, hash, version, topic, m.walker.stamps, values)
	if c.isFull() {
		if m.hits < len(c.entries) {
			m.rest = restFactor * len(c.entries)
		}
		m.hits = 0
		c.reset()
	}
	return values
}

// isStale reports whether a write may have changed the result for topic.
func (m *Matcher[V]) isStale(e *cacheEntry, topic []byte) bool {
	t := m.trie
	return t.changes.changedSince(e.version, sliceOf(m.cache.stamps, e.stamps)) ||
		t.globs.newest.Load() > e.version && m.walker.gainedGlob(t, topic, e.version)
}
