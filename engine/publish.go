package engine

import "github.com/cespare/xxhash/v2"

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
	// SubscriptionFull: likewise, as a subscription is full whose terms say so,
	// or that no consumer could empty, so that waiting would be for good.
	SubscriptionFull
	// NoMajority: likewise, as it is to be retained or stored, and the node has no lease.
	NoMajority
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
	origin    uint32        // of ClientID, once it has published
	stored    bool          // its last message went to the store
}

// keyOf is never 0, which stands for no key.
func keyOf(hash uint64) uint32 { return max(uint32(hash>>32), 1) }

func originOf(clientID string) uint32 { return keyOf(xxhash.Sum64String(clientID)) }

func (p *Publisher) sign(m *Message) {
	if p.origin == 0 {
		p.origin = originOf(p.ClientID)
	}
	m.origin = p.origin
}

// Publish admits and routes m, which has been through Complete. If the ticket
// is not 0, the publisher may be acknowledged only once Committed reaches it.
func (l *Loop) Publish(from *Publisher, m *Message) (status Status, ticket uint64) {
	from.sign(m)
	var matches []*subscription
	if l.matchesPlainly(m) { // as match does, which is too large to be inlined
		matches = l.matcher.Match(m.Topic)
	} else {
		matches = l.matchWithOptions(from.ClientID, m, nil)
	}
	if l.throttled || from.stored || m.QoS > 0 {
		if status := l.admit(from, m, matches); status != Routed {
			return status, 0
		}
	}
	if m.Retain {
		l.retain(from.ClientID, m, m.QoS > 0)
		// Matching after retaining leaves no gap for a new subscriber to fall in.
		matches = l.match(from.ClientID, m)
	}
	from.stored = l.route(from.ClientID, m, matches, admissionOf(m)) || m.Retain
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
	return l.admit(from, m, l.match(from.ClientID, m))
}

// Route is the second half of Publish, for a message that is not to be
// retained. It reports whether the message went to the store.
func (l *Loop) Route(from *Publisher, m *Message) (stored bool) {
	from.sign(m)
	from.stored = l.route(from.ClientID, m, l.match(from.ClientID, m), admissionOf(m))
	return from.stored
}

// Announce publishes a message that has nobody to pause or refuse, such as a
// will. It may overshoot a limit that pauses; one that refuses drops it.
func (l *Loop) Announce(clientID string, m *Message) {
	m.origin = originOf(clientID)
	if m.Retain {
		l.retain(clientID, m, false)
	}
	l.route(clientID, m, l.match(clientID, m), unadmitted)
}

func (l *Loop) matchesPlainly(m *Message) bool {
	return m.Delivery == 0 && m.Notify != Yes && l.cluster == nil
}

// match returns the subscriptions that m is for, until the next call.
func (l *Loop) match(clientID string, m *Message) []*subscription {
	if l.matchesPlainly(m) {
		return l.matcher.Match(m.Topic)
	}
	return l.matchWithOptions(clientID, m, nil)
}

// unheard reports that m, which matches nothing, is to become a notice.
func unheard(m *Message) bool { return m.Notify == Yes && (!m.Retain || len(m.Payload) == 0) }

// admit decides from the last known fullness. A message above QoS 0 that it
// admits is never refused later.
func (l *Loop) admit(from *Publisher, m *Message, matches []*subscription) Status {
	if l.throttled || from.stored && l.storeBusy() {
		return l.pause(from, nil)
	}
	if m.QoS == 0 {
		return Routed
	}
	if m.Retain && l.keeper != nil && !l.keeper.HasLease() {
		l.stats.Refused++
		return NoMajority
	}
	if len(matches) == 0 && unheard(m) {
		m, matches = l.makeNotice(m, Notice{Reason: reasonNoSubscriber})
	}
	stores := m.Retain && len(m.Payload) > 0
	overshoots := false
	for _, s := range matches {
		switch durable := s.queue.Load() != 0; {
		case !durable && !s.full.Load() || l.excludes(s, from.ClientID, m):
		case s.turnsAway() && m.notice:
			// Whoever collects notices must not be able to turn publishers away.
		case s.turnsAway():
			l.stats.Refused++
			s.refusals.Add(1)
			return SubscriptionFull
		case durable && !l.Leased():
			l.stats.Refused++
			return NoMajority
		case durable:
			stores = true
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

// An admission says which limits a message being routed has still to pass.
type admission uint8

const (
	unadmitted admission = iota
	admitted
	// A notice replaces a message, so a full store does not stop it.
	replacement
)

func admissionOf(m *Message) admission { return admission(min(m.QoS, 1)) }

// route reports whether the message went to the store.
func (l *Loop) route(clientID string, m *Message, matches []*subscription, how admission) bool {
	l.stats.Published++
	if len(matches) == 0 && unheard(m) {
		m, matches = l.makeNotice(m, Notice{Reason: reasonNoSubscriber})
		if how == admitted {
			how = replacement
		}
	}
	l.recipients = l.recipients[:0]
	for _, s := range matches {
		switch queue := s.queue.Load(); {
		case l.excludes(s, clientID, m):
		case queue == 0 && m.QoS == 0 && s.loop == l:
			s.offer(m)
		case how != admitted && s.turnsAway():
			l.lose(s, m, DropQueueFull)
		case queue != 0 && (how == unadmitted && l.engine.options.Store.Full() || !l.Leased()):
			l.lose(s, m, DropStoreFull)
		case queue != 0:
			l.recipients = append(l.recipients, queue)
			if s.discards.Load() {
				l.poke(s)
			}
		case s.loop == l:
			s.offer(m)
		case m.QoS == 0 && s.full.Load():
			l.lose(s, m, DropQueueFull)
		default:
			l.postOffer(s, m)
		}
	}
	if m.Delivery == Any && len(matches) > 0 {
		l.noteChoice(matches[0])
	}
	if l.routed.slab != nil {
		l.endRouting()
	}
	if l.messageBytes > reportStep {
		l.updateThrottle()
	}
	if len(l.recipients) == 0 {
		return false
	}
	l.head = m.AppendHead(l.head[:0])
	l.journal.Append(l.recipients, m.ExpiresAt, uint8(m.marks()), l.head, m.Payload)
	return true
}
