package store

import "encoding/binary"

// A record is one of these bytes, then its fields. Those that bring a blob
// take the batch's next one, and with it the next ID.
const (
	opCreateQueue = 1 + iota // queue, definition
	opDeleteQueue            // queue
	opAppend                 // deadline, marks, count, queues; a blob
	opAppendAgain            // a blob, for the deadline, marks and queues of the batch's last opAppend
	opAck                    // queue, message minus that of the batch's last opAck (signed)
	opHold                   // owner, slot, note, message
	opHoldNew                // owner, slot, note; a blob
	opRelease                // owner, slot
	opPut                    // key; a blob
	opDelete                 // key
	opExpire                 // queue, after, through: drops those IDs that are due at the batch's time
	opUsedIDs                // the highest result of NewID so far

	// Only in a replicated store.
	opGroup         // ends a group, and forgets the last opAppend and opAck
	opTake          // queue, message, owner, slot, note
	opFence         // node, epoch
	opRequireHold   // 1 if it must exist or 0 if it must not, owner, slot
	opRequireObject // the same, key
	opRequireQueued // queue, message
)

// appendTargets appends an opAppend.
func appendTargets(dst []byte, queues []uint64, expiresAt int64, marks uint8) []byte {
	if expiresAt < 0 {
		expiresAt = 1
	}
	dst = appendNumbers(dst, opAppend, uint64(expiresAt), uint64(marks&knownMarks), uint64(len(queues)))
	for _, queue := range queues {
		dst = binary.AppendUvarint(dst, queue)
	}
	return dst
}

func appendNumbers(dst []byte, tag byte, numbers ...uint64) []byte {
	dst = append(dst, tag)
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// decoder reads fields from data. After a malformed one it is bad and empty.
type decoder struct {
	data []byte
	at   int
	bad  bool
}

func (d *decoder) more() bool { return d.at < len(d.data) }

func (d *decoder) fail() { d.bad, d.at = true, len(d.data) }

// tag needs more() to be true.
func (d *decoder) tag() byte {
	d.at++
	return d.data[d.at-1]
}

func (d *decoder) number() uint64 {
	var n uint64
	for at, shift := d.at, uint(0); at < len(d.data) && shift < 64; shift += 7 {
		b := d.data[at]
		at++
		n |= uint64(b&0x7f) << shift
		if b < 0x80 {
			d.at = at
			return n
		}
	}
	d.fail()
	return 0
}

func (d *decoder) signed() int64 {
	n := d.number()
	return int64(n>>1) ^ -int64(n&1)
}

// length reads the size of something that takes at least a byte per unit.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.data)-d.at) {
		d.fail()
		return 0
	}
	return int(n)
}

// bytes borrows from data.
func (d *decoder) bytes() []byte {
	n := d.length()
	d.at += n
	return d.data[d.at-n : d.at : d.at]
}
