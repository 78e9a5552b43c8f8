package wire

import (
	"encoding/binary"
	"math"
)

// Bytes is text or data in either of Go's forms.
type Bytes interface{ ~string | ~[]byte }

// AppendNull appends null. Like every appender, it picks the smallest encoding.
func AppendNull(dst []byte) []byte { return append(dst, codeNull) }

// AppendValue appends a value that is already encoded, or null if it is empty.
func AppendValue[T ~[]byte](dst []byte, v T) []byte {
	if len(v) == 0 {
		return AppendNull(dst)
	}
	return append(dst, v...)
}

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUbyte appends a ubyte.
func AppendUbyte(dst []byte, v uint8) []byte { return append(dst, codeUbyte, v) }

// AppendUshort appends a ushort.
func AppendUshort(dst []byte, v uint16) []byte { return append(dst, codeUshort, byte(v>>8), byte(v)) }

// AppendUint appends a uint.
func AppendUint(dst []byte, v uint32) []byte {
	switch {
	case v == 0:
		return append(dst, codeUint0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(v))
	}
	return append(dst, codeUint, byte(v>>24), byte(v>>16), byte(v>>8), byte(v))
}

// AppendUlong appends a ulong.
func AppendUlong(dst []byte, v uint64) []byte {
	switch {
	case v == 0:
		return append(dst, codeUlong0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUlong, byte(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, codeUlong), v)
}

// AppendByte appends a byte, which is signed.
func AppendByte(dst []byte, v int8) []byte { return append(dst, codeByte, byte(v)) }

// AppendChar appends a char.
func AppendChar(dst []byte, v rune) []byte {
	return binary.BigEndian.AppendUint32(append(dst, codeChar), uint32(v))
}

// AppendTimestamp appends a timestamp.
func AppendTimestamp(dst []byte, unixMillis int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, codeTimestamp), uint64(unixMillis))
}

// AppendUUID appends a uuid.
func AppendUUID(dst []byte, v [16]byte) []byte { return append(append(dst, codeUUID), v[:]...) }

// AppendBinary appends a binary.
func AppendBinary[T Bytes](dst []byte, v T) []byte {
	return append(appendSize(dst, codeBinary8, len(v)), v...)
}

// AppendString appends a string. The caller vouches that it is UTF-8.
func AppendString[T Bytes](dst []byte, v T) []byte {
	return append(appendSize(dst, codeString8, len(v)), v...)
}

// AppendSymbol appends a symbol.
func AppendSymbol[T Bytes](dst []byte, v T) []byte {
	return append(appendSize(dst, codeSymbol8, len(v)), v...)
}

func appendSize(dst []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, code, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(dst, code|wide), uint32(size))
}

// AppendDescriptor starts a described value. The value itself must follow.
func AppendDescriptor(dst []byte, kind Kind) []byte {
	return AppendUlong(append(dst, codeDescribed), uint64(kind))
}

// AppendSymbols appends an array of symbols.
func AppendSymbols(dst []byte, names ...string) []byte {
	code := byte(codeSymbol8)
	for _, name := range names {
		if len(name) > math.MaxUint8 {
			code |= wide
		}
	}
	dst, mark := beginCompound(dst, codeArray8)
	dst = append(dst, code)
	for _, name := range names {
		if code == codeSymbol8 {
			dst = append(dst, byte(len(name)))
		} else {
			dst = binary.BigEndian.AppendUint32(dst, uint32(len(name)))
		}
		dst = append(dst, name...)
	}
	return mark.end(dst, len(names))
}

// A Mark is where an unfinished list or map starts in its buffer.
type Mark int

// The sizes of code, size and count together.
const (
	narrowHead = 3
	wideHead   = 9
)

// BeginList starts a list. Append its elements, then call End on the mark.
func BeginList(dst []byte) ([]byte, Mark) { return beginCompound(dst, codeList8) }

// BeginMap starts a map. Append keys and values in turn, then call End on the mark.
func BeginMap(dst []byte) ([]byte, Mark) { return beginCompound(dst, codeMap8) }

func beginCompound(dst []byte, code byte) ([]byte, Mark) {
	return append(dst, code, 0, 0), Mark(len(dst))
}

// End finishes the list or map, counting the values appended since it began.
func (m Mark) End(dst []byte) []byte {
	count := 0
	for c := (Cursor{dst[m+narrowHead:], math.MaxInt}); ; count++ {
		if _, ok := c.Next(); !ok {
			return m.end(dst, count)
		}
	}
}

func (m Mark) end(dst []byte, count int) []byte {
	size := len(dst) - int(m) - narrowHead
	switch {
	case count == 0 && dst[m] == codeList8:
		return append(dst[:m], codeList0)
	case size < math.MaxUint8:
		dst[m+1], dst[m+2] = byte(size+1), byte(count)
		return dst
	}
	var room [wideHead - narrowHead]byte
	dst = append(dst, room[:]...)
	copy(dst[m+wideHead:], dst[m+narrowHead:])
	dst[m] |= wide
	binary.BigEndian.PutUint32(dst[m+1:], uint32(size+4))
	binary.BigEndian.PutUint32(dst[m+5:], uint32(count))
	return dst
}
