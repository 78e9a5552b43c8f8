package engine

import (
	"iter"
	"slices"
)

// A Status says what became of a publish.
type Status uint8

const (
	// Routed: the message reached every subscription that matches.
	Routed Status = iota
	// Unmatched: it was accepted, and no subscription matches.
	Unmatched
	// Paused: it went nowhere. Publish it again after Source.Resume.
	Paused
	// StoreFull: it was refused and went nowhere.
	StoreFull
	// RetainedFull: likewise, as retained messages fill their part of memory.
	RetainedFull
	// SubscriptionFull: likewise, as a subscription is full that no consumer
	// could empty, so that waiting would be for good.
	SubscriptionFull
)

// A Source is the protocol's side of a Publisher.
type Source interface {
	// Resume says that a paused publish is worth trying again.
	Resume()
}

// A Publisher is one connection's stream of messages. Set its exported fields
// before the first Publish.
type Publisher struct {
	ClientID string
	Source   Source
	// Consumer is the same client's receiving side, if it has one; a Source
	// with several may have a method Consumers() iter.Seq[*Consumer] instead.
	// The engine needs them to see when pausing the client would stop a queue from draining.
	Consumer *Consumer

	blockedOn *subscription // nil if paused for the loop or the store
	paused    bool          // in loop.paused
	overshoot int32         // bytes that it may yet add to full subscriptions
	stored    bool          // its last message went to the store
}

// Publish admits and routes m. If the ticket is not 0, the publisher may be
// acknowledged only once Committed reaches it.
func (l *Loop) Publish(from *Publisher, m *Message) (status Status, ticket uint64) {
	matches := l.matcher.Match(m.Topic)
	if l.throttled || from.stored || m.QoS > 0 {
		if status := l.admit(from, m, matches); status != Routed {
			return status, 0
		}
	}
	if m.Retain {
		l.retain(from.ClientID, m, m.QoS > 0)
		// Matching after retaining leaves no gap for a new subscriber to fall in.
		matches = l.matcher.Match(m.Topic)
	}
	from.stored = l.route(from.ClientID, m, matches, m.QoS > 0) || m.Retain
	if from.stored && m.QoS > 0 {
		ticket = l.journal.Ticket()
	}
	if len(matches) == 0 {
		return Unmatched, ticket
	}
	return Routed, ticket
}

// Admit is the first half of Publish, for messages that must go all or none:
// admit each, and if all gave Routed, Route each before anything else is done
// on the loop. They are then in one batch, which is atomic across a crash.
func (l *Loop) Admit(from *Publisher, m *Message) Status {
	return l.admit(from, m, l.matcher.Match(m.Topic))
}

// Route is the second half of Publish, for a message that is not to be
// retained. It reports whether the message went to the store.
func (l *Loop) Route(from *Publisher, m *Message) (stored bool) {
	from.stored = l.route(from.ClientID, m, l.matcher.Match(m.Topic), m.QoS > 0)
	return from.stored
}

// Announce publishes a message that has nobody to pause or refuse, such as a
// will. It may overshoot a subscription's limit; a full store drops it.
func (l *Loop) Announce(clientID string, m *Message) {
	if m.Retain {
		l.retain(clientID, m, false)
	}
	l.route(clientID, m, l.matcher.Match(m.Topic), false)
}

// admit decides from the last known fullness. A message above QoS 0 that it
// admits is never refused later.
func (l *Loop) admit(from *Publisher, m *Message, matches []*subscription) Status {
	if l.throttled || from.stored && l.storeBusy() {
		return l.pause(from, nil)
	}
	if m.QoS == 0 {
		return Routed
	}
	stores := m.Retain && len(m.Payload) > 0
	overshoots := false
	for _, s := range matches {
		switch {
		case s.queue.Load() != 0:
			stores = stores || !l.excludes(s, from.ClientID, m)
		case !s.full.Load() || l.excludes(s, from.ClientID, m):
		case s.refuses.Load():
			l.stats.Refused++
			return SubscriptionFull
		case from.overshoot <= 0:
			return l.pause(from, s)
		default:
			overshoots = true
		}
	}
	if overshoots {
		from.overshoot -= int32(m.size() + entryOverhead)
	}
	switch {
	case !stores:
	case l.engine.options.Store.Full():
		l.stats.Refused++
		return StoreFull
	case m.Retain && !l.engine.canRetain(m):
		l.stats.Refused++
		return RetainedFull
	case l.storeBusy():
		return l.pause(from, nil)
	}
	return Routed
}

