package store

import (
	"encoding/binary"
	"math"
	"slices"
)

// entryHeaderSize covers the length of the header and records and the number of
// blobs, 4 bytes each, and a Header.
const entryHeaderSize = 40

// Header says who proposed an entry, and where it belongs in their stream.
type Header struct {
	// Node 0 is outside all streams: such an entry is applied each time it is logged.
	Node uint64
	// Number counts from 1 in each Epoch, which is at least 1.
	Epoch, Number uint64
	Time          int64 // Unix ms
}

// Proposal gathers records for a replicated store. The zero value is empty. No
// method allocates once warm, and arguments are copied.
//
// Records form groups. A Require that fails skips the rest of its group, and is
// reported as a refusal. A group ends at EndGroup and with its Proposal.
type Proposal struct {
	body         sections
	lastAck      uint64
	lastQueues   []uint64 // of the group's last opAppend, if it may be repeated
	lastDeadline int64
	lastMarks    uint8
}

// Empty reports whether there are no records.
func (p *Proposal) Empty() bool { return len(p.body.records) == 0 }

// Size is the bytes that it adds to an entry.
func (p *Proposal) Size() int { return p.body.len() + 1 }

// Footprint is the bytes that it keeps, even after Reset.
func (p *Proposal) Footprint() int {
	return cap(p.body.records) + cap(p.body.sizes) + cap(p.body.data)
}

// Reset empties it for reuse.
func (p *Proposal) Reset() {
	p.body.reset()
	p.lastAck, p.lastQueues = 0, p.lastQueues[:0]
}

func (p *Proposal) record(op byte, fields ...uint64) {
	p.body.records = appendNumbers(p.body.records, op, fields...)
}

func (p *Proposal) keyed(op byte, key []byte) {
	p.body.records = appendBytes(append(p.body.records, op), key)
}

// Append is Journal.Append, but creates the queues that are missing.
func (p *Proposal) Append(queues []uint64, expiresAt int64, marks uint8, head, body []byte) {
	if len(queues) == 0 {
		return
	}
	p.body.addBlob(head, body)
	if expiresAt == p.lastDeadline && marks == p.lastMarks && slices.Equal(queues, p.lastQueues) {
		p.body.records = append(p.body.records, opAppendAgain)
		return
	}
	p.lastQueues, p.lastDeadline, p.lastMarks = append(p.lastQueues[:0], queues...), expiresAt, marks
	p.body.records = appendTargets(p.body.records, queues, expiresAt, marks)
}

// Ack is Journal.Ack.
func (p *Proposal) Ack(queue, message uint64) {
	p.body.records = binary.AppendVarint(binary.AppendUvarint(append(p.body.records, opAck), queue), int64(message-p.lastAck))
	p.lastAck = message
}

// Take is Hold and Ack if the queue has the message. Otherwise it changes
// nothing and is reported as a refusal; its group goes on.
func (p *Proposal) Take(queue, message, owner uint64, slot uint32, note uint64) {
	p.record(opTake, queue, message, owner, uint64(slot), note)
}

// Hold is Journal.Hold.
func (p *Proposal) Hold(owner uint64, slot uint32, note, message uint64) {
	p.record(opHold, owner, uint64(slot), note, message)
}

// HoldNew is Journal.HoldNew.
func (p *Proposal) HoldNew(owner uint64, slot uint32, note uint64, head, body []byte) {
	p.body.addBlob(head, body)
	p.record(opHoldNew, owner, uint64(slot), note)
}

// Release is Journal.Release.
func (p *Proposal) Release(owner uint64, slot uint32) { p.record(opRelease, owner, uint64(slot)) }

// Put is Journal.Put.
func (p *Proposal) Put(key, head, body []byte) {
	p.body.addBlob(head, body)
	p.keyed(opPut, key)
}

// Delete is Journal.Delete.
func (p *Proposal) Delete(key []byte) { p.keyed(opDelete, key) }

