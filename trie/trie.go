package trie

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
)

// Trie is a set of pairs of a filter and a value. All its methods are safe for
// concurrent use. Make one with [New].
type Trie[V comparable] struct {
	root     node[V]
	rootPath pathHash // random, so that clients cannot crowd one part of a table
	globs    globNode[V]
	changes  changeLog

	mu sync.Mutex // serialises writers
}

// New returns an empty trie.
func New[V comparable]() *Trie[V] {
	return &Trie[V]{rootPath: pathHash(maphash.String(maphash.MakeSeed(), "root"))}
}

// Insert adds v under filter, which must be a valid MQTT topic filter, or
// [GlobPrefix] and a pattern. It does nothing if v is already there, or if the
// pattern fails [CheckGlob]. Two spellings of one pattern are one filter.
func (t *Trie[V]) Insert(filter string, v V) {
	if pattern, ok := strings.CutPrefix(filter, GlobPrefix); ok {
		t.insertGlob(pattern, v)
		return
	}
	var buffer [usualDepth]step[V]
	steps, subtree := t.parse(buffer[:0], []byte(filter))

	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.resolve(steps)
	for i := found; i < len(steps); i++ {
		s := &steps[i]
		s.node = &node[V]{key: s.key}
		if s.key.isHashed() {
			s.node.text = string(s.text)
		}
		steps[i-1].node.link(steps[i-1].path, s.node)
	}
	values, changed := steps[len(steps)-1].values(subtree)
	if values.Load().has(v) {
		return
	}
	values.Store(values.Load().with(v))

	// No walk has been past the first new node, so the change is stamped where
	// walks looked for that node.
	if found < len(steps) {
		changed = steps[found].path
		if steps[found].key == anyLevelKey {
			changed = steps[found-1].path
		}
	}
	t.changes.record(changed.stamp())
}

// Remove takes v from under filter, and reports whether it was there.
func (t *Trie[V]) Remove(filter string, v V) bool {
	if pattern, ok := strings.CutPrefix(filter, GlobPrefix); ok {
		return t.removeGlob(pattern, v)
	}
	var buffer [usualDepth]step[V]
	steps, subtree := t.parse(buffer[:0], []byte(filter))

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.resolve(steps) < len(steps) {
		return false
	}
	values, changed := steps[len(steps)-1].values(subtree)
	if !values.Load().has(v) {
		return false
	}
	values.Store(values.Load().without(v))

	// Dropping empty nodes changes no result, so it needs no stamp.
	for i := len(steps) - 1; i > 0 && steps[i].node.isEmpty(); i-- {
		steps[i-1].node.unlink(steps[i-1].path, steps[i].node)
	}
	t.changes.record(changed.stamp())
	return true
}

// usualDepth is how many steps a writer keeps on its stack.
const usualDepth = 10

// step is one node on a filter's path from the root.
type step[V comparable] struct {
	key  levelKey
	text []byte
	path pathHash
	node *node[V] // nil until resolved
}

// values returns the set for filters that end at s, and the path to stamp when
// it changes.
func (s *step[V]) values(subtree bool) (*atomic.Pointer[valueSet[V]], pathHash) {
	if subtree {
		return &s.node.subtree, s.path
	}
	return &s.node.exact, s.path.child(endKey)
}

// parse appends the root and a step for each level of filter but a final "#",
// and reports whether there was one.
func (t *Trie[V]) parse(steps []step[V], filter []byte) (_ []step[V], subtree bool) {
	path := t.rootPath
	steps = append(steps, step[V]{path: path, node: &t.root})
	for start := 0; start <= len(filter); {
		key, end := readLevel(filter, start)
		text := filter[start:end]
		switch string(text) {
		case "#":
			return steps, true
		case "+":
			key = anyLevelKey
		}
		path = path.child(key)
		steps = append(steps, step[V]{key: key, text: text, path: path})
		start = end + 1
	}
	return steps, false
}

// resolve fills in the nodes that exist, and returns how many steps have one.
func (*Trie[V]) resolve(steps []step[V]) int {
	for i := 1; i < len(steps); i++ {
		s, parent := &steps[i], steps[i-1].node
		if s.key == anyLevelKey {
			s.node = parent.anyLevel.Load()
		} else {
			s.node = parent.literal(s.path, s.key, s.text)
		}
		if s.node == nil {
			return i
		}
	}
	return len(steps)
}
