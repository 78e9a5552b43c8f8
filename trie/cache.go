package trie

import "bytes"

// Limits of one matcher's cache. It starts empty and grows towards them.
const (
	cacheEntryBits  = 13
	cacheEntriesMax = 1 << cacheEntryBits
	cacheBytesMax   = 64 * cacheEntriesMax // of topics
	cacheStampsMax  = 16 * cacheEntriesMax
	cacheValuesMax  = 4 * cacheEntriesMax

	// A result over any of these is not cached, lest it push out many others.
	entryBytesMax  = 1024
	entryStampsMax = 256
	entryValuesMax = 256

	indexSlotsMin = 16
	probesMax     = 16 // bounds the cost of topics chosen to collide
)

// span is a range of one of the cache's arrays.
type span struct{ start, end uint32 }

func appendSpan[E any](array *[]E, items []E) span {
	start := len(*array)
	*array = append(*array, items...)
	return span{uint32(start), uint32(len(*array))}
}

func sliceOf[E any](array []E, s span) []E { return array[s.start:s.end:s.end] }

type cacheEntry struct {
	version uint64 // of the trie when the result was last known to be right
	topic   span
	stamps  span
	values  span
	hash    uint32
}

// cache remembers the results of walks. Entries are appended to flat arrays
// until one is full, and then all are dropped at once.
type cache[V comparable] struct {
	// index is open-addressed and at most half full. A slot holds the high bits of
	// an entry's hash above its number, counted from 1; 0 is a free slot.
	index   []uint32
	entries []cacheEntry
	topics  []byte
	stamps  []stampID
	values  []V
}

const entryNumberMask = 1<<(cacheEntryBits+1) - 1

// find returns the entry for topic, or nil. slot is where in the index a new
// entry for topic belongs.
func (c *cache[V]) find(hash uint32, topic []byte) (e *cacheEntry, slot *uint32) {
	for i := range uint32(probesMax) {
		slot = &c.index[(hash+i)&uint32(len(c.index)-1)]
		if *slot == 0 {
			break
		}
		if (*slot^hash)&^entryNumberMask == 0 {
			if e = &c.entries[*slot&entryNumberMask-1]; bytes.Equal(sliceOf(c.topics, e.topic), topic) {
				return e, slot
			}
		}
	}
	return nil, slot
}

// add stores a result at the slot that find gave for its topic.
func (c *cache[V]) add(slot *uint32, hash uint32, version uint64, topic []byte, stamps []stampID, values []V) {
	if len(topic) > entryBytesMax || len(stamps) > entryStampsMax || len(values) > entryValuesMax {
		return
	}
	c.entries = append(c.entries, cacheEntry{
		version: version,
		topic:   appendSpan(&c.topics, topic),
		stamps:  appendSpan(&c.stamps, stamps),
		values:  appendSpan(&c.values, values),
		hash:    hash,
	})
	*slot = hash&^entryNumberMask | uint32(len(c.entries))
	if 2*len(c.entries) > len(c.index) {
		c.growIndex()
	}
}

// growIndex goes from old to new, so that a topic's newest entry wins.
func (c *cache[V]) growIndex() {
	c.index = make([]uint32, 2*len(c.index))
	for i, e := range c.entries {
		_, slot := c.find(e.hash, sliceOf(c.topics, e.topic))
		*slot = e.hash&^entryNumberMask | uint32(i+1)
	}
}

// isFull reports whether the next add might go over a limit.
func (c *cache[V]) isFull() bool {
	return len(c.entries) == cacheEntriesMax ||
		len(c.topics) > cacheBytesMax-entryBytesMax ||
		len(c.stamps) > cacheStampsMax-entryStampsMax ||
		len(c.values) > cacheValuesMax-entryValuesMax
}

// reset drops every entry and keeps the memory.
func (c *cache[V]) reset() {
	clear(c.index)
	clear(c.values)
	c.entries, c.topics, c.stamps, c.values = c.entries[:0], c.topics[:0], c.stamps[:0], c.values[:0]
}
