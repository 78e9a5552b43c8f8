package engine

import (
	"container/heap"

	"github.com/rotamq/rota/ring"
)

// A durable subscription keeps this much that is delayed in its cache. The
// rest stays in the store, and is looked for again when the first falls due.
const (
	delayedMax      = 65536
	delayedBytesMax = 16 << 20
	rereadInterval  = 1000 // ms
)

// delays are the messages of a subscription whose delivery time has not come.
type delays struct {
	due      delayHeap // may name entries that have gone
	count    int
	bytes    int
	rereadAt int64 // Unix ms; 0 if none was left in the store
}

func (d *delays) len() int {
	if d == nil {
		return 0
	}
	return d.count
}

func (d *delays) forget(e *entry) {
	d.bytes -= int(e.size)
	if d.count--; d.count == 0 {
		d.due = nil
	}
}

func (s *subscription) delay(m *Message, e entry) {
	if s.delays == nil {
		s.delays = new(delays)
	}
	d := s.delays
	crowded := d.count >= delayedMax || d.bytes >= delayedBytesMax || s.loop.memoryTight && d.count > 0
	if crowded && s.feed != nil && s.feed.letGo(&e) {
		s.rereadBy(m.NotBefore)
		return
	}
	e.ref = s.loop.share(m)
	d.count++
	d.bytes += int(e.size)
	heap.Push(&d.due, delayed{m.NotBefore, s.push(&e, ring.Delayed)})
}

func (s *subscription) rereadBy(due int64) {
	if at, d := max(due, s.loop.nowMilli()+rereadInterval), s.delays; d.rereadAt == 0 || at < d.rereadAt {
		d.rereadAt = at
	}
}

func (s *subscription) releaseDelayed() {
	d, now := s.delays, s.loop.nowMilli()
	for len(d.due) > 0 && d.due[0].at <= now {
		position := heap.Pop(&d.due).(delayed).position
		if e, state := s.backlog.At(position); state == ring.Delayed {
			if d.forget(e); s.group == nil {
				s.makeReady(position)
			} else {
				s.line(position, e.open(&s.loop.opened))
			}
		}
	}
	if s.loop.memoryTight && s.feed != nil && d.count > 1 {
		s.rereadBy(d.due[0].at)
		s.removeIf(func(position uint64, e *entry) bool {
			_, state := s.backlog.At(position)
			return state == ring.Delayed && s.feed.letGo(e)
		})
	}
	switch {
	case s.closed.Load():
		d.rereadAt = 0
	case d.rereadAt != 0 && d.rereadAt <= now && !s.feed.behind:
		s.rewind()
	}
	if d.count == 0 && d.rereadAt == 0 {
		s.delays = nil
	}
}

type delayed struct {
	at       int64
	position uint64
}

type delayHeap []delayed

func (h delayHeap) Len() int           { return len(h) }
func (h delayHeap) Less(i, j int) bool { return h[i].at < h[j].at }
func (h delayHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *delayHeap) Push(x any)        { *h = append(*h, x.(delayed)) }

func (h *delayHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
