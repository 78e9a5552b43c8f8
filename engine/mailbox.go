package engine

import (
	"sync/atomic"

	"github.com/rotamq/rota/ring"
)

const (
	// mailboxBatches is how many turns one loop may run ahead of another.
	// After that its open batch grows, and past outboxMax operations its
	// publishers are paused.
	mailboxBatches = 4
	outboxMax      = 16384
)

type opKind uint8

const (
	opOffer        opKind = iota // to the owner: entry's message is for sub
	opSettle                     // to the owner: position has outcome
	opRoom                       // to the owner: member has room again
	opFirstRefusal               // like opRoom, answered by opDeclined
	opDeliver                    // to the member's loop
	opDeclined                   // to the member's loop: the group took what it wanted
	opWatch                      // to the owner: sub was given a message that may have to move or displace one
	opLend                       // to the member's loop: entry, and its reference, from a peer
	opReturn                     // to a peer's loop: the lending with entry's key has outcome
	opRetry                      // to any loop: a full subscription has room
	opCall                       // anything off the message path
)

// An op is one request from loop to loop.
type op struct {
	kind     opKind
	outcome  Outcome
	qos      uint8
	epoch    uint32
	sub      *subscription
	member   *Member
	position uint64
	entry    entry // borrowed
	call     func()
}

type batch struct {
	ops []op
	// The messages of opOffer, with one reference for the whole batch.
	messages []ref
}

// A mailbox carries batches from one loop to another, and back when empty.
type mailbox struct {
	sent    *ring.SPSC[*batch]
	spare   *ring.SPSC[*batch]
	blocked atomic.Bool // the sender wants to hear when there is room
}

type outbox struct {
	*mailbox
	open *batch // nil while there is nothing to send
}

func (l *Loop) connectMailboxes() {
	l.outboxes = make([]outbox, len(l.engine.loops))
	for i, peer := range l.engine.loops {
		if peer.inboxes == nil {
			peer.inboxes = make([]*mailbox, len(l.engine.loops))
		}
		if peer != l {
			box := &mailbox{sent: ring.NewSPSC[*batch](mailboxBatches), spare: ring.NewSPSC[*batch](2 * mailboxBatches)}
			l.outboxes[i].mailbox, peer.inboxes[l.index] = box, box
		}
	}
}

func (l *Loop) batchFor(peer *Loop) *batch {
	out := &l.outboxes[peer.index]
	if out.open == nil {
		var ok bool
		if out.open, ok = out.spare.Pop(); !ok {
			out.open = new(batch)
		}
	}
	return out.open
}

func (l *Loop) post(peer *Loop, o op) {
	b := l.batchFor(peer)
	b.ops = append(b.ops, o)
}

// postOffer passes the message being routed to the owner of s.
func (l *Loop) postOffer(s *subscription, m *Message) {
	b := l.batchFor(s.loop)
	if n := len(b.messages); n == 0 || !b.messages[n-1].same(l.routed) {
		r := l.share(m)
		r.home = false
		b.messages = append(b.messages, r)
	}
	b.ops = append(b.ops, op{kind: opOffer, sub: s, entry: entry{ref: l.routed}})
	if len(b.ops) > outboxMax {
		l.throttled = true
	}
}

// call runs f on peer: now if that is this loop, else after the mail so far.
func (l *Loop) call(peer *Loop, f func()) {
	if peer == l {
		f()
		return
	}
	l.post(peer, op{kind: opCall, call: f})
}

// afterAllMail runs f once all that other loops have posted so far has arrived.
func (l *Loop) afterAllMail(f func()) {
	waiting := len(l.engine.loops)
	answered := func() {
		if waiting--; waiting == 0 {
			f()
		}
	}
	for _, peer := range l.engine.loops {
		l.call(peer, func() { peer.call(l, answered) })
	}
}

func (l *Loop) sendMail() {
	for i := range l.outboxes {
		out := &l.outboxes[i]
		if out.open == nil {
			continue
		}
		if !out.sent.Push(out.open) {
			out.blocked.Store(true)
			if !out.sent.Push(out.open) {
				continue
			}
		}
		out.open = nil
		l.engine.loops[i].host.Wake()
		if l.throttled {
			l.host.Wake() // the next turn lifts a throttle that this batch caused
		}
	}
}

func (l *Loop) mailBackedUp() bool {
	for i := range l.outboxes {
		if open := l.outboxes[i].open; open != nil && len(open.ops) > outboxMax {
			return true
		}
	}
	return false
}

func (l *Loop) receiveMail() {
	for i, in := range l.inboxes {
		if in == nil {
			continue
		}
		// Bounded, so that a busy sender cannot keep this loop from its sockets.
		for range in.sent.Len() {
			b, _ := in.sent.Pop()
			l.runBatch(b)
			if cap(b.ops) <= 4*outboxMax {
				in.spare.Push(b)
			}
		}
		if in.blocked.Load() && in.blocked.Swap(false) {
			l.engine.loops[i].host.Wake()
		}
	}
}

func (l *Loop) runBatch(b *batch) {
	for i := range b.ops {
		l.run(&b.ops[i])
	}
	for _, m := range b.messages {
		l.release(m)
	}
	clear(b.ops)
	clear(b.messages)
	b.ops, b.messages = b.ops[:0], b.messages[:0]
}

func (l *Loop) run(o *op) {
	member := o.member
	switch o.kind {
	case opOffer:
		o.sub.offer(o.entry.open(&l.opened))
	case opSettle:
		member.sub.settle(member, o.position, o.outcome)
	case opRoom:
		member.sub.unpark(member)
	case opFirstRefusal:
		member.sub.unpark(member)
		member.sub.dispatch()
		l.post(member.consumer.loop, op{kind: opDeclined, member: member})
	case opDeliver:
		member.consumer.receive(o)
	case opDeclined:
		member.consumer.yielding = false
		member.consumer.serveAll()
	case opWatch:
		o.sub.watch()
	case opLend:
		l.borrow(o)
	case opReturn:
		l.returnLent(o.entry.key, o.outcome)
	case opRetry:
		l.retryPublishers = true
	case opCall:
		o.call()
	}
}
