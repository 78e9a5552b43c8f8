package engine_test

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/rotamq/rota/engine"
)

// A worker is a client of the engine that tells the reference all that it does.
type worker struct {
	*reference
	id         string
	host       *host
	persistent bool
	consumer   *engine.Consumer
	publisher  engine.Publisher
	window     int // 0 while offline
	shares     []*share
	unacked    []flight
}

type flight struct {
	debt  *debt
	share *share
	claim engine.Claim
}

func (w *worker) boot() {
	w.consumer, w.publisher = new(engine.Consumer), engine.Publisher{ClientID: w.id}
	w.host.InitConsumer(w.consumer, w.id, w)
}

func (w *worker) connect(window int) {
	w.window = window
	w.consumer.Grant(window)
	w.consumer.SetBlocked(false)
	for _, s := range slices.Clone(w.shares) {
		w.attach(s)
	}
}

func (w *worker) attach(s *share) {
	a := s.account
	taken := a.spec.Exclusive && len(a.connected()) > 0
	s.attached, a.owners = true, nil
	err := s.Attach(engine.MemberOptions{MaxQoS: 1}, func() { s.inForce = s.attached })
	if err != nil {
		w.expect(a.ended && errors.Is(err, engine.ErrNotFound) || taken && errors.Is(err, engine.ErrExclusive), "%v: %v", a.spec.Key, err)
		s.attached = false
		w.leave(s, false)
		return
	}
	w.expect(!a.ended && !taken, "%s attached to %v", w.id, a.spec.Key)
}

func (w *worker) detached(s *share) {
	if s.attached {
		s.account.idleSince = w.now
	}
	s.attached, s.inForce, s.account.owners = false, false, nil
	is := func(other *share) bool { return other == s }
	for _, d := range w.debts {
		d.due, d.served = slices.DeleteFunc(d.due, is), slices.DeleteFunc(d.served, is)
	}
}

// giveBack settles what a share, or with nil the worker, has in flight.
func (w *worker) giveBack(s *share) {
	for i, f := range slices.Backward(w.unacked) {
		if s == nil || f.share == s {
			w.answer(i, engine.Failed)
		}
	}
}

func (w *worker) disconnect() {
	w.consumer.SetBlocked(true)
	w.consumer.Grant(-w.window)
	w.window = 0
	for _, s := range w.shares {
		s.Detach()
		w.detached(s)
	}
	w.giveBack(nil)
	for _, s := range slices.Clone(w.shares) {
		if !w.persistent || s.account.spec.Pinned {
			w.leave(s, false)
		}
	}
}

func (w *worker) Evict(cause error) { w.Fatalf("%s was evicted: %v", w.id, cause) }

func (w *worker) subscribe(spec engine.Spec) {
	if slices.ContainsFunc(w.shares, func(s *share) bool { return s.account.spec.Key == spec.Key }) {
		return
	}
	a := w.live[spec.Key]
	member, err := w.consumer.Subscribe(spec, engine.MemberOptions{MaxQoS: 1})
	if a != nil && a.spec.Exclusive && len(a.connected()) > 0 {
		w.expect(errors.Is(err, engine.ErrExclusive) || errors.Is(err, engine.ErrInUse), "a second consumer of %v: %v", spec.Key, err)
		return
	}
	w.expect(err == nil, "%s cannot join %v: %v", w.id, spec.Key, err)
	if a == nil {
		a = &account{spec: spec, kept: spec.Pinned || spec.Key.Owner == engine.OwnerNamed}
		w.live[spec.Key] = a
	}
	a.spec.Durable = a.spec.Durable || spec.Durable
	s := &share{Member: member, worker: w, account: a}
	a.shares, w.shares = append(a.shares, s), append(w.shares, s)
	w.attach(s)
}

// leave gives up a share, with cancels at the client's own wish.
func (w *worker) leave(s *share, cancels bool) {
	a := s.account
	if cancels {
		s.Cancel()
	} else {
		s.Unsubscribe()
	}
	w.detached(s)
	w.forget(s)
	cancelled := cancels && a.spec.Key.Owner == engine.OwnerNamed && len(a.connected()) == 0
	if !a.ended && (cancelled || !a.kept && len(a.shares) == 0) {
		w.end(a)
	}
	w.expect(s.Ended() == a.ended, "%v: ended is %v", a.spec.Key, s.Ended())
	w.giveBack(s)
}

func (w *worker) forget(s *share) {
	is := func(other *share) bool { return other == s }
	s.account.shares, w.shares = slices.DeleteFunc(s.account.shares, is), slices.DeleteFunc(w.shares, is)
}

func (w *worker) publish(p *post) {
	p.number, p.from = len(w.posts), w
	w.posts = append(w.posts, p)
	m := &engine.Message{
		Topic: []byte(p.topic), Properties: []byte(p.key), Payload: binary.BigEndian.AppendUint32(nil, uint32(p.number)),
		QoS: 1, Delivery: p.spread,
	}
	if p.notify {
		m.Notify = engine.Yes
	}
	if !p.deadline.IsZero() {
		m.ExpiresAt = p.deadline.UnixMilli()
	}
	w.owe(p) // first, as deliveries may come before Publish returns
	w.host.Complete(m, nil, 0)
	status, ticket := w.host.Publish(&w.publisher, m)
	w.expect(status == engine.Routed || status == engine.Unmatched, "message %d has status %d", p.number, status)
	p.stored = ticket != 0
}

func (w *worker) Deliver(d *engine.Delivery) engine.Outcome {
	s := w.shares[slices.IndexFunc(w.shares, func(s *share) bool { return s.Member == d.Member })]
	owed := w.checkDelivery(s, w.posts[numberOf(d.Message)])
	owed.holders, owed.delivered = append(owed.holders, s), true
	owed.due = slices.DeleteFunc(owed.due, func(other *share) bool { return other == s })
	if owed.spread != 0 {
		owed.failures = int64(d.Failures) // each member or subscription counts for itself
	}
	w.expect(int64(d.Failures) == owed.failures, "message %d has %d failures, want %d", owed.number, d.Failures, owed.failures)
	w.unacked = append(w.unacked, flight{owed, s, d.Claim()})
	return engine.Unsettled
}

func (w *worker) answer(i int, outcome engine.Outcome) {
	f := w.unacked[i]
	d := f.debt
	w.unacked = slices.Delete(w.unacked, i, i+1)
	d.holders = slices.DeleteFunc(d.holders, func(s *share) bool { return s == f.share })
	switch limit := f.share.account.spec.Terms.MaxDeliveries; {
	case outcome == engine.Accepted && d.spread == engine.All:
		d.optional, d.served = true, append(d.served, f.share)
	case outcome == engine.Accepted:
		d.paid = true
	case outcome == engine.Rejected:
		d.excuse("rejected")
	case outcome == engine.Failed:
		if d.failures++; limit > 0 && (d.failures >= limit || d.spread == engine.All) {
			d.excuses["redelivery-limit"], d.optional = true, d.optional || d.spread == engine.All
		}
	}
	if outcome == engine.Accepted && w.persistent {
		w.consumer.Consume(f.claim)
	} else {
		w.consumer.Settle(f.claim.Receipt, outcome)
	}
	w.consumer.Grant(1)
}
