package wire

// An Optional is a field for which absence differs from zero.
type Optional[T any] struct {
	Value T
	Set   bool
}

// Some returns a field that is present.
func Some[T any](value T) Optional[T] { return Optional[T]{value, true} }

// Or returns the value, or fallback if it is absent.
func (o Optional[T]) Or(fallback T) T {
	if o.Set {
		return o.Value
	}
	return fallback
}

// A fieldList tracks a composite's fields as they are appended, so that it can
// drop the trailing nulls. It holds no buffer, which lets one stay on the stack.
type fieldList struct {
	mark               Mark
	count, next        int // all fields, and where another would start
	keptCount, keptEnd int // the same, up to the last that is not null
}

func beginComposite(dst []byte, kind Kind) ([]byte, fieldList) {
	dst = append(dst, codeDescribed, codeSmallUlong, byte(kind), codeList8, 0, 0)
	return dst, fieldList{mark: Mark(len(dst) - narrowHead), next: len(dst), keptEnd: len(dst)}
}

// add takes the buffer after one more field has been appended to it.
func (l *fieldList) add(dst []byte) []byte {
	if l.count++; dst[l.next] != codeNull {
		l.keptCount, l.keptEnd = l.count, len(dst)
	}
	l.next = len(dst)
	return dst
}

func (l *fieldList) end(dst []byte) []byte { return l.mark.end(dst[:l.keptEnd], l.keptCount) }

// appendFlag appends a boolean that is false by default.
func appendFlag(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return AppendNull(dst)
}

// appendNonzero appends a uint that is zero by default.
func appendNonzero(dst []byte, v uint32) []byte {
	return appendOptional(dst, Optional[uint32]{v, v != 0}, AppendUint)
}

func appendOptional[T any](dst []byte, v Optional[T], appendValue func([]byte, T) []byte) []byte {
	if v.Set {
		return appendValue(dst, v.Value)
	}
	return AppendNull(dst)
}

// appendBytes appends a binary, string or symbol, or null for nil.
func appendBytes(dst []byte, code byte, v []byte) []byte {
	if v == nil {
		return AppendNull(dst)
	}
	return append(appendSize(dst, code, len(v)), v...)
}
