// Package codec reads and writes the commands and snapshots of the metadata group.
package codec

import (
	"encoding/binary"
	"errors"
)

// errMalformed is what a Decoder fails with.
var errMalformed = errors.New("it is malformed, or from a newer version")

// An Encoder appends numbers as uvarints, and fields after their lengths.
type Encoder []byte

// Numbers appends each.
func (e *Encoder) Numbers(numbers ...uint64) {
	for _, n := range numbers {
		*e = binary.AppendUvarint(*e, n)
	}
}

// Text appends a field.
func (e *Encoder) Text(s string) { *e = append(binary.AppendUvarint(*e, uint64(len(s))), s...) }

// Field is Text for bytes.
func (e *Encoder) Field(b []byte) { *e = append(binary.AppendUvarint(*e, uint64(len(b))), b...) }

// Bit is the number that Decoder.Flag reads.
func Bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// A Decoder gives zeros once it has failed. Only Borrow's result shares its input.
type Decoder struct {
	Rest []byte
	Err  error
}

// Fail drops the rest.
func (d *Decoder) Fail() { d.Rest, d.Err = nil, errMalformed }

// More reports that something is left.
func (d *Decoder) More() bool { return len(d.Rest) > 0 }

// Number reads one.
func (d *Decoder) Number() uint64 {
	n, size := binary.Uvarint(d.Rest)
	if size <= 0 {
		d.Fail()
		return 0
	}
	d.Rest = d.Rest[size:]
	return n
}

// Flag reads a Bit.
func (d *Decoder) Flag() bool { return d.Number() != 0 }

// Count reads the number of things that each take at least a byte.
func (d *Decoder) Count() int {
	n := d.Number()
	if n > uint64(len(d.Rest)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// Borrow reads a field without a copy.
func (d *Decoder) Borrow() (field []byte) {
	length := d.Count()
	field, d.Rest = d.Rest[:length], d.Rest[length:]
	return field
}

// Text reads a field.
func (d *Decoder) Text() string { return string(d.Borrow()) }

// Field is nil if empty.
func (d *Decoder) Field() []byte { return append([]byte(nil), d.Borrow()...) }