// excludes applies no-local and selectors.
func (l *Loop) excludes(s *subscription, clientID string, m *Message) bool {
	// A client's unshared subscriptions are on its own loop.
	return (s.sieve != nil || s.loop == l && s.sole.options.NoLocal) && l.sifts(s, clientID, m)
}

func (l *Loop) sifts(s *subscription, clientID string, m *Message) bool {
	if (s.sieve == nil || s.sieve.noLocal) && s.key.Owner == clientID {
		return true
	}
	return s.sieve != nil && s.sieve.selector != nil && !s.sieve.selector.Selects(l.index, m)
}

// route reports whether the message went to the store.
func (l *Loop) route(clientID string, m *Message, matches []*subscription, admitted bool) bool {
	l.stats.Published++
	l.recipients = l.recipients[:0]
	for _, s := range matches {
		switch queue := s.queue.Load(); {
		case l.excludes(s, clientID, m):
		case queue != 0 && !admitted && l.engine.options.Store.Full():
			l.drop(s, DropStoreFull, 1)
		case queue != 0:
			l.recipients = append(l.recipients, queue)
		case s.loop == l:
			s.offer(m)
		case m.QoS == 0 && s.full.Load():
			l.drop(s, DropQueueFull, 1)
		default:
			l.postOffer(s, m)
		}
	}
	l.endRouting()
	if l.messageBytes > reportStep {
		l.updateThrottle()
	}
	if len(l.recipients) == 0 {
		return false
	}
	l.head = m.AppendHead(l.head[:0])
	l.journal.Append(l.recipients, m.ExpiresAt, l.head, m.Payload)
	return true
}

// storeBusy notes a yes, so that Turn looks again when the store wakes the loop.
func (l *Loop) storeBusy() bool {
	busy := l.journal.Busy()
	l.awaitsStore = l.awaitsStore || busy
	return busy
}

func (l *Loop) pause(p *Publisher, blockedOn *subscription) Status {
	p.blockedOn = blockedOn
	if blockedOn != nil {
		blockedOn.noteWaiting(p)
		// Room may have come before the owner could see the note.
		l.retryPublishers = l.retryPublishers || !blockedOn.full.Load()
	}
	if !p.paused {
		p.paused = true
		l.paused = append(l.paused, p)
		l.stats.Pauses++
	}
	return Paused
}

// Withdraw forgets a publisher whose connection has ended.
func (l *Loop) Withdraw(p *Publisher) {
	p.Source = nil
	l.retryPublishers = l.retryPublishers || p.paused
}

// wakePublishers makes every loop try its paused publishers again.
func (l *Loop) wakePublishers() {
	l.retryPublishers = true
	for _, peer := range l.engine.loops {
		if peer != l {
			l.post(peer, op{kind: opRetry})
		}
	}
}

// resumePublishers goes oldest first. One that is paused again goes to the
// back, so that all get their turn at a subscription that stays full.
func (l *Loop) resumePublishers() {
	n := len(l.paused)
	for i := range n {
		p := l.paused[i]
		if p.Source != nil && l.stillBlocked(p) {
			continue
		}
		l.paused[i] = nil
		p.paused, p.blockedOn = false, nil
		if p.Source != nil {
			p.Source.Resume()
		}
	}
	l.paused = slices.DeleteFunc(l.paused, func(p *Publisher) bool { return p == nil })
}

func (l *Loop) stillBlocked(p *Publisher) bool {
	switch {
	case l.throttled:
		return true
	case p.blockedOn == nil:
		return l.storeBusy()
	case p.overshoot > 0 || !p.blockedOn.full.Load() || p.blockedOn.refuses.Load():
		return false
	}
	p.blockedOn.noteWaiting(p)
	return p.blockedOn.full.Load()
}

// unblockCycles frees publishers that wait, perhaps by way of each other, for
// their own acknowledgements: the client sends none until its publish is
// answered, or they lie behind publishes that are no longer read. Such a
// client may pass the limit by a little each time its subscription sticks.
func (l *Loop) unblockCycles() {
	for _, p := range l.paused {
		if p.Source != nil && p.blockedOn != nil && p.blockedOn.stuck.Load() && p.drainsFullSubscription() {
			p.overshoot = overshootBytes
		}
	}
}

func (p *Publisher) drainsFullSubscription() bool {
	if source, ok := p.Source.(interface{ Consumers() iter.Seq[*Consumer] }); ok {
		for c := range source.Consumers() {
			if c.drainsFullSubscription() {
				return true
			}
		}
	}
	return p.Consumer != nil && p.Consumer.drainsFullSubscription()
}
