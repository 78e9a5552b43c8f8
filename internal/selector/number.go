package selector

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// numberSyntax matches one of Java's numeric literals at the start of a text.
var numberSyntax = func() *regexp.Regexp {
	const (
		digits = `[0-9](?:[0-9_]*[0-9])?`
		hex    = `[0-9a-f](?:[0-9a-f_]*[0-9a-f])?`
	)
	syntax := regexp.MustCompile(`(?i)^(?:` +
		`(?:` + digits + `|0x` + hex + `|0b[01](?:[01_]*[01])?)l?` +
		`|(?:` + digits + `(?:\.(?:` + digits + `)?)?|\.` + digits + `)(?:e[+-]?` + digits + `)?[fd]?` +
		`|0x(?:` + hex + `\.?|(?:` + hex + `)?\.` + hex + `)p[+-]?` + digits + `[fd]?)`)
	syntax.Longest()
	return syntax
}()

// parseNumber converts a match of numberSyntax. It takes the sign as well,
// because the least long has no positive twin.
func parseNumber(literal string, negative bool) (Value, error) {
	text := strings.ToLower(strings.ReplaceAll(literal, "_", ""))
	floatMarks := ".efd"
	if strings.HasPrefix(text, "0x") {
		floatMarks = "p"
	}
	if strings.ContainsAny(text, floatMarks) {
		return parseFloat(text, negative)
	}
	text = strings.TrimSuffix(text, "l")
	n, err := strconv.ParseUint(text, 0, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return Value{}, errors.New("starts with 0 but is not octal")
	}
	// As in Java, only a decimal literal may not reach into the sign bit.
	tooLarge := text[0] != '0' && n > math.MaxInt64 && (!negative || n != -math.MinInt64)
	if err != nil || tooLarge {
		return Value{}, errors.New("is outside the range of a long")
	}
	if negative {
		n = -n
	}
	return Int(int64(n)), nil
}

func parseFloat(text string, negative bool) (Value, error) {
	if negative {
		text = "-" + text
	}
	if text, single := strings.CutSuffix(text, "f"); single {
		n, err := strconv.ParseFloat(text, 32)
		if err != nil {
			return Value{}, errors.New("is outside the range of a float")
		}
		return Float32(float32(n)), nil
	}
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, "d"), 64)
	if err != nil {
		return Value{}, errors.New("is outside the range of a double")
	}
	return Float(n), nil
}
