package trie

import (
	"slices"
	"sync/atomic"
)

// smallSetMax is the most values for which every write copies the set.
const smallSetMax = 16

// valueSet is a snapshot of one filter's values, in order of insertion. It is
// never empty. Each write publishes a new one, so a reader can hand out values
// without copying them.
type valueSet[V comparable] struct {
	values []V
	crowd  *crowd[V] // nil for a small set
	holes  int       // how many of values were removed when the snapshot was made
	single [1]V      // backs values in a set of one, which saves a cache miss
}

// crowd makes writes to a large set O(1). The snapshots that share it also share
// one array of values, which is only ever appended to.
type crowd[V comparable] struct {
	removed []atomic.Bool // parallel to the array of values
	index   map[V]int     // where each live value is; writers only
}

// newValueSet takes ownership of values. It returns nil if there are none.
func newValueSet[V comparable](values []V) *valueSet[V] {
	if len(values) == 0 {
		return nil
	}
	s := &valueSet[V]{values: values}
	if len(values) == 1 {
		s.single[0] = values[0]
		s.values = s.single[:]
	} else if len(values) > smallSetMax {
		s.crowd = &crowd[V]{removed: make([]atomic.Bool, cap(values)), index: make(map[V]int, len(values))}
		for i, v := range values {
			s.crowd.index[v] = i
		}
	}
	return s
}

// appendTo appends the values that have not been removed.
func (s *valueSet[V]) appendTo(dst []V) []V {
	if s.holes == 0 {
		return append(dst, s.values...)
	}
	for i, v := range s.values {
		if !s.crowd.removed[i].Load() {
			dst = append(dst, v)
		}
	}
	return dst
}

// The methods below are for writers, on the newest snapshot.

// has reports whether v is in s, which may be nil.
func (s *valueSet[V]) has(v V) bool {
	if s == nil {
		return false
	}
	if s.crowd == nil {
		return slices.Contains(s.values, v)
	}
	_, ok := s.crowd.index[v]
	return ok
}

// with returns the snapshot that follows adding v, which is not in s. s may be nil.
func (s *valueSet[V]) with(v V) *valueSet[V] {
	switch {
	case s == nil:
		return newValueSet([]V{v})
	case s.crowd == nil:
		return newValueSet(append(s.copyValues(len(s.values)+1), v))
	case len(s.values) == cap(s.values):
		return newValueSet(append(s.copyValues(2*len(s.crowd.index)), v))
	default:
		s.crowd.index[v] = len(s.values)
		return &valueSet[V]{values: append(s.values, v), crowd: s.crowd, holes: s.holes}
	}
}

// without returns the snapshot that follows removing v, which is in s.
func (s *valueSet[V]) without(v V) *valueSet[V] {
	if s.crowd == nil {
		i := slices.Index(s.values, v)
		return newValueSet(slices.Concat(s.values[:i], s.values[i+1:]))
	}
	s.crowd.removed[s.crowd.index[v]].Store(true)
	delete(s.crowd.index, v)
	next := &valueSet[V]{values: s.values, crowd: s.crowd, holes: s.holes + 1}
	if live := len(s.crowd.index); next.holes > live {
		return newValueSet(next.copyValues(2 * live))
	}
	return next
}

func (s *valueSet[V]) copyValues(capacity int) []V {
	return s.appendTo(make([]V, 0, capacity))
}
