package catalog

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("a record of the catalog is malformed, or from a newer version")

// An encoder appends numbers as uvarints, and fields after their lengths.
type encoder []byte

func (e *encoder) numbers(numbers ...uint64) {
	for _, n := range numbers {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) text(s string) { *e = append(binary.AppendUvarint(*e, uint64(len(s))), s...) }

func (e *encoder) field(b []byte) { *e = append(binary.AppendUvarint(*e, uint64(len(b))), b...) }

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// A decoder gives zeros once it has failed. Its results share nothing with its input.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, errMalformed }

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) flag() bool { return d.number() != 0 }

// count reads the number of things that each take at least a byte.
func (d *decoder) count() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) borrow() (field []byte) {
	length := d.count()
	field, d.rest = d.rest[:length], d.rest[length:]
	return field
}

func (d *decoder) text() string { return string(d.borrow()) }

// field is nil if empty.
func (d *decoder) field() []byte { return append([]byte(nil), d.borrow()...) }
