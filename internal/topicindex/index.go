// Package topicindex maps topics to values and finds those that match an MQTT
// filter or a glob, a little at a time.
//
// Topics sit in byte order, in pages under a B-tree. A scan's whole state is then
// the next topic to look at, which stays meaningful however the index changes; a
// cursor into a tree of levels would have to pin nodes or sort each node's children.
//
// A topic that does not match tells the scan the smallest later topic that
// could, and the scan jumps there. It so examines the matches, and a few topics
// for each distinct level that a "+" stands for: "+/42/state" is cheap when
// there are few first levels, however many topics lie under them. For a
// glob it examines the topics that start with the text before the first wildcard.
package topicindex

import (
	"unsafe"

	"github.com/tidwall/btree"
)

// Index maps topics to values, and keeps its own copy of each topic. The zero
// value is empty and ready to use. It is not safe for concurrent use.
type Index[V any] struct {
	pages btree.Map[string, *page[V]] // by their last topics; none is empty
	count int
}

// Len returns the number of topics.
func (x *Index[V]) Len() int { return x.count }

// pageFrom returns the first page with a topic that is not before topic, or nil.
func (x *Index[V]) pageFrom(topic []byte) (last string, found *page[V]) {
	x.pages.Ascend(borrow(topic), func(key string, p *page[V]) bool {
		last, found = key, p
		return false
	})
	return last, found
}

// Get returns the value of topic.
func (x *Index[V]) Get(topic []byte) (v V, ok bool) {
	if _, p := x.pageFrom(topic); p != nil {
		if i, ok := p.search(topic); ok {
			return p.values[i], true
		}
	}
	return v, false
}

// Set adds topic or replaces its value.
func (x *Index[V]) Set(topic []byte, v V) {
	_, p := x.pageFrom(topic)
	if p == nil { // the last page takes it, and so gets a new key
		if _, p, _ = x.pages.PopMax(); p == nil {
			p = new(page[V])
		}
		x.pages.Set(string(topic), p)
	}
	i, found := p.search(topic)
	if found {
		p.values[i] = v
		return
	}
	x.count++
	if p.insert(i, topic, v); p.overfull() {
		earlier := p.split()
		x.pages.Set(earlier.last(), earlier)
	}
}

// Delete removes topic and returns the value it had.
func (x *Index[V]) Delete(topic []byte) (v V, ok bool) {
	last, p := x.pageFrom(topic)
	if p == nil {
		return v, false
	}
	i, found := p.search(topic)
	if !found {
		return v, false
	}
	x.count--
	v = p.values[i]
	if p.remove(i); i == p.len() {
		if x.pages.Delete(last); i > 0 {
			x.pages.Set(p.last(), p)
		}
	}
	return v, true
}

// borrow views b as a string, for a call that does not keep it.
func borrow(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // the tree and cursors only compare and copy it
}
