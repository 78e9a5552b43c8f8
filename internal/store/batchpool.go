package store

import (
	"math/bits"
	"sync/atomic"
)

const (
	smallData   = 4 << 10 // class 0 has less room than this, and each next one twice as much
	dataClasses = 13      // enough for 2*shareMost
)

// batchPool keeps a journal's idle batches by their room for blobs. In a single
// list each would grow to the size of the largest, until few fit the limit and
// the others had to be made anew for every sync.
type batchPool struct {
	classes [dataClasses]handoff[batch, *batch]
	bytes   atomic.Int64
}

func classOf(room int) int { return min(bits.Len(uint(room/smallData)), dataClasses-1) }

// classFor gives the first class whose batches all have room for size bytes.
func classFor(size int) int {
	if size < smallData {
		return 0
	}
	return classOf(2*size - 1)
}

// put is for any goroutine; the other methods are the loop's.
func (p *batchPool) put(b *batch, limit int64) {
	if size := b.Footprint(); p.bytes.Load()+size <= limit {
		p.bytes.Add(size)
		p.classes[classOf(cap(b.data))].push(b)
	}
}

func (p *batchPool) pop(class int) *batch {
	b := p.classes[class].pop()
	if b != nil {
		p.bytes.Add(-b.Footprint())
	}
	return b
}

// popFrom takes the smallest batch of this class or a higher one, or nil.
func (p *batchPool) popFrom(class int) (b *batch) {
	for ; b == nil && class < dataClasses; class++ {
		b = p.pop(class)
	}
	return b
}

// get returns the batch that best suits size bytes of blobs. A smaller one
// comes before a larger, which another batch may need.
func (p *batchPool) get(size int) *batch {
	for class := classFor(size); class >= 0; class-- {
		if b := p.pop(class); b != nil {
			return b
		}
	}
	if b := p.popFrom(classFor(size)); b != nil {
		return b
	}
	return new(batch)
}

// enlarge gives b room for size bytes of blobs, by trading with an idle batch if
// it can. The smallest and largest sizes are left to append.
func (p *batchPool) enlarge(b *batch, size int, limit int64) {
	class := classFor(size)
	room := smallData / 2 << class
	if class == 0 || room < size || int64(room) >= limit {
		return
	}
	idle := p.popFrom(class)
	if idle == nil {
		b.data = append(make([]byte, 0, room), b.data...)
		return
	}
	b.data, idle.data = append(idle.data, b.data...), b.data[:0]
	p.put(idle, limit)
}
