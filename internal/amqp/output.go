package amqp

import (
	"math"
	"slices"

	"github.com/rotamq/rota/internal/amqp/wire"
)

const (
	// gateBytesMax of waiting output stops deliveries and reading until the disk catches up.
	gateBytesMax = 1 << 20
	// answersMax waiting dispositions stop reading.
	answersMax = 65536
	// replySize is about that of a disposition or a flow.
	replySize = 32
)

// A gate holds a connection's output back, in order, until the state that it
// speaks of is in force. Only attaching and closing shut it; dispositions wait
// in a queue of their own, so that they delay nothing else.
type gate struct {
	bytes []byte
	marks []mark
}

// A mark says that the bytes from offset on wait for ticket, or for inForce to be set.
type mark struct {
	offset  int
	ticket  uint64
	inForce *bool
}

func (m mark) waits(committed uint64) bool {
	return m.ticket > committed || m.inForce != nil && !*m.inForce
}

// nowInForce sets what a mark may be waiting for.
func (c *conn) nowInForce(flag *bool) {
	if *flag = true; c.gate != nil {
		c.openGate(c.hub.loop.Committed())
	}
}

// output returns the buffer to append frames to; wrote takes it back.
func (c *conn) output() []byte {
	if c.gate != nil {
		return c.gate.bytes
	}
	return c.socket.Output()
}

func (c *conn) wrote(output []byte) {
	if c.gate == nil {
		c.socket.Wrote(output)
		return
	}
	if c.gate.bytes = output; c.gateFull() {
		c.updateRoom()
		c.updateReading()
	}
}

func (c *conn) gateFull() bool { return c.gate != nil && len(c.gate.bytes) >= gateBytesMax }

// ticket covers all that was journaled so far, and has OnCommit called for it.
func (c *conn) ticket() uint64 {
	c.unsynced = false
	return c.await(c.hub.journal.Ticket())
}

func (c *conn) await(ticket uint64) uint64 {
	if ticket > c.awaited {
		c.awaited = ticket
		c.hub.loop.AwaitCommit(ticket, c)
	}
	return ticket
}

// syncFirst holds further output until all that was journaled so far is durable.
func (c *conn) syncFirst() { c.holdOutput(mark{ticket: c.ticket()}) }

func (c *conn) holdOutput(m mark) {
	if c.gate == nil {
		c.gate = new(gate)
	}
	if g := c.gate; len(g.marks) == 0 || m.inForce != nil || g.marks[len(g.marks)-1].ticket != m.ticket {
		m.offset = len(g.bytes)
		g.marks = append(g.marks, m)
	}
}

// catchUp comes before a frame that closes something. That frame then follows
// every disposition, and waits for the client's acknowledgements to be durable.
func (c *conn) catchUp() {
	if c.unsynced || c.awaited > c.hub.loop.Committed() {
		c.syncFirst()
	}
	c.sendAnswers(math.MaxUint64)
}

// OnCommit sends what was waiting for the disk.
func (c *conn) OnCommit() {
	committed := c.hub.loop.Committed()
	c.releaseClaim()
	if c.gate != nil {
		c.openGate(committed)
	}
	c.sendAnswers(committed)
}

func (c *conn) openGate(committed uint64) {
	g := c.gate
	waiting := slices.IndexFunc(g.marks, func(m mark) bool { return m.waits(committed) })
	end := len(g.bytes)
	if waiting < 0 {
		c.gate = nil
	} else {
		end = g.marks[waiting].offset
		g.marks = slices.Delete(g.marks, 0, waiting)
		for i := range g.marks {
			g.marks[i].offset -= end
		}
	}
	c.socket.Replied(end)
	c.socket.Wrote(append(c.socket.Output(), g.bytes[:end]...))
	g.bytes = slices.Delete(g.bytes, 0, end)
	c.updateRoom()
	c.updateReading()
	if c.closed && c.gate == nil {
		c.closeSocket()
	}
}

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

// answer queues a disposition behind all earlier ones, joining it to the last if it can.
func (s *session) answer(id uint32, v verdict) {
	c := s.conn
	if n := len(c.answers); n > 0 {
		if a := &c.answers[n-1]; a.last+1 == id && a.session == s && a.verdict == v {
			a.last = id
			return
		}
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
	if c.answers = slices.Delete(c.answers, 0, done); c.suspended {
		c.updateReading()
	}
}
