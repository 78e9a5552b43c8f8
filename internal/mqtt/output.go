package mqtt

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/netpoll"
)

// output returns the buffer to append packets to; wrote takes it back.
func (c *conn) output() []byte {
	if c.gate != nil {
		return c.gate.Bytes
	}
	return c.socket.Output()
}

func (c *conn) wrote(output []byte) {
	if c.gate == nil {
		c.socket.Wrote(output)
		return
	}
	if c.gate.Bytes = output; c.gate.Full() {
		c.updateRoom()
		c.updateReading()
	}
}

func (c *conn) outputFull() bool { return c.congested || c.gate.Full() }

// syncFirst holds further output until all that was journaled so far is durable.
func (c *conn) syncFirst() {
	ticket := c.hub.journal.Ticket()
	if c.gate == nil {
		c.gate = outgate.New()
	}
	c.gate.AwaitTicket(ticket)
	c.await(ticket)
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
	c.sendAcks(committed)
	c.updateReading()
}

func (c *conn) openGate(committed uint64) {
	if c.gate = c.gate.Open(c.socket, committed); c.gate == nil && c.hub.host != nil {
		delete(c.hub.host.closing, c)
	}
	switch {
	case c.session != nil:
		c.session.resendMore()
		c.updateRoom()
	case c.gate == nil:
		c.socket.Close()
	}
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
	g.Lend(l)
	c.wrote(g.Bytes)
}

// isTail reports whether part, which is not empty, is the very memory that
// whole ends with. A payload converted from AMQP may be elsewhere.
func isTail(part, whole []byte) bool {
	return len(part) <= len(whole) && &part[0] == &whole[len(whole)-len(part)]
}
