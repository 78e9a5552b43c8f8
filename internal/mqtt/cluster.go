package mqtt

import (
	"net"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

var (
	errNoPersistence = packet.Errorf(packet.ServerUnavailable, "a session cannot persist, so use Clean Session 1: %v", engine.ErrNotReplicated)
	errNoMajority    = packet.Errorf(packet.ImplementationSpecific, "this node cannot reach a majority of its cluster, so it cannot keep a retained message")
	errLeaseLost     = packet.Errorf(packet.ServerUnavailable, "%s", errNoMajority.Cause)
)

// claim makes an admission wait for the client ID to be this connection's in the whole cluster.
func (h *Hub) claim(a *netpoll.Admission, from net.Addr, connect *packet.Connect, rights *access.Rights, assigned bool) *packet.Error {
	switch {
	case connect.Version < packet.V5 && !connect.CleanStart:
		return errNoPersistence
	case connect.SessionExpiry > 0:
		h.log.Warn("a session will end with its connection", "client", quietlog.Clip(connect.ClientID),
			"address", addressText(from), "cause", engine.ErrNotReplicated)
	}
	if assigned && connect.Will == nil {
		return nil
	}
	ousted := func(claim *meta.Claim) { h.sockets.Do(func() { h.oust(connect.ClientID, claim) }) }
	request := meta.Request{Protocol: meta.MQTT, ClientID: connect.ClientID, User: rights.User(), Exclusive: true, Ousted: ousted}
	if w := newWill(connect, rights); w != nil {
		request.Will = append(w.appendHead([]byte{w.flags()}), w.Payload...)
	}
	claim, err := h.options.Cluster.Claim(request)
	if err != nil {
		return errOtherUser
	}
	open := a.Open
	a.Abandon = claim.Release
	a.Open = func(socket *netpoll.Conn) netpoll.Handler {
		handler := open(socket)
		if c, ok := handler.(*conn); !ok || c.session == nil {
			claim.Release()
		} else if h.claims[c.session] = claim; claim.Ousted() {
			h.oust(connect.ClientID, claim)
		}
		return handler
	}
	return nil
}

// oust ends the connection that has claim, if it is open.
func (h *Hub) oust(clientID string, claim *meta.Claim) {
	s := h.sessions[clientID]
	if s == nil || s.conn == nil || h.claims[s] != claim {
		return
	}
	if claim.WillOut() {
		s.setWill(nil) // or it would say that a client is gone which is back
	}
	s.conn.debug("client taken over")
	s.conn.disconnect(errTakenOver)
}

// PublishWill is meta.Hooks.PublishWill. Any goroutine may call it.
func (s *Server) PublishWill(clientID string, stored []byte, done func()) {
	h := s.hubs[s.engine.LoopFor(clientID)]
	h.sockets.Do(func() {
		if h.stopping {
			return // it is left for the next leader
		}
		defer done()
		gone := h.blankSession(clientID)
		if err := gone.restoreWill(stored[1:], stored[0]&recordWillExpires != 0); err != nil {
			h.log.Warn("dropped the will of another node's client", "client", quietlog.Clip(clientID), "cause", err)
			return
		}
		gone.publishWill()
	})
}

// LeaseLost sends the clients that wait for a retained message to be committed
// to try another node. Any goroutine may call it.
func (s *Server) LeaseLost() {
	for _, h := range s.hubs {
		h.sockets.Do(func() {
			for _, session := range h.sessions {
				if c := session.conn; c != nil && c.awaited > h.loop.Committed() {
					c.expel(errLeaseLost)
				}
			}
			h.loop.AbandonUnkept()
		})
	}
}
