package engine

import (
	"math"
	"sync/atomic"
)

// A contract is a subscription's terms and where they come from. Any loop may
// read it, so it is replaced whole, under the subscription's lock.
type contract struct {
	Terms         // in force
	own    Terms  // from its creator or an administrator
	policy Policy // without the selector
	*ledger
}

// A ledger is what terms are checked against. It passes from contract to contract.
type ledger struct {
	depth     atomic.Int64 // of the queue; the store writes it
	idleSince atomic.Int64 // Unix ms; 0 unless the clock of IdleExpiry runs
}

// excess is how far the queue is past its limit, and negative below it.
func (c *contract) excess() int64 {
	if c.MaxMessages <= 0 {
		return -1
	}
	return c.depth.Load() - c.MaxMessages
}

func (s *subscription) terms() Terms {
	if c := s.contract.Load(); c != nil {
		return c.Terms
	}
	return Terms{}
}

func (s *subscription) maxDeliveries() int64 {
	if c := s.contract.Load(); c != nil {
		return c.MaxDeliveries
	}
	return 0
}

// sources returns what a new contract would start from.
func (s *subscription) sources() (own Terms, policy Policy) {
	if c := s.contract.Load(); c != nil {
		return c.own, c.policy
	}
	return own, policy
}

// lock guards a subscription's definition. An unshared one needs none, as only
// its owner touches it.
func (s *subscription) lock() (unlock func()) {
	if s.group == nil {
		return func() {}
	}
	s.loop.engine.mu.Lock()
	return s.loop.engine.mu.Unlock
}

// sign makes a contract. It needs the lock, and must be followed by applyTerms.
func (l *Loop) sign(s *subscription, own Terms, policy Policy) {
	policy.Selector = ""
	c := &contract{Terms: own.Or(policy.Terms), own: own, policy: policy}
	if s.spans() && s.mirror() == nil {
		c.Dispatch = s.part.dispatch
	}
	if old := s.contract.Load(); old != nil {
		c.ledger = old.ledger
	} else {
		c.ledger = new(ledger)
	}
	if c.MaxDeliveries > 0 {
		l.engine.limitsDeliveries.Store(true)
	}
	s.contract.Store(c)
	l.runIdleClock(s)
}

// amend changes and logs the terms, if they differ. It needs the lock.
func (l *Loop) amend(s *subscription, own Terms, policy Policy) {
	policy.Selector = ""
	if oldOwn, oldPolicy := s.sources(); own == oldOwn && policy == oldPolicy {
		return
	}
	l.sign(s, own, policy)
	l.define(s, s.queue.Load())
	l.call(s.loop, s.applyTerms)
}

// applyTerms runs on the owner.
func (s *subscription) applyTerms() {
	terms := s.terms()
	s.limit = int32(min(s.loop.engine.options.MaxQueuedMessages, math.MaxInt32))
	if terms.MaxMessages > 0 {
		s.limit = int32(min(terms.MaxMessages, math.MaxInt32))
	}
	if s.spans() && s.mirror() != nil {
		s.group.localFirst = terms.Dispatch <= RoundRobin && s.loop.cluster.Routing != EqualShares
	}
	if s.contract.Load() == nil || s.closed.Load() {
		return
	}
	s.discards.Store(terms.Overflow == DiscardOld && (terms.MaxMessages > 0 || s.queue.Load() == 0))
	s.sole.seat.limitQoS(terms.QoS)
	if g := s.group; g != nil {
		for _, member := range g.members {
			member.seat.limitQoS(terms.QoS)
		}
		s.setDispatch(terms.Dispatch)
	}
	s.updatePresence()
	s.updateFull()
	s.watchDepth()
	if s.discards.Load() {
		s.loop.poke(s)
	}
}

func (s *subscription) watchDepth() {
	if c := s.contract.Load(); c != nil && c.MaxMessages > 0 && s.feed != nil {
		s.loop.journal.Watch(s.queue.Load(), &c.depth)
	}
}

// ApplyPolicies gives this loop's subscriptions the terms that their policies
// now have. One whose policy is gone keeps its terms until Member.Adopt. The
// changes are durable with the next Ticket. A cluster's node keeps find, for those
// of which it becomes the home.
func (l *Loop) ApplyPolicies(find func(name string) (Terms, bool)) {
	l.findPolicy = find
	for _, s := range l.all {
		if s != nil && s.contract.Load() != nil {
			unlock := s.lock()
			l.applyPolicy(s)
			unlock()
		}
	}
}

// applyPolicy needs the lock.
func (l *Loop) applyPolicy(s *subscription) {
	own, policy := s.sources()
	if m := s.mirror(); policy.Name == "" || s.ended.Load() || m != nil && (!m.home || !l.Leased()) {
		return
	}
	if terms, exists := l.findPolicy(policy.Name); exists {
		policy.Terms = terms
	} else {
		policy.Name = ""
	}
	l.amend(s, own, policy)
}

// Adopt gives the subscription the policy that now allows the member, which may
// be none, unless it has one. The change is durable with the next Ticket.
func (m *Member) Adopt(policy Policy) {
	s := m.sub
	defer s.lock()()
	if own, old := s.sources(); old.Name == "" && !s.ended.Load() {
		m.consumer.loop.amend(s, own, policy)
	}
}
