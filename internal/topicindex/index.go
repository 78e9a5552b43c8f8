// Package topicindex maps topics to values and finds those that match an MQTT
// filter or a glob, a little at a time.
//
// Topics sit in a B-tree in byte order. A scan's whole state is then the next
// topic to look at, which stays meaningful however the index changes; a cursor
// into a tree of levels would have to pin nodes or sort each node's children.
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

// Index maps topics to values. The zero value is empty and ready to use. It is
// not safe for concurrent use.
type Index[V any] struct {
	// Values are boxed because the tree leaves stale copies of its items behind
	// when a node splits, and those must not keep an old value alive.
	tree btree.Map[string, *V]
}

// Len returns the number of topics.
func (x *Index[V]) Len() int { return x.tree.Len() }

// Get returns the value of topic. It does not keep topic.
func (x *Index[V]) Get(topic []byte) (v V, ok bool) {
	if box, ok := x.tree.Get(borrow(topic)); ok {
		return *box, true
	}
	return v, false
}

// Set adds topic or replaces its value.
func (x *Index[V]) Set(topic string, v V) {
	box, ok := x.tree.Get(topic)
	if !ok {
		box = new(V)
		x.tree.Set(topic, box)
	}
	*box = v
}

// Delete removes topic and returns the value it had. It does not keep topic.
func (x *Index[V]) Delete(topic []byte) (v V, ok bool) {
	box, ok := x.tree.Delete(borrow(topic))
	if ok {
		v, *box = *box, v
	}
	return v, ok
}

// borrow views b as a string, for a call that does not keep it.
func borrow(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // the tree only compares the keys it looks up
}
