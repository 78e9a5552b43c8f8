package netpoll

import (
	"slices"

	"github.com/valyala/bytebufferpool"
)

const (
	cachedBufferMax = 4 * spillMax
	cachedBytesMax  = 2 * turnOutputMax
)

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

func (b *bufferCache) put(buf *buffer) {
	if cap(buf.B) > cachedBufferMax || b.bytes > cachedBytesMax {
		b.pool.Put(buf)
		return
	}
	buf.Reset()
	b.free = append(b.free, buf)
	b.bytes += cap(buf.B)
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
