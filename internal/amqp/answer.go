package amqp

import (
	"slices"

	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/spare"
)

const (
	// answersMax waiting dispositions stop reading.
	answersMax = 65536
	// replySize is about that of a disposition or a flow.
	replySize = 32
)

// A verdict is what a disposition says, apart from which deliveries it is for.
type verdict struct {
	role    wire.Role
	settled bool
	outcome wire.Kind
	txn     uint64      // the transaction that it declares or is part of, or 0
	refusal *wire.Error // of a rejection
	ticket  uint64      // that it waits for, or 0
}

// An answer is a disposition that has not been sent.
type answer struct {
	verdict
	session     *session
	first, last uint32
}

var spareAnswers spare.Slices[answer]

// answer queues a disposition behind all earlier ones, joining it to the last if it can.
func (s *session) answer(id uint32, v verdict) {
	c := s.conn
	if n := len(c.answers); n > 0 {
		if a := &c.answers[n-1]; a.last+1 == id && a.session == s && a.verdict == v {
			a.last = id
			return
		}
	} else if c.answers == nil {
		c.answers = spareAnswers.Get()
	}
	if c.answers = append(c.answers, answer{v, s, id, id}); len(c.answers) >= answersMax {
		c.updateReading()
	}
}

// sendAnswers ends every event that may have queued one.
func (c *conn) sendAnswers(committed uint64) {
	done := 0
	for ; done < len(c.answers) && c.answers[done].ticket <= committed; done++ {
		a := &c.answers[done]
		d := wire.Disposition{Role: a.role, First: a.first, Settled: a.settled}
		if a.last != a.first {
			d.Last = wire.Some(a.last)
		}
		if d.State.Kind = a.outcome; a.refusal != nil {
			d.State = wire.Reject(a.refusal)
		}
		if a.outcome == wire.KindDeclared {
			d.State.DeclaredID = c.hub.encodeTxnID(a.txn)
		} else if a.txn != 0 {
			d.State.TxnID = c.hub.encodeTxnID(a.txn)
		}
		c.wrote(d.Append(c.output(), a.session.channel))
	}
	if done == 0 {
		return
	}
	c.socket.Replied(done * replySize)
	if c.answers = spareAnswers.Shed(slices.Delete(c.answers, 0, done)); c.suspended {
		c.updateReading()
	}
}
