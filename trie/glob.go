package trie

import (
	"sync/atomic"

	"github.com/rotamq/rota/internal/glob"
)

// GlobPrefix starts a filter whose rest is a glob pattern.
const GlobPrefix = glob.FilterPrefix

// CheckGlob returns an error that names the cause and its position if pattern,
// given without [GlobPrefix], is malformed.
func CheckGlob(pattern string) error {
	_, err := glob.Parse(pattern)
	return err
}

// globNode is the state after one literal byte, class or star of one or more
// patterns. Only the holder of the trie's mutex stores to it.
type globNode[V comparable] struct {
	label byte    // the byte that leads here, if one does
	stamp stampID // of changes to values

	// newest is the version that last inserted a pattern here or further on.
	newest atomic.Uint64

	// As in node, a literal child never moves between first and others.
	first   atomic.Pointer[globNode[V]]
	others  atomic.Pointer[byteEdges[V]]
	classes atomic.Pointer[classTree[V]] // "?" is a class too
	star    atomic.Pointer[globNode[V]]

	values atomic.Pointer[valueSet[V]] // patterns that end here
}

// globEdge leads from a node to a child.
type globEdge struct {
	kind  glob.Kind
	label byte
	class glob.Class
}

func (n *globNode[V]) literal(label byte) *globNode[V] {
	if child := n.first.Load(); child != nil && child.label == label {
		return child
	}
	return n.others.Load().find(label)
}

func (n *globNode[V]) child(e globEdge) *globNode[V] {
	switch e.kind {
	case glob.Star:
		return n.star.Load()
	case glob.One:
		return n.classes.Load().find(e.class)
	default:
		return n.literal(e.label)
	}
}

// link adds a child that n does not have.
func (n *globNode[V]) link(e globEdge, child *globNode[V]) {
	switch {
	case e.kind == glob.Star:
		n.star.Store(child)
	case e.kind == glob.One:
		n.classes.Store(n.classes.Load().with(e.class, child))
	case n.first.Load() == nil:
		n.first.Store(child)
	default:
		n.others.Store(n.others.Load().with(child))
	}
}

// unlink removes one of n's children.
func (n *globNode[V]) unlink(e globEdge, child *globNode[V]) {
	switch {
	case e.kind == glob.Star:
		n.star.Store(nil)
	case e.kind == glob.One:
		n.classes.Store(n.classes.Load().without(e.class))
	case n.first.Load() == child:
		n.first.Store(nil)
	default:
		n.others.Store(n.others.Load().without(child))
	}
}

func (n *globNode[V]) isLeaf() bool {
	return n.first.Load() == nil && n.others.Load() == nil && n.classes.Load() == nil && n.star.Load() == nil
}

// globEdges returns the path of a pattern from the root, or nil if it is malformed.
func globEdges(pattern string) []globEdge {
	tokens, err := glob.Parse(pattern)
	if err != nil {
		return nil
	}
	edges := make([]globEdge, 0, len(pattern))
	for _, t := range tokens {
		if t.Kind != glob.Literal {
			edges = append(edges, globEdge{kind: t.Kind, class: t.Class})
		}
		for _, label := range []byte(t.Text) {
			edges = append(edges, globEdge{kind: glob.Literal, label: label})
		}
	}
	return edges
}

// resolveGlob returns the root and the nodes that exist along edges.
func (t *Trie[V]) resolveGlob(edges []globEdge) []*globNode[V] {
	nodes := append(make([]*globNode[V], 0, len(edges)+1), &t.globs)
	for i, e := range edges {
		child := nodes[i].child(e)
		if child == nil {
			break
		}
		nodes = append(nodes, child)
	}
	return nodes
}

func (t *Trie[V]) insertGlob(pattern string, v V) {
	edges := globEdges(pattern)
	if edges == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	version := t.changes.next()
	nodes := t.resolveGlob(edges)
	for i := len(nodes) - 1; i < len(edges); i++ {
		child := &globNode[V]{label: edges[i].label, stamp: t.rootPath.child(levelKey(version)).stamp()}
		nodes[i].link(edges[i], child)
		nodes = append(nodes, child)
	}
	end := nodes[len(edges)]
	if end.values.Load().has(v) {
		return
	}
	end.values.Store(end.values.Load().with(v))
	for _, n := range nodes {
		n.newest.Store(version)
	}
	t.changes.record(end.stamp)
}

func (t *Trie[V]) removeGlob(pattern string, v V) bool {
	edges := globEdges(pattern) // if nil, the path ends at the root, which has no values
	t.mu.Lock()
	defer t.mu.Unlock()
	nodes := t.resolveGlob(edges)
	end := nodes[len(nodes)-1]
	if len(nodes) <= len(edges) || !end.values.Load().has(v) {
		return false
	}
	end.values.Store(end.values.Load().without(v))
	for i := len(edges); i > 0 && nodes[i].isLeaf() && nodes[i].values.Load() == nil; i-- {
		nodes[i-1].unlink(edges[i-1], nodes[i])
	}
	if t.globs.isLeaf() {
		t.globs.newest.Store(0) // walks skip the globs again
	}
	t.changes.record(end.stamp)
	return true
}
