// Package glob defines the patterns of "$glob/" filters.
//
// A pattern matches a whole topic, case-sensitively, by Unicode character:
//
//	a*b      any run of characters between a and b, slashes too
//	?        one character
//	[ae]     one of these characters; "]" stands for itself when it comes first
//	[a-z]    one in this range; "-" stands for itself when it comes first or last
//	[!a]     one that is not listed
//	\*       the character after the backslash, in a class too
//	\x2b     the ASCII character with this code, here "+"
//
// Any other character stands for itself, "+" and "#" included. A pattern that
// starts with "*", "?" or a class does not match a topic that starts with "$".
package glob

import (
	"strings"
	"unicode/utf8"
)

// FilterPrefix marks a filter whose rest is a pattern.
const FilterPrefix = "$glob/"

// Kind tells what a [Token] matches.
type Kind uint8

// The kinds of token.
const (
	Literal Kind = iota // Text
	One                 // a character of Class
	Star                // any run of characters
)

// Token is one step of a pattern.
type Token struct {
	Kind  Kind
	Text  string
	Class Class
}

// Pattern is a parsed pattern. It is not empty, and neither two literals nor two
// stars are neighbours.
type Pattern []Token

// Prefix returns the text that every matching topic starts with.
func (p Pattern) Prefix() string { return p[0].Text }

// Match reports whether topic matches, in O(len(topic) × MaxWidth) at worst.
func (p Pattern) Match(topic string) bool {
	if p[0].Kind != Literal && strings.HasPrefix(topic, "$") {
		return false
	}
	// Only the latest star ever takes more: whatever an earlier one could take, it can too.
	var afterStar Pattern
	var untaken string
	for len(p) > 0 || topic != "" {
		if len(p) > 0 && p[0].Kind == Star {
			if p = p[1:]; len(p) == 0 {
				return true
			}
			afterStar, untaken = p, topic
		}
		if len(p) > 0 {
			if rest, ok := p[0].cut(topic); ok {
				p, topic = p[1:], rest
				continue
			}
		}
		if untaken == "" {
			return false
		}
		_, size := utf8.DecodeRuneInString(untaken)
		untaken = untaken[size:]
		p, topic = afterStar, untaken
	}
	return true
}

// cut takes what t, which is not a star, matches from the start of text.
func (t *Token) cut(text string) (rest string, ok bool) {
	if t.Kind == Literal {
		return strings.CutPrefix(text, t.Text)
	}
	char, size := utf8.DecodeRuneInString(text)
	return text[size:], size > 0 && t.Class.Has(char)
}
