// Package check finds loss, duplicates and reordering in numbered messages.
package check

// MaxSpan is how far a flow may run ahead of its oldest missing message. Past
// it that message is given up as lost, which bounds a flow to 512 KiB; should
// it still arrive, it counts as a duplicate.
const MaxSpan = 1 << 22

// Flow records which messages of one publisher reached one subscription,
// through any of its members. Numbers start at 0. The zero value is ready.
type Flow struct {
	floor uint64   // every number below is seen or given up
	next  uint64   // one past the highest number seen
	seen  []uint64 // ring of bits for [floor, next), all others clear; a power of two long
}

// Next returns one past the highest number seen.
func (f *Flow) Next() uint64 { return f.next }

// Add records a message and reports whether this is its first arrival.
func (f *Flow) Add(seq uint64) bool {
	if seq == f.floor && seq == f.next {
		f.floor++
		f.next++
		return true
	}
	return f.addAmongGaps(seq)
}

func (f *Flow) addAmongGaps(seq uint64) bool {
	if seq < f.floor {
		return false
	}
	if seq-f.floor >= f.span() {
		f.makeRoom(seq)
	}
	word, mask := f.bit(seq)
	if *word&mask != 0 {
		return false
	}
	*word |= mask
	f.next = max(f.next, seq+1)
	for word, mask = f.bit(f.floor); *word&mask != 0; word, mask = f.bit(f.floor) {
		*word &^= mask
		f.floor++
	}
	return true
}

func (f *Flow) span() uint64 { return uint64(len(f.seen)) * 64 }

func (f *Flow) bit(seq uint64) (word *uint64, mask uint64) {
	return &f.seen[(seq/64)&uint64(len(f.seen)-1)], 1 << (seq % 64)
}

// makeRoom lets the ring hold seq, by giving up old gaps and by growing.
func (f *Flow) makeRoom(seq uint64) {
	if seq-f.floor >= MaxSpan {
		floor := seq - MaxSpan + 1
		for n := f.floor; n < min(floor, f.next); n++ {
			word, mask := f.bit(n)
			*word &^= mask
		}
		f.floor = floor
	}
	words := max(len(f.seen), 1)
	for uint64(words)*64 <= seq-f.floor {
		words *= 2
	}
	if words == len(f.seen) {
		return
	}
	old := *f
	f.seen = make([]uint64, words)
	for n := f.floor; n < f.next; n++ {
		oldWord, mask := old.bit(n)
		word, _ := f.bit(n)
		*word |= *oldWord & mask
	}
}

// Counts is what a member has received. Loss is what was sent less the sum of
// Unique over a subscription's members.
type Counts struct {
	Unique     int64
	Duplicates int64
	Reordered  int64 // first arrivals that came after a later message of the same publisher
}

// Member checks what one connection receives. Members of a group share their
// flows, so the caller must let only one of them record at a time. Order is
// judged per member: two connections have no order between them.
type Member struct {
	Counts
	flows []Flow   // by publisher
	next  []uint64 // by publisher: one past the highest number this member saw
}

// NewMember returns a member of the subscription that has these flows.
func NewMember(flows []Flow) Member {
	return Member{flows: flows, next: make([]uint64, len(flows))}
}

// Record counts message seq of a publisher, given as an index into the flows,
// and reports whether this is its first arrival.
func (m *Member) Record(publisher int, seq uint64) bool {
	if !m.flows[publisher].Add(seq) {
		m.Duplicates++
		return false
	}
	m.Unique++
	if seq < m.next[publisher] {
		m.Reordered++
		return true
	}
	m.next[publisher] = seq + 1
	return true
}
