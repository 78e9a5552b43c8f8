package adopt

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"slices"

	"github.com/rotamq/rota/internal/store"
)

const (
	// idsMost of all queues together are in memory, though each has at least idsLeast.
	idsMost, idsLeast = 1 << 20, 16
	// A window is so many messages, of which windowBytes are read at a time.
	windowMessages, windowBytes = 4096, 4 << 20
)

// A reader asks a store for messages, and waits for the answers.
type reader struct {
	store   *store.Store
	journal *store.Journal
	bell    chan struct{}
	events  events
}

// events is a store.Feed for one question at a time.
type events struct {
	found    func(id uint64, data []byte)
	answered bool
	last     uint64
	more     bool
}

func (e *events) Scanned(_, id uint64, data []byte) { e.found(id, data) }
func (e *events) ScanEnded(_, last uint64, more bool) {
	e.answered, e.last, e.more = true, last, more
}

func (e *events) Recalled(_ uint64, _ uint32, data []byte) {
	e.found(0, data)
	e.answered = true
}

func (*events) Committed(uint64)                 {}
func (*events) Message([]uint64, uint64, []byte) {}
func (*events) Behind(uint64, bool)              {}
func (*events) Rewound(uint64)                   {}
func (*events) Expired(uint64, int64)            {}
func (*events) Lapsed(uint64)                    {}
func (*events) Deleted(uint64, int64)            {}

func newReader(s *store.Store) *reader {
	r := &reader{store: s, bell: make(chan struct{}, 1)}
	r.journal = s.NewJournal(func() {
		select {
		case r.bell <- struct{}{}:
		default:
		}
	})
	return r
}

// await gives found the answers to what the journal was just asked. Its data dies with the call.
func (r *reader) await(ctx context.Context, found func(id uint64, data []byte)) error {
	r.events = events{found: found}
	r.journal.Submit()
	for !r.events.answered {
		select {
		case <-r.bell:
			r.journal.Poll(&r.events)
		case err := <-r.store.Failed():
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// recall returns a hold's message, or nil if it has none.
func (r *reader) recall(ctx context.Context, owner uint64, slot uint32) (message []byte, err error) {
	r.journal.Recall(owner, slot)
	err = r.await(ctx, func(_ uint64, data []byte) { message = slices.Clone(data) })
	return message, err
}

// A cursor is the IDs that a queue has next.
type cursor struct {
	queue, after uint64
	ids          []uint64
	more         bool
}

// cursors is a heap by first ID.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].ids[0] < h[j].ids[0] }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}

// enter puts a cursor on the heap, unless its queue has no more.
func (r *reader) enter(ctx context.Context, h *cursors, c *cursor, step int) error {
	for len(c.ids) == 0 && c.more {
		r.journal.Scan(0, c.queue, c.after, 0, 0, false, step, math.MaxInt32)
		if err := r.await(ctx, func(id uint64, _ []byte) { c.ids = append(c.ids, id) }); err != nil {
			return err
		}
		c.after, c.more = r.events.last, r.events.more
	}
	if len(c.ids) > 0 {
		heap.Push(h, c)
	}
	return nil
}

// A message is in each of its queues.
type message struct {
	id     uint64
	queues []uint64
	data   []byte
	read   bool // data is still nil then if it has expired
}

// eachMessage visits the queues' messages once each, in the order in which they were stored.
func (r *reader) eachMessage(ctx context.Context, queues []uint64, visit func(queues []uint64, data []byte) error) error {
	step := min(max(idsMost/max(len(queues), 1), idsLeast), windowMessages)
	var next cursors
	for _, queue := range queues {
		if err := r.enter(ctx, &next, &cursor{queue: queue, more: true}, step); err != nil {
			return err
		}
	}
	for len(next) > 0 {
		var window []message
		for places := 0; len(next) > 0 && len(window) < windowMessages && places < idsMost; {
			m := message{id: next[0].ids[0]}
			for ; len(next) > 0 && next[0].ids[0] == m.id; places++ {
				c := heap.Pop(&next).(*cursor)
				m.queues, c.ids = append(m.queues, c.queue), c.ids[1:]
				if err := r.enter(ctx, &next, c, step); err != nil {
					return err
				}
			}
			window = append(window, m)
		}
		if err := r.visitWindow(ctx, window, visit); err != nil {
			return err
		}
	}
	return nil
}

// visitWindow reads ahead in a message's queue, as far as the window and its bytes go.
func (r *reader) visitWindow(ctx context.Context, window []message, visit func(queues []uint64, data []byte) error) error {
	left, held := map[uint64]int{}, 0
	for _, m := range window {
		for _, queue := range m.queues {
			left[queue]++
		}
	}
	keep := func(id uint64, data []byte) {
		i, found := slices.BinarySearchFunc(window, id, func(m message, id uint64) int { return cmp.Compare(m.id, id) })
		if found && !window[i].read {
			window[i].data, window[i].read, held = slices.Clone(data), true, held+len(data)
		}
	}
	for i := range window {
		m := &window[i]
		for after := m.id - 1; !m.read; after = r.events.last {
			r.journal.Scan(0, m.queues[0], after, 0, store.AllData, false, left[m.queues[0]], max(windowBytes-held, 1))
			if err := r.await(ctx, keep); err != nil {
				return err
			}
			m.read = m.read || !r.events.more || r.events.last >= m.id
		}
		if m.data != nil {
			if err := visit(m.queues, m.data); err != nil {
				return err
			}
		}
		for _, queue := range m.queues {
			left[queue]--
		}
		held, m.data = held-len(m.data), nil
	}
	return nil
}
