package trie

// count returns the number of pairs, by visiting every node.
func (t *Trie[V]) count() int { return t.root.count() + t.globs.count() }

func (s *valueSet[V]) count() int {
	if s == nil {
		return 0
	}
	return len(s.values) - s.holes
}

func (n *node[V]) count() int {
	if n == nil {
		return 0
	}
	total := n.exact.Load().count() + n.subtree.Load().count() + n.first.Load().count() + n.anyLevel.Load().count()
	if table := n.others.Load(); table != nil {
		for i := range table.groups {
			for slot := range groupSlots {
				total += table.groups[i].children[slot].Load().count()
			}
		}
	}
	return total
}

func (n *globNode[V]) count() int {
	if n == nil {
		return 0
	}
	total := n.values.Load().count() + n.first.Load().count() + n.star.Load().count() + n.classes.Load().count()
	if others := n.others.Load(); others != nil {
		for _, child := range others.children {
			total += child.count()
		}
	}
	return total
}

func (t *classTree[V]) count() int {
	if t == nil {
		return 0
	}
	return t.child.count() + t.left.count() + t.right.count()
}
