package engine

import (
	"errors"
	"slices"
	"time"
)

// memoryStallTime without progress makes a consumer fair game when the budget
// is used up.
const memoryStallTime = 500 * time.Millisecond

// hopelessTicks over the budget are time enough for any stall to show.
const hopelessTicks = 30

var errMemory = errors.New("it had the largest stalled backlog when the memory budget was used up")

// A Sink may also be an Outlet, whose unsent output then counts towards its
// consumer's backlog when somebody must be evicted.
type Outlet interface {
	UnsentBytes() int
}

func (c *Consumer) unsentBytes() int64 {
	if outlet, ok := c.sink.(Outlet); ok && c.blocked.Load() {
		return int64(outlet.UnsentBytes())
	}
	return 0
}

// relieveMemory evicts the largest stalled consumer of all loops while the
// budget is used up. The longer that lasts, the more of the largest go at once.
func (l *Loop) relieveMemory() {
	e := l.engine
	l.clogged = slices.DeleteFunc(l.clogged, func(c *Consumer) bool {
		c.clogged = c.unsentBytes() > 0
		return !c.clogged
	})
	if l.index == 0 {
		e.needsConsumers.Store(l.pressureTicks > hopelessTicks && e.largestStall() == 0)
	}
	if !l.overBudget {
		l.pressureTicks = 0
		l.largestStall.Store(0)
		return
	}
	// A victim's memory comes back only after a while. Its size fades from the
	// report meanwhile, so that a far smaller one is not taken for the largest.
	own := l.largestStall.Load() / 4 * 3
	// Stalls are reported earlier than evicted, so that every loop has heard by then.
	for _, size := range l.weighStalls(memoryStallTime / 2) {
		own = max(own, size)
	}
	l.largestStall.Store(own)
	if l.pressureTicks++; l.pressureTicks < 3 || own == 0 {
		return
	}
	// A small backlog is spared at first, as evicting it could not help.
	largest := max(e.largestStall(), e.messageBudget()/64)
	threshold := max(largest>>min(l.pressureTicks/10, 62), 1)
	for suspect, size := range l.weighStalls(memoryStallTime) {
		switch c := suspect.consumer; {
		case size < threshold:
		case c == nil:
			suspect.group.evictStalled(memoryStallTime, errMemory)
		case c.stalledFor(memoryStallTime):
			c.evict(errMemory)
		}
	}
}

func (e *Engine) largestStall() (largest int64) {
	for _, l := range e.loops {
		largest = max(largest, l.largestStall.Load())
	}
	return largest
}

// A suspect is a consumer with all that is its alone, or else a group.
type suspect struct {
	consumer *Consumer
	group    *subscription
}

// weighStalls sizes what has not moved for that long.
func (l *Loop) weighStalls(age time.Duration) map[suspect]int64 {
	sizes := make(map[suspect]int64)
	for _, s := range l.backed {
		if l.clock-s.movedAt < age || !s.connected() || s.backlog.Len() == 0 {
			continue
		}
		who := suspect{consumer: s.sole.consumer}
		if s.group != nil {
			who.group = s
		}
		sizes[who] += int64(s.bytes + s.backlog.Len()*entryOverhead)
	}
	for _, c := range l.clogged {
		if c.idleFor() >= age {
			sizes[suspect{consumer: c}] += c.unsentBytes()
		}
	}
	return sizes
}
