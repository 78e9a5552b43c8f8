package trie

import "sync/atomic"

// node is one level of one or more filters; it fills one cache line. Its key and
// text never change, and only the holder of the trie's mutex stores to the rest.
type node[V comparable] struct {
	key  levelKey
	text string // only if the key is hashed

	// A literal child is in first or in others, and never moves between them.
	// Most nodes have at most one, and so need no table.
	first    atomic.Pointer[node[V]]
	others   atomic.Pointer[edgeTable[V]]
	anyLevel atomic.Pointer[node[V]] // the child "+"

	exact   atomic.Pointer[valueSet[V]] // filters that end here
	subtree atomic.Pointer[valueSet[V]] // filters that end here with "/#"
}

func (n *node[V]) is(key levelKey, text []byte) bool {
	return n.key == key && (!key.isHashed() || n.text == string(text))
}

// literal returns the child for a level, or nil. path is the child's.
func (n *node[V]) literal(path pathHash, key levelKey, text []byte) *node[V] {
	if child := n.first.Load(); child != nil && child.is(key, text) {
		return child
	}
	if table := n.others.Load(); table != nil {
		return table.find(path, key, text)
	}
	return nil
}

// link adds a child that n does not have. path is n's.
func (n *node[V]) link(path pathHash, child *node[V]) {
	switch {
	case child.key == anyLevelKey:
		n.anyLevel.Store(child)
	case n.first.Load() == nil:
		n.first.Store(child)
	default:
		n.others.Store(n.others.Load().with(path, child))
	}
}

// unlink removes one of n's children. path is n's.
func (n *node[V]) unlink(path pathHash, child *node[V]) {
	switch child {
	case n.anyLevel.Load():
		n.anyLevel.Store(nil)
	case n.first.Load():
		n.first.Store(nil)
	default:
		n.others.Store(n.others.Load().without(path, child))
	}
}

func (n *node[V]) isEmpty() bool {
	return n.first.Load() == nil && n.others.Load() == nil && n.anyLevel.Load() == nil &&
		n.exact.Load() == nil && n.subtree.Load() == nil
}
