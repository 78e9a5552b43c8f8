package amqp

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/ring"
)

// An unsettled is a delivery to a client that has no outcome yet.
type unsettled struct {
	link  *consumer
	claim engine.Claim
}

// settle reports whether it wrote to the loop's open batch.
func (u *unsettled) settle(outcome engine.Outcome) (stored bool) {
	l := u.link
	if outcome != engine.Accepted {
		l.room.Settle(u.claim.Receipt, outcome)
	} else if stored = l.room.Consume(u.claim); stored {
		l.session.conn.unsynced = true
	}
	if l.outstanding--; l.released && l.outstanding == 0 {
		l.finish()
	}
	return stored
}

func outcomeOf(state *wire.State, otherwise engine.Outcome) engine.Outcome {
	switch {
	case state.Kind == wire.KindAccepted:
		return engine.Accepted
	case state.Kind == wire.KindRejected:
		return engine.Rejected
	case state.UndeliverableHere:
		return engine.Unwanted
	case state.DeliveryFailed:
		return engine.Failed
	case state.Kind == wire.KindReleased || state.Kind == wire.KindModified:
		return engine.Released
	}
	return otherwise
}

func (s *session) onDisposition(frame wire.Frame) *wire.Error {
	var d wire.Disposition
	if err := d.Decode(frame); err != nil || d.Role == wire.Sender {
		return err // nothing is kept of a delivery from the client
	}
	c, outcome := s.conn, outcomeOf(&d.State, engine.Unsettled)
	if outcome == engine.Unsettled && !d.Settled {
		return nil
	}
	var txn *transaction
	if d.State.TxnID != nil {
		if txn = c.transactions[decodeTxnID(d.State.TxnID)]; txn == nil {
			outcome = engine.Failed // its transaction was rolled back
		}
	}
	// IDs wrap around, so each stands for the nearest position that it could.
	first := int64(s.nextDelivery) + int64(int32(d.First-uint32(s.nextDelivery)))
	last := first + int64(int32(d.Last.Or(d.First)-d.First))
	if txn != nil && s.tookBack(first, last) {
		txn.doom(errAckTooLate)
	}
	for next := max(first, 0); next <= last; {
		position, entry, _ := s.unsettled.Next(uint64(next))
		if next = int64(position) + 1; entry == nil || int64(position) > last {
			break
		}
		if len(s.stalled) > 0 && s.stalled[0].started && position == s.nextDelivery-1 {
			break // the client cannot have all of it
		}
		ack := transactedAck{*entry, outcome, !d.Settled, uint32(position)}
		if s.unsettled.Set(position, ring.Done); outcome == engine.Unsettled {
			ack.outcome = ack.link.byDefault
		}
		if txn != nil {
			txn.acks = append(txn.acks, ack)
			continue
		}
		var ticket uint64
		if ack.settle(ack.outcome) && ack.awaited {
			ticket = c.ticket()
		}
		if ack.awaited {
			s.confirm(ack.id, ack.outcome, ticket)
		}
	}
	return nil
}

// A span is the positions from first up to end.
type span struct{ first, end int64 }

func (s *span) add(position int64) {
	if s.first == s.end {
		s.first = position
	}
	s.first, s.end = min(s.first, position), max(s.end, position+1)
}

// tookBack reports that a delivery in the range may have been settled by default.
func (s *session) tookBack(first, last int64) bool {
	for position := max(first, s.takenBack.first); position <= min(last, s.takenBack.end-1); position++ {
		if entry, _ := s.unsettled.At(uint64(position)); entry == nil {
			return true
		}
	}
	return false
}

// confirm settles a delivery for a client that settles second.
func (s *session) confirm(id uint32, outcome engine.Outcome, ticket uint64) {
	v := verdict{role: wire.Sender, settled: true, outcome: wire.KindModified, ticket: ticket}
	switch outcome {
	case engine.Accepted:
		v.outcome = wire.KindAccepted
	case engine.Rejected:
		v.outcome = wire.KindRejected
	case engine.Released:
		v.outcome = wire.KindReleased
	}
	s.answer(id, v)
}

// settleByDefault ends the unsettled deliveries of a link, or with nil of all.
func (s *session) settleByDefault(l *consumer) {
	for position, entry, _ := s.unsettled.Next(0); entry != nil && (l == nil || l.outstanding > 0); position, entry, _ = s.unsettled.Next(position + 1) {
		if u := *entry; l == nil || u.link == l {
			s.unsettled.Set(position, ring.Done)
			s.takenBack.add(int64(position))
			u.settle(u.link.byDefault)
		}
	}
}
