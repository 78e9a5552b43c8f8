package link

import (
	"math/bits"
	"sync"
)

const (
	// MaxBatch has room for the largest message after a usual batch.
	MaxBatch = 260 << 20

	usualBatch = 256 << 10

	// Buffers are pooled by powers of two.
	smallestClass = 8
	largestClass  = 20

	// batchOverhead makes a window bound the number of batches too.
	batchOverhead = 1 << smallestClass
)

// A Batch is what a session carries. It arrives whole, with B and Messages as sent.
type Batch struct {
	B        []byte
	Messages int
	// Spared is taken off Messages for Lost: the sender can still send those
	// elsewhere. It is negative if the batch ends that for some of an earlier one.
	Spared int

	whole []byte // B as it was queued, since a receiver may reslice B
}

var pools [largestClass + 1]sync.Pool

// newBatch returns an empty batch with room for size bytes.
func newBatch(size int) *Batch {
	class := bits.Len(uint(max(size, 1<<smallestClass) - 1))
	if class > largestClass {
		return &Batch{B: make([]byte, 0, size)}
	}
	if b, ok := pools[class].Get().(*Batch); ok {
		return b
	}
	return &Batch{B: make([]byte, 0, 1<<class)}
}

func (b *Batch) release() {
	if poison {
		clear(b.B)
	}
	if class := bits.Len(uint(cap(b.B))) - 1; class >= smallestClass && class <= largestClass {
		*b = Batch{B: b.B[:0]}
		pools[class].Put(b)
	}
}

// resized releases b, and returns a copy with room for size bytes.
func (b *Batch) resized(size int) *Batch {
	moved := newBatch(size)
	moved.B, moved.Messages, moved.Spared = append(moved.B, b.B...), b.Messages, b.Spared
	b.release()
	return moved
}

// weight is what a queued batch takes of the window.
func (b *Batch) weight() int { return len(b.whole) + batchOverhead }

// A batchQueue is first in, first out, and allocates nothing once warm.
type batchQueue struct {
	items []*Batch
	head  int
}

func (q *batchQueue) len() int { return len(q.items) - q.head }

func (q *batchQueue) at(i int) *Batch { return q.items[q.head+i] }

func (q *batchQueue) push(b *Batch) {
	if len(q.items) == cap(q.items) && q.head >= q.len() {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, b)
}

func (q *batchQueue) pop() *Batch {
	b := q.items[q.head]
	q.items[q.head] = nil
	q.head++
	return b
}
