package store

import "sync/atomic"

// linked is a pointer to a buffer that can be on one list at a time.
type linked[T any] interface {
	*T
	Link() **T
	Footprint() int64
}

// handoff is an unbounded lock-free queue from any goroutines to one. A ring
// would have to refuse or wait when full, and Submit may do neither.
type handoff[T any, P linked[T]] struct {
	newest atomic.Pointer[T]
	oldest *T // the receiver's: taken from newest, and reversed
}

func (h *handoff[T, P]) push(item *T) {
	for {
		top := h.newest.Load()
		*P(item).Link() = top
		if h.newest.CompareAndSwap(top, item) {
			return
		}
	}
}

// peek returns the oldest item, or nil.
func (h *handoff[T, P]) peek() *T {
	if h.oldest == nil && h.newest.Load() != nil {
		for item := h.newest.Swap(nil); item != nil; {
			link := P(item).Link()
			*link, h.oldest, item = h.oldest, item, *link
		}
	}
	return h.oldest
}

func (h *handoff[T, P]) pop() *T {
	item := h.peek()
	if item != nil {
		link := P(item).Link()
		h.oldest, *link = *link, nil
	}
	return item
}

// pool returns used buffers to the one goroutine that fills them.
type pool[T any, P linked[T]] struct {
	idle  handoff[T, P]
	bytes atomic.Int64
}

func (p *pool[T, P]) put(item *T, limit int64) {
	if size := P(item).Footprint(); p.bytes.Load()+size <= limit {
		p.bytes.Add(size)
		p.idle.push(item)
	}
}

func (p *pool[T, P]) get() *T {
	item := p.idle.pop()
	if item == nil {
		return new(T)
	}
	p.bytes.Add(-P(item).Footprint())
	return item
}
