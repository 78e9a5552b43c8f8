package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// parseDocument reads a TOML document twice: the decoder checks it and gives the
// values, and the parser underneath gives each key's line.
func parseDocument(path, document string) ([]assignment, error) {
	var values map[string]any
	if err := toml.Unmarshal([]byte(document), &values); err != nil {
		return nil, syntaxError(path, document, err)
	}

	var list []assignment
	var parser unstable.Parser
	parser.Reset([]byte(document))
	for parser.NextExpression() {
		expression := parser.Expression()
		key, line := keyOf(&parser, expression)
		place := fmt.Sprintf("%s:%d", path, line)
		if expression.Kind != unstable.KeyValue {
			return nil, fmt.Errorf("%s: unknown table %q; settings go at the top of the file, under no heading", place, key)
		}
		setting, known := find(key)
		if !known {
			return nil, fmt.Errorf("%s: unknown key %q; %s", place, key, suggest(key))
		}
		origin := place + ": " + key
		text, err := textOf(setting, values[key])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		list = append(list, assignment{setting, text, origin})
	}
	return list, parser.Error()
}

func keyOf(parser *unstable.Parser, expression *unstable.Node) (key string, line int) {
	var parts []string
	for it := expression.Key(); it.Next(); {
		parts = append(parts, string(it.Node().Data))
		line = parser.Shape(it.Node().Raw).Start.Line
	}
	return strings.Join(parts, "."), line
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
	if text, ok := value.(string); ok {
		return text, nil
	}
	if setting.typ.Kind() != reflect.String {
		switch v := value.(type) {
		case bool, int64:
			return fmt.Sprint(v), nil
		case float64:
			// The point stays, so that 1.000 is refused instead of read as 1.
			return strconv.FormatFloat(v, 'f', 3, 64), nil
		}
	}
	return "", fmt.Errorf("wrong kind of value; want one such as %s", setting.example())
}

// example is a valid TOML line for the setting.
func (s Setting) example() string {
	if kind := s.typ.Kind(); kind == reflect.Bool || s.typ == reflect.TypeFor[int]() {
		return s.Key + " = " + s.Default
	}
	return s.Key + " = " + strconv.Quote(s.Default)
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