// DeleteQueue drops a queue with its backlog, feed and gauge. Result.Deleted answers it.
func (p *Proposal) DeleteQueue(queue uint64) {
	p.lastQueues = p.lastQueues[:0]
	p.record(opDeleteQueue, queue)
}

// Fence refuses a node's later entries of this epoch and all before it, for good.
func (p *Proposal) Fence(node, epoch uint64) { p.record(opFence, node, epoch) }

// RequireHold lets the group go on only if the hold exists.
func (p *Proposal) RequireHold(owner uint64, slot uint32) {
	p.record(opRequireHold, 1, owner, uint64(slot))
}

// RequireNoHold lets the group go on only if the hold does not exist.
func (p *Proposal) RequireNoHold(owner uint64, slot uint32) {
	p.record(opRequireHold, 0, owner, uint64(slot))
}

// RequireObject lets the group go on only if the object exists.
func (p *Proposal) RequireObject(key []byte) {
	p.body.records = appendBytes(append(p.body.records, opRequireObject, 1), key)
}

// RequireNoObject lets the group go on only if the object does not exist.
func (p *Proposal) RequireNoObject(key []byte) {
	p.body.records = appendBytes(append(p.body.records, opRequireObject, 0), key)
}

// RequireQueued lets the group go on only if the queue has the message.
func (p *Proposal) RequireQueued(queue, message uint64) { p.record(opRequireQueued, queue, message) }

// EndGroup ends the reach of the Requires so far.
func (p *Proposal) EndGroup() {
	p.lastAck, p.lastQueues = 0, p.lastQueues[:0]
	p.record(opGroup)
}

// Join appends a copy of other, in groups of its own.
func (p *Proposal) Join(other *Proposal) {
	p.EndGroup()
	b, o := &p.body, &other.body
	b.records, b.sizes, b.data = append(b.records, o.records...), append(b.sizes, o.sizes...), append(b.data, o.data...)
	p.EndGroup()
}

// AppendEntry appends the data of one Raft entry, in which the parts apply in
// order and atomically. Together they must be under 4 GiB. Once the data is
// proposed it must never change: the store and its feeds point into it.
func AppendEntry(dst []byte, h Header, parts ...*Proposal) []byte {
	records, count, size := entryHeaderSize, 0, entryHeaderSize
	for _, p := range parts {
		records, count, size = records+len(p.body.records)+1, count+p.body.count(), size+p.Size()
	}
	dst = le.AppendUint32(le.AppendUint32(slices.Grow(dst, size), uint32(records)), uint32(count))
	for _, field := range [...]uint64{h.Node, h.Epoch, h.Number, uint64(h.Time)} {
		dst = le.AppendUint64(dst, field)
	}
	for _, p := range parts {
		dst = append(append(dst, p.body.records...), opGroup)
	}
	for _, p := range parts {
		dst = append(dst, p.body.sizes...)
	}
	for _, p := range parts {
		dst = append(dst, p.body.data...)
	}
	return dst
}

// EntryHeader reads the header of data from AppendEntry.
func EntryHeader(data []byte) (Header, bool) {
	if len(data) < entryHeaderSize {
		return Header{}, false
	}
	return Header{le.Uint64(data[8:]), le.Uint64(data[16:]), le.Uint64(data[24:]), int64(le.Uint64(data[32:]))}, true
}

// splitEntry cuts an entry's data into a frame's body, with the header among the
// records. What AppendEntry cannot have made is all records, and so has no blobs.
func splitEntry(data []byte) (body sections, ok bool) {
	whole := sections{records: data}
	if len(data) < entryHeaderSize || len(data) > math.MaxUint32 {
		return whole, false
	}
	f := frame{recordsLen: int64(le.Uint32(data)), count: le.Uint32(data[4:])}
	if body, ok = f.split(data); !ok || f.recordsLen < entryHeaderSize {
		return whole, false
	}
	rest := len(body.data)
	for i := range body.count() {
		rest -= body.size(i)
	}
	if rest != 0 {
		return whole, false
	}
	return sections{slices.Clip(body.records), slices.Clip(body.sizes), slices.Clip(body.data)}, true
}
