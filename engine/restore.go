package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotamq/rota/ring"
)

// A Restorer rebuilds an engine from the store, before any loop runs. It takes
// the queues first, then the rest in any order, and ends with Finish.
type Restorer struct {
	engine *Engine
	queues map[uint64]*subscription
	held   map[*subscription][]entry
	ended  map[*subscription]bool
	loans  map[uint64]*lostLoan // by owner

	keepsOrphans bool
}

// NewRestorer must be used before the engine is.
func (e *Engine) NewRestorer() *Restorer {
	return &Restorer{
		engine: e, queues: make(map[uint64]*subscription), held: make(map[*subscription][]entry),
		ended: make(map[*subscription]bool), loans: make(map[uint64]*lostLoan),
	}
}

// Queue restores a durable subscription, as yet without sharers. Queues must
// come in rising order.
func (r *Restorer) Queue(queue uint64, stored []byte, marks uint8) error {
	e := r.engine
	d, err := e.decodeDefinition(stored)
	if err != nil {
		return fmt.Errorf("subscription %d: %w", queue, err)
	}
	l := e.ownerFor(d)
	s := l.newSubscription(d)
	s.queue.Store(queue)
	s.openFeed()
	s.applyTerms()
	s.restoreMarks(entryMarks(marks))
	r.queues[queue] = s
	if c := s.contract.Load(); d.idleSince != 0 && c != nil {
		c.idleSince.Store(d.idleSince)
		l.runIdleClock(s)
	} else if c.idleDeadline() != 0 {
		l.define(s, queue) // its consumer was there at the crash, and the clock starts now
	}
	if d.ended {
		r.ended[s] = true
		return nil
	}
	// One loop's deletion can be lost in a crash that keeps another's creation.
	if older := e.shared[sharedKey{Key: d.Key}]; d.Shared && older != nil {
		r.ended[older] = true
	}
	e.enlist(s)
	return nil
}

func (s *subscription) restoreMarks(marks entryMarks) {
	if marks != 0 {
		s.loop.engine.hasMarks.Store(true)
	}
	if marks&markMovable != 0 {
		s.lookAgain()
	}
}

// Object reports whether the object was one of the engine's.
func (r *Restorer) Object(key, value []byte) (bool, error) {
	if len(key) == 0 || key[0] != retainedPrefix {
		return false, nil
	}
	if err := r.engine.restoreRetained(value); err != nil {
		return true, fmt.Errorf("retained message on %q: %w", key[1:], err)
	}
	return true, nil
}

// Hold reports whether the hold was one of the engine's.
func (r *Restorer) Hold(owner uint64, slot uint32, message []byte) (bool, error) {
	s := r.queues[owner]
	switch {
	case s == nil && slot&loanSlotBit == 0:
		return false, nil
	case s == nil:
		if r.loans[owner] == nil {
			r.loans[owner] = &lostLoan{loop: r.engine.loops[0], owner: owner}
		}
		r.loans[owner].slots = append(r.loans[owner].slots, slot)
		return true, nil
	}
	if message == nil { // lost in a repair
		s.loop.journal.Release(owner, slot)
		return true, nil
	}
	var m Message
	if err := m.Decode(message); err != nil {
		return true, fmt.Errorf("backlog of %q: %w", s.key.Name, err)
	}
	r.held[s] = append(r.held[s], entry{ref: s.loop.copyMessage(&m), id: uint64(slot), kind: inHold, marks: m.marks()})
	s.expiring = s.expiring || m.ExpiresAt != 0
	s.restoreMarks(m.marks())
	return true, nil
}

// Member gives a consumer back its share in a subscription, not attached. It
// returns nil if there is no such queue.
func (r *Restorer) Member(c *Consumer, queue uint64, options MemberOptions) *Member {
	s := r.queues[queue]
	if s == nil || r.ended[s] {
		return nil
	}
	return c.join(s, options)
}

func (s *subscription) orphaned() bool {
	return s.sole.consumer == nil && (s.group == nil || !s.wanted())
}

// KeepOrphans is for a store whose repair may have lost sharers. It comes after
// the last Member. Shared subscriptions without one then wait for somebody to
// join, and adopt is asked to call Member for each unshared one. It returns how
// many still wait.
func (r *Restorer) KeepOrphans(adopt func(queue uint64, key Key)) (waiting int) {
	r.keepsOrphans = true
	for queue, s := range r.queues {
		if !s.orphaned() || r.ended[s] {
			continue
		}
		r.engine.options.Log.Warn("keeping a subscription whose sessions a repair may have lost",
			"owner", s.key.Owner, "name", s.key.Name)
		if s.group == nil {
			adopt(queue, s.key)
		} else {
			waiting++
		}
	}
	return waiting
}

// Finish ends the subscriptions that have no sharer left: those whose last
// one was not persistent, or was never acknowledged.
func (r *Restorer) Finish() {
	for s, entries := range r.held {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
		for _, e := range entries {
			s.push(&e, ring.Ready)
			s.feed.holds = uint32(e.id)
		}
	}
	for _, s := range r.queues {
		if r.ended[s] || s.orphaned() && (s.group == nil || !r.keepsOrphans) {
			s.loop.end(s)
		}
	}
	for _, l := range r.engine.loops {
		l.expireIdle()
	}
	for _, loan := range r.loans {
		loan.start()
	}
}
