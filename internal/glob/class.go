package glob

import (
	"cmp"
	"slices"
	"unicode"
)

// Range is the characters from Low to High, both included.
type Range struct{ Low, High rune }

// Class is a set of characters. Its ranges ascend and do not touch, so equal
// sets are equal slices. It must not be modified.
type Class []Range

var anyCharacter = Class{{0, unicode.MaxRune}}

// Has reports whether char is in c.
func (c Class) Has(char rune) bool {
	for _, r := range c {
		if char <= r.High {
			return char >= r.Low
		}
	}
	return false
}

// Compare orders classes by their lowest characters.
func (c Class) Compare(other Class) int { return slices.CompareFunc(c, other, compareRanges) }

func compareRanges(a, b Range) int {
	return cmp.Or(cmp.Compare(a.Low, b.Low), cmp.Compare(a.High, b.High))
}

// union reorders ranges.
func union(ranges []Range) Class {
	slices.SortFunc(ranges, compareRanges)
	var c Class
	for _, r := range ranges {
		if last := len(c) - 1; last >= 0 && r.Low <= c[last].High+1 {
			c[last].High = max(c[last].High, r.High)
		} else {
			c = append(c, r)
		}
	}
	return c
}

// complement needs a class without U+0000, which no pattern can name.
func (c Class) complement() Class {
	others := make(Class, 0, len(c)+1)
	var next rune
	for _, r := range c {
		others = append(others, Range{next, r.Low - 1})
		next = r.High + 1
	}
	if next <= unicode.MaxRune {
		others = append(others, Range{next, unicode.MaxRune})
	}
	return others
}
