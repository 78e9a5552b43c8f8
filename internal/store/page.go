package store

import (
	"math/bits"
	"slices"
)

// page is a stretch of a queue's IDs. Only this summary is sure to be in memory.
// Acks leave the summary of an open page too wide, until tighten.
type page struct {
	first, last     uint64 // bounds of the IDs
	soonest, latest int64  // bounds of the deadlines at which the store expires; 0 if there are none
	lapses          int64  // the soonest deadline with MarkNotify, or 0
	blob            uint64 // holds the current words, or 0
	body            *pageBody
	count           int32
	lasting         bool  // may have messages that the store never expires
	marks           uint8 // that its messages may have
}

// pageBody is packed words, then unpacked ones. A page that is only appended
// to unpacks just its last word, and so costs a few bytes per sparse ID.
type pageBody struct {
	packed     []byte
	packedLast wordOrigin
	packedLen  int32
	hint       int32 // where find last hit
	words      []word
	marks      []wordMarks // beside words, up to the last marked one: most pages pay nothing
	open       bool        // all words are unpacked
	touched    bool        // since the last checkpoint
}

func (b *pageBody) len() int { return int(b.packedLen) + len(b.words) }

// fold packs the unpacked words.
func (b *pageBody) fold() {
	var n int
	b.packed, b.packedLast, n = b.appendWords(b.packed)
	b.packedLen += int32(n)
	b.words, b.marks, b.open = b.words[:0], b.marks[:0], false
}

func (b *pageBody) appendTo(dst []byte) []byte {
	dst, _, _ = b.appendWords(append(dst, b.packed...))
	return dst
}

func (b *pageBody) marksAt(i int) wordMarks {
	if i < len(b.marks) {
		return b.marks[i]
	}
	return wordMarks{}
}

// lastMarks gives the last word's marks, to be changed.
func (b *pageBody) lastMarks() *wordMarks {
	if have := len(b.marks); have < len(b.words) {
		b.marks = slices.Grow(b.marks, cap(b.words)-have)[:len(b.words)]
		clear(b.marks[have:])
	}
	return &b.marks[len(b.words)-1]
}

func (b *pageBody) push(w word, m wordMarks) {
	if b.words = append(b.words, w); m != (wordMarks{}) {
		*b.lastMarks() = m
	}
}

// squeeze drops the empty words.
func (b *pageBody) squeeze() {
	kept := b.marks[:0]
	for i, m := range b.marks {
		if b.words[i].bits != 0 {
			kept = append(kept, m)
		}
	}
	b.marks = kept
	b.words = slices.DeleteFunc(b.words, func(w word) bool { return w.bits == 0 })
}

// find gives the last unpacked word that starts at or before id, or -1.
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

// words visits the words of a page that is in memory, from about id on, without
// unpacking it. Some may be empty.
func (p *page) words(id uint64, visit func(word, wordMarks) bool) {
	b := p.body
	for packed := scanWords(b.packed, p.first); packed.next(); {
		if !visit(packed.word, packed.marks) {
			return
		}
	}
	for i := max(b.find(id), 0); i < len(b.words); i++ {
		if !visit(b.words[i], b.marksAt(i)) {
			return
		}
	}
}

// note widens the summary for a message.
func (p *page) note(deadline int64, marks uint8) {
	p.marks |= marks
	switch {
	case marks&MarkNotify != 0:
		p.lasting, p.lapses = true, earlier(p.lapses, deadline)
	case deadline == 0:
		p.lasting = true
	default:
		p.soonest, p.latest = earlier(p.soonest, deadline), max(p.latest, deadline)
	}
}

func (p *page) noteWord(w word, m wordMarks) {
	if w.bits&m.movable != 0 {
		p.marks |= MarkMovable
	}
	if w.bits&m.notify != 0 {
		p.note(w.deadline, MarkNotify)
	}
	if w.bits&^m.notify != 0 {
		p.note(w.deadline, 0)
	}
}

// firstDeadline is the soonest of either kind, or 0.
func (p *page) firstDeadline() int64 { return earlier(p.soonest, p.lapses) }

// tighten makes the summary exact, apart from last. It comes before a page is
// packed or saved, so nothing needs the disk to learn a page's marks or age.
func (p *page) tighten() {
	b := p.body
	if b == nil || !b.open || p.blob != 0 || p.count == 0 {
		return
	}
	b.squeeze()
	w := &b.words[0]
	gone := w.lowest() - w.base
	w.base, w.bits = w.base+gone, w.bits>>gone
	if len(b.marks) > 0 {
		b.marks[0] = wordMarks{b.marks[0].notify >> gone, b.marks[0].movable >> gone}
	}
	*p = page{first: w.base, last: p.last, body: b, count: p.count}
	b.packedLast = wordOrigin{base: p.first}
	for i, w := range b.words {
		p.noteWord(w, b.marksAt(i))
	}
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
	body := &pageBody{packed: slices.Clone(packed), packedLast: wordOrigin{base: p.first}}
	count, floor := 0, p.first
	words := scanWords(body.packed, p.first)
	for words.next() {
		top := words.base + uint64(bits.Len64(words.bits)) - 1
		if words.bits == 0 || words.base < floor || top < words.base || top > p.last {
			return false
		}
		count, floor = count+words.count(), top+1
		body.packedLast = wordOrigin{words.base, words.deadline}
		body.packedLen++
	}
	if words.bad || count != int(p.count) {
		return false
	}
	p.body = body
	return true
}
