package selector

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Elements of a pattern besides characters.
const (
	anyOne   rune = -1 - iota // _
	anyRun                    // %
	noEscape                  // equal to no character
)

// A pattern is a compiled LIKE pattern. Its literal ends are compared as bytes.
// What lies between runs as an automaton with one bit per state, all states at
// once (shift-and), so each character of a subject is read once.
type pattern struct {
	prefix, suffix []byte

	// State i means that the first i of the middle's single characters matched.
	final   int
	loops   []uint64 // the states that a % keeps alive
	letters []rune   // the middle's literal characters, sorted
	ascii   [utf8.RuneSelf]uint8
	// steps has a row of len(loops) words for each letter, after one for any
	// other character: the states from which that character leads to the next.
	steps []uint64
}

// elements resolves wildcards and escapes. An escape character that has nothing
// special after it is read as if there were none.
func elements(text []rune, escape rune) []rune {
	var out []rune
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == escape && i+1 < len(text) && (text[i+1] == '_' || text[i+1] == '%' || text[i+1] == escape):
			i++
			c = text[i]
		case c == '_':
			c = anyOne
		case c == '%':
			c = anyRun
		}
		out = append(out, c)
	}
	return out
}

func compilePattern(text []rune, escape rune) *pattern {
	all := elements(text, escape)
	start, end := 0, len(all)
	for start < end && all[start] >= 0 {
		start++
	}
	for start < end && all[end-1] >= 0 {
		end--
	}
	p := &pattern{prefix: []byte(string(all[:start])), suffix: []byte(string(all[end:]))}
	middle := all[start:end]
	for _, c := range middle {
		if c != anyRun {
			p.final++
		}
		if c >= 0 {
			p.letters = append(p.letters, c)
		}
	}
	slices.Sort(p.letters)
	p.letters = slices.Compact(p.letters)
	for i, c := range p.letters {
		if c < utf8.RuneSelf {
			p.ascii[c] = uint8(i + 1)
		}
	}
	p.link(middle)
	return p
}

func (p *pattern) link(middle []rune) {
	words := p.final/64 + 1
	p.loops = make([]uint64, words)
	p.steps = make([]uint64, (1+len(p.letters))*words)
	state := 0
	for _, c := range middle {
		word, bit := state/64, uint64(1)<<(state%64)
		if c == anyRun {
			p.loops[word] |= bit
			continue
		}
		p.steps[p.row(c)*words+word] |= bit
		state++
	}
	for i := words; i < len(p.steps); i++ {
		p.steps[i] |= p.steps[i%words] // a _ takes the letters too
	}
}

func (p *pattern) row(c rune) int {
	if i, found := slices.BinarySearch(p.letters, c); found {
		return i + 1
	}
	return 0
}

// matches takes each byte of invalid UTF-8 as a character that equals no other.
func (p *pattern) matches(subject []byte) bool {
	subject, ok := bytes.CutPrefix(subject, p.prefix)
	if ok {
		subject, ok = bytes.CutSuffix(subject, p.suffix)
	}
	if !ok || p.final == 0 {
		return ok && (len(subject) == 0 || p.loops[0] != 0)
	}
	var room [MaxPattern/64 + 1]uint64
	states := room[:len(p.loops)]
	states[0] = 1
	finalWord, finalBit := p.final/64, uint64(1)<<(p.final%64)
	for len(subject) > 0 {
		row, size := 0, 1
		if subject[0] < utf8.RuneSelf {
			row = int(p.ascii[subject[0]])
		} else if c, n := utf8.DecodeRune(subject); n > 1 {
			row, size = p.row(c), n
		}
		subject = subject[size:]
		steps := p.steps[row*len(states):]
		var carry, alive uint64
		for i, word := range states {
			moving := word & steps[i]
			states[i] = moving<<1 | carry | word&p.loops[i]
			carry = moving >> 63
			alive |= states[i]
		}
		if alive == 0 || states[finalWord]&p.loops[finalWord]&finalBit != 0 {
			break // the rest cannot change the answer
		}
	}
	return states[finalWord]&finalBit != 0
}
