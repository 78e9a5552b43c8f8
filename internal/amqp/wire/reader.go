package wire

import (
	"encoding/binary"
	"unicode/utf8"
)

// A reader takes the fields off a composite: a described list. A field that is
// null or past the list's end is absent. After the first fault all are absent,
// so that a decoder checks once, at the end.
type reader struct {
	rest []byte
	left int
	kind Kind
	err  *Error
}

// fieldDepth is how many values enclose a field: a described one and its list.
const fieldDepth = 2

// open starts on the composite at the start of b, and returns what follows it.
func (r *reader) open(b []byte, want Kind) (after []byte) {
	kind, list := Value(b).Described()
	if r.kind = want; kind == want {
		return r.openList(list, want)
	}
	if measure(b) < 0 {
		r.err = faultIn(b).within(want.String())
	} else {
		r.err = Errorf(DecodeError, "found %v in place of %v", kind, want)
	}
	return nil
}

func (r *reader) openList(list Value, kind Kind) (after []byte) {
	r.kind = kind
	if list.Type() != TypeList {
		r.fail(DecodeError, "has type %v, not list", list.Type())
		return nil
	}
	data, n := cut(list[0], list[1:])
	if n < 0 {
		r.fail(DecodeError, "is cut short")
		return nil
	}
	var err *Error
	if r.left, r.rest, err = counted(list[0], data); err != nil {
		r.err = err.within(kind.String())
	}
	return list[1+n:]
}

// openValue starts on a composite that nothing may follow.
func (r *reader) openValue(v Value, want Kind) {
	if after := r.open(v, want); len(after) > 0 {
		r.fail(DecodeError, "has %d bytes past its end", len(after))
	}
}

func (r *reader) fail(condition Condition, format string, args ...any) {
	if r.err == nil {
		r.err = Errorf(condition, r.kind.String()+" "+format, args...)
	}
	r.rest, r.left = nil, 0
}

// adopt takes over a fault found inside a field.
func (r *reader) adopt(err *Error, field string) {
	if err != nil {
		r.fail(err.Condition, "has a bad %s: %s", field, err.Description)
	}
}

// absent passes the next field if it is absent.
func (r *reader) absent() bool {
	if r.left == 0 {
		return true
	}
	if len(r.rest) > 0 && r.rest[0] == codeNull {
		r.take(1)
		return true
	}
	return false
}

func (r *reader) take(n int) { r.rest, r.left = r.rest[n:], r.left-1 }

// checked returns a field of any type, validated throughout, or nil.
func (r *reader) checked(field string) Value {
	if r.absent() {
		return nil
	}
	rest, err := check(r.rest, fieldDepth)
	if err != nil {
		r.adopt(err, field)
		return nil
	}
	n := len(r.rest) - len(rest)
	v := r.rest[:n:n]
	r.take(n)
	return v
}

func (r *reader) wrongType(field string, got Type, want string) {
	r.fail(DecodeError, "has %s of type %v, not %s", field, got, want)
}

// content returns what follows the code and size of a field of one type.
func (r *reader) content(field string, want Type) ([]byte, bool) {
	if r.absent() {
		return nil, false
	}
	if len(r.rest) > 0 && types[r.rest[0]] == want {
		if data, n := cut(r.rest[0], r.rest[1:]); n >= 0 {
			r.take(1 + n)
			return data, true
		}
	}
	r.wrongType(field, r.checked(field).Type(), want.String())
	return nil, false
}

// bytes returns a binary, string or symbol, which is nil only if absent.
func (r *reader) bytes(field string, want Type) []byte {
	data, ok := r.content(field, want)
	if ok && want != TypeBinary && !utf8.Valid(data) {
		r.fail(DecodeError, "has invalid UTF-8 in its %s", field)
	}
	return data
}

// The longest delivery tag or transaction ID.
const maxIDSize = 32

func (r *reader) id(field string) []byte {
	id, _ := r.content(field, TypeBinary)
	if len(id) > maxIDSize {
		r.fail(InvalidField, "has a %s of %d bytes, past the limit of %d", field, len(id), maxIDSize)
	}
	return id
}

func (r *reader) require(set bool, field string) {
	if !set {
		r.fail(InvalidField, "lacks its mandatory %s", field)
	}
}

func (r *reader) present(v []byte, field string) []byte {
	r.require(v != nil, field)
	return v
}

func (r *reader) ubyte(field string) Optional[uint8] {
	data, ok := r.content(field, TypeUbyte)
	return Optional[uint8]{uint8(unsigned(data)), ok}
}

// choice returns a ubyte that must not exceed last.
func (r *reader) choice(field string, last uint8) Optional[uint8] {
	v := r.ubyte(field)
	if v.Value > last {
		r.fail(InvalidField, "has the unknown %s %d", field, v.Value)
	}
	return v
}

func (r *reader) ushort(field string) Optional[uint16] {
	data, ok := r.content(field, TypeUshort)
	return Optional[uint16]{uint16(unsigned(data)), ok}
}

func (r *reader) uint(field string) Optional[uint32] {
	if b := r.rest; r.left > 0 && len(b) > 0 {
		switch {
		case b[0] == codeUint0:
			r.take(1)
			return Some[uint32](0)
		case b[0] == codeSmallUint && len(b) >= 2:
			r.take(2)
			return Some(uint32(b[1]))
		case b[0] == codeUint && len(b) >= 5:
			r.take(5)
			return Some(binary.BigEndian.Uint32(b[1:]))
		}
	}
	r.content(field, TypeUint) // absent, or at fault
	return Optional[uint32]{}
}

func (r *reader) mandatoryUint(field string) uint32 {
	v := r.uint(field)
	r.require(v.Set, field)
	return v.Value
}

func (r *reader) ulong(field string) Optional[uint64] {
	data, ok := r.content(field, TypeUlong)
	return Optional[uint64]{unsigned(data), ok}
}

func (r *reader) timestamp(field string) Optional[int64] {
	data, ok := r.content(field, TypeTimestamp)
	return Optional[int64]{int64(unsigned(data)), ok}
}

func (r *reader) bool(field string) Optional[bool] {
	if r.absent() {
		return Optional[bool]{}
	}
	if b := r.rest; len(b) > 0 && (b[0] == codeTrue || b[0] == codeFalse) {
		r.take(1)
		return Some(b[0] == codeTrue)
	}
	v := r.checked(field)
	value, ok := v.Bool()
	if !ok {
		r.wrongType(field, v.Type(), "boolean")
	}
	return Optional[bool]{value, ok}
}

// flag returns a boolean that is false by default.
func (r *reader) flag(field string) bool { return r.left > 0 && r.bool(field).Value }

func (r *reader) role() Role {
	v := r.bool("role")
	r.require(v.Set, "role")
	return Role(v.Value)
}

func (r *reader) mapping(field string) Map {
	v := r.checked(field)
	m, ok := v.Map()
	if v != nil && !ok {
		r.wrongType(field, v.Type(), "map")
	}
	return m
}

func (r *reader) symbols(field string) Symbols {
	v := r.checked(field)
	t := v.Type()
	if a, ok := v.Array(); ok {
		if a.Len() == 0 {
			return nil
		}
		t = a.Type()
	}
	if v != nil && t != TypeSymbol {
		r.wrongType(field, t, "symbol")
		return nil
	}
	return Symbols(v)
}

// finish passes any fields that a later version of the protocol may have added.
func (r *reader) finish() *Error {
	for r.left > 0 {
		r.checked("extra field")
	}
	if len(r.rest) > 0 {
		r.fail(DecodeError, "has %d bytes past its last field", len(r.rest))
	}
	return r.err
}
