package store

import (
	"encoding/binary"
	"math/bits"
)

// Marks of a message, which the index keeps beside its deadline.
const (
	// MarkNotify leaves a message's expiry to the caller: see Feed.Lapsed.
	MarkNotify uint8 = 1 << iota
	// MarkMovable means nothing to the store, but a Scan can select by it.
	MarkMovable

	knownMarks = MarkNotify | MarkMovable
)

// word is the set of IDs base+i for each bit i, all with one deadline. In a
// page, every ID of a word is below the next word's base.
type word struct {
	base, bits uint64
	deadline   int64 // 0 = never
}

// wordMarks has a bit for each ID of a word, so that mixed marks take no more
// words. Only the bits that the word still has count.
type wordMarks struct{ notify, movable uint64 }

// marked gives the bits of IDs that have one of the marks.
func (m wordMarks) marked(marks uint8) (some uint64) {
	if marks&MarkNotify != 0 {
		some = m.notify
	}
	if marks&MarkMovable != 0 {
		some |= m.movable
	}
	return some
}

func (m *wordMarks) mark(bit uint64, marks uint8) {
	if marks&MarkNotify != 0 {
		m.notify |= bit
	}
	if marks&MarkMovable != 0 {
		m.movable |= bit
	}
}

// lowest needs a word that is not empty.
func (w word) lowest() uint64 { return w.base + uint64(bits.TrailingZeros64(w.bits)) }

func (w word) count() int { return bits.OnesCount64(w.bits) }

// above keeps the bits of IDs greater than id.
func (w word) above(id uint64) uint64 {
	if id < w.base {
		return w.bits
	}
	return w.bits & (^uint64(1) << (id - w.base))
}

const (
	wordHasBits     = 1 // otherwise the bits are 1
	wordHasDeadline = 2 // otherwise it is the previous word's
	wordHasMarks    = 4
	wordFlagBits    = 3
)

// wordOrigin is what a packed word counts from: the one before, or the page's first ID.
type wordOrigin struct {
	base     uint64
	deadline int64
}

// appendWords packs the non-empty unpacked words after the packed ones, and returns the last.
func (b *pageBody) appendWords(dst []byte) ([]byte, wordOrigin, int) {
	previous, n := b.packedLast, 0
	for i, w := range b.words {
		if w.bits == 0 {
			continue
		}
		lead := (w.base - previous.base) << wordFlagBits
		if w.bits != 1 {
			lead |= wordHasBits
		}
		if w.deadline != previous.deadline {
			lead |= wordHasDeadline
		}
		m := b.marksAt(i)
		if m.marked(knownMarks)&w.bits != 0 {
			lead |= wordHasMarks
		}
		dst = binary.AppendUvarint(dst, lead)
		if w.bits != 1 {
			dst = binary.AppendUvarint(dst, w.bits)
		}
		if w.deadline != previous.deadline {
			dst = binary.AppendVarint(dst, w.deadline-previous.deadline)
		}
		if lead&wordHasMarks != 0 {
			dst = binary.AppendUvarint(binary.AppendUvarint(dst, m.notify&w.bits), m.movable&w.bits)
		}
		previous = wordOrigin{w.base, w.deadline}
		n++
	}
	return dst, previous, n
}

// wordScanner unpacks words.
type wordScanner struct {
	decoder
	word
	marks wordMarks
}

func scanWords(packed []byte, first uint64) wordScanner {
	return wordScanner{decoder: decoder{data: packed}, word: word{base: first}}
}

func (s *wordScanner) next() bool {
	if !s.more() {
		return false
	}
	lead := s.number()
	s.base += lead >> wordFlagBits
	s.bits, s.marks = 1, wordMarks{}
	if lead&wordHasBits != 0 {
		s.bits = s.number()
	}
	if lead&wordHasDeadline != 0 {
		s.deadline += s.signed()
	}
	if lead&wordHasMarks != 0 {
		s.marks = wordMarks{s.number(), s.number()}
	}
	return !s.bad
}
