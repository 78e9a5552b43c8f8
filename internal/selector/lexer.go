package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type class uint8

const (
	classEnd    class = iota
	classSymbol       // an operator, a bracket or a keyword in upper case
	className
	classString
	classNumber
)

type token struct {
	class  class
	text   string // without quotes
	offset int
}

func (t token) String() string {
	switch t.class {
	case classEnd:
		return "the end"
	case className:
		return fmt.Sprintf("the name %.40q", t.text)
	case classString:
		return fmt.Sprintf("the string %.40q", t.text)
	}
	return fmt.Sprintf("%.40q", t.text)
}

type fault struct {
	offset int
	cause  string
}

// A lexer holds the next token. After the first fault that is always the end,
// so that the parser unwinds and checks once.
type lexer struct {
	text          string
	at            int // where the token after this one may start
	lastLineBreak int
	token         token
	fault         *fault
}

var (
	keywords = []string{"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}
	symbols  = []string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","}
)

func (l *lexer) start(text string) {
	l.text, l.lastLineBreak = text, strings.LastIndexAny(text, "\r\n")
	for i, c := range text {
		if c == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			l.fail(i, "the text is not valid UTF-8")
			return
		}
	}
	l.advance()
}

func (l *lexer) fail(offset int, format string, args ...any) {
	if l.fault == nil {
		l.fault = &fault{offset, fmt.Sprintf(format, args...)}
	}
	l.at = len(l.text)
	l.token = token{offset: l.at}
}

// advance moves to the next token and returns the one that it leaves.
func (l *lexer) advance() token {
	previous := l.token
	l.skipBlanks()
	rest := l.text[l.at:]
	c, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		l.emit(classEnd, "", 0)
	case c == '\'':
		l.quoted(classString, "'", "string")
	case c == '"':
		l.quoted(className, `"`, "name")
	case startsName(c):
		l.word(rest)
	default:
		l.numberOrSymbol(rest, c)
	}
	return previous
}

func (l *lexer) emit(class class, text string, size int) {
	l.token = token{class, text, l.at}
	l.at += size
}

func (l *lexer) skipBlanks() {
	for {
		rest := strings.TrimLeftFunc(l.text[l.at:], isSpace)
		l.at = len(l.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--") && l.at < l.lastLineBreak: // otherwise two minus signs
			l.at += strings.IndexAny(rest, "\r\n")
		case strings.HasPrefix(rest, "/*"):
			if comment, _, closed := strings.Cut(rest[2:], "*/"); closed {
				l.at += len(comment) + len("/**/")
			} else {
				l.fail(l.at, "the comment is never closed")
			}
		default:
			return
		}
	}
}

// quoted reads text in which a doubled quote stands for one.
func (l *lexer) quoted(class class, quote, what string) {
	rest, size := l.text[l.at:], 0
	for strings.HasPrefix(rest[size:], quote) {
		n := strings.Index(rest[size+1:], quote)
		if n < 0 {
			l.fail(l.at, "the %s has no closing quote", what)
			return
		}
		size += n + 2
	}
	l.emit(class, strings.ReplaceAll(rest[1:size-1], quote+quote, quote), size)
}

func (l *lexer) word(rest string) {
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, continuesName))]
	// A few letters outside ASCII have an upper case inside it, and shrink.
	if upper := strings.ToUpper(word); len(upper) == len(word) && slices.Contains(keywords, upper) {
		l.emit(classSymbol, upper, len(word))
	} else {
		l.emit(className, word, len(word))
	}
}

func (l *lexer) numberOrSymbol(rest string, first rune) {
	if strings.HasPrefix(rest, "!=") {
		l.fail(l.at, "there is no operator !=; use <>")
		return
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			l.emit(classSymbol, symbol, len(symbol))
			return
		}
	}
	if number := numberSyntax.FindString(rest); number != "" {
		l.emit(classNumber, number, len(number))
	} else {
		l.fail(l.at, "the character %q has no meaning here", first)
	}
}

const byteOrderMark = '\ufeff'

func isSpace(c rune) bool { return unicode.IsSpace(c) || c == byteOrderMark }

// startsName and continuesName follow Java's identifiers, less the invisible
// characters that Java ignores.
func startsName(c rune) bool { return unicode.In(c, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc) }

func continuesName(c rune) bool {
	return startsName(c) || unicode.In(c, unicode.Nd, unicode.Mc, unicode.Mn)
}
