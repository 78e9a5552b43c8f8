package mqtt

import (
	"slices"
	"sync"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/netpoll"
)

const (
	// gateBytesMax of waiting output stops deliveries until the disk catches up.
	gateBytesMax = 1 << 20
	// pendingAcksMax waiting acknowledgements stop reading.
	pendingAcksMax = 65536
	ackSize        = 4
)

// A gate holds a connection's output back, in order, until the state that it
// speaks of is on disk. Only packets about a persistent session close it; a
// publisher's acknowledgements wait in a queue of their own, so that they
// delay nothing else.
type gate struct {
	bytes []byte
	marks []mark
	lent  int // bytes in the marks' loans
}

// A mark says that its loan, if any, and the bytes from offset on wait for ticket.
type mark struct {
	offset int
	ticket uint64
	loan   *engine.Loan
}

var gates = sync.Pool{New: func() any { return new(gate) }}

func (g *gate) full() bool { return g != nil && len(g.bytes)+g.lent >= gateBytesMax }

// output returns the buffer to append packets to; wrote takes it back.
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
	if c.gate.bytes = output; c.gate.full() {
		c.updateRoom()
		c.updateReading()
	}
}

func (c *conn) outputFull() bool { return c.congested || c.gate.full() }

// syncFirst holds further output until all that was journaled so far is durable.
func (c *conn) syncFirst() {
	ticket := c.hub.journal.Ticket()
	if c.gate == nil {
		c.gate = gates.Get().(*gate)
	}
	if g := c.gate; len(g.marks) == 0 || g.marks[len(g.marks)-1].ticket != ticket {
		g.marks = append(g.marks, mark{offset: len(g.bytes), ticket: ticket})
		c.await(ticket)
	}
}

func (c *conn) await(ticket uint64) {
	if ticket > c.awaited {
		c.awaited = ticket
		c.hub.loop.AwaitCommit(ticket, c)
	}
}

// OnCommit sends what was waiting for the disk.
func (c *conn) OnCommit() {
	committed := c.hub.loop.Committed()
	if c.gate != nil {
		c.openGate(committed)
	}
	if c.session == nil {
		return
	}
	done := 0
	for ; done < len(c.acks) && c.acks[done].ticket <= committed; done++ {
		c.sendAck(c.acks[done].Ack, c.acks[done].refusal)
	}
	c.acks = slices.Delete(c.acks, 0, done)
	c.socket.Replied(done * ackSize)
	c.updateReading()
}

func (c *conn) openGate(committed uint64) {
	g := c.gate
	passed, end := 0, 0
	for ; passed < len(g.marks) && g.marks[passed].ticket <= committed; passed++ {
		start, l := g.marks[passed].offset, g.marks[passed].loan
		if end = len(g.bytes); passed+1 < len(g.marks) {
			end = g.marks[passed+1].offset
		}
		if l != nil {
			g.lent -= len(l.Payload)
			c.socket.Lend(l.Payload, l)
		}
		c.socket.Replied(end - start)
		c.socket.Wrote(append(c.socket.Output(), g.bytes[start:end]...))
	}
	g.bytes, g.marks = slices.Delete(g.bytes, 0, end), slices.Delete(g.marks, 0, passed)
	for i := range g.marks {
		g.marks[i].offset -= end
	}
	if len(g.marks) == 0 {
		c.gate = nil
		gates.Put(g)
		if host := c.hub.host; host != nil {
			delete(host.closing, c)
		}
	}
	switch {
	case c.session != nil:
		c.session.resendMore()
		c.updateRoom()
	case c.gate == nil:
		c.socket.Close()
	}
}

type pendingAck struct {
	packet.Ack
	ticket  uint64
	refusal *packet.Error
}

// acknowledge answers a publisher once ticket, which may be 0, is durable and
// all earlier answers have gone.
func (c *conn) acknowledge(ack packet.Ack, refusal *packet.Error, ticket uint64) {
	if ticket == 0 && len(c.acks) == 0 {
		c.sendAck(ack, refusal)
		return
	}
	c.await(ticket)
	if c.acks = append(c.acks, pendingAck{ack, ticket, refusal}); len(c.acks) >= pendingAcksMax {
		c.updateReading()
	}
}

func (c *conn) sendAck(ack packet.Ack, refusal *packet.Error) {
	cause := ""
	if refusal != nil {
		ack.Reason, cause = refusal.Reason, refusal.Cause
	}
	if (ack.Type != packet.TypePubrec || refusal != nil) && c.unanswered > 0 {
		c.unanswered--
	}
	c.wrote(c.peer.AppendAck(c.output(), ack, cause))
}

// writePublish sends p, which was composed from m.
func (c *conn) writePublish(p *packet.Publish, m *engine.Message) {
	output := p.AppendHead(c.output(), c.peer.Version)
	if len(p.Payload) < netpoll.LendMin || !isTail(p.Payload, m.Payload) {
		c.wrote(append(output, p.Payload...))
		return
	}
	c.wrote(output)
	g, rest := c.gate, p.Payload
	if g == nil {
		if rest = c.socket.Send(rest); len(rest) == 0 {
			return
		}
	}
	l := c.hub.loop.Lend(m)
	l.Payload = l.Payload[len(m.Payload)-len(rest):]
	if g == nil {
		c.socket.Lend(l.Payload, l)
		return
	}
	g.marks = append(g.marks, mark{len(g.bytes), g.marks[len(g.marks)-1].ticket, l})
	g.lent += len(l.Payload)
	c.wrote(g.bytes)
}

// isTail reports whether part, which is not empty, is the very memory that
// whole ends with. A payload converted from AMQP may be elsewhere.
func isTail(part, whole []byte) bool {
	return len(part) <= len(whole) && &part[0] == &whole[len(whole)-len(part)]
}
