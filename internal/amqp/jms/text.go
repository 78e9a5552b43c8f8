package jms

import (
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// appendText spells a simple value other than a string or a symbol. It reports
// false for null, a decimal and a described value.
func appendText(dst []byte, v wire.Value) (_ []byte, ok bool) {
	switch t := v.Type(); t {
	case wire.TypeBool:
		b, _ := v.Bool()
		return strconv.AppendBool(dst, b), true
	case wire.TypeUbyte, wire.TypeUshort, wire.TypeUint, wire.TypeUlong:
		n, _ := v.Uint()
		return strconv.AppendUint(dst, n, 10), true
	case wire.TypeByte, wire.TypeShort, wire.TypeInt, wire.TypeLong:
		n, _ := v.Int()
		return strconv.AppendInt(dst, n, 10), true
	case wire.TypeTimestamp:
		n, _ := v.Timestamp()
		return strconv.AppendInt(dst, n, 10), true
	case wire.TypeFloat:
		f, _ := v.Float()
		return appendFloat(dst, f, 32), true
	case wire.TypeDouble:
		f, _ := v.Float()
		return appendFloat(dst, f, 64), true
	case wire.TypeChar:
		r, _ := v.Char()
		return utf8.AppendRune(dst, r), true
	case wire.TypeUUID:
		uuid, _ := v.UUID()
		return appendUUID(dst, uuid), true
	case wire.TypeBinary:
		data, _ := v.Binary()
		return base64.StdEncoding.AppendEncode(dst, data), true
	}
	return dst, false
}

// appendFloat writes the fewest digits that Java and JavaScript read back as f.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || size >= 1e-6 && size < 1e21:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'e', -1, bits)
}

// appendJSONBody writes a value body, or the lists of a sequence body as one
// array. It reports false if the body holds what appendJSON does not take.
func appendJSONBody(dst []byte, body *wire.Body) (_ []byte, ok bool) {
	if body.Kind == wire.KindValue {
		return appendJSON(dst, body.First, wire.MaxDepth)
	}
	dst = append(dst, '[')
	for list := range body.All() {
		if dst, ok = appendJSONElements(dst, list, wire.MaxDepth); !ok {
			return dst, false
		}
	}
	return closeJSON(dst, ']'), true
}

// appendJSON takes all that a JMS map or stream can hold, and lists and maps of
// it. It leaves arrays out, as a few bytes of them can stand for megabytes.
func appendJSON(dst []byte, v wire.Value, depth int) (_ []byte, ok bool) {
	switch t := v.Type(); {
	case depth < 0:
		return dst, false
	case t == wire.TypeNull:
		return append(dst, "null"...), true
	case t == wire.TypeList:
		dst, ok = appendJSONElements(append(dst, '['), v, depth)
		return closeJSON(dst, ']'), ok
	case t == wire.TypeMap:
		dst, ok = appendJSONMembers(append(dst, '{'), wire.Map(v), depth)
		return closeJSON(dst, '}'), ok
	case t == wire.TypeString || t == wire.TypeSymbol:
		text, _ := v.Text()
		return appendJSONString(dst, text), true
	case t == wire.TypeChar:
		var spelled [utf8.UTFMax]byte
		r, _ := v.Char()
		return appendJSONString(dst, utf8.AppendRune(spelled[:0], r)), true
	case t == wire.TypeBinary || t == wire.TypeUUID || !isFinite(v):
		dst, ok = appendText(append(dst, '"'), v)
		return append(dst, '"'), ok
	}
	return appendText(dst, v)
}

func isFinite(v wire.Value) bool {
	f, ok := v.Float()
	return !ok || !math.IsInf(f, 0) && !math.IsNaN(f)
}

// appendJSONElements puts a comma after each element, as does appendJSONMembers.
func appendJSONElements(dst []byte, list wire.Value, depth int) (_ []byte, ok bool) {
	for elements, _ := list.List(); ; dst = append(dst, ',') {
		v, more := elements.Next()
		if !more {
			return dst, true
		}
		if dst, ok = appendJSON(dst, v, depth-1); !ok {
			return dst, false
		}
	}
}

func appendJSONMembers(dst []byte, members wire.Map, depth int) ([]byte, bool) {
	for key, v := range members.All() {
		name, ok := key.Text()
		if ok {
			dst, ok = appendJSON(append(appendJSONString(dst, name), ':'), v, depth-1)
		}
		if !ok {
			return dst, false
		}
		dst = append(dst, ',')
	}
	return dst, true
}

// closeJSON ends an array or an object, in place of its last comma.
func closeJSON(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		case b < ' ':
			dst = append(dst, '\\', 'u', '0', '0', upperHex[b>>4], upperHex[b&15])
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}
