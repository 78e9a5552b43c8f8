package ring

import (
	"math/bits"
	"sync/atomic"
)

// padding spans two 64-byte cache lines, which processors fetch in pairs.
type padding [128]byte

// cursor counts the values that one side of an SPSC has handled.
type cursor struct {
	pos      atomic.Uint64 // written by the owner, read by both sides
	_        padding
	own      uint64 // the owner's copy of pos, on a line the peer never touches
	peerSeen uint64 // the owner's last view of the other side's pos
	_        padding
}

// SPSC is a bounded lock-free queue. One goroutine at a time may call Push, and
// one at a time may call Pop.
type SPSC[T any] struct {
	slots    []T // the length is a power of two
	capacity uint64
	_        padding
	producer cursor
	consumer cursor
}

// NewSPSC returns a ring that holds exactly capacity values. It panics if
// capacity is less than 1.
func NewSPSC[T any](capacity int) *SPSC[T] {
	if capacity < 1 {
		panic("ring: capacity must be at least 1")
	}
	return &SPSC[T]{slots: make([]T, ceilPowerOfTwo(capacity)), capacity: uint64(capacity)}
}

// Push appends v, or reports false if the ring is full.
func (r *SPSC[T]) Push(v T) bool {
	p := &r.producer
	if p.own-p.peerSeen == r.capacity {
		p.peerSeen = r.consumer.pos.Load()
		if p.own-p.peerSeen == r.capacity {
			return false
		}
	}
	r.slots[p.own&uint64(len(r.slots)-1)] = v
	p.own++
	p.pos.Store(p.own)
	return true
}

// Pop removes the oldest value, or reports false if the ring is empty. The ring
// keeps no reference to the value.
func (r *SPSC[T]) Pop() (T, bool) {
	var zero T
	c := &r.consumer
	if c.own == c.peerSeen {
		c.peerSeen = r.producer.pos.Load()
		if c.own == c.peerSeen {
			return zero, false
		}
	}
	slot := &r.slots[c.own&uint64(len(r.slots)-1)]
	v := *slot
	*slot = zero
	c.own++
	c.pos.Store(c.own)
	return v, true
}

// Len returns the number of queued values. Any goroutine may call it; while the
// ring is in use the answer is an estimate between zero and the capacity.
func (r *SPSC[T]) Len() int {
	popped := r.consumer.pos.Load() // first, so that the difference is never negative
	return int(min(r.producer.pos.Load()-popped, r.capacity))
}

// ceilPowerOfTwo returns the smallest power of two that is at least n, for n >= 1.
func ceilPowerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }
