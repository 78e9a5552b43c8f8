package ring

import "slices"

// outOfOrder is the part of a Backlog that first-in first-out use never needs.
type outOfOrder[T any] struct {
	// stragglers are the entries older than the window, sorted by position.
	// Settled ones stay as holes until they outnumber the live ones.
	stragglers     []straggler[T]
	firstLive      int // only holes come before this index
	liveStragglers int

	// ready holds the positions that were made ready behind the scan. Some may
	// have changed state since; they are dropped on reaching the top.
	ready positionHeap
}

type straggler[T any] struct {
	slot[T]
	pos uint64
}

func (b *Backlog[T]) needBehind() *outOfOrder[T] {
	if b.behind == nil {
		b.behind = new(outOfOrder[T])
	}
	return b.behind
}

// evictHead turns the window's oldest entry into a straggler.
func (b *Backlog[T]) evictHead() {
	o, s := b.needBehind(), b.windowSlot(b.head)
	if s.state == Ready {
		b.requeue(b.head, s)
	}
	o.stragglers = append(o.stragglers, straggler[T]{*s, b.head})
	o.liveStragglers++
	*s = slot[T]{}
	b.skipHoles()
}

// requeue records that the entry s at pos is ready where the scan will not look.
func (b *Backlog[T]) requeue(pos uint64, s *slot[T]) {
	if s.inHeap {
		return
	}
	o := b.needBehind()
	if len(o.ready) > 2*b.Len() {
		b.dropSettledFromHeap() // an owner that never calls FirstReady never pops
	}
	s.inHeap = true
	o.ready.push(pos)
}

func (b *Backlog[T]) firstRequeued() (uint64, *T) {
	for heap := &b.behind.ready; len(*heap) > 0; heap.pop() {
		pos := (*heap)[0]
		if s := b.find(pos); s != nil {
			if s.state == Ready {
				return pos, &s.value
			}
			s.inHeap = false
		}
	}
	return 0, nil
}

func (b *Backlog[T]) dropSettledFromHeap() {
	o := b.behind
	o.ready = slices.DeleteFunc(o.ready, func(pos uint64) bool {
		_, state := b.At(pos)
		return state == Done
	})
	slices.Sort(o.ready) // a sorted slice is a heap
}

func (b *Backlog[T]) shrinkBehind() {
	o := b.behind
	if o == nil {
		return
	}
	b.dropSettledFromHeap()
	o.dropHoles()
	o.ready, o.stragglers = trimmed(o.ready), trimmed(o.stragglers)
	if len(o.ready) == 0 && len(o.stragglers) == 0 {
		b.behind = nil
	}
}

// trimmed returns s, copied if that frees at least half of its memory.
func trimmed[S ~[]E, E any](s S) S {
	if 2*len(s) > cap(s) {
		return s
	}
	return append(S(nil), s...)
}

// search returns the index of the first straggler at or after pos.
func (o *outOfOrder[T]) search(pos uint64) int {
	low, high := o.firstLive, len(o.stragglers)
	for low < high {
		if mid := (low + high) / 2; o.stragglers[mid].pos < pos {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// findStraggler returns the slot for pos, which may be a hole, or nil. The
// receiver may be nil.
func (o *outOfOrder[T]) findStraggler(pos uint64) *slot[T] {
	if o == nil {
		return nil
	}
	if i := o.search(pos); i < len(o.stragglers) && o.stragglers[i].pos == pos {
		return &o.stragglers[i].slot
	}
	return nil
}

func (o *outOfOrder[T]) nextStraggler(from uint64) *straggler[T] {
	for i := o.search(from); i < len(o.stragglers); i++ {
		if s := &o.stragglers[i]; s.state != Done {
			return s
		}
	}
	return nil
}

// stragglerSettled accounts for a straggler that has just become a hole.
func (o *outOfOrder[T]) stragglerSettled() {
	o.liveStragglers--
	if len(o.stragglers) > 2*o.liveStragglers {
		o.dropHoles()
		return
	}
	for o.stragglers[o.firstLive].state == Done {
		o.firstLive++
	}
}

func (o *outOfOrder[T]) dropHoles() {
	o.stragglers = slices.DeleteFunc(o.stragglers, func(s straggler[T]) bool { return s.state == Done })
	o.firstLive = 0
}
