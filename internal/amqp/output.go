package amqp

import (
	"math"

	"github.com/rotamq/rota/internal/outgate"
)

// nowInForce sets a flag that output may be waiting for.
func (c *conn) nowInForce(flag *bool) {
	if *flag = true; c.gate != nil {
		c.openGate(c.hub.loop.Committed())
	}
}

// output returns the buffer to append frames to; wrote takes it back.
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
func (c *conn) syncFirst() { c.needGate().AwaitTicket(c.ticket()) }

func (c *conn) needGate() *outgate.Gate {
	if c.gate == nil {
		c.gate = outgate.New()
	}
	return c.gate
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
	c.gate = c.gate.Open(c.socket, committed)
	c.updateRoom()
	c.updateReading()
	if c.closed && c.gate == nil {
		c.closeSocket()
	}
}
