package trie

import "sync/atomic"

const (
	groupSlots = 7
	groupLoad  = 6                  // slots in use per group, on average, before a rebuild
	slotMarks  = 0x0080808080808080 // the high bit of each slot's tag

	// overflowed, in the spare byte of a group's tags, says that a child was
	// placed further on because the group was full.
	overflowed = 1 << 56
)

// edgeGroup fills one cache line. A slot's tag is zero while the slot is free.
type edgeGroup[V comparable] struct {
	tags     atomic.Uint64
	children [groupSlots]atomic.Pointer[node[V]]
}

// edgeTable is an open-addressed set of one node's literal children. A child
// never moves within a table, so a reader cannot miss it; resizing builds a new
// table and leaves the old one intact for the readers still in it.
//
// Some group is always free of the overflowed mark, so every search ends.
type edgeTable[V comparable] struct {
	groups []edgeGroup[V] // the length is a power of two

	// Writers only.
	live int
	used int // live, plus removals that left an overflowed mark behind
}

func (t *edgeTable[V]) group(i pathHash) *edgeGroup[V] {
	return &t.groups[i&pathHash(len(t.groups)-1)]
}

// find returns the child for a level, or nil. path is the child's.
func (t *edgeTable[V]) find(path pathHash, key levelKey, text []byte) *node[V] {
	for i := path; ; i++ {
		g := t.group(i)
		tags := g.tags.Load()
		for marks := findBytes(tags, path.tag()) & slotMarks; marks != 0; marks &= marks - 1 {
			if child := g.children[firstByte(marks)].Load(); child != nil && child.is(key, text) {
				return child
			}
		}
		if tags&overflowed == 0 {
			return nil
		}
	}
}

// with adds a child and returns the table to use from now on. t may be nil.
func (t *edgeTable[V]) with(parent pathHash, child *node[V]) *edgeTable[V] {
	if t == nil {
		t = &edgeTable[V]{groups: make([]edgeGroup[V], 1)}
	} else if t.used >= groupLoad*len(t.groups) {
		t = t.rebuilt(parent)
	}
	t.place(parent.child(child.key), child)
	return t
}

// without removes one of t's children and returns the table to use from now
// on, which is nil if none is left.
func (t *edgeTable[V]) without(parent pathHash, child *node[V]) *edgeTable[V] {
	t.vacate(parent.child(child.key), child)
	switch {
	case t.live == 0:
		return nil
	case t.live < len(t.groups):
		return t.rebuilt(parent)
	default:
		return t
	}
}

func (t *edgeTable[V]) place(path pathHash, child *node[V]) {
	t.live++
	t.used++
	for i := path; ; i++ {
		g := t.group(i)
		tags := g.tags.Load()
		if free := ^tags & slotMarks; free != 0 {
			slot := firstByte(free)
			g.children[slot].Store(child)
			g.tags.Store(tags | uint64(path.tag())<<(8*slot))
			return
		}
		g.tags.Store(tags | overflowed)
	}
}

func (t *edgeTable[V]) vacate(path pathHash, child *node[V]) {
	t.live--
	for i := path; ; i++ {
		g := t.group(i)
		for slot := range g.children {
			if g.children[slot].Load() != child {
				continue
			}
			tags := g.tags.Load()
			g.tags.Store(tags &^ (0xff << (8 * slot)))
			g.children[slot].Store(nil)
			if tags&overflowed == 0 {
				t.used--
			}
			return
		}
	}
}

// rebuilt returns a copy of t with room for half as many children again.
func (t *edgeTable[V]) rebuilt(parent pathHash) *edgeTable[V] {
	size := 1
	for size*groupLoad < t.live+t.live/2 {
		size *= 2
	}
	fresh := &edgeTable[V]{groups: make([]edgeGroup[V], size)}
	for i := range t.groups {
		for slot := range groupSlots {
			if child := t.groups[i].children[slot].Load(); child != nil {
				fresh.place(parent.child(child.key), child)
			}
		}
	}
	return fresh
}
