package store

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// word is the set of IDs base+i for each bit i, all with one deadline. In a
// page, every ID of a word is below the next word's base.
type word struct {
	base, bits uint64
	deadline   int64 // 0 = never
}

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
)

// appendWords packs the non-empty words after previous, and returns the last.
func appendWords(dst []byte, previous word, words []word) ([]byte, word, int) {
	n := 0
	for _, w := range words {
		if w.bits == 0 {
			continue
		}
		lead := (w.base - previous.base) << 2
		if w.bits != 1 {
			lead |= wordHasBits
		}
		if w.deadline != previous.deadline {
			lead |= wordHasDeadline
		}
		dst = binary.AppendUvarint(dst, lead)
		if w.bits != 1 {
			dst = binary.AppendUvarint(dst, w.bits)
		}
		if w.deadline != previous.deadline {
			dst = binary.AppendVarint(dst, w.deadline-previous.deadline)
		}
		previous = w
		n++
	}
	return dst, previous, n
}

// wordScanner unpacks words.
type wordScanner struct {
	decoder
	word
}

func scanWords(packed []byte, first uint64) wordScanner {
	return wordScanner{decoder{data: packed}, word{base: first}}
}

func (s *wordScanner) next() bool {
	if !s.more() {
		return false
	}
	lead := s.number()
	s.base += lead >> 2
	s.bits = 1
	if lead&wordHasBits != 0 {
		s.bits = s.number()
	}
	if lead&wordHasDeadline != 0 {
		s.deadline += s.signed()
	}
	return !s.bad
}

// page is a stretch of a queue's IDs. Only this summary is sure to be in memory.
type page struct {
	first, last     uint64 // bounds of the IDs
	soonest, latest int64  // bounds of the deadlines; 0 if there are none
	blob            uint64 // holds the current words, or 0
	body            *pageBody
	count           int32
	lasting         bool // may have messages without a deadline
}

// pageBody is packed words, then unpacked ones. A page that is only appended
// to unpacks just its last word, and so costs a few bytes per sparse ID.
type pageBody struct {
	packed     []byte
	packedLast word // the last packed word, or just the page's first ID
	packedLen  int32
	hint       int32 // where find last hit
	words      []word
	open       bool // all words are unpacked
	touched    bool // since the last checkpoint
}

func (b *pageBody) len() int { return int(b.packedLen) + len(b.words) }

// fold packs the unpacked words.
func (b *pageBody) fold() {
	var n int
	b.packed, b.packedLast, n = appendWords(b.packed, b.packedLast, b.words)
	b.packedLen += int32(n)
	b.words, b.open = b.words[:0], false
}

func (b *pageBody) appendTo(dst []byte) []byte {
	dst, _, _ = appendWords(append(dst, b.packed...), b.packedLast, b.words)
	return dst
}

func (b *pageBody) squeeze() {
	b.words = slices.DeleteFunc(b.words, func(w word) bool { return w.bits == 0 })
}

// find gives the last word of an open body that starts at or before id, or -1.
func (b *pageBody) find(id uint64) int {
	words := b.words
	if len(words) == 0 || id < words[0].base {
		return -1
	}
	covers := func(i uint64) bool {
		n := uint64(len(words))
		return i < n && words[i].base <= id && (i+1 == n || id < words[i+1].base)
	}
	if dense := (id - words[0].base) / 64; covers(dense) {
		return int(dense)
	}
	if covers(uint64(b.hint)) {
		return int(b.hint)
	}
	low, high := 0, len(words)
	for high-low > 1 {
		if mid := (low + high) / 2; words[mid].base <= id {
			low = mid
		} else {
			high = mid
		}
	}
	b.hint = int32(low)
	return low
}

func (p *page) noteDeadline(deadline int64) {
	if deadline == 0 {
		p.lasting = true
		return
	}
	p.soonest, p.latest = earlier(p.soonest, deadline), max(p.latest, deadline)
}

// earlier is min for times where 0 means never.
func earlier(a, b int64) int64 {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

// install gives the page its packed words, if they agree with the summary.
func (p *page) install(packed []byte) bool {
	body := &pageBody{packed: slices.Clone(packed), packedLast: word{base: p.first}}
	count, floor := 0, p.first
	words := scanWords(body.packed, p.first)
	for words.next() {
		top := words.base + uint64(bits.Len64(words.bits)) - 1
		if words.bits == 0 || words.base < floor || top < words.base || top > p.last {
			return false
		}
		count, floor = count+words.count(), top+1
		body.packedLast = words.word
		body.packedLen++
	}
	if words.bad || count != int(p.count) {
		return false
	}
	p.body = body
	return true
}
