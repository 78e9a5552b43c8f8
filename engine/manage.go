package engine

import (
	"fmt"

	"github.com/rotamq/rota/ring"
)

// What these methods write to the store is durable with the loop's next Ticket.

// Declare makes a shared subscription an administrator's, and creates it if need
// be. It then lasts without members. One that exists gets the terms and
// the policy of spec, and keeps its backlog; its filter and selector cannot change.
func (l *Loop) Declare(spec Spec) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	spec.Shared = true
	s := l.engine.shared[sharedKey{spec.Key, spec.Volatile}]
	if err := l.needsLease(spec.Durable || s != nil && s.mirror() != nil); err != nil {
		return err
	}
	if s == nil {
		_, err := l.replace(nil, definition{Spec: spec, administrative: true})
		return err
	}
	if err := s.suitsDeclaration(spec); err != nil {
		return err
	}
	if err := l.upgrade(s, spec); err != nil {
		return err
	}
	// No member may come to do it, as one does that makes a group durable.
	l.call(s.loop, s.becomeDurable)
	if !s.group.administrative {
		l.setAdministrative(s, true)
	}
	l.amend(s, spec.Terms, spec.Policy)
	return nil
}

// CheckDeclaration returns what Declare would, and changes nothing.
func (l *Loop) CheckDeclaration(spec Spec) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if s := l.engine.shared[sharedKey{spec.Key, spec.Volatile}]; s != nil {
		return s.suitsDeclaration(spec)
	}
	return l.roomFor(spec)
}

func (s *subscription) suitsDeclaration(spec Spec) error {
	own := s.spec()
	switch {
	case own.Exclusive != spec.Exclusive:
		return ErrKindMismatch
	case own.QoSFilter != spec.QoSFilter:
		return ErrFilterMismatch
	}
	spec.AnySelector = true
	return s.differsFrom(spec)
}

// Retract undoes Declare. The subscription ends unless it has other sharers;
// with discardSharers, unless it is in use, which is an error.
func (l *Loop) Retract(key Key, discardSharers bool) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	s := l.engine.shared[sharedKey{Key: key}]
	switch {
	case s == nil || !s.group.administrative:
		return ErrNotFound
	case s.mirror() != nil && !l.Leased():
		return ErrNoMajority
	case discardSharers && s.attendance()&(Attached|Pinning) != 0:
		return ErrInUse
	case discardSharers || s.named() && s.attendance()&Sharing == 0:
		l.end(s)
	default:
		l.setAdministrative(s, false)
	}
	return nil
}

func (l *Loop) setAdministrative(s *subscription, administrative bool) {
	s.group.administrative = administrative
	unattended := (administrative || s.group.pinned) && s.queue.Load() == 0
	l.call(s.loop, func() { s.unattended = unattended })
	l.endUnlessWanted(s)
}

// A Handle stands for a subscription, even after it has ended. Its methods but
// Loop may be called only on that loop.
type Handle struct{ sub *subscription }

// Loop is the index of the loop that owns the subscription.
func (h Handle) Loop() int { return h.sub.loop.index }

// Delete ends a subscription that is not in use. Offline sharers do not count:
// their members are Ended.
func (h Handle) Delete() error {
	s := h.sub
	defer s.lock()()
	switch g := s.group; {
	case s.ended.Load():
		return ErrNotFound
	case g != nil && g.administrative:
		return ErrAdministrative
	case s.mirror() != nil && !s.loop.Leased():
		return ErrNoMajority
	case s.attendance()&(Attached|Pinning) != 0 || s.inFlight() > 0:
		return ErrInUse
	case s.declared():
		return ErrQueue
	}
	s.loop.end(s)
	return nil
}

// Configure replaces the subscription's own terms, and keeps the backlog.
func (h Handle) Configure(terms Terms) error {
	s := h.sub
	defer s.lock()()
	if s.ended.Load() {
		return ErrNotFound
	}
	if err := s.loop.needsLease(s.mirror() != nil); err != nil {
		return err
	}
	_, policy := s.sources()
	if s.spans() && s.mirror() == nil && terms.Dispatch != 0 && terms.Dispatch != s.part.dispatch {
		return fmt.Errorf("%w: in a cluster a group that is not durable keeps its rota_dispatch", ErrTermsMismatch)
	}
	s.loop.amend(s, terms, policy)
	return nil
}

// Purge drops the messages that are not in flight. It calls done with their
// number, perhaps before it returns, once that is durable. A cluster's node drops those that it draws.
func (h Handle) Purge(done func(purged int64)) error {
	s, l := h.sub, h.sub.loop
	if s.ended.Load() {
		return ErrNotFound
	}
	if err := l.needsLease(s.mirror() != nil); err != nil {
		return err
	}
	s.becomeDurable()
	purged := int64(s.cancelCopies(func(*entry) bool { return true }))
	s.eachWaiting(func(position uint64, e *entry, _ ring.State) {
		if e.kind != inQueue {
			s.discard(position, DropDeleted)
			purged++
		}
	})
	s.endReplay()
	if s.reschedule(); s.feed == nil || !s.draws() {
		done(purged)
		return nil
	}
	unlock := s.lock()
	own, policy := s.sources()
	l.sign(s, own, policy) // for the ledger
	unlock()
	l.journal.Watch(s.queue.Load(), &s.contract.Load().depth)
	s.patrol(errandPurge, func(removed int64) { done(purged + removed) })
	return nil
}
