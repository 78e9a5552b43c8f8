package wire

import (
	"encoding/binary"
	"math"
)

// A Value is the raw bytes of one encoded value. An empty one is null. Its
// methods are safe on any bytes: they report false for another type, and for a
// value that is cut short.
type Value []byte

// Type is the type of v.
func (v Value) Type() Type {
	if len(v) == 0 {
		return TypeNull
	}
	return types[v[0]]
}

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return len(v) == 0 || v[0] == codeNull }

// content returns what follows the code and size of a value whose type is in
// the range.
func (v Value) content(first, last Type) ([]byte, bool) {
	if len(v) == 0 || types[v[0]] < first || types[v[0]] > last {
		return nil, false
	}
	data, n := cut(v[0], v[1:])
	return data, n >= 0
}

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	data, ok := v.content(TypeBool, TypeBool)
	if len(data) == 1 {
		return data[0] == 1, data[0] <= 1
	}
	return ok && v[0] == codeTrue, ok
}

// Uint returns a ubyte, ushort, uint or ulong.
func (v Value) Uint() (uint64, bool) {
	data, ok := v.content(TypeUbyte, TypeUlong)
	return unsigned(data), ok
}

// Int returns an integer of any type, unless it is a ulong too large to fit.
func (v Value) Int() (int64, bool) {
	if data, ok := v.content(TypeByte, TypeLong); ok {
		unused := 64 - 8*len(data)
		return int64(unsigned(data)<<unused) >> unused, true
	}
	if n, ok := v.Uint(); ok && n <= math.MaxInt64 {
		return int64(n), true
	}
	return 0, false
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	data, ok := v.content(TypeFloat, TypeDouble)
	if len(data) == 4 {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(data))), true
	}
	return math.Float64frombits(unsigned(data)), ok
}

// Char returns a char.
func (v Value) Char() (rune, bool) {
	data, ok := v.content(TypeChar, TypeChar)
	return rune(unsigned(data)), ok
}

// Timestamp returns a timestamp, in milliseconds since the Unix epoch.
func (v Value) Timestamp() (int64, bool) {
	data, ok := v.content(TypeTimestamp, TypeTimestamp)
	return int64(unsigned(data)), ok
}

// UUID returns a uuid.
func (v Value) UUID() (id [16]byte, ok bool) {
	data, ok := v.content(TypeUUID, TypeUUID)
	copy(id[:], data)
	return id, ok
}

// Binary returns the bytes of a binary.
func (v Value) Binary() ([]byte, bool) { return v.content(TypeBinary, TypeBinary) }

// Text returns the bytes of a string or a symbol.
func (v Value) Text() ([]byte, bool) { return v.content(TypeString, TypeSymbol) }

func unsigned(data []byte) uint64 {
	switch len(data) {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(data))
	case 4:
		return uint64(binary.BigEndian.Uint32(data))
	case 8:
		return binary.BigEndian.Uint64(data)
	}
	return 0
}

// cut takes the bytes that follow a known format code. It returns the value's
// content, and how many bytes that and its size field take: -1 if b has fewer.
func cut(code byte, b []byte) (data []byte, n int) {
	w := width(code)
	if w > len(b) {
		return nil, -1
	}
	if fixedWidth(code) {
		return b[:w:w], w
	}
	size := uint64(b[0])
	if w == 4 {
		size = uint64(binary.BigEndian.Uint32(b))
	}
	if size > uint64(len(b)-w) {
		return nil, -1
	}
	n = w + int(size)
	return b[w:n:n], n
}

// measure returns the size of the value at the start of b without looking
// inside it, or -1 if there is none. Value.Validate can then say why.
func measure(b []byte) int {
	n := 0
	for pending := 1; pending > 0; {
		if n == len(b) {
			return -1
		}
		code := b[n]
		n++
		switch types[code] {
		case TypeInvalid:
			return -1
		case TypeDescribed:
			pending++ // a descriptor and a value take the place of one value
		default:
			_, size := cut(code, b[n:])
			if size < 0 {
				return -1
			}
			n += size
			pending--
		}
	}
	return n
}

// Cut returns the value at the start of input and the bytes after it. It skips
// the value by its size, so faults inside it are left to Validate.
func Cut(input []byte) (v Value, rest []byte, err *Error) {
	n := measure(input)
	if n < 0 {
		return nil, nil, faultIn(input)
	}
	return input[:n:n], input[n:], nil
}
