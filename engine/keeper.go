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
	r := &retainedMessage{data: value.Data, expiresAt: value.ExpiresAt, stamp: value.Stamp}
	if old, ok := set.index.Delete([]byte(topic)); ok {
		if e.countRetained(len(topic), old, -1); old.stamp == r.stamp {
			r.version = old.version
		}
	}
	if routed {
		set.version++
		r.version = set.version
	}
	if delete(set.tombstones, topic); r.data != nil {
		set.index.Set([]byte(topic), r)
		e.countRetained(len(topic), r, 1)
	} else if r.stamp != 0 {
		set.tombstones[topic] = r.stamp
	}
}

// RetainOnly is Publish without the routing, for a retained message above QoS 0
// that has been routed before. A cluster commits the two apart, so a crash can
// keep either alone. The loop's next Ticket covers it.
func (l *Loop) RetainOnly(from *Publisher, m *Message) Status {
	from.sign(m)
	plain := *m
	plain.Notify = No // or the lack of matches would make it a notice
	if status := l.admit(from, &plain, nil); status != Routed {
		return status
	}
	l.retain(from.ClientID, m, true)
	return Routed
}
