package store

import (
	"math/bits"
	"math/rand/v2"
)

type (
	holdKey   struct{ owner, slot uint64 }
	holdValue struct{ note, message uint64 }
	hold      struct {
		holdKey
		holdValue
	}
)

const holdCellsLeast = 1 << 12

// holdTable is a hash table with linear probing. A session sets and deletes a
// hold for each message, and a Go map made that the larger half of the store's
// work per message (BenchmarkDurablePath).
type holdTable struct {
	cells []holdCell // a power of two, at most half of them used
	count int
	seed  uint64 // clients choose slots
}

type holdCell struct {
	holdValue
	owner uint64
	slot  uint32
	hash  uint32 // 0 = unused
}

func (t *holdTable) hash(key holdKey) uint32 {
	high, low := bits.Mul64(key.owner^t.seed, 0x9e3779b97f4a7c15)
	high, low = bits.Mul64(high^low^key.slot, 0xd6e8feb86659fd93)
	return uint32(high^low) | 1<<31
}

// find gives the key's cell, or the unused one where it belongs.
func (t *holdTable) find(key holdKey, hash uint32) uint32 {
	mask := uint32(len(t.cells) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if c := &t.cells[i]; c.hash == 0 || (c.slot == uint32(key.slot) && c.owner == key.owner) {
			return i
		}
	}
}

func (t *holdTable) get(key holdKey) holdValue {
	if t.count == 0 {
		return holdValue{}
	}
	return t.cells[t.find(key, t.hash(key))].holdValue
}

func (t *holdTable) set(key holdKey, value holdValue) {
	if t.count >= len(t.cells)/2 {
		t.resize(max(2*len(t.cells), holdCellsLeast))
	}
	hash := t.hash(key)
	c := &t.cells[t.find(key, hash)]
	if c.hash == 0 {
		t.count++
	}
	*c = holdCell{value, key.owner, uint32(key.slot), hash}
}

// delete moves later cells back into the gap, so that none is cut off from its place.
func (t *holdTable) delete(key holdKey) {
	if t.count == 0 {
		return
	}
	gap, mask := t.find(key, t.hash(key)), uint32(len(t.cells)-1)
	if t.cells[gap].hash == 0 {
		return
	}
	t.count--
	for i := (gap + 1) & mask; t.cells[i].hash != 0; i = (i + 1) & mask {
		if (i-t.cells[i].hash)&mask >= (i-gap)&mask {
			t.cells[gap], gap = t.cells[i], i
		}
	}
	t.cells[gap] = holdCell{}
}

func (t *holdTable) resize(cells int) {
	old := t.cells
	if t.cells = make([]holdCell, cells); old == nil {
		t.seed = rand.Uint64()
	}
	for _, c := range old {
		if c.hash != 0 {
			t.cells[t.find(holdKey{c.owner, uint64(c.slot)}, c.hash)] = c
		}
	}
}

// shrink gives back the memory of a past peak.
func (t *holdTable) shrink() {
	if cells := max(4<<bits.Len(uint(t.count)), holdCellsLeast); cells < len(t.cells) {
		t.resize(cells)
	}
}

func (t *holdTable) appendTo(holds []hold) []hold {
	for i := range t.cells {
		if c := &t.cells[i]; c.hash != 0 {
			holds = append(holds, hold{holdKey{c.owner, uint64(c.slot)}, c.holdValue})
		}
	}
	return holds
}
