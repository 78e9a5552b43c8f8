package trie

import "slices"

// walker matches a topic against the trie itself. Its slices are scratch space,
// good until the next walk.
type walker[V comparable] struct {
	sets   []*valueSet[V] // of the filters that matched
	merged []V

	tracing bool      // whether to fill stamps
	stamps  []stampID // of every path that the result depends on

	globs globWalker[V]
}

// walk returns the values whose filters match topic. With tracing, it also
// leaves in w.stamps what the result depends on.
func (w *walker[V]) walk(t *Trie[V], topic []byte, tracing bool) []V {
	w.sets, w.stamps, w.tracing = w.sets[:0], w.stamps[:0], tracing
	if len(topic) > 0 && topic[0] == '$' {
		// The root's wildcards do not apply.
		key, end := readLevel(topic, 0)
		path := t.rootPath.child(key)
		w.descend(t.root.literal(path, key, topic[:end]), path, topic, end+1)
	} else {
		w.descend(&t.root, t.rootPath, topic, 0)
	}
	if t.globs.newest.Load() > 0 {
		w.collectGlobs(t, topic)
	}

	if len(w.sets) == 1 && w.sets[0].holes == 0 {
		return slices.Clip(w.sets[0].values)
	}
	w.merged = w.merged[:0]
	for _, set := range w.sets {
		w.merged = set.appendTo(w.merged)
	}
	return w.merged
}

// descend collects what matches topic[start:] from n down. n is the node at
// path, or nil; start is past len(topic) once every level is used up.
func (w *walker[V]) descend(n *node[V], path pathHash, topic []byte, start int) {
	for w.dependOn(path); n != nil; w.dependOn(path) {
		w.collect(n.subtree.Load())
		if start > len(topic) {
			w.dependOn(path.child(endKey))
			w.collect(n.exact.Load())
			return
		}
		key, end := readLevel(topic, start)
		literalPath := path.child(key)

		// This is n.literal, which is too large for the compiler to inline.
		literal := n.first.Load()
		if literal == nil || !literal.is(key, topic[start:end]) {
			literal = nil
			if table := n.others.Load(); table != nil {
				literal = table.find(literalPath, key, topic[start:end])
			}
		}
		start = end + 1

		// Only a fork needs a call.
		switch anyLevel := n.anyLevel.Load(); {
		case anyLevel == nil:
			n, path = literal, literalPath
		case literal == nil:
			w.dependOn(literalPath)
			n, path = anyLevel, path.child(anyLevelKey)
		default:
			w.descend(anyLevel, path.child(anyLevelKey), topic, start)
			n, path = literal, literalPath
		}
	}
}

// collectGlobs depends only on the patterns that match. Those that come later
// are found by gainedGlob.
func (w *walker[V]) collectGlobs(t *Trie[V], topic []byte) {
	for _, n := range w.globs.walk(&t.globs, topic, 0) {
		if set := n.values.Load(); set != nil {
			w.sets = append(w.sets, set)
			w.stamps = append(w.stamps, n.stamp)
		}
	}
}

// gainedGlob reports whether a pattern that matches topic may have gained a
// value after version.
func (w *walker[V]) gainedGlob(t *Trie[V], topic []byte, version uint64) bool {
	for _, n := range w.globs.walk(&t.globs, topic, version) {
		if n.values.Load() != nil && t.changes.changedSince(version, []stampID{n.stamp}) {
			return true
		}
	}
	return false
}

func (w *walker[V]) collect(set *valueSet[V]) {
	if set != nil {
		w.sets = append(w.sets, set)
	}
}

func (w *walker[V]) dependOn(path pathHash) {
	if w.tracing {
		w.stamps = append(w.stamps, path.stamp())
	}
}
