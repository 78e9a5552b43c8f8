package engine

// An Outcome is what became of a delivery.
type Outcome uint8

const (
	// Unsettled: the sink will call Consumer.Settle.
	Unsettled Outcome = iota
	// Accepted: the message was consumed.
	Accepted
	// Taken: the sink called Consumer.Take.
	Taken
	// Released: it goes back, ahead of newer messages.
	Released
	// Rejected: the consumer refused it, and it is dropped.
	Rejected
	// Abandoned: it could not go back, and ended with its session.
	Abandoned
	// TooLarge: the consumer accepts no message of that size.
	TooLarge
	// Expired: its time ran out.
	Expired
)

// A Sink is the protocol's side of a Consumer.
type Sink interface {
	// Deliver sends a message. At QoS 0 it must not return Unsettled. At a
	// higher QoS the delivery has taken one credit, which the sink gives back
	// with Consumer.Grant when its protocol says so. d and its message die
	// with the call.
	Deliver(d *Delivery) Outcome
	// Evict must end the connection.
	Evict(cause error)
}

// A Delivery is one message for one member.
type Delivery struct {
	Message *Message
	Member  *Member
	QoS     uint8

	kind     entryKind
	position uint64
	id       uint64
}

// Replayed reports whether this is a retained message sent for a new subscription.
func (d *Delivery) Replayed() bool { return d.kind == replayed }

// A Receipt stands for an unsettled delivery.
type Receipt struct {
	Member   *Member
	position uint64
	size     int32
}

// Receipt returns what Consumer.Settle needs.
func (d *Delivery) Receipt() Receipt {
	return Receipt{d.Member, d.position, int32(d.Message.size())}
}

// Settle ends a delivery for which the sink returned Unsettled.
func (c *Consumer) Settle(r Receipt, outcome Outcome) {
	c.freedBytes += int64(r.size)
	c.noteProgress()
	c.report(r.Member, r.position, outcome)
}

func (c *Consumer) report(member *Member, position uint64, outcome Outcome) {
	if s := member.sub; s.loop == c.loop {
		s.settle(position, outcome)
	} else {
		c.loop.post(s.loop, op{kind: opSettle, outcome: outcome, delivery: Delivery{Member: member, position: position}})
	}
}

// Take moves a message from its subscription into a hold of the store, in one
// atomic step. It is for Sink.Deliver, which must then return Taken.
func (c *Consumer) Take(d *Delivery, owner uint64, slot uint32, note uint64) {
	l := c.loop
	if d.kind == inQueue {
		l.journal.Hold(owner, slot, note, d.id)
	} else {
		l.head = d.Message.AppendHead(l.head[:0])
		l.journal.HoldNew(owner, slot, note, l.head, d.Message.Payload)
	}
	l.forget(d.Member.sub, d.id, d.kind)
}

// CountDrop counts a message lost after Take, or before it was published.
// member may be nil.
func (l *Loop) CountDrop(member *Member, reason DropReason) {
	if member == nil {
		l.stats.Dropped[reason]++
		return
	}
	l.drop(member.sub, reason, 1)
}

// deliver sends at QoS 0 a message that is in no backlog.
func (c *Consumer) deliver(member *Member, m *Message) Outcome {
	l := c.loop
	l.stats.Delivered++
	l.direct.Message, l.direct.Member = m, member
	return c.sink.Deliver(&l.direct)
}

// handOver sends an entry in flight.
func (c *Consumer) handOver(d *Delivery) {
	l := c.loop
	l.stats.Delivered++
	// Through the loop's own copy, as d would otherwise escape to the heap.
	l.queued = *d
	outcome := c.sink.Deliver(&l.queued)
	switch {
	case outcome == Unsettled:
	case d.QoS > 0:
		c.Settle(d.Receipt(), outcome)
	default:
		c.report(d.Member, d.position, outcome)
	}
}

// receive takes a delivery from another loop. The member may have left since.
func (c *Consumer) receive(d *Delivery, epoch uint32) {
	c.freedTransit += int64(transitCost(d.Message))
	c.markDue()
	switch {
	case d.Member.attached && d.Member.epoch == epoch:
		c.handOver(d)
	case d.QoS > 0:
		c.Grant(1)
		c.Settle(d.Receipt(), Released)
	default:
		c.report(d.Member, d.position, Released)
	}
}
