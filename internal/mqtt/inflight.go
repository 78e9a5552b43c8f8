package mqtt

import (
	"cmp"
	"slices"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// A flight is one delivery above QoS 0 that the client has not completed.
type flight struct {
	receipt  engine.Receipt // its Member is nil after a restart
	sequence uint32         // orders flights for sending again; wraps
	size     int32
	tag      tag // of the PUBLISH as it was sent
	packetID uint16
	awaits   packet.Type // PUBACK, PUBREC or PUBCOMP; 0 in a free slot
	taken    bool        // the message is in the session's hold, not its subscription
	resend   resendStage
}

// flights is a table by packet ID: an ID's low bits are its slot. The slot
// freed last is used next, while it is still in the cache, but under its next
// ID, so that a repeated acknowledgement does not land on a new message.
type flights struct {
	slots    []flight // a free one keeps its last ID
	free     []uint16 // a stack of slots; empty if it must be rebuilt
	count    int32
	sequence uint32
	firstID  uint16 // where a new table starts
}

const (
	flightSlotsMin = 4
	flightSlotsMax = 1 << 16
)

// add returns a new flight. Fewer than 65,535 may exist.
func (t *flights) add(awaits packet.Type) *flight {
	if len(t.free) == 0 {
		t.findFree()
	}
	last := len(t.free) - 1
	f := &t.slots[t.free[last]]
	t.free = t.free[:last]
	if f.packetID += uint16(len(t.slots)); f.packetID == 0 {
		f.packetID = uint16(len(t.slots))
	}
	t.count++
	t.sequence++
	f.awaits, f.sequence = awaits, t.sequence
	return f
}

func (t *flights) findFree() {
	if int(t.count) == len(t.slots) {
		t.grow()
	}
	// In the largest table the first slot has only the ID 0, which is not allowed.
	for i := len(t.slots) - 1; i >= len(t.slots)/flightSlotsMax; i-- {
		if t.slots[i].awaits == 0 {
			t.free = append(t.free, uint16(i))
		}
	}
}

// restore puts back a stored flight, before any add.
func (t *flights) restore(f flight) {
	for len(t.slots) == 0 || t.slot(f.packetID).awaits != 0 {
		t.grow()
	}
	*t.slot(f.packetID) = f
	if t.count++; t.count == 1 || int32(f.sequence-t.sequence) > 0 {
		t.sequence = f.sequence
	}
}

func (t *flights) slot(packetID uint16) *flight { return &t.slots[int(packetID)&(len(t.slots)-1)] }

func (t *flights) grow() {
	old := t.slots
	t.slots = make([]flight, max(2*len(old), flightSlotsMin))
	if len(old) == 0 {
		for i := range uint16(flightSlotsMin) {
			t.slot(t.firstID + i).packetID = t.firstID + i - flightSlotsMin
		}
	}
	// Each slot splits in two, and both go on from its last ID.
	for _, f := range old {
		before := f.packetID - uint16(len(old))
		*t.slot(f.packetID), t.slot(before).packetID = f, before
	}
}

func (t *flights) find(packetID uint16) *flight {
	if t.count == 0 {
		return nil
	}
	if f := t.slot(packetID); f.awaits != 0 && f.packetID == packetID {
		return f
	}
	return nil
}

func (t *flights) remove(f *flight) {
	*f = flight{packetID: f.packetID}
	t.free = append(t.free, f.packetID&uint16(len(t.slots)-1))
	t.count--
}

// moveToBack makes f the newest flight.
func (t *flights) moveToBack(f *flight) {
	t.sequence++
	f.sequence = t.sequence
}

// inOrder lists the flights, oldest first. The pointers live until the next add.
func (t *flights) inOrder() []*flight {
	list := make([]*flight, 0, t.count)
	for i := range t.slots {
		if t.slots[i].awaits != 0 {
			list = append(list, &t.slots[i])
		}
	}
	slices.SortFunc(list, func(a, b *flight) int { return cmp.Compare(t.sequence-b.sequence, t.sequence-a.sequence) })
	return list
}
