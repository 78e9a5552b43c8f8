package trie

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/rotamq/rota/internal/glob"
)

type byteSet [4]uint64

func (s *byteSet) has(b byte) bool { return s[b/64]>>(b%64)&1 != 0 }
func (s *byteSet) add(b byte)      { s[b/64] |= 1 << (b % 64) }
func (s *byteSet) remove(b byte)   { s[b/64] &^= 1 << (b % 64) }

func (s *byteSet) addAll(other *byteSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// rank returns how many members are less than b.
func (s *byteSet) rank(b byte) int {
	count := bits.OnesCount64(s[b/64] & (1<<(b%64) - 1))
	for _, word := range s[:b/64] {
		count += bits.OnesCount64(word)
	}
	return count
}

// byteEdges is an immutable set of a glob node's literal children; nil is empty.
type byteEdges[V comparable] struct {
	labels   byteSet
	children []*globNode[V] // in order of label
}

func (e *byteEdges[V]) find(label byte) *globNode[V] {
	if e == nil || !e.labels.has(label) {
		return nil
	}
	return e.children[e.labels.rank(label)]
}

func (e *byteEdges[V]) with(child *globNode[V]) *byteEdges[V] {
	var next byteEdges[V]
	if e != nil {
		next = *e
	}
	i := next.labels.rank(child.label)
	next.labels.add(child.label)
	next.children = slices.Concat(next.children[:i], []*globNode[V]{child}, next.children[i:])
	return &next
}

func (e *byteEdges[V]) without(child *globNode[V]) *byteEdges[V] {
	if len(e.children) == 1 {
		return nil
	}
	next, i := *e, e.labels.rank(child.label)
	next.labels.remove(child.label)
	next.children = slices.Concat(e.children[:i], e.children[i+1:])
	return &next
}

// classTree is an immutable treap of a glob node's children by class; nil is
// empty. Each subtree knows which characters its classes may hold, so a search
// passes over those that cannot hold the one it has.
type classTree[V comparable] struct {
	class       glob.Class
	child       *globNode[V]
	left, right *classTree[V]
	priority    uint32 // random, and no less than any below

	ascii     [2]uint64 // the subtree's ASCII characters
	low, high rune      // bounds of its others
}

func (t *classTree[V]) mayHave(char rune) bool {
	if char < utf8.RuneSelf {
		return t.ascii[char>>6&1]>>(char&63)&1 != 0
	}
	return t.low <= char && char <= t.high
}

// over returns a copy of t's root with other subtrees.
func (t *classTree[V]) over(left, right *classTree[V]) *classTree[V] {
	next := &classTree[V]{class: t.class, child: t.child, left: left, right: right, priority: t.priority, low: unicode.MaxRune}
	for _, r := range t.class {
		for char := r.Low; char <= min(r.High, unicode.MaxASCII); char++ {
			next.ascii[char/64] |= 1 << (char % 64)
		}
		if r.High > unicode.MaxASCII {
			next.low, next.high = min(next.low, r.Low), r.High
		}
	}
	for _, sub := range []*classTree[V]{left, right} {
		if sub != nil {
			next.ascii[0] |= sub.ascii[0]
			next.ascii[1] |= sub.ascii[1]
			next.low, next.high = min(next.low, sub.low), max(next.high, sub.high)
		}
	}
	return next
}

// find returns the child for exactly this class, or nil.
func (t *classTree[V]) find(class glob.Class) *globNode[V] {
	for t != nil {
		switch order := class.Compare(t.class); {
		case order < 0:
			t = t.left
		case order > 0:
			t = t.right
		default:
			return t.child
		}
	}
	return nil
}

func (t *classTree[V]) with(class glob.Class, child *globNode[V]) *classTree[V] {
	leaf := classTree[V]{class: class, child: child, priority: rand.Uint32()}
	before, after := t.split(class)
	return before.join(leaf.over(nil, nil)).join(after)
}

func (t *classTree[V]) without(class glob.Class) *classTree[V] {
	before, after := t.split(class)
	return before.join(after)
}

// split returns the trees of the classes on either side of class.
func (t *classTree[V]) split(class glob.Class) (before, after *classTree[V]) {
	if t == nil {
		return nil, nil
	}
	switch order := class.Compare(t.class); {
	case order < 0:
		before, after = t.left.split(class)
		return before, t.over(after, t.right)
	case order > 0:
		before, after = t.right.split(class)
		return t.over(t.left, before), after
	default:
		return t.left, t.right
	}
}

// join needs every class of t to come before those of after.
func (t *classTree[V]) join(after *classTree[V]) *classTree[V] {
	switch {
	case t == nil:
		return after
	case after == nil:
		return t
	case t.priority >= after.priority:
		return t.over(t.left, t.right.join(after))
	default:
		return after.over(t.join(after.left), after.right)
	}
}
