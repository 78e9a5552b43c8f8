package engine

import (
	"iter"
	"slices"
)

// storeBusy notes a yes, so that Turn looks again when the store wakes the loop.
func (l *Loop) storeBusy() bool {
	busy := l.journal.Busy() || l.retainedBusy() || l.keeperBusy()
	l.awaitsStore = l.awaitsStore || busy
	return busy
}

func (l *Loop) pause(p *Publisher, blockedOn *subscription) Status {
	p.blockedOn = blockedOn
	if blockedOn != nil {
		blockedOn.noteWaiting(p.ClientID)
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
	p.blockedOn.noteWaiting(p.ClientID)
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
