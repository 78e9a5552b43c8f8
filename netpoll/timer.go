package netpoll

import (
	"container/heap"
	"time"
)

// epoch lets a timer keep its deadline in one word of monotonic time.
var epoch = time.Now()

// A Timer calls its Target once, on the loop, up to a tick after its delay.
// It is meant to be embedded in what it times.
type Timer struct {
	Target interface{ Fire() }

	due   time.Duration
	place int // index in the heap plus one, or 0
}

// Schedule starts or restarts t.
func (l *Loop) Schedule(t *Timer, delay time.Duration) {
	t.due = l.Uptime() + delay
	if t.place == 0 {
		heap.Push(&l.timers, t)
		return
	}
	heap.Fix(&l.timers, t.place-1)
}

// Cancel stops t if it is running.
func (l *Loop) Cancel(t *Timer) {
	if t.place != 0 {
		heap.Remove(&l.timers, t.place-1)
	}
}

// Uptime is Now on a clock that never jumps.
func (l *Loop) Uptime() time.Duration { return l.now.Sub(epoch) }

func (l *Loop) fireTimers() {
	now := l.Uptime()
	for len(l.timers) > 0 && l.timers[0].due < now {
		t := l.timers[0]
		heap.Pop(&l.timers)
		t.Target.Fire()
	}
}

type timerHeap []*Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	t.place = 0
	return t
}
