package engine

import (
	"bytes"
	"sync"

	"github.com/rotamq/rota/internal/topicindex"
)

const (
	// retainedPrefix starts the store key of a retained message; the topic follows.
	retainedPrefix = 'r'
	// scanBudget is how many topics are examined under the lock at a time.
	scanBudget = 2048
	// Past retainedKeysMax bytes of changed keys, publishers wait for the loop to
	// submit them. Its input is no limit, since an alias stands for a whole topic.
	retainedKeysMax = 256 << 10
)

// retainedSet is the last retained message of each topic. Changing or reading
// it takes a lock, which messages without the retain flag never meet.
type retainedSet struct {
	mu      sync.Mutex
	index   topicindex.Index[*retainedMessage]
	version uint64
	reports int                // how many are the broker's own, and not stored
	sweep   *topicindex.Cursor // looks for those that have expired
	// sweepAt is no later than any deadline, but for those that sweep has yet to see; 0 is never.
	sweepAt int64
	// tombstones are, in a cluster, the stamps of recent deletions.
	tombstones map[string]uint64
}

type retainedMessage struct {
	data      []byte // the publisher's client ID, then the stored message; nil once deleted
	version   uint64
	expiresAt int64
	stamp     uint64 // in a cluster
}

// A retainedChange is a topic that the store has yet to hear of. In a large set
// a search is most of a message's cost, so it keeps what spares a second one.
type retainedChange struct {
	key     []byte           // the store's, in the loop's retainedKeys
	kept    *retainedMessage // nil for a deletion
	version uint64           // the set's, then
}

func (c retainedChange) topic() []byte { return c.key[1:] }

// noteRetained needs the lock.
func (l *Loop) noteRetained(topic []byte, kept *retainedMessage) {
	version := l.engine.retained.version
	if n := len(l.retainedChanges); n > 0 {
		if last := &l.retainedChanges[n-1]; bytes.Equal(last.topic(), topic) {
			last.kept, last.version = kept, version
			return
		}
	}
	start := len(l.retainedKeys)
	l.retainedKeys = append(append(l.retainedKeys, retainedPrefix), topic...)
	l.retainedChanges = append(l.retainedChanges, retainedChange{l.retainedKeys[start:], kept, version})
}

func (l *Loop) retainedBusy() bool { return len(l.retainedKeys) > retainedKeysMax }

// present returns the changed topic's message as it is now, or nil. It needs the lock.
func (set *retainedSet) present(c retainedChange) *retainedMessage {
	switch {
	case c.kept != nil && c.kept.data != nil:
		return c.kept // a single node changes a message in place
	case c.version == set.version:
		return nil // it was deleted, and nothing has been retained since
	}
	r, _ := set.index.Get(c.topic())
	return r
}

func (r *retainedMessage) decode(m *Message) (publisher []byte, err error) {
	publisher, data, ok := cutField(r.data)
	if !ok {
		return nil, errStoredRecord
	}
	return publisher, m.Decode(data)
}

// canRetain lets a message replace one of its own size even when memory is full.
func (e *Engine) canRetain(m *Message) bool {
	if len(m.Payload) == 0 || !e.StateFull() {
		return true
	}
	e.retained.mu.Lock()
	defer e.retained.mu.Unlock()
	old, ok := e.retained.index.Get(m.Topic)
	return ok && m.size() <= cap(old.data)
}

