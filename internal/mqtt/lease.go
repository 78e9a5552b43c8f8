package mqtt

import "github.com/rotamq/rota/internal/mqtt/packet"

// LoseLease aborts the connections that use durable state, and unloads the sessions.
// It comes before the journal's and the engine's, which let their tickets pass.
func (h *Hub) LoseLease() {
	for c := range h.host.closing {
		c.abort(errNoMajority)
	}
	for _, s := range h.sessions {
		switch c := s.conn; {
		case s.id != 0:
			s.reload(errNoMajority)
		case c != nil && (c.awaited > h.loop.Committed() || s.consumer.UsesDurable()):
			c.abort(errNoMajority)
		}
	}
	for clientID := range h.host.greetings {
		h.host.wake(clientID)
	}
	h.lostLease.Store(true)
	h.proceed()
}

// takeRefused follows a Take that may have failed. Only the partitions know
// which of the session's flights are its own, so it is read from them again.
func (h *Hub) takeRefused(clientID string, owner uint64) {
	if s := h.sessions[clientID]; s != nil && s.id == owner {
		s.reload(errRaced)
		h.proceed()
		return
	}
	h.abortClosing(owner, errRaced)
}

func (h *Hub) abortClosing(owner uint64, err *packet.Error) {
	for c, its := range h.host.closing {
		if its == owner {
			c.abort(err)
		}
	}
}

// abort ends a connection, open or closing, without the output and the
// acknowledgements that wait: they speak of what may never be committed.
func (c *conn) abort(err *packet.Error) {
	c.silence(err)
	c.close()
}

func (c *conn) silence(err *packet.Error) {
	if c.session != nil {
		c.logExpulsion(err)
	}
	g := c.gate
	c.gate, c.acks = nil, nil
	delete(c.hub.host.closing, c)
	if g != nil && len(g.Bytes) > 0 && packet.Type(g.Bytes[0]>>4) == packet.TypeConnack {
		c.wrote(c.peer.AppendRefusal(c.output(), err))
	} else {
		c.wrote(c.peer.AppendDisconnect(c.output(), err))
	}
	g.Discard()
}
