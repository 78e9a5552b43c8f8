package engine

import (
	"errors"
	"time"
)

// What the structures behind each thing take, beyond its own bytes.
const (
	subscriptionOverhead = 640
	selectorOverhead     = 16 // for each byte of its text
	retainedOverhead     = 128
)

// memoryStallTime without progress makes a consumer fair game when the budget
// is used up.
const memoryStallTime = 500 * time.Millisecond

// hopelessTicks over the budget are time enough for any stall to show.
const hopelessTicks = 30

var errMemory = errors.New("it had the largest stalled backlog when the memory budget was used up")

// The budget is shared out so that no part can lock the others in. State may
// take half, and connections are refused a little later so that someone can
// still come and clear it. Messages may take what state leaves of three
// quarters. The last quarter is for unfinished input, the store and garbage.

// StateFull reports that no more sessions or subscriptions should be made. Any
// goroutine may call it.
func (e *Engine) StateFull() bool { return e.stateBytes.Load() >= e.options.Memory/2 }

func (e *Engine) messageBudget() int64 {
	return max(e.options.Memory/4*3-e.stateBytes.Load(), e.options.Memory/8)
}

// MemoryFull reports that new connections should be refused. Any goroutine may
// call it.
func (e *Engine) MemoryFull() bool {
	return e.stateBytes.Load() >= e.options.Memory/8*5 ||
		e.messageBytes.Load() >= e.messageBudget() && !e.needsConsumers.Load()
}

// ChargeState counts memory that a protocol keeps for a client; a negative
// size returns it. Any goroutine may call it.
func (e *Engine) ChargeState(size int) { e.stateBytes.Add(int64(size)) }

// SetOutputBytes tells the loop how much memory full sockets hold.
func (l *Loop) SetOutputBytes(size int) {
	l.messageBytes += int64(size - l.outputBytes)
	l.outputBytes = size
}

// OverBudget reports that publishers are paused for want of memory.
func (l *Loop) OverBudget() bool { return l.overBudget }

func (s *subscription) cost() int64 {
	cost := subscriptionOverhead + len(s.key.Name) + 2*len(s.filter)
	if s.sieve != nil {
		cost += selectorOverhead * len(selectorText(s.sieve.selector))
	}
	return int64(cost)
}

// reportStep is how much a loop may take before it looks at the budget again.
const reportStep = 1 << 20

// updateThrottle decides whether the loop admits publishes.
func (l *Loop) updateThrottle() {
	e := l.engine
	used, budget := e.messageBytes.Load(), e.messageBudget()
	if l.messageBytes != 0 {
		used = e.messageBytes.Add(l.messageBytes)
		if used < budget && used-l.messageBytes >= budget {
			l.wakePublishers()
		}
		l.messageBytes = 0
	}
	l.overBudget, l.memoryTight = used >= budget, used >= budget/2
	throttled := l.overBudget || l.draining || l.mailBackedUp()
	l.retryPublishers = l.retryPublishers || l.throttled && !throttled
	l.throttled = throttled
}

// relieveMemory evicts the largest stalled consumer of all loops while the
// budget is used up. The longer that lasts, the more of the largest go at once.
func (l *Loop) relieveMemory() {
	if l.index == 0 {
		l.engine.needsConsumers.Store(l.pressureTicks > hopelessTicks && l.engine.largestStall() == 0)
	}
	if !l.overBudget {
		l.pressureTicks = 0
		l.largestStall.Store(0)
		return
	}
	// A victim's memory comes back only after a while. Its size fades from the
	// report meanwhile, so that a far smaller one is not taken for the largest.
	own := l.largestStall.Load() / 4 * 3
	for _, s := range l.backed {
		// Reported earlier than evicted, so that every loop has heard by then.
		own = max(own, s.stalledBytes(memoryStallTime/2))
	}
	l.largestStall.Store(own)
	// The first ticks give every loop time to report.
	if l.pressureTicks++; l.pressureTicks < 3 || own == 0 {
		return
	}
	// A small backlog is spared at first, as evicting it could not help.
	largest := max(l.engine.largestStall(), l.engine.messageBudget()/64)
	threshold := max(largest>>min(l.pressureTicks/20, 62), 1)
	for _, s := range l.backed {
		if s.stalledBytes(memoryStallTime) >= threshold {
			s.evictStalled(memoryStallTime, errMemory)
		}
	}
}

func (e *Engine) largestStall() (largest int64) {
	for _, l := range e.loops {
		largest = max(largest, l.largestStall.Load())
	}
	return largest
}

// stalledBytes is the size of a backlog that has not moved for that long.
func (s *subscription) stalledBytes(age time.Duration) int64 {
	if s.loop.clock-s.movedAt < age || !s.connected() {
		return 0
	}
	return int64(s.bytes + s.backlog.Len()*messageOverhead)
}
