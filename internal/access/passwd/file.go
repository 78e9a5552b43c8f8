// Package passwd reads and writes password files, whose lines are USER:HASH.
package passwd

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rotamq/rota/internal/textfile"
)

// The longest user name and password, in bytes.
const (
	MaxUser     = 1024
	MaxPassword = 1024
)

// A File is the lines of a password file, comments included.
type File struct{ lines []line }

type line struct {
	user    string
	hash    Hash
	comment string // the whole line, if it has no user
}

// Read refuses the whole file for one bad line.
func Read(path string) (*File, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	f, seen := new(File), map[string]int{}
	for text := range strings.Lines(text) {
		l, err := parseLine(text)
		number := len(f.lines) + 1
		if first := seen[l.user]; err == nil && l.user != "" && first != 0 {
			err = fmt.Errorf("user %.64q is on line %d too", l.user, first)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		f.lines, seen[l.user] = append(f.lines, l), number
	}
	return f, nil
}

// trim also drops the byte order mark that joining two files leaves.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

func parseLine(text string) (line, error) {
	if text = trim(text); text == "" || text[0] == '#' {
		return line{comment: text}, nil
	}
	// No hash has a colon, so a user name may.
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return line{}, errors.New("want USER:HASH, as rota passwd writes it")
	}
	hash, err := parseHash(trim(text[colon+1:]))
	if err != nil {
		return line{}, err
	}
	user := trim(text[:colon])
	return line{user: user, hash: hash}, CheckUser(user)
}

// CheckUser refuses a name that a file could not give back as it is.
func CheckUser(user string) error {
	switch {
	case user == "" || len(user) > MaxUser:
		return fmt.Errorf("a user name has 1 to %d bytes", MaxUser)
	case !utf8.ValidString(user):
		return errors.New("the user name is not UTF-8")
	case user != trim(user) || user[0] == '#' || strings.ContainsFunc(user, unicode.IsControl):
		return errors.New("a user name cannot start with #, have a space at either end, or hold a control character")
	}
	return nil
}

// Users yields each user's hash, in the file's order.
func (f *File) Users() iter.Seq2[string, Hash] {
	return func(yield func(string, Hash) bool) {
		for _, l := range f.lines {
			if l.user != "" && !yield(l.user, l.hash) {
				return
			}
		}
	}
}

func (f *File) index(user string) int {
	return slices.IndexFunc(f.lines, func(l line) bool { return l.user == user && user != "" })
}

// Has reports whether the user is in the file.
func (f *File) Has(user string) bool { return f.index(user) >= 0 }

// Set adds a user whose name CheckUser accepts, or replaces their hash.
func (f *File) Set(user string, hash Hash) {
	if i := f.index(user); i >= 0 {
		f.lines[i].hash = hash
	} else {
		f.lines = append(f.lines, line{user: user, hash: hash})
	}
}

// Delete removes a user, if there is one.
func (f *File) Delete(user string) {
	if i := f.index(user); i >= 0 {
		f.lines = slices.Delete(f.lines, i, i+1)
	}
}

func (f *File) text() string {
	var text strings.Builder
	for _, l := range f.lines {
		if l.user != "" {
			text.WriteString(l.user + ":" + l.hash.String())
		}
		text.WriteString(l.comment + "\n")
	}
	return text.String()
}
