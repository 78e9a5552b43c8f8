package client

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A field is one piece of a printed message.
type field func(m *message, now time.Time) string

// A layout turns a message into what sub prints.
type layout struct {
	fields []field
	empty  []field // for a message without payload
}

func newLayout(o SubOptions, terminal bool) (layout, error) {
	end := `\n`
	if o.NoNewline {
		end = ""
	}
	// As in mosquitto_sub, an empty payload shows only under -v or -F.
	format, empty := "%p"+end, ""
	switch {
	case o.Format != "":
		// Alone first, so that an unfinished sequence cannot swallow the line end.
		if _, err := parseFormat(o.Format, terminal); err != nil {
			return layout{}, err
		}
		format, empty = o.Format+end, o.Format+end
	case o.Verbose:
		format, empty = "%t %p"+end, "%t (null)"+end
	}
	fields, err := parseFormat(format, terminal)
	emptyFields, emptyErr := parseFormat(empty, terminal)
	return layout{fields, emptyFields}, cmp.Or(err, emptyErr)
}

func (l layout) render(m *message, now time.Time) []byte {
	fields := l.fields
	if len(m.payload) == 0 {
		fields = l.empty
	}
	var out []byte
	for _, f := range fields {
		out = append(out, f(m, now)...)
	}
	return out
}

// formatPiece matches a % sequence with its flags, width and precision, an @ or \ sequence, or plain text.
var formatPiece = regexp.MustCompile(`(?s)%([-0]*)(\d{0,4})(?:\.(\d{1,4}))?(.?)|[@\\].?|[^%@\\]+`)

func parseFormat(format string, terminal bool) ([]field, error) {
	var fields []field
	for _, match := range formatPiece.FindAllStringSubmatch(format, -1) {
		piece := match[0]
		var f field
		switch piece[0] {
		case '%':
			if f = messageField(match[4], terminal); f != nil {
				f = fitted(f, match[1], match[2], match[3], strings.Contains("AEFlmSxX", match[4]))
			}
		case '@':
			f = timeField(piece[1:])
		case '\\':
			if text, known := backslashed[piece[1:]]; known {
				f = literal(text)
			}
		default:
			f = literal(piece)
		}
		if f == nil {
			return nil, fmt.Errorf(`-F: unknown sequence "%s"; write %%%%, @@ or \\ for the character itself`, piece)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

var backslashed = map[string]string{
	`\`: `\`, "0": "\x00", "a": "\a", "e": "\x1b", "n": "\n", "r": "\r", "t": "\t", "v": "\v",
}

func literal(text string) field { return func(*message, time.Time) string { return text } }

// fitted cuts and pads a field, counting characters.
func fitted(f field, flags, widthText, precisionText string, numeric bool) field {
	if widthText == "" && precisionText == "" {
		return f
	}
	width, _ := strconv.Atoi(widthText) // digits, or empty for 0
	precision, _ := strconv.Atoi(precisionText)
	return func(m *message, now time.Time) string {
		text := f(m, now)
		if precisionText != "" {
			text = fmt.Sprintf("%.*s", precision, text)
		}
		missing := max(0, width-utf8.RuneCountInString(text))
		switch {
		case strings.Contains(flags, "-"):
			return text + strings.Repeat(" ", missing)
		case flags != "" && numeric:
			return strings.Repeat("0", missing) + text
		}
		return strings.Repeat(" ", missing) + text
	}
}

// messageField returns nil for an unknown specifier.
func messageField(specifier string, terminal bool) field {
	switch specifier {
	case "%":
		return literal("%")
	case "I":
		return func(_ *message, now time.Time) string { return now.Format("2006-01-02T15:04:05-0700") }
	case "U":
		return func(_ *message, now time.Time) string { return fmt.Sprintf("%d.%09d", now.Unix(), now.Nanosecond()) }
	case "j", "J":
		return func(m *message, now time.Time) string {
			text := renderJSON(m, now, specifier == "J")
			if terminal {
				return EscapeJSON(text)
			}
			return text
		}
	}
	part, known := messageParts[specifier]
	switch {
	case !known:
		return nil
	case terminal:
		return func(m *message, _ time.Time) string { return Escape(part(m)) }
	}
	return func(m *message, _ time.Time) string { return part(m) }
}

var messageParts = map[string]func(*message) string{
	"t": func(m *message) string { return m.topic },
	"p": func(m *message) string { return string(m.payload) },
	"x": func(m *message) string { return hex.EncodeToString(m.payload) },
	"X": func(m *message) string { return strings.ToUpper(hex.EncodeToString(m.payload)) },
	"l": func(m *message) string { return strconv.Itoa(len(m.payload)) },
	"m": func(m *message) string { return strconv.Itoa(int(m.id)) },
	"q": func(m *message) string { return strconv.Itoa(int(m.qos)) },
	"r": func(m *message) string { return strconv.Itoa(bit(m.retain)) },
	"A": func(m *message) string { return optional(m.properties.TopicAlias) },
	"C": func(m *message) string { return m.properties.ContentType },
	"D": func(m *message) string { return string(m.properties.CorrelationData) },
	"E": func(m *message) string { return optional(m.properties.MessageExpiry) },
	"F": func(m *message) string { return optional(m.properties.PayloadFormat) },
	"R": func(m *message) string { return m.properties.ResponseTopic },
	"S": func(m *message) string { return optional(m.properties.SubscriptionIdentifier) },
	"P": func(m *message) string {
		var pairs []string
		for _, user := range m.properties.User {
			pairs = append(pairs, user.Key+":"+user.Value)
		}
		return strings.Join(pairs, " ")
	},
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// timeLayouts are the common conversions of strftime.
var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "d": "02", "H": "15", "M": "04", "S": "05", "a": "Mon", "b": "Jan",
	"F": time.DateOnly, "T": time.TimeOnly, "z": "-0700", "Z": "MST",
}

// timeField returns nil for an unknown conversion.
func timeField(conversion string) field {
	switch conversion {
	case "@":
		return literal("@")
	case "s":
		return func(_ *message, now time.Time) string { return strconv.FormatInt(now.Unix(), 10) }
	case "N":
		return func(_ *message, now time.Time) string { return fmt.Sprintf("%09d", now.Nanosecond()) }
	}
	if timeLayout, known := timeLayouts[conversion]; known {
		return func(_ *message, now time.Time) string { return now.Format(timeLayout) }
	}
	return nil
}
