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
	stage    stage
	loss     engine.DropReason // if the stage is lost or later

	taken     bool // the message is in the session's hold, not its subscription
	unsettled bool // the subscription has yet to hear what became of it
	notifies  bool // it is taken, and asks for a failure notice
}

// A stage is where a taken flight stands with the store.
type stage uint8

const (
	sent     stage = iota
	unsent         // to be sent again
	recalled       // on its way from the store for that
	withheld       // not sent again, as the client has lost the right to it
	lost           // over for the client, and owed a notice
	lostAndRecalled
)

// flights is a table by packet ID: an ID's low bits are its slot. Slots are
// used again in the order that they were freed, each time under their next ID,
// so that a repeated acknowledgement does not land on a new message. Only as
// many take turns as were needed lately, so that they stay in the cache.
type flights struct {
	slots []flight // a free one keeps its last ID
	// The next IDs of the free slots among the first len(free): a ring, oldest first.
	free         []uint16
	oldest, idle int32
	count        int32
	peak         int32 // of count, since the last review
	sequence     uint32
	firstID      uint16 // where a new table starts
}

const (
	flightSlotsMin = 4
	flightSlotsMax = 1 << 16
	// After this many flights, a table that had little use halves its turn.
	reviewFlights = 8192
)

// add returns a new flight. Fewer than 65,535 may exist.
func (t *flights) add(awaits packet.Type) *flight {
	t.peak = max(t.peak, t.count)
	if t.sequence++; t.sequence%reviewFlights == 0 {
		if len(t.free) > 3*max(int(t.peak), flightSlotsMin) {
			t.useSlots(len(t.free) / 2)
		}
		t.peak = 0
	}
	for t.idle == 0 {
		t.useSlots(max(2*len(t.free), flightSlotsMin))
	}
	packetID := t.free[t.oldest]
	t.oldest = (t.oldest + 1) & int32(len(t.free)-1)
	t.idle--
	t.count++
	f := t.slot(packetID)
	f.packetID, f.awaits, f.sequence = packetID, awaits, t.sequence
	return f
}

// useSlots lets the first n slots take turns.
func (t *flights) useSlots(n int) {
	if n > len(t.slots) {
		t.grow()
	}
	t.free, t.oldest, t.idle = slices.Grow(t.free[:0], n)[:n], 0, 0
	// In the largest table the first slot has only the ID 0, which is not allowed.
	for i := len(t.slots) / flightSlotsMax; i < n; i++ {
		if t.slots[i].awaits == 0 {
			t.list(t.slots[i].packetID)
		}
	}
}

// list queues the slot whose last ID is given.
func (t *flights) list(packetID uint16) {
	if packetID += uint16(len(t.slots)); packetID == 0 {
		packetID = uint16(len(t.slots))
	}
	t.free[int(t.oldest+t.idle)&(len(t.free)-1)] = packetID
	t.idle++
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
	if int(f.packetID)&(len(t.slots)-1) < len(t.free) {
		t.list(f.packetID)
	}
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
