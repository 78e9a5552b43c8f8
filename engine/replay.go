package engine

import (
	"strings"

	"github.com/rotamq/rota/internal/topicindex"
	"github.com/rotamq/rota/ring"
)

// A replay sends a subscription the retained messages, ahead of its backlog
// and one at a time, so that they count against no limit.
type replay struct {
	cursor  *topicindex.Cursor // nil at the end
	version uint64             // anything newer reaches the subscription live
	next    ref                // fetched, and waiting for room
}

// newReplay needs the lock, and returns nil if there is nothing to replay.
func (set *retainedSet) newReplay(filter string) *replay {
	if set.index.Len() == set.reports && (set.reports == 0 || !strings.HasPrefix(filter, "$")) {
		return nil
	}
	return &replay{cursor: topicindex.NewCursor(filter), version: set.version}
}

func (s *subscription) stepReplay() step {
	r := s.replay
	if r.next.slab == nil && r.cursor != nil {
		s.fetchRetained()
	}
	switch {
	case r.next.slab == nil && r.cursor == nil:
		s.endReplay()
		return stepped
	case r.next.slab == nil:
		return nothingReady
	}
	m := r.next.open(&s.loop.opened)
	if s.loop.expired(m) {
		s.loop.release(r.next)
		r.next = ref{}
		return stepped
	}
	member := s.reserve(m)
	if member == nil {
		return noRoom
	}
	e := entry{ref: r.next, kind: replayed}
	r.next = ref{}
	s.send(member, s.push(&e, ring.InFlight), &e, m)
	return stepped
}

func (s *subscription) fetchRetained() {
	l, r := s.loop, s.replay
	set := &l.engine.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	done := set.index.Scan(r.cursor, scanBudget, func(_ []byte, found *retainedMessage) bool {
		if found.version > r.version {
			return true
		}
		// The data was checked when it was written or restored.
		publisher, _ := found.decode(&l.view)
		if l.excludes(s, string(publisher), &l.view) {
			return true
		}
		r.next = l.copyMessage(&l.view)
		return false
	})
	if done {
		r.cursor = nil
	}
}

func (s *subscription) endReplay() {
	if s.replay == nil {
		return
	}
	if s.replay.next.slab != nil {
		s.loop.release(s.replay.next)
	}
	s.replay = nil
	if s.group == nil {
		s.sole.consumer.dropReplay(s)
	}
}
