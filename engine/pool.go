package engine

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

// Messages live in slabs, in their stored form. A slab has one size class and
// one loop, which goes round its slabs and takes the next place whose count is
// zero, so freeing is one subtraction on any loop.
//
// Free lists were measured first. Consumers acknowledge out of order, which
// shuffled the lists, and three cache misses a message then took more than
// half of the broker's time. Slabs are written in address order, and their
// counts lie together where the cache keeps them.

const (
	// Size classes go 64, 96, 128, 192 … 1.5 MiB. Larger messages are left to
	// the garbage collector.
	sizeClasses   = 30
	smallestClass = 64
	unpooled      = sizeClasses

	slabBytes    = 32 << 10
	slabMessages = 256

	// What a message costs beyond its size class, and what each backlog that
	// has it pays for the entry, in a ring that is often half empty.
	messageOverhead = 16
	entryOverhead   = 64

	shortRoundMax = 256 // slabs

	// trimTicks is how long slabs must have been spare to be given up.
	trimTicks = 20

	poisonByte = 0xDB
)

func classOf(size int) int {
	if size <= smallestClass {
		return 0
	}
	width := bits.Len(uint(size - 1))
	half := (size - 1) >> (width - 2) & 1
	return min(2*(width-7)+1+half, unpooled)
}

func classSize(class int) int { return (2 + class&1) << (class/2 + 5) }

type slab struct {
	counts []int32 // of references
	memory []byte
	stride int
}

func newSlab(size int) *slab {
	n := min(max(slabBytes/size, 1), slabMessages)
	return &slab{counts: make([]int32, n), memory: make([]byte, n*size), stride: size}
}

// footprint is what one of its messages counts for in the memory budget.
func (s *slab) footprint() int64 { return int64(s.stride + messageOverhead) }

func (s *slab) empty() bool {
	for i := range s.counts {
		if atomic.LoadInt32(&s.counts[i]) != 0 {
			return false
		}
	}
	return true
}

// A pool is one loop's slabs of one class.
type pool struct {
	current *slab
	next    int     // in current
	ahead   []*slab // yet to be tried in this round, from the end
	behind  []*slab // tried in this round, in order
	skipped int     // messages found in use lately
	spare   int     // the fewest empty slabs seen since the last trim
}

func (l *Loop) allocate(size int) (_ *slab, index int) {
	class := classOf(size)
	if class == unpooled {
		return newSlab(size), 0
	}
	for p := &l.pools[class]; ; l.nextSlab(p, class) {
		for s := p.current; s != nil && p.next < len(s.counts); {
			p.next++
			if atomic.LoadInt32(&s.counts[p.next-1]) == 0 {
				p.skipped = max(p.skipped-4, 0)
				return s, p.next - 1
			}
			p.skipped++
		}
	}
}

// nextSlab adds a slab rather than search on through ones that are nearly full.
func (l *Loop) nextSlab(p *pool, class int) {
	p.next = 0
	if p.current != nil {
		p.behind = append(p.behind, p.current)
		if first := p.behind[0]; len(p.behind) <= shortRoundMax && first.empty() {
			// The round need be no longer than messages live, so it stays in the cache.
			p.current, p.behind, p.skipped = first, slices.Delete(p.behind, 0, 1), 0
			return
		}
		if p.skipped < 4*len(p.current.counts) {
			if len(p.ahead) == 0 {
				slices.Reverse(p.behind)
				p.ahead, p.behind = p.behind, p.ahead
			}
			last := len(p.ahead) - 1
			p.current, p.ahead[last] = p.ahead[last], nil
			p.ahead = p.ahead[:last]
			return
		}
	}
	p.skipped = 0
	if p.current, _ = l.engine.slabs[class].Get().(*slab); p.current == nil {
		p.current = newSlab(classSize(class))
	}
}

// trimPools passes slabs that stay empty to the engine's pools, from which
// other loops or the garbage collector take them.
func (l *Loop) trimPools() {
	l.ticks++
	for class := range l.pools {
		p := &l.pools[class]
		if l.ticks%trimTicks != 0 && p.spare == 0 {
			continue
		}
		surplus := 0
		if l.ticks%trimTicks == 0 {
			surplus, p.spare = (p.spare+1)/2, len(p.ahead)+len(p.behind)
		}
		empty := 0
		trim := func(s *slab) bool {
			switch {
			case !s.empty():
			case surplus > 0:
				surplus--
				l.engine.slabs[class].Put(s)
				return true
			default:
				empty++
			}
			return false
		}
		p.ahead, p.behind = slices.DeleteFunc(p.ahead, trim), slices.DeleteFunc(p.behind, trim)
		p.spare = min(p.spare, empty)
	}
}
