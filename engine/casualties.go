package engine

// burialBytes bounds the messages that one turn makes notices of or passes on.
// Subscriptions share a message, but each one's notice is a copy.
const burialBytes = 1 << 20

// casualties are those of one loop, each list oldest first.
type casualties struct {
	urgent  []casualty // the store is about to forget them, so they belong in the open batch
	queued  []casualty // they go as fast as the store and the other loops take them
	waiting []casualty // their notices found a subscription full
}

func (cs *casualties) add(c casualty, urgent bool) {
	if urgent {
		cs.urgent = append(cs.urgent, c)
	} else {
		cs.queued = append(cs.queued, c)
	}
}

func (cs *casualties) retry() {
	if len(cs.waiting) > 0 {
		cs.queued, cs.waiting = append(cs.waiting, cs.queued...), nil
	}
}

func (l *Loop) buryCasualties() {
	cs := &l.casualties
	drain(&cs.urgent, func(c casualty) { l.bury(c) })
	if l.draining { // there may be no other turn, nor a tick
		cs.retry()
		drain(&cs.queued, func(c casualty) { l.bury(c) })
		return
	}
	if len(cs.queued) == 0 {
		return
	}
	n := 0
	for bytes := 0; bytes < burialBytes && n < len(cs.queued) && l.mayBury(); n++ {
		bytes += l.bury(cs.queued[n]) + entryOverhead
	}
	if clear(cs.queued[:n]); n == len(cs.queued) {
		n, cs.queued = 0, cs.queued[:0]
	}
	cs.queued = cs.queued[n:]
}

func (l *Loop) burialDue() bool {
	return len(l.casualties.urgent) > 0 || len(l.casualties.queued) > 0 && (l.draining || l.mayBury())
}

// mayBury is false only while something is sure to wake the loop.
func (l *Loop) mayBury() bool {
	for i := range l.outboxes {
		if out := &l.outboxes[i]; out.open != nil && out.blocked.Load() {
			return false
		}
	}
	return !l.journal.Busy()
}
