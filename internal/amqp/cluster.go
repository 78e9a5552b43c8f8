package amqp

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/netpoll"
)

// claim makes an admission wait for the client ID to be this connection's in the whole cluster.
func (h *Hub) claim(a *netpoll.Admission, p peer) *wire.Error {
	var c *conn // once open; only the loop touches it
	oust := func() {
		if c != nil && !c.closed {
			c.expel(wire.Errorf(wire.ConnectionForced, "another connection took client ID %.64q while a node was cut off", p.clientID))
		}
	}
	epoch := h.options.Cluster.Epoch()
	claim, err := h.options.Cluster.Claim(meta.Request{
		Protocol: meta.AMQP, ClientID: p.clientID, User: p.rights.User(), Exclusive: p.sole,
		Ousted: func(*meta.Claim) { h.sockets.Do(oust) },
	})
	if err != nil {
		return clientIDInUse(p.clientID)
	}
	if !claim.Granted() {
		epoch = 0
	}
	open := a.Open
	a.Abandon = claim.Release
	a.Open = func(socket *netpoll.Conn) netpoll.Handler {
		handler := open(socket)
		if c, _ = handler.(*conn); c == nil {
			claim.Release()
		} else if c.claim, c.claimEpoch = claim, epoch; claim.Ousted() {
			oust()
		}
		return handler
	}
	return nil
}

// mayUseDurable refuses a node without its lease, and keeps a client ID's own
// subscriptions from a connection that may not be the only one with that ID.
func (c *conn) mayUseDurable(key engine.Key) *wire.Error {
	switch loop := c.hub.loop; {
	case c.hub.options.Cluster == nil:
	case !loop.Leased():
		return errNoMajority
	case c.claim != nil && key.Owner == c.clientID && c.claimEpoch != loop.Epoch():
		return errUnconfirmed
	}
	return nil
}

// releaseClaim frees a closed connection's client ID once all that it wrote is
// committed, so that the next holder meets none of it in transit.
func (c *conn) releaseClaim() {
	if c.closed && c.undecided == 0 && c.awaited <= c.hub.loop.Committed() {
		c.claim.Release()
		c.claim = nil
	}
}
