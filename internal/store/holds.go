package store

type (
	holdKey   struct{ owner, slot uint64 }
	holdValue struct{ note, message uint64 }
	hold      struct {
		holdKey
		holdValue
	}
)

const (
	blockSlots      = 8
	spareBlocksMost = 8192
)

// holdTable keeps holds in blocks of neighbouring slots. A session sets and
// deletes a hold for each message, counting up, so most of them hit a recent
// block. A map entry per hold doubled the work in BenchmarkDurablePath.
type holdTable struct {
	blocks map[holdKey]*holdBlock // by owner and first slot; none is empty
	recent [256]*holdBlock
	spare  []*holdBlock
	count  int
	owners map[uint64]*holdBlock // a list for each; nil unless replicated
}

type holdBlock struct {
	first  holdKey
	used   uint8 // a bit for each value
	values [blockSlots]holdValue

	previous, next *holdBlock // in holdTable.owners
}

// find gives the block for key, or nil, and the place for it among the recent.
func (t *holdTable) find(key holdKey) (*holdBlock, **holdBlock) {
	key.slot -= key.slot % blockSlots
	recent := &t.recent[(key.owner*31+key.slot/blockSlots)%uint64(len(t.recent))]
	if b := *recent; b == nil || b.first != key || b.used == 0 {
		*recent = t.blocks[key]
	}
	return *recent, recent
}

func (t *holdTable) get(key holdKey) holdValue {
	if b, _ := t.find(key); b != nil {
		return b.values[key.slot%blockSlots]
	}
	return holdValue{}
}

func (t *holdTable) has(key holdKey) bool {
	b, _ := t.find(key)
	return b != nil && b.used&(1<<(key.slot%blockSlots)) != 0
}

func (t *holdTable) set(key holdKey, value holdValue) {
	b, recent := t.find(key)
	i := key.slot % blockSlots
	if b == nil {
		b = t.add(holdKey{key.owner, key.slot - i})
		*recent = b
	}
	if b.used&(1<<i) == 0 {
		t.count++
	}
	b.used, b.values[i] = b.used|1<<i, value
}

func (t *holdTable) add(first holdKey) (b *holdBlock) {
	if n := len(t.spare); n > 0 {
		b, t.spare = t.spare[n-1], t.spare[:n-1]
	} else {
		b = new(holdBlock)
	}
	if t.blocks == nil {
		t.blocks = map[holdKey]*holdBlock{}
	}
	b.first, t.blocks[first] = first, b
	if t.owners != nil {
		if b.next = t.owners[first.owner]; b.next != nil {
			b.next.previous = b
		}
		t.owners[first.owner] = b
	}
	return b
}

func (t *holdTable) unlist(b *holdBlock) {
	if b.next != nil {
		b.next.previous = b.previous
	}
	switch {
	case b.previous != nil:
		b.previous.next = b.next
	case b.next != nil:
		t.owners[b.first.owner] = b.next
	default:
		delete(t.owners, b.first.owner)
	}
	b.previous, b.next = nil, nil
}

func (t *holdTable) delete(key holdKey) {
	b, _ := t.find(key)
	i := key.slot % blockSlots
	if b == nil || b.used&(1<<i) == 0 {
		return
	}
	t.count--
	if b.used, b.values[i] = b.used&^(1<<i), (holdValue{}); b.used == 0 {
		delete(t.blocks, b.first)
		if t.owners != nil {
			t.unlist(b)
		}
		if len(t.spare) < spareBlocksMost {
			t.spare = append(t.spare, b)
		}
	}
}

func (t *holdTable) appendTo(holds []hold) []hold {
	for _, b := range t.blocks {
		holds = b.appendTo(holds)
	}
	return holds
}

func (b *holdBlock) appendTo(holds []hold) []hold {
	for i, value := range b.values {
		if b.used&(1<<i) != 0 {
			holds = append(holds, hold{holdKey{b.first.owner, b.first.slot + uint64(i)}, value})
		}
	}
	return holds
}
