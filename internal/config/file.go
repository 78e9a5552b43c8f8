package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A document is a TOML file. The zero one is empty.
type document struct {
	path   string
	values map[string]any
	lines  lines
}

// parseDocument reads the text twice: the decoder checks it and gives the
// values, and the parser underneath gives each key's line.
func parseDocument(path, text string) (document, error) {
	d := document{path: path}
	text = plainSpaces(text)
	if err := toml.Unmarshal([]byte(text), &d.values); err != nil {
		return d, syntaxError(path, text, err)
	}
	d.lines = findLines(text)
	return d, nil
}

// place is the file and line of a value, or else of the table around it.
func (d document) place(at location) string { return fmt.Sprintf("%s:%d", d.path, d.lines.of(at)) }

// resolve makes a path of the file relative to the file.
func (d document) resolve(path string) string {
	if path = strings.TrimSpace(path); path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.path), path)
}

// read stores the document's tables, and returns its settings.
func (d document) read(tables *Tables) ([]assignment, error) {
	keys := slices.SortedFunc(maps.Keys(d.values), func(a, b string) int {
		return cmp.Compare(d.lines.of(location{a}), d.lines.of(location{b}))
	})
	var list []assignment
	for _, key := range keys {
		setting, known := find(key)
		if !known {
			if fault := tables.decode(key, d.values[key]); fault != nil {
				return nil, fmt.Errorf("%s: %w", d.place(fault.at), fault)
			}
			continue
		}
		origin := d.place(location{key}) + ": " + key
		text, err := textOf(setting, d.values[key])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		if setting.isPath() {
			text = d.resolve(text)
		}
		list = append(list, assignment{setting, text, origin})
	}
	for i := range tables.Listeners {
		for _, path := range tables.Listeners[i].paths() {
			*path = d.resolve(*path)
		}
	}
	return list, nil
}

func find(key string) (Setting, bool) {
	for _, setting := range All() {
		if setting.Key == key {
			return setting, true
		}
	}
	return Setting{}, false
}

// textOf spells a TOML value as a flag would, so that every source shares one parser.
func textOf(setting Setting, value any) (string, error) {
	if setting.typ.Kind() == reflect.Slice {
		if items, ok := spellList(value); ok {
			return strings.Join(items, ","), nil
		}
	} else if text, ok := spell(value, setting.typ); ok {
		return text, nil
	}
	return "", fmt.Errorf("wrong kind of value; want one such as %s", setting.example())
}

// example is a valid TOML line for the setting.
func (s Setting) example() string {
	if kind := s.typ.Kind(); kind == reflect.Bool || s.typ == reflect.TypeFor[int]() {
		return s.Key + " = " + s.Default
	}
	return s.Key + " = " + strconv.Quote(cmp.Or(s.Default, "text"))
}

func syntaxError(path, document string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	decodeErr, located := errors.AsType[*toml.DecodeError](err)
	if !located {
		return fmt.Errorf("%s: invalid TOML: %s", path, cause)
	}
	line, _ := decodeErr.Position()
	if lines := strings.Split(document, "\n"); line >= 1 && line <= len(lines) {
		key, _, _ := strings.Cut(lines[line-1], "=")
		if setting, known := find(strings.TrimSpace(key)); known {
			return fmt.Errorf("%s:%d: %s: invalid TOML: %s; want one line such as %s",
				path, line, setting.Key, cause, setting.example())
		}
	}
	return fmt.Errorf("%s:%d: invalid TOML: %s", path, line, cause)
}

// plainSpaces replaces the no-break spaces that come with text pasted from a
// web page, except between a line's first and last quote.
func plainSpaces(text string) string {
	plain := strings.NewReplacer("\u00A0", " ").Replace
	var out strings.Builder
	for line := range strings.Lines(text) {
		first, last := max(0, strings.IndexAny(line, `"'`)), strings.LastIndexAny(line, `"'`)+1
		out.WriteString(plain(line[:first]) + line[first:last] + plain(line[last:]))
	}
	return out.String()
}
