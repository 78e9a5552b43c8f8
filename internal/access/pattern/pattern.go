// Package pattern is the text that policies match names and topics with:
// stars, MQTT wildcards and variables.
package pattern

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Kind is what a Token matches.
type Kind uint8

// The kinds from UserID on are variables.
const (
	Literal Kind = iota
	Star         // any run of characters
	Level        // MQTT's +
	Rest         // MQTT's /#, which also matches nothing
	UserID
	ClientID
	GroupID
	CommonName
)

var variableNames = [...]string{UserID: "UserID", ClientID: "ClientID", GroupID: "GroupID", CommonName: "CommonName"}

// A Token is one part of a pattern. Only a Literal has text.
type Token struct {
	Kind Kind
	Text string
}

// A Pattern never has two Literals or two Stars in a row, nor a Star beside a Level or Rest.
type Pattern []Token

// Parse reads stars and the given variables.
func Parse(text string, variables ...Kind) (Pattern, error) {
	return Pattern(nil).parse(text, variables)
}

// ParseTopic reads MQTT's wildcards too, and every variable.
func ParseTopic(text string) (Pattern, error) {
	var p Pattern
	if text == "#" {
		return Pattern{{Kind: Star}}, nil
	}
	text, rest := strings.CutSuffix(text, "/#")
	for i, level := range strings.Split(text, "/") {
		if i > 0 {
			p = p.withLiteral("/")
		}
		var err error
		switch {
		case level == "+":
			p = append(p, Token{Kind: Level})
		case strings.ContainsAny(level, "+#"):
			err = errors.New("+ must be a whole level, and # the last one")
		default:
			p, err = p.parse(level, []Kind{UserID, ClientID, GroupID, CommonName})
		}
		if err != nil {
			return nil, err
		}
	}
	if rest {
		p = append(p, Token{Kind: Rest})
	}
	if p.Has(Star) && (rest || p.Has(Level)) {
		return nil, errors.New("use either * or MQTT's + and #, not both")
	}
	return p, nil
}

func (p Pattern) parse(text string, variables []Kind) (Pattern, error) {
	for text != "" {
		switch {
		case text[0] == '*':
			if !p.endsWith(Star) {
				p = append(p, Token{Kind: Star})
			}
			text = text[1:]
		case strings.HasPrefix(text, "${"):
			name, after, closed := strings.Cut(text[2:], "}")
			kind := Kind(max(0, slices.Index(variableNames[:], name)))
			switch {
			case !closed:
				return nil, errors.New("${ has no }; write ${$} for a plain $")
			case name == "*" || name == "$":
				p = p.withLiteral(name)
			case slices.Contains(variables, kind):
				p = append(p, Token{Kind: kind})
			default:
				return nil, fmt.Errorf("%.64q is not a variable here; %s", "${"+name+"}", choices(variables))
			}
			text = after
		default:
			p, text = p.withLiteral(text[:1]), text[1:]
		}
	}
	return p, nil
}

func choices(variables []Kind) string {
	var names []string
	for _, kind := range variables {
		names = append(names, "${"+variableNames[kind]+"}")
	}
	return "want " + strings.Join(append(names, "${*} or ${$}"), ", ")
}

func (p Pattern) withLiteral(text string) Pattern {
	if p.endsWith(Literal) {
		p[len(p)-1].Text += text
		return p
	}
	return append(p, Token{Text: text})
}

// Has reports whether any token is of that kind.
func (p Pattern) Has(kind Kind) bool {
	return slices.ContainsFunc(p, func(t Token) bool { return t.Kind == kind })
}

// endsWith reports whether the last token is of that kind.
func (p Pattern) endsWith(kind Kind) bool { return len(p) > 0 && p[len(p)-1].Kind == kind }

// Exact returns the one text that p matches, if it is a plain literal.
func (p Pattern) Exact() (string, bool) {
	if len(p) != 1 || p[0].Kind != Literal {
		return "", false
	}
	return p[0].Text, true
}

// IsStar reports whether p is a star alone.
func (p Pattern) IsStar() bool { return len(p) == 1 && p[0].Kind == Star }
