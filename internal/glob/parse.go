package glob

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Limits of a pattern.
const (
	MaxBytes      = 1024
	MaxClassItems = 128 // characters and ranges between one pair of brackets
	MaxWidth      = 64  // places that can fit a topic at once; matching costs that much for each character
)

// Parse reads a pattern, given without [FilterPrefix]. An error names the cause
// and its position, in characters from 1.
func Parse(pattern string) (Pattern, error) {
	switch {
	case pattern == "":
		return nil, errors.New("malformed glob: the pattern is empty")
	case len(pattern) > MaxBytes:
		return nil, fmt.Errorf("malformed glob: the pattern has %d bytes, and the limit is %d", len(pattern), MaxBytes)
	}
	p := parser{pattern: pattern, rest: pattern}
	for p.rest != "" {
		if err := p.token(); err != nil {
			return nil, err
		}
	}
	p.endLiteral()
	if width := p.tokens.width(); width > MaxWidth {
		return nil, fmt.Errorf("glob too costly: its stars and what repeats after them can fit a topic in %d places at once, and the limit is %d", width, MaxWidth)
	}
	return p.tokens, nil
}

type parser struct {
	pattern string
	rest    string // the unread end of pattern
	tokens  Pattern
	literal []byte // read, but not yet in tokens
}

// errorAt reports a fault that starts where rest was unread.
func (p *parser) errorAt(rest, format string, args ...any) error {
	position := utf8.RuneCountInString(p.pattern[:len(p.pattern)-len(rest)]) + 1
	return fmt.Errorf("malformed glob at character %d: %s", position, fmt.Sprintf(format, args...))
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) endLiteral() {
	if len(p.literal) > 0 {
		p.tokens = append(p.tokens, Token{Kind: Literal, Text: string(p.literal)})
		p.literal = p.literal[:0]
	}
}

func (p *parser) addWildcard(t Token) {
	p.endLiteral()
	p.tokens = append(p.tokens, t)
}

func (p *parser) token() error {
	switch p.rest[0] {
	case '*':
		p.rest = strings.TrimLeft(p.rest, "*")
		p.addWildcard(Token{Kind: Star})
	case '?':
		p.take("?")
		p.addWildcard(Token{Kind: One, Class: anyCharacter})
	case '[':
		class, err := p.class()
		if err != nil {
			return err
		}
		p.addWildcard(Token{Kind: One, Class: class})
	default:
		char, err := p.character()
		if err != nil {
			return err
		}
		p.literal = utf8.AppendRune(p.literal, char)
	}
	return nil
}

var namedClass = regexp.MustCompile(`^\[:[a-z]+:]`)

// class refuses "[^a]" and "[[:digit:]]": dialects disagree on them, and taking
// them literally would quietly match other topics than were meant.
func (p *parser) class() (Class, error) {
	start := p.rest
	p.take("[")
	if strings.HasPrefix(p.rest, "^") {
		return nil, p.errorAt(p.rest, `write [! to negate a class, or \^ for the character`)
	}
	negated := p.take("!")
	looksEmpty := strings.HasPrefix(p.rest, "]")
	var ranges []Range
	for len(ranges) == 0 || !p.take("]") {
		switch {
		case p.rest == "" && looksEmpty:
			return nil, p.errorAt(start, "the class is empty")
		case p.rest == "":
			return nil, p.errorAt(start, `the class has no closing ]; write \[ for the character`)
		case len(ranges) == MaxClassItems:
			return nil, p.errorAt(start, "the class has more than %d characters and ranges", MaxClassItems)
		case namedClass.MatchString(p.rest):
			return nil, p.errorAt(p.rest, "named classes are not supported; write a range such as 0-9")
		}
		r, err := p.classItem()
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, r)
	}
	if negated {
		return union(ranges).complement(), nil
	}
	return union(ranges), nil
}

func (p *parser) classItem() (Range, error) {
	start := p.rest
	low, err := p.character()
	if err != nil || len(p.rest) < 2 || p.rest[1] == ']' || !p.take("-") {
		return Range{low, low}, err
	}
	high, err := p.character()
	if err == nil && high < low {
		err = p.errorAt(start, "the range from %q to %q is reversed", low, high)
	}
	return Range{low, high}, err
}

// character reads one character, which may be escaped.
func (p *parser) character() (rune, error) {
	start := p.rest
	if p.take(`\x`) {
		// Above 7f, a code could mean a byte or a character.
		code, err := strconv.ParseUint(p.rest[:min(2, len(p.rest))], 16, 7)
		if err != nil || len(p.rest) < 2 || code == 0 {
			return 0, p.errorAt(start, `\x needs two hexadecimal digits, from 01 to 7f`)
		}
		p.rest = p.rest[2:]
		return rune(code), nil
	}
	p.take(`\`)
	char, size := utf8.DecodeRuneInString(p.rest)
	switch {
	case size == 0:
		return 0, p.errorAt(start, `nothing follows the backslash; write \\ for the character`)
	case char == utf8.RuneError && size == 1:
		return 0, p.errorAt(p.rest, "invalid UTF-8")
	case char == 0:
		return 0, p.errorAt(p.rest, "no topic holds U+0000")
	}
	p.rest = p.rest[size:]
	return char, nil
}
