package trie

// walker matches a topic against the trie itself. Its slices are scratch space,
// good until the next walk.
type walker[V comparable] struct {
	sets   []*valueSet[V] // of the filters that matched
	stamps []stampID      // of every path that the result depends on
	merged []V
}

// walk returns the values whose filters match topic.
func (w *walker[V]) walk(t *Trie[V], topic []byte) []V {
	w.sets, w.stamps = w.sets[:0], w.stamps[:0]
	if len(topic) > 0 && topic[0] == '$' {
		// The root's wildcards do not apply.
		key, end := readLevel(topic, 0)
		path := t.rootPath.child(key)
		w.descend(t.root.literal(path, key, topic[:end]), path, topic, end+1)
	} else {
		w.descend(&t.root, t.rootPath, topic, 0)
	}

	if len(w.sets) == 1 && w.sets[0].holes == 0 {
		values := w.sets[0].values
		return values[:len(values):len(values)]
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
	for {
		w.stamps = append(w.stamps, path.stamp())
		if n == nil {
			return
		}
		if set := n.subtree.Load(); set != nil {
			w.sets = append(w.sets, set)
		}
		if start > len(topic) {
			w.stamps = append(w.stamps, path.child(endKey).stamp())
			if set := n.exact.Load(); set != nil {
				w.sets = append(w.sets, set)
			}
			return
		}
		key, end := readLevel(topic, start)
		if child := n.anyLevel.Load(); child != nil {
			w.descend(child, path.child(anyLevelKey), topic, end+1)
		}
		path = path.child(key)
		n, start = n.literal(path, key, topic[start:end]), end+1
	}
}
