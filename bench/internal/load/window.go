package load

import "sync"

// window closes a lane's loop: publishers wait, first come first served, while
// the slowest subscription is too far behind.
type window struct {
	mu      sync.Mutex
	open    bool
	size    int64
	initial int64 // the size until deliveries have widened it
	sent    int64

	settled   []int64 // by subscription: messages delivered or written off
	slowest   int64   // the least of settled
	atSlowest int     // how many subscriptions are there

	first, last *ticket
}

// ticket is a publisher's place in the queue.
type ticket struct {
	want    int64
	granted chan bool // has room for the one answer
	next    *ticket
}

func newTicket() ticket { return ticket{granted: make(chan bool, 1)} }

func newWindow(size, subscriptions int) *window {
	return &window{size: int64(size), settled: make([]int64, subscriptions), atSlowest: subscriptions}
}

// begin admits publishers. The window starts at initial messages and widens by
// one for each that is settled.
func (w *window) begin(initial int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open, w.initial = true, int64(initial)
}

// end turns publishers away, the waiting ones too.
func (w *window) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = false
	for w.first != nil {
		w.answerFirst(false)
	}
}

// acquire waits for room for n messages, and reports false if the window ends first.
func (w *window) acquire(t *ticket, n int) bool {
	w.mu.Lock()
	if !w.open {
		w.mu.Unlock()
		return false
	}
	t.want, t.next = int64(n), nil
	if w.first == nil {
		w.first = t
	} else {
		w.last.next = t
	}
	w.last = t
	w.grant()
	w.mu.Unlock()
	return <-t.granted
}

// settle records n more deliveries to a subscription.
func (w *window) settle(subscription int, n int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.settled[subscription]
	// A message that was written off may still arrive, and must not count twice.
	w.settled[subscription] = min(before+n, w.sent)
	if before != w.slowest {
		return
	}
	if w.atSlowest--; w.atSlowest > 0 && w.settled[subscription] > before {
		return
	}
	w.findSlowest()
}

// writeOff stops waiting for everything sent so far.
func (w *window) writeOff() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.settled {
		w.settled[i] = w.sent
	}
	w.findSlowest()
}

func (w *window) findSlowest() {
	w.slowest, w.atSlowest = w.sent, 0
	for _, settled := range w.settled {
		if settled < w.slowest {
			w.slowest, w.atSlowest = settled, 0
		}
		if settled == w.slowest {
			w.atSlowest++
		}
	}
	w.grant()
}

func (w *window) grant() {
	limit := w.slowest + min(w.size, w.initial+w.slowest)
	for w.first != nil && w.sent+w.first.want <= limit {
		w.sent += w.first.want
		w.answerFirst(true)
	}
}

func (w *window) answerFirst(granted bool) {
	t := w.first
	w.first = t.next
	t.granted <- granted
}
