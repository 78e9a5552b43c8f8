package amqp

import (
	"slices"

	"github.com/valyala/bytebufferpool"

	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/netpoll"
)

// partialMessagesMax is how many messages of the largest size the unfinished
// ones of a connection may add up to.
const partialMessagesMax = 2

func (p *producer) keepPartial(payload []byte) *wire.Error {
	c, h := p.session.conn, p.session.conn.hub
	if limit := partialMessagesMax * h.options.MaxMessageSize; c.partialBytes+len(payload) > limit {
		return wire.Errorf(wire.ResourceLimitExceeded, "the connection's unfinished messages are past the limit of %d bytes", limit)
	}
	if p.partial == nil {
		p.partial = bytebufferpool.Get()
	}
	if c.partialBytes == 0 && len(payload) > 0 {
		h.assembly.conns = append(h.assembly.conns, c)
	}
	p.partial.B = append(p.partial.B, payload...)
	c.partialBytes += len(payload)
	h.sockets.ChargeInput(len(payload))
	c.updateReading()
	return nil
}

func (p *producer) takePartial() *bytebufferpool.ByteBuffer {
	c, partial := p.session.conn, p.partial
	if p.partial = nil; partial.Len() > 0 {
		c.partialBytes -= partial.Len()
		c.hub.sockets.ChargeInput(-partial.Len())
		c.hub.assembly.finished(c)
	}
	return partial
}

func (p *producer) dropPartial() {
	if p.partial != nil {
		bytebufferpool.Put(p.takePartial())
	}
}

// An assembly lists, oldest first, a loop's connections that are in the middle
// of a message of several frames. Past the loop's input limit only the oldest
// is read, so that memory is sure to come back.
type assembly struct {
	hub     *Hub
	conns   []*conn
	waiting bool // others wait for the oldest, and the timer runs
	timer   netpoll.Timer
}

func (a *assembly) init(h *Hub) { a.hub, a.timer.Target = h, a }

// holdsUp reports that c must wait its turn, and times the one that it waits for.
func (a *assembly) holdsUp(c *conn) bool {
	if c.partialBytes == 0 || a.conns[0] == c || !a.hub.sockets.InputFull() {
		return false
	}
	if !a.waiting {
		a.waiting = true
		a.hub.sockets.Schedule(&a.timer, a.hub.options.InputTimeout)
	}
	return true
}

// finished sends c to the back of the line, or out of it.
func (a *assembly) finished(c *conn) {
	i := slices.Index(a.conns, c)
	if a.conns = slices.Delete(a.conns, i, i+1); c.partialBytes > 0 {
		a.conns = append(a.conns, c)
	}
	if c.updateReading(); i == 0 && a.waiting {
		a.reconsider()
	}
}

func (a *assembly) reconsider() {
	a.waiting = false
	a.hub.sockets.Cancel(&a.timer)
	for _, c := range a.conns {
		c.updateReading()
	}
}

// Fire closes the oldest if others still wait, unless the delay is our own.
func (a *assembly) Fire() {
	if a.reconsider(); a.waiting && !a.conns[0].socket.Paused() {
		a.conns[0].expel(wire.Errorf(wire.ResourceLimitExceeded, "it sent a large message too slowly while others waited for the memory"))
	}
}
