// Package selector compiles and evaluates JMS message selectors, as defined by
// Jakarta Messaging 3.1, section 3.8.1. It also takes what the Qpid JMS client
// lets through: the % operator, names in double quotes, /* block */ comments,
// and -- comments that a line break ends.
//
// Where the specification is silent: division by zero is unknown; integers
// compute in 64 bits; a name used as a condition means name = TRUE; and IN,
// LIKE and BETWEEN, with or without NOT, are false of a value of the wrong type.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits on a selector.
const (
	// MaxLength is the size of its text, in bytes.
	MaxLength = 32 << 10
	// MaxDepth is how deep parentheses, or operators, may nest. A run of ANDs
	// or of ORs is one level however long it is.
	MaxDepth = 128
	// MaxPattern is the length of a LIKE pattern, in characters.
	MaxPattern = 1024
	// MaxLikes is how many LIKEs it may have, since each reads all of its subject.
	MaxLikes = 32
)

// Fields is a message's headers and properties.
type Fields interface {
	// Field returns the zero Value for a name that the message lacks.
	Field(name string) Value
}

// A Selector is a compiled selector, safe for concurrent use. A nil one
// matches every message.
type Selector struct {
	text string
	root *node
}

// Compile parses a selector. For blank text it returns nil and no error.
func Compile(text string) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("selector of %d bytes is past the limit of %d", len(text), MaxLength)
	}
	if strings.TrimLeftFunc(text, isSpace) == "" {
		return nil, nil
	}
	root, fault := parse(text)
	if fault != nil {
		return nil, fmt.Errorf("selector, at character %d: %s", utf8.RuneCountInString(text[:fault.offset])+1, fault.cause)
	}
	return &Selector{text, root}, nil
}

// Matches reports whether the selector is true of a message, as opposed to
// false or unknown. It allocates nothing.
func (s *Selector) Matches(fields Fields) bool { return s == nil || s.root.test(fields) == yes }

// String returns the selector as it was typed.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}
