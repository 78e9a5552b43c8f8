package engine

import "time"

// Idle reports that, unless an event comes, Tick has nothing to do for that
// long. It must allow for everything that Tick does.
func (l *Loop) Idle(period time.Duration) bool {
	if l.cluster != nil || l.throttled || l.pressureTicks > 0 || len(l.casualties.waiting) > 0 ||
		len(l.backed)+len(l.halted)+len(l.nextTick)+len(l.watched)+len(l.clogged)+len(l.paused) > 0 {
		return false
	}
	for class := range l.pools {
		if p := &l.pools[class]; len(p.ahead)+len(p.behind) > 0 {
			return false
		}
	}
	until := l.nowMilli() + period.Milliseconds()
	return (l.expireAt == 0 || l.expireAt > until) && (l.index != 0 || !l.engine.retained.needsSweepBy(until))
}
