package netpoll

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/valyala/bytebufferpool"
)

const (
	cachedBufferMax = 4 * spillMax
	cachedBytesMax  = 2 * turnOutputMax
	largeBitsMax    = 22
)

// largeBuffers[n] has buffers of 1<<n bytes, which are too large for a bufferCache.
var largeBuffers [largeBitsMax + 1]sync.Pool

type buffer = bytebufferpool.ByteBuffer

// A bufferCache keeps a loop's working set of buffers in front of a pool. The
// pool alone would discard the largest twentieth of them on every use.
type bufferCache struct {
	pool   bytebufferpool.Pool
	free   []*buffer
	bytes  int // capacity of free
	unused int // the shortest that free has been since the last trim
}

func (b *bufferCache) get() *buffer {
	last := len(b.free) - 1
	if last < 0 {
		return b.pool.Get()
	}
	buf := b.free[last]
	b.free[last] = nil
	b.free = b.free[:last]
	b.bytes -= cap(buf.B)
	b.unused = min(b.unused, last)
	return buf
}

// grow returns buf, or a buffer in its place, with the same bytes and a capacity of at least size.
func (b *bufferCache) grow(buf *buffer, size int) *buffer {
	class := bits.Len(uint(size - 1))
	if size <= cachedBufferMax || class > largeBitsMax {
		buf.B = slices.Grow(buf.B, size-len(buf.B))
		return buf
	}
	grown, ok := largeBuffers[class].Get().(*buffer)
	if !ok {
		grown = &buffer{B: make([]byte, 0, 1<<class)}
	}
	grown.Set(buf.B)
	b.put(buf)
	return grown
}

func (b *bufferCache) put(buf *buffer) {
	size := cap(buf.B)
	switch class := bits.TrailingZeros(uint(size)); {
	case size <= cachedBufferMax && b.bytes <= cachedBytesMax:
		buf.Reset()
		b.free = append(b.free, buf)
		b.bytes += size
	case size > cachedBufferMax && size == 1<<class && class <= largeBitsMax:
		largeBuffers[class].Put(buf)
	default:
		b.pool.Put(buf)
	}
}

// trim hands a part of the buffers that went unused to the pool, from which
// the garbage collector takes them.
func (b *bufferCache) trim() {
	n := (b.unused + 7) / 8
	for _, buf := range b.free[:n] {
		b.bytes -= cap(buf.B)
		b.pool.Put(buf)
	}
	b.free = slices.Delete(b.free, 0, n)
	b.unused = len(b.free)
}