// retain makes m its topic's retained message; an empty payload clears it. So
// does a message that was not admitted and finds no room, as the old one is stale.
func (l *Loop) retain(clientID string, m *Message, admitted bool) {
	e := l.engine
	m.unaddress()
	keep := len(m.Payload) > 0
	if keep && !admitted && (e.options.Store.Full() || !e.canRetain(m)) {
		l.stats.Dropped[DropNotRetained]++
		keep = false
	}
	if l.keeper != nil {
		l.retainInCluster(clientID, m, keep, admitted)
		return
	}
	set := &e.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	r, existed := set.index.Get(m.Topic)
	switch {
	case existed && !keep:
		l.deleteRetained(m.Topic)
		return
	case existed:
		e.countRetained(len(m.Topic), r, -1)
	case keep:
		r = new(retainedMessage)
		set.index.Set(m.Topic, r)
	default:
		// The store may yet have to hear of another loop's deletion.
		l.noteRetained(m.Topic, nil)
		return
	}
	l.head = m.AppendHead(appendField(l.head[:0], clientID))
	if size := len(l.head) + len(m.Payload); size > cap(r.data) || size < cap(r.data)/4 {
		r.data = make([]byte, 0, size+size/16)
	}
	r.data = append(append(r.data[:0], l.head...), m.Payload...)
	set.version++
	r.version, r.expiresAt = set.version, m.ExpiresAt
	e.countRetained(len(m.Topic), r, 1)
	l.noteRetained(m.Topic, r)
}

// deleteRetained needs the lock, and a topic that has a message.
func (l *Loop) deleteRetained(topic []byte) {
	r, _ := l.engine.retained.index.Delete(topic)
	if l.engine.countRetained(len(topic), r, -1); l.keeper == nil {
		r.data = nil
		l.noteRetained(topic, nil)
	}
}

// countRetained counts the topic twice more than the data does, for the index and the store.
func (e *Engine) countRetained(topicSize int, r *retainedMessage, sign int) {
	e.stateBytes.Add(int64(sign * (retainedOverhead + 2*topicSize + cap(r.data))))
	if sign > 0 {
		e.retained.sweepBy(r.expiresAt)
	}
}

func (set *retainedSet) sweepBy(deadline int64) {
	if deadline != 0 && (set.sweepAt == 0 || deadline < set.sweepAt) {
		set.sweepAt = deadline
	}
}

func (set *retainedSet) needsSweepBy(when int64) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.sweep != nil || set.sweepAt != 0 && set.sweepAt <= when
}

// submitWithRetained writes the present value of each changed topic and
// submits under the lock, so the log ends on the value that memory has, in
// whatever order loops changed it.
func (l *Loop) submitWithRetained() {
	set := &l.engine.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	drain(&l.retainedChanges, func(c retainedChange) {
		if r := set.present(c); r != nil {
			l.journal.Put(c.key, r.data, nil)
		} else {
			l.journal.Delete(c.key)
		}
	})
	l.retryPublishers = l.retryPublishers || l.retainedBusy() // the store will not wake them
	if l.retainedKeys = l.retainedKeys[:0]; cap(l.retainedKeys) > 2*retainedKeysMax {
		l.retainedKeys = nil
	}
	l.journal.Submit()
}

func (e *Engine) restoreRetained(value []byte) error {
	r := &retainedMessage{data: append(make([]byte, 0, len(value)), value...)}
	var m Message
	if _, err := r.decode(&m); err != nil {
		return err
	}
	r.expiresAt = m.ExpiresAt
	e.retained.index.Set(m.Topic, r)
	e.countRetained(len(m.Topic), r, 1)
	return nil
}

// sweepRetained deletes some of the retained messages that have expired.
func (l *Loop) sweepRetained() {
	set := &l.engine.retained
	now := l.nowMilli()
	if !set.needsSweepBy(now) {
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.sweep == nil {
		set.sweep, set.sweepAt = topicindex.NewCursor(""), 0
	}
	var expired [][]byte
	done := set.index.Scan(set.sweep, scanBudget, func(topic []byte, r *retainedMessage) bool {
		if r.expiresAt != 0 && r.expiresAt <= now {
			expired = append(expired, bytes.Clone(topic))
		} else {
			set.sweepBy(r.expiresAt)
		}
		return true
	})
	if done {
		set.sweep = nil
	}
	for _, topic := range expired {
		l.deleteRetained(topic)
	}
}
