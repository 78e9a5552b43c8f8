package ring

// State says where an entry of a [Backlog] stands.
type State uint8

// The states of an entry. It may go from any live state to any other.
const (
	Done     State = iota // settled and gone
	Ready                 // waiting to be dispatched
	InFlight              // dispatched and not yet settled
	Delayed               // held back until the owner makes it ready
	Assigned              // waiting too, in a line that the owner keeps
)

const minWindow = 2

// slot holds one entry. The zero slot is a hole.
type slot[T any] struct {
	value  T
	state  State
	inHeap bool // the position is in outOfOrder.ready
}

// Backlog holds one subscription's entries at ever-increasing positions,
// starting from 0. The zero value is empty and ready to use.
//
// One goroutine owns a Backlog and enforces a limit on Len, which must stay
// below 1<<32. A pointer to an entry lives until the next Push, Set or Shrink.
type Backlog[T any] struct {
	window []slot[T] // positions head to tail-1; the length is 0 or a power of two
	head   uint64    // the window's oldest live entry, or tail
	tail   uint64    // the next position to hand out
	scan   uint64    // at least head; every ready entry before it is in the heap
	live   uint32
	ready  uint32
	behind *outOfOrder[T] // nil until needed
}

// Len returns the number of live entries.
func (b *Backlog[T]) Len() int { return int(b.live) }

// ReadyLen returns the number of ready entries.
func (b *Backlog[T]) ReadyLen() int { return int(b.ready) }

// Tail returns the position that the next Push will give.
func (b *Backlog[T]) Tail() uint64 { return b.tail }

// Cap returns the number of entries for which memory is held.
func (b *Backlog[T]) Cap() int {
	if b.behind == nil {
		return len(b.window)
	}
	return len(b.window) + cap(b.behind.stragglers)
}

// Push appends an entry and returns its position. Pushing a Done entry only
// uses up a position.
func (b *Backlog[T]) Push(v T, state State) (pos uint64) {
	if b.tail-b.head == uint64(len(b.window)) {
		b.makeRoom()
	}
	pos = b.tail
	b.tail++
	if state == Done {
		b.skipHoles()
		return pos
	}
	s := b.windowSlot(pos)
	s.value, s.state = v, state
	b.live++
	if state == Ready {
		b.ready++
	}
	return pos
}

// At returns the entry at pos, or nil and Done if there is none.
func (b *Backlog[T]) At(pos uint64) (*T, State) {
	if s := b.find(pos); s != nil && s.state != Done {
		return &s.value, s.state
	}
	return nil, Done
}

// Set changes the state of the entry at pos, if there is one. Done removes it.
// An entry that is made Ready again comes before all newer ones.
func (b *Backlog[T]) Set(pos uint64, state State) {
	s := b.find(pos)
	if s == nil || s.state == Done {
		return
	}
	if s.state == Ready {
		b.ready--
	}
	s.state = state
	switch state {
	case Ready:
		b.ready++
		if pos < b.scan {
			b.requeue(pos, s)
		}
	case Done:
		*s = slot[T]{}
		b.live--
		if pos == b.head {
			b.skipHoles()
		} else if pos < b.head {
			b.behind.stragglerSettled()
		}
	case InFlight, Delayed, Assigned:
	}
}

// FirstReady returns the oldest ready entry; v is nil if there is none.
func (b *Backlog[T]) FirstReady() (pos uint64, v *T) {
	if b.ready == 0 {
		return 0, nil
	}
	if b.behind != nil && len(b.behind.ready) > 0 {
		if pos, v = b.firstRequeued(); v != nil {
			return pos, v
		}
	}
	for ; ; b.scan++ {
		if s := b.windowSlot(b.scan); s.state == Ready {
			return b.scan, &s.value
		}
	}
}

// Next returns the first live entry at or after from; v is nil if there is none.
func (b *Backlog[T]) Next(from uint64) (pos uint64, v *T, state State) {
	if from < b.head && b.behind != nil {
		if s := b.behind.nextStraggler(from); s != nil {
			return s.pos, &s.value, s.state
		}
	}
	for pos = max(from, b.head); pos < b.tail; pos++ {
		if s := b.windowSlot(pos); s.state != Done {
			return pos, &s.value, s.state
		}
	}
	return 0, nil, Done
}

// Shrink gives back the memory that the live entries do not need: all of it if
// there are none. Positions and states do not change.
func (b *Backlog[T]) Shrink() {
	if b.live == 0 {
		b.window, b.behind = nil, nil
		return
	}
	if size := ceilPowerOfTwo(max(b.windowLen(), minWindow)); size < len(b.window) {
		for b.tail-b.head > uint64(size) {
			b.evictHead()
		}
		b.resize(size)
	}
	b.shrinkBehind()
}

func (b *Backlog[T]) windowSlot(pos uint64) *slot[T] {
	return &b.window[pos&uint64(len(b.window)-1)]
}

// windowLen returns the number of live entries in the window.
func (b *Backlog[T]) windowLen() int {
	if b.behind == nil {
		return b.Len()
	}
	return b.Len() - b.behind.liveStragglers
}

// find returns the slot for pos, which may be a hole, or nil.
func (b *Backlog[T]) find(pos uint64) *slot[T] {
	if pos-b.head < b.tail-b.head {
		return b.windowSlot(pos)
	}
	return b.behind.findStraggler(pos)
}

func (b *Backlog[T]) skipHoles() {
	for b.head < b.tail && b.windowSlot(b.head).state == Done {
		b.head++
	}
	b.scan = max(b.scan, b.head)
}

// makeRoom frees at least one slot of a full window.
func (b *Backlog[T]) makeRoom() {
	if size := len(b.window); size == 0 || b.windowLen() > size/2 {
		b.resize(max(2*size, minWindow))
		return
	}
	b.evictHead()
}

func (b *Backlog[T]) resize(size int) {
	window := make([]slot[T], size)
	for pos := b.head; pos < b.tail; pos++ {
		window[pos&uint64(size-1)] = *b.windowSlot(pos)
	}
	b.window = window
}
