package packet

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// A reader takes fields off a packet's body. After the first fault it returns
// zero values, so that a decoder checks once, at the end.
type reader struct {
	rest   []byte
	packet Type
	err    *Error
}

func (r *reader) fail(reason Reason, format string, args ...any) {
	if r.err == nil {
		r.err = Errorf(reason, r.packet.String()+" "+format, args...)
	}
	r.rest = nil
}

func (r *reader) adopt(err *Error) {
	if err != nil && r.err == nil {
		r.err, r.rest = err, nil
	}
}

var zeros [4]byte

func (r *reader) take(n int, field string) []byte {
	if n > len(r.rest) {
		r.fail(Malformed, "ends inside its %s", field)
		return zeros[:min(n, len(zeros))]
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte(field string) byte     { return r.take(1, field)[0] }
func (r *reader) uint16(field string) uint16 { return binary.BigEndian.Uint16(r.take(2, field)) }
func (r *reader) binary(field string) []byte { return r.take(int(r.uint16(field)), field) }

func (r *reader) varint(field string) int {
	value, n := varint(r.rest)
	if n <= 0 {
		r.fail(Malformed, "has a malformed %s", field)
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) text(field string) []byte {
	text := r.binary(field)
	if !validText(text) {
		r.fail(Malformed, "has invalid UTF-8 or U+0000 in its %s", field)
	}
	return text
}

func (r *reader) packetID() uint16 {
	id := r.uint16("packet identifier")
	if id == 0 {
		r.fail(ProtocolError, "has packet identifier 0")
	}
	return id
}

func (r *reader) finish() *Error {
	if len(r.rest) > 0 {
		r.fail(Malformed, "has %d bytes past its end", len(r.rest))
	}
	return r.err
}

func validText(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }
