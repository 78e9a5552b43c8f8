package engine

import "slices"

// A Retained is a topic's retained message as a cluster keeps it.
type Retained struct {
	// Stamp orders the values of a topic. It is 0 for no value at all.
	Stamp     uint64
	ExpiresAt int64 // Unix milliseconds, or 0
	// Data is never changed, and is nil for a tombstone.
	Data []byte
}

// A Keeper stands in for the store as the home of a cluster's retained messages.
// A node sets one when it routes it, and the keeper has the last word, through
// SettleRetained. Its methods are safe for concurrent use, and do not block.
type Keeper interface {
	// Stamp is later than any that the keeper has met.
	Stamp() uint64
	// Keep starts to commit a value, which is done when Kept reaches the ticket.
	// The keeper calls WakeLoops when Kept has risen.
	Keep(topic string, value Retained) (ticket uint64)
	Kept() uint64
	// Heard tells of a value that another node forwarded, and may fail to commit.
	Heard(topic string, stamp uint64)
	// Behind reports that too much waits to be committed.
	Behind() bool
	// HasLease reports that a majority is within reach.
	HasLease() bool
}

// An unkept holds a ticket of the journal back until the keeper, or the catalog, reaches its own.
type unkept struct{ ticket, keeperTicket uint64 }

func holdBack(held []unkept, ticket, keeperTicket uint64) []unkept {
	if n := len(held); n > 0 && held[n-1].ticket == ticket {
		held[n-1].keeperTicket = max(held[n-1].keeperTicket, keeperTicket)
		return held
	}
	return append(held, unkept{ticket, keeperTicket})
}

// letThrough drops what is kept from held, and returns how far ticket may count.
func letThrough(held *[]unkept, kept, ticket uint64) uint64 {
	if *held = slices.DeleteFunc(*held, func(u unkept) bool { return u.keeperTicket <= kept }); len(*held) > 0 {
		return min(ticket, (*held)[0].ticket-1)
	}
	return ticket
}

// keeperBusy pauses nobody on a node without its lease, where the wait could be for good.
func (l *Loop) keeperBusy() bool { return l.keeper != nil && l.keeper.Behind() && l.keeper.HasLease() }

// retainInCluster stamps a message that was published here.
func (l *Loop) retainInCluster(clientID string, m *Message, keep, admitted bool) {
	if m.stamp = 0; !admitted && l.keeper.Behind() && !l.keeper.HasLease() {
		l.stats.Dropped[DropNotRetained] += uint64(count(keep))
		return
	}
	topic, set := string(m.Topic), &l.engine.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	m.stamp = l.keeper.Stamp()
	value := l.retainedValue(clientID, m, keep)
	l.engine.setRetained(topic, value, true)
	if keeperTicket := l.keeper.Keep(topic, value); admitted {
		l.unkept = holdBack(l.unkept, l.journal.Ticket(), keeperTicket)
	}
}

// retainForwarded takes a message from another node, unless a later one came first.
func (l *Loop) retainForwarded(m *Message) {
	if l.keeper == nil {
		l.retain("", m, true)
		return
	}
	set := &l.engine.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	if topic := string(m.Topic); m.stamp > set.stampOf(topic) {
		l.engine.setRetained(topic, l.retainedValue("", m, len(m.Payload) > 0), true)
		l.keeper.Heard(topic, m.stamp)
	}
}

func (l *Loop) retainedValue(clientID string, m *Message, keep bool) Retained {
	if !keep {
		return Retained{Stamp: m.stamp}
	}
	l.head = m.AppendHead(appendField(l.head[:0], clientID))
	return Retained{m.stamp, m.ExpiresAt, slices.Concat(l.head, m.Payload)}
}

// SettleRetained gives a topic its committed value, unless it has a later one
// other than that stamped replaces. Any goroutine may call it.
func (e *Engine) SettleRetained(topic string, value Retained, replaces uint64) {
	set := &e.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	if stamp := set.stampOf(topic); value.Stamp >= stamp || stamp == replaces {
		e.setRetained(topic, value, false)
	}
}

func (set *retainedSet) stampOf(topic string) uint64 {
	if r, ok := set.index.Get([]byte(topic)); ok {
		return r.stamp
	}
	return set.tombstones[topic]
}

// setRetained needs the lock. A value that is not routed as well is left for replays under way to find.
func (e *Engine) setRetained(topic string, value Retained, routed bool) {
	set := &e.retained
	r := &retainedMessage{topic: topic, data: value.Data, expiresAt: value.ExpiresAt, stamp: value.Stamp}
	if old, ok := set.index.Delete([]byte(topic)); ok {
		if e.countRetained(old, -1); old.stamp == r.stamp {
			r.version = old.version
		}
	}
	if routed {
		set.version++
		r.version = set.version
	}
	if delete(set.tombstones, topic); r.data != nil {
		set.index.Set(topic, r)
		e.countRetained(r, 1)
	} else if r.stamp != 0 {
		set.tombstones[topic] = r.stamp
	}
}

// WakeLoops has each loop take a turn. Any goroutine may call it.
func (e *Engine) WakeLoops() {
	for _, l := range e.loops {
		l.host.Wake()
	}
}

// heldBack returns how far a ticket that the store has reached counts as committed.
func (l *Loop) heldBack(ticket uint64) uint64 {
	if l.synced = ticket; len(l.unkept) > 0 {
		ticket = letThrough(&l.unkept, l.keeper.Kept(), ticket)
	}
	if len(l.uncatalogued) > 0 {
		ticket = letThrough(&l.uncatalogued, l.catalog.Committed(), ticket)
	}
	return ticket
}
