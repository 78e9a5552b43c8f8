package access

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

// A set of policies is the words of a bitmap that are not zero, in order.
type set []word

type word struct {
	base int // the policy of the lowest bit
	bits uint64
}

// with takes policies in rising order.
func (s set) with(policy int) set {
	if base := policy &^ 63; len(s) == 0 || s[len(s)-1].base != base {
		s = append(s, word{base: base})
	}
	s[len(s)-1].bits |= 1 << (policy & 63)
	return s
}

// union shares a single set instead of copying it.
func union(sets []set) set {
	if len(sets) == 1 {
		return sets[0]
	}
	words := slices.Concat(sets...)
	slices.SortFunc(words, func(a, b word) int { return cmp.Compare(a.base, b.base) })
	merged := words[:0]
	for _, w := range words {
		if last := len(merged) - 1; last >= 0 && merged[last].base == w.base {
			merged[last].bits |= w.bits
		} else {
			merged = append(merged, w)
		}
	}
	return slices.Clone(merged)
}

// bitsAt returns the word that starts at base.
func (s set) bitsAt(base int) uint64 {
	for len(s) > 0 {
		switch middle := len(s) / 2; {
		case s[middle].base == base:
			return s[middle].bits
		case s[middle].base < base:
			s = s[middle+1:]
		default:
			s = s[:middle]
		}
	}
	return 0
}

// shared yields, in order, the policies that are in both sets.
func (s set) shared(other set) iter.Seq[int] {
	return func(yield func(int) bool) {
		short, long := s, other
		if len(short) > len(long) {
			short, long = long, short
		}
		for _, w := range short {
			for both := w.bits & long.bitsAt(w.base); both != 0; both &= both - 1 {
				if !yield(w.base + bits.TrailingZeros64(both)) {
					return
				}
			}
		}
	}
}
