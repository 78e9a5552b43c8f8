package engine

// A holding is the member that has messages of one key in flight.
type holding struct {
	key      uint32 // 0 in a free slot
	inFlight uint32
	epoch    uint32 // what was sent to an earlier attachment is on its way back
	member   *Member
}

// holders is an open-addressed table of holdings. Keys are hashes already, and
// a Go map took a twelfth of the broker's time under keyed dispatch.
type holders struct {
	slots []holding // a power of two, at most half in use
	count int
}

const holdersMin = 16

// slot returns the key's holding, or the free slot where it belongs.
func (t *holders) slot(key uint32) *holding { return &t.slots[t.index(key)] }

func (t *holders) index(key uint32) int {
	mask := len(t.slots) - 1
	i := int(key) & mask
	for t.slots[i].key != key && t.slots[i].key != 0 {
		i = (i + 1) & mask
	}
	return i
}

// allows reports whether the key is in flight at no other member.
func (h *holding) allows(member *Member) bool {
	return h.key == 0 || h.member == member && h.epoch == member.seat.epoch
}

// add counts one more message in the key's slot, which is then no longer valid.
func (t *holders) add(h *holding, key uint32, member *Member) {
	if h.key != 0 {
		h.inFlight++
		return
	}
	*h = holding{key, 1, member.seat.epoch, member}
	if t.count++; 2*t.count > len(t.slots) {
		old := t.slots
		t.slots = make([]holding, 2*len(old))
		for _, h := range old {
			if h.key != 0 {
				*t.slot(h.key) = h
			}
		}
	}
}

// release counts one fewer, and reports whether that was the key's last.
func (t *holders) release(key uint32) (last bool) {
	hole, mask := t.index(key), len(t.slots)-1
	if t.slots[hole].inFlight--; t.slots[hole].inFlight > 0 {
		return false
	}
	// Those that were pushed past the hole move back.
	for i := (hole + 1) & mask; t.slots[i].key != 0; i = (i + 1) & mask {
		if (i-int(t.slots[i].key))&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = holding{}
	t.count--
	return true
}

// shrink frees a large table that is empty.
func (t *holders) shrink() {
	if t.count == 0 && len(t.slots) != holdersMin {
		t.slots = make([]holding, holdersMin)
	}
}
