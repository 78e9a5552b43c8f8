package engine

import (
	"strings"

	"github.com/rotamq/rota/trie"
)

// What the structures behind each thing take, beyond its own bytes.
const (
	subscriptionOverhead = 704
	levelOverhead        = 80
	globOverhead         = 144 // for each byte of the pattern
	memberOverhead       = 192
	retainedOverhead     = 168
)

// The budget is shared out so that no part can lock the others in. State may
// take half, and connections are refused a little later so that someone can
// still come and clear it. Messages may take what state leaves of three
// quarters. The last quarter is for unfinished input, the store and garbage.

// StateFull reports that no more sessions or subscriptions should be made. Any
// goroutine may call it.
func (e *Engine) StateFull() bool { return e.stateBytes.Load() >= e.options.Memory/2 }

func (e *Engine) stateOverflows() bool { return e.stateBytes.Load() >= e.options.Memory/8*5 }

func (e *Engine) messageBudget() int64 {
	return max(e.options.Memory/4*3-e.stateBytes.Load(), e.options.Memory/8)
}

// MemoryFull reports that new connections should be refused. Any goroutine may
// call it.
func (e *Engine) MemoryFull() bool {
	return e.stateOverflows() || e.messageBytes.Load() >= e.messageBudget() && !e.needsConsumers.Load()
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
	cost := subscriptionOverhead + len(s.key.Name) + 2*len(s.filter) + levelOverhead*strings.Count(s.filter, "/")
	if strings.HasPrefix(s.filter, trie.GlobPrefix) {
		cost += globOverhead * len(s.filter)
	}
	if s.sieve != nil {
		cost += SelectorCost(s.sieve.selector)
	}
	return int64(cost)
}

// SelectorCost is the most memory that a selector, which may be nil, takes: a
// tree, and for LIKE a table that grows with the square of a pattern's length.
func SelectorCost(selector Selector) int {
	text := selectorText(selector)
	cost := 32 * len(text)
	if strings.Contains(strings.ToUpper(text), "LIKE") {
		cost += len(text) * min(len(text), 1024) / 8
	}
	return cost
}

// memberCost includes the protocol's own copy of the name.
func (s *subscription) memberCost() int64 {
	return int64(memberOverhead + len(s.key.Name) + len(s.filter))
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
	throttled := l.overBudget || l.draining || l.halts > 0 || l.mailBackedUp()
	l.retryPublishers = l.retryPublishers || l.throttled && !throttled
	l.throttled = throttled
}
