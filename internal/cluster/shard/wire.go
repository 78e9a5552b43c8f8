package shard

import "encoding/binary"

var le = binary.LittleEndian

// Pipes and the journals' mail carry items. One is its kind, its partition, the
// loop that it is from or for (2 bytes) and the size of its body (4). A body is
// varints, and then perhaps data.
type itemKind uint8

const itemHeaderSize = 8

// To a leader.
const (
	itemEntry   itemKind = iota + 1 // data
	itemSync                        // serial: asks for itemSynced, after the events so far
	itemAttend                      // queue, tenure: draws the queue, with its feed stopped
	itemOpen                        // queue, tenure, serial, after: the same, with a feed that has no credit yet
	itemRequest                     // queue, messages, bytes
	itemLeave                       // queue
	itemScan                        // token, queue, after, only, with, due, messages, bytes
	itemRecall                      // serial, owner, slot
	itemWatch                       // queue
	itemUnwatch                     // queue
	itemQuery                       // serial; data
)

// From a leader to a stream.
const (
	// epoch, number, last refused, and whether this is that entry's own result:
	// if so, a count of refused owners, those, and pairs of a deleted queue and its backlog
	itemApplied itemKind = iota + 32
	itemSynced           // serial
	itemDepth            // queue, backlog
	itemReply            // serial; data
)

// From a leader to a journal.
const (
	itemOpened    itemKind = iota + 64 // queue, serial
	itemMessage                        // ID, count, that many queues; data
	itemBehind                         // queue, flag
	itemExpired                        // queue, count
	itemLapsed                         // queue
	itemScanned                        // token, ID, time, whether it has data; data
	itemScanEnded                      // token, last, more
	itemRecalled                       // serial, whether it has data; data
)

// From the router to a journal.
const (
	itemUp        itemKind = iota + 128 // pipe, whether this node leads
	itemRipe                            // DrawLed feeds may start
	itemDown                            // the pipe has ended
	itemCommitted                       // ticket
	itemRefused                         // owner
	itemDeleted                         // queue, backlog
)

// An address is an item's header, but for the size.
type address struct {
	kind      itemKind
	partition uint8
	loop      uint16
}

// beginItem is followed by the rest of the body, and by endItem with the length of dst.
func beginItem(dst []byte, to address, numbers ...uint64) []byte {
	dst = append(dst, byte(to.kind), to.partition, byte(to.loop), byte(to.loop>>8), 0, 0, 0, 0)
	return appendNumbers(dst, numbers...)
}

func endItem(dst []byte, start int) []byte {
	le.PutUint32(dst[start+4:], uint32(len(dst)-start-itemHeaderSize))
	return dst
}

func appendItem(dst []byte, to address, data []byte, numbers ...uint64) []byte {
	return endItem(append(beginItem(dst, to, numbers...), data...), len(dst))
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// An item is encoded, and borrowed.
type item []byte

// cutItem returns nil unless data begins with a whole item.
func cutItem(data []byte) (first item, rest []byte) {
	if len(data) < itemHeaderSize {
		return nil, data
	}
	size := itemHeaderSize + int(le.Uint32(data[4:]))
	if len(data) < size {
		return nil, data
	}
	return data[:size:size], data[size:]
}

func (it item) address() address { return address{itemKind(it[0]), it[1], le.Uint16(it[2:])} }

func (it item) body() body { return body(it[itemHeaderSize:]) }

// A body is what is left to read of an item. Past its end, numbers are 0.
type body []byte

func (b *body) number() uint64 {
	n, size := binary.Uvarint(*b)
	if size <= 0 {
		*b = nil
		return 0
	}
	*b = (*b)[size:]
	return n
}

func (b *body) flag() bool { return b.number() != 0 }

// count reads the length of a list of numbers.
func (b *body) count() int {
	n := b.number()
	return int(min(n, uint64(len(*b))))
}

// optional reads a flag, and returns the data if it is set.
func (b *body) optional() []byte {
	if !b.flag() {
		return nil
	}
	return *b
}

// bufferKept is the largest buffer that is used again.
const bufferKept = 4 << 20

func emptied(buffer []byte) []byte {
	if cap(buffer) > bufferKept {
		return nil
	}
	return buffer[:0]
}

// dropFirst removes n elements, and keeps the array for later ones.
func dropFirst[T any](list []T, n int) []T {
	if n == 0 {
		return list
	}
	left := copy(list, list[n:])
	clear(list[left:])
	return list[:left]
}
