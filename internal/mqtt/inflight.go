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
	recalled bool        // it is on its way from the store
}

// flights is a table by packet ID. IDs go round in order and skip any whose
// slot is in use, so that a lookup is one index.
type flights struct {
	slots    []flight
	count    int32
	sequence uint32
	lastID   uint16
}

const (
	flightSlotsMin = 4
	flightSlotsMax = 1 << 16
)

// add returns a new flight. Fewer than 65,535 may exist.
func (t *flights) add(awaits packet.Type) *flight {
	if 2*int(t.count) >= len(t.slots) && len(t.slots) < flightSlotsMax {
		t.grow()
	}
	for t.lastID++; t.lastID == 0 || t.slot(t.lastID).awaits != 0; {
		t.lastID++
	}
	t.count++
	t.sequence++
	f := t.slot(t.lastID)
	f.packetID, f.awaits, f.sequence = t.lastID, awaits, t.sequence
	return f
}

// restore puts back a stored flight.
func (t *flights) restore(f flight) {
	for len(t.slots) == 0 || t.slot(f.packetID).awaits != 0 {
		t.grow()
	}
	*t.slot(f.packetID) = f
	if t.count++; t.count == 1 || int32(f.sequence-t.sequence) > 0 {
		t.sequence, t.lastID = f.sequence, f.packetID
	}
}

func (t *flights) slot(packetID uint16) *flight { return &t.slots[int(packetID)&(len(t.slots)-1)] }

func (t *flights) grow() {
	old := t.slots
	t.slots = make([]flight, max(2*len(old), flightSlotsMin))
	for _, f := range old {
		if f.awaits != 0 {
			*t.slot(f.packetID) = f
		}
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
	*f = flight{}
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
