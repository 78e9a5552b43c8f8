package engine

// An Outcome is what became of a delivery.
type Outcome uint8

const (
	// Unsettled: the sink will call Consumer.Settle.
	Unsettled Outcome = iota
	// Accepted: the message was consumed.
	Accepted
	// Taken: the sink has called Consumer.Take.
	Taken
	// Released: it goes back, ahead of newer messages.
	Released
	// Failed: likewise, and it counts as an attempt.
	Failed
	// Forbidden: the member may not read it. It is left to the other members, or
	// if it could wait for none it is dropped, and not counted as a loss.
	Forbidden
	// Unwanted: like Failed, but it never returns to this member.
	Unwanted
	// Rejected: the consumer refused it, and it is dropped.
	Rejected
	// Abandoned: it could not go back, and ended with its session.
	Abandoned
	// TooLarge: the consumer accepts no message of that size.
	TooLarge
	// Expired: its time ran out.
	Expired
)

func (o Outcome) returns() bool { return o >= Released && o <= Unwanted }

func (o Outcome) dropReason() DropReason {
	switch o {
	case Rejected, Unwanted:
		return DropRejected
	case Abandoned:
		return DropSessionEnded
	case TooLarge:
		return DropTooLarge
	case Expired:
		return DropExpired
	}
	return DropDeleted
}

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
	// QoS is the lower of the message's and the member's, and at least 1 for a
	// member with SettlesAll.
	QoS uint8
	// Failures counts the earlier attempts that ended as Failed or Unwanted.
	Failures uint16

	kind     entryKind
	marks    entryMarks
	position uint64
	id       uint64
}

// Stored reports whether a crash would bring the message back, unless it is taken.
func (d *Delivery) Stored() bool { return d.kind.stored() }

// MustReturn reports that the subscription has to hear what becomes of the
// message, and to get it back if the consumer leaves: another may be due to
// get it, or a notice. A sink should take it only if its protocol demands that.
func (d *Delivery) MustReturn() bool {
	s := d.Member.sub
	return s.group != nil || d.kind.lent() || d.marks != 0 || s.maxDeliveries() > 0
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
	c.outstanding--
	c.noteProgress()
	c.report(r.Member, r.position, outcome)
}

func (c *Consumer) report(member *Member, position uint64, outcome Outcome) {
	if s := member.sub; s.loop == c.loop {
		s.settle(member, position, outcome)
	} else {
		c.loop.post(s.loop, op{kind: opSettle, outcome: outcome, member: member, position: position})
	}
}

// A Claim is a Receipt that can also be consumed.
type Claim struct {
	Receipt
	id   uint64
	kind entryKind
}

// Claim returns what Consumer.Consume needs.
func (d *Delivery) Claim() Claim {
	if d.marks&(markCopy|markLast) == markCopy {
		return Claim{Receipt: d.Receipt()} // the store keeps it for the other members
	}
	return Claim{d.Receipt(), d.id, d.kind}
}

// Consume settles a delivery as accepted, in this loop's open batch, so that a
// Ticket covers it and it is atomic with the loop's other records. It reports
// whether it wrote to the store.
func (c *Consumer) Consume(claim Claim) (stored bool) {
	if !claim.kind.stored() {
		c.Settle(claim.Receipt, Accepted)
		return false
	}
	c.loop.forget(claim.Member.sub, claim.id, claim.kind)
	if claim.kind == lentStored {
		// The lender writes it too, or a rewind there could overtake this node's record.
		c.Settle(claim.Receipt, Accepted)
	} else {
		c.Settle(claim.Receipt, Taken)
	}
	return true
}

// Stored says where in a queue the message lies, for ClusterJournal.Take. The
// caller then settles the Receipt as Taken.
func (claim Claim) Stored() (queue, message uint64, ok bool) {
	switch s := claim.Member.sub; claim.kind {
	case inQueue:
		return s.queue.Load(), claim.id, true
	case lentStored:
		return s.part.inbox.queue(), claim.id, true
	}
	return 0, 0, false
}

// Take moves a message from its subscription into a hold of the store, in one
// atomic step. It is for Sink.Deliver, which must then return Taken, or
// Unsettled and later settle as Taken or, if the consumer refuses it, Rejected.
func (c *Consumer) Take(d *Delivery, owner uint64, slot uint32, note uint64) {
	l := c.loop
	if queue, id, stored := d.Claim().Stored(); stored && l.partitions != nil && d.marks&markCopy == 0 {
		l.partitions.Take(queue, id, owner, slot, note)
		return
	}
	if d.kind == inQueue && d.marks&markCopy == 0 {
		l.journal.Hold(owner, slot, note, d.id)
	} else {
		l.head = d.Message.AppendHead(l.head[:0])
		l.journal.HoldNew(owner, slot, note, l.head, d.Message.Payload)
	}
	l.forget(d.Member.sub, d.id, d.kind)
}

// CountDrop counts a message lost after Take, or before it was published, that
// is no longer at hand for Fail. member may be nil.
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

// handOver sends an entry in flight, whose message is m.
func (c *Consumer) handOver(member *Member, position uint64, e *entry, m *Message, qos uint8) {
	l := c.loop
	l.stats.Delivered++
	// The loop's own, as a local one would escape to the heap.
	d := &l.queued
	d.Message, d.Member, d.QoS, d.Failures = m, member, qos, e.failures
	d.kind, d.marks, d.position, d.id = e.kind, e.marks, position, e.id
	if qos > 0 {
		c.expectSettle()
	}
	switch outcome := c.sink.Deliver(d); {
	case outcome == Unsettled:
	case qos > 0:
		c.Settle(d.Receipt(), outcome)
	default:
		c.report(member, position, outcome)
	}
}

// expectSettle starts the clock of a stall, which does not run while nothing is due.
func (c *Consumer) expectSettle() {
	if c.outstanding++; c.outstanding == 1 {
		c.progressAt = c.loop.clock
	}
}

// receive takes a delivery from another loop. The member may have left since.
func (c *Consumer) receive(o *op) {
	m := o.entry.open(&c.loop.opened)
	c.freedTransit += int64(transitCost(m))
	c.markDue()
	switch {
	case o.member.attached && o.member.epoch == o.epoch:
		c.handOver(o.member, o.position, &o.entry, m, o.qos)
	case o.qos > 0:
		c.Grant(1)
		c.expectSettle()
		c.Settle(Receipt{o.member, o.position, int32(m.size())}, Released)
	default:
		c.report(o.member, o.position, Released)
	}
}
