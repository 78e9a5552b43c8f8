// Package topicscope decides whether a topic, or all that a filter can match,
// lies within a policy's pattern of literal text and "*".
package topicscope

import (
	"strings"

	"github.com/rotamq/rota/internal/glob"
)

// Scope is a pattern, as the pieces of UTF-8 text between its stars: "a/*" is
// {"a/", ""}. A star stands for any run of characters, slashes and a leading "$"
// included. The empty Scope contains nothing.
type Scope []string

// Contains reports whether topic is in s. It does not allocate.
func (s Scope) Contains(topic []byte) bool {
	if len(s) < 2 {
		return len(s) == 1 && s[0] == string(topic)
	}
	first, last := s[0], s[len(s)-1]
	end := len(topic) - len(last)
	if end < len(first) || string(topic[:len(first)]) != first || string(topic[end:]) != last {
		return false
	}
	// The earliest place for a piece leaves the most room for the others.
	rest := topic[len(first):end]
	for _, piece := range s[1 : len(s)-1] {
		var found bool
		if rest, found = after(rest, piece); !found {
			return false
		}
	}
	return true
}

// after returns what follows the first piece in text. bytes.Cut would need a copy of piece.
func after(text []byte, piece string) (rest []byte, found bool) {
	for ; len(text) >= len(piece); text = text[1:] {
		if piece == "" || text[0] == piece[0] && string(text[:len(piece)]) == piece {
			return text[len(piece):], true
		}
	}
	return nil, false
}

// Coverage tells how much of what a filter matches is in a scope.
type Coverage uint8

// The degrees of coverage, in rising order.
const (
	// Uncovered means that the filter may match a topic outside the scope.
	Uncovered Coverage = iota
	// CoveredButParent is "a/#" in "a/*": all is inside but the topics that
	// match without a level for the final "#", here "a".
	CoveredButParent
	// Covered means that every topic that matches is in the scope.
	Covered
)

// unknown stands in for a wildcard. No UTF-8 text holds this byte, so only a
// star can match it, and that star would match any other text in its place.
const unknown = "\xff"

// Covers judges a valid MQTT filter or a glob with its prefix. It errs only
// towards Uncovered, and only where the answer hangs on which characters a class
// has, as with "$glob/a[ab]b" in "*ab*". A malformed glob is Uncovered.
func (s Scope) Covers(filter string) Coverage {
	for _, piece := range s {
		if strings.Contains(piece, unknown) {
			return Uncovered
		}
	}
	sample, ok := sampleOf(filter)
	if !ok || !s.Contains([]byte(sample)) {
		return Uncovered
	}
	if !strings.HasPrefix(filter, glob.FilterPrefix) && strings.HasSuffix(filter, "/#") {
		// The parent of "/#" is empty, which no topic is.
		if parent := strings.TrimSuffix(sample, "/"+unknown); parent != "" && !s.Contains([]byte(parent)) {
			return CoveredButParent
		}
	}
	return Covered
}

// sampleOf returns the text of filter with unknown for each wildcard.
func sampleOf(filter string) (sample string, ok bool) {
	text, isGlob := strings.CutPrefix(filter, glob.FilterPrefix)
	if !isGlob {
		levels := strings.Split(filter, "/")
		for i, level := range levels {
			if level == "+" || level == "#" {
				levels[i] = unknown
			}
		}
		return strings.Join(levels, "/"), true
	}
	pattern, err := glob.Parse(text)
	var b strings.Builder
	for _, t := range pattern {
		switch {
		case t.Kind == glob.Literal:
			b.WriteString(t.Text)
		case len(t.Class) == 1 && t.Class[0].Low == t.Class[0].High:
			b.WriteRune(t.Class[0].Low)
		default:
			b.WriteString(unknown)
		}
	}
	return b.String(), err == nil
}
