package mqtt

import (
	"context"
	"time"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/netpoll"
)

const (
	// leaseWaitMax is for a node that is about to have its lease.
	leaseWaitMax = 3 * time.Second
	// willWaitMax is for a session's old host to publish a will that is due.
	willWaitMax = 2 * time.Second
	// fetchWaitMax covers an election in a partition.
	fetchWaitMax = 8 * time.Second
	pollTime     = 5 * time.Millisecond
)

// A guest is a connection as its cluster knows it. It belongs to the greeting, and then to the hub.
type guest struct {
	clientID string
	claim    *meta.Claim
	epoch    uint64   // in which its session was sought; 0 if it needs none
	conn     *conn    // nil until it is open
	joining  []string // the filters that its last SUBSCRIBE added
}

// claim makes an admission wait until the client ID is this connection's in the
// whole cluster, and its stored session, if it has one, is in this node's memory.
func (h *Hub) claim(a *netpoll.Admission, connect *packet.Connect, rights *access.Rights, assigned bool) *packet.Error {
	persistent := askedExpiry(connect) > 0
	if assigned && connect.Will == nil && !persistent {
		return nil
	}
	// Asking before the claim as well leaves the rightful client undisturbed.
	epoch := h.awaitEpoch(persistent)
	if _, err := h.needsSession(connect, rights, epoch); err != nil {
		return err
	}
	g := &guest{clientID: connect.ClientID}
	request := meta.Request{
		Protocol: meta.MQTT, ClientID: g.clientID, User: rights.User(), Exclusive: true,
		Ousted: func(*meta.Claim) { h.sockets.Do(g.oust) },
	}
	if w := newWill(connect, rights); w != nil && !persistent {
		request.Will = append(w.appendHead([]byte{w.flags()}), w.Payload...)
	}
	var err error
	if g.claim, err = h.options.Cluster.Claim(request); err != nil {
		return errOtherUser
	}
	needed, refusal := h.needsSession(connect, rights, epoch)
	if needed && refusal == nil {
		g.epoch = epoch
		refusal = h.fetch(g)
	}
	if refusal != nil {
		g.claim.Release()
		return refusal
	}
	open := a.Open
	a.Abandon = g.claim.Release
	a.Open = func(socket *netpoll.Conn) netpoll.Handler { return h.openGuest(g, socket, connect, open) }
	return nil
}

// awaitEpoch returns the catalog's. It waits for a node that is catching up,
// and if eager for one that has yet to get its first lease.
func (s *Server) awaitEpoch(eager bool) (epoch uint64) {
	waitUntil(leaseWaitMax, func() bool {
		epoch = s.options.Catalog.Epoch()
		return epoch != 0 || s.options.Cluster.Epoch() == 0 && (!eager || s.lostLease.Load())
	})
	return epoch
}

func waitUntil(limit time.Duration, condition func() bool) {
	for deadline := time.Now().Add(limit); !condition() && time.Now().Before(deadline); {
		time.Sleep(pollTime)
	}
}

// needsSession reports whether the connection makes, resumes or ends a stored session.
func (s *Server) needsSession(connect *packet.Connect, rights *access.Rights, epoch uint64) (bool, *packet.Error) {
	stored, exists := s.options.Catalog.Session(connect.ClientID)
	r, _ := decodeRecord(stored.Record) // a malformed one is nobody's, and ends when it is loaded
	persistent := r.flags&recordPersistent != 0
	switch {
	case epoch == 0 && (persistent || askedExpiry(connect) > 0):
		return false, errNoMajority
	case persistent && !rights.MayTakeOver(r.user):
		return false, errOtherUser
	}
	return epoch != 0 && exists || askedExpiry(connect) > 0, nil
}

// fetch returns once the hub has the guest's session, or knows that there is none.
func (h *Hub) fetch(g *guest) *packet.Error {
	if !g.claim.Granted() {
		return errUnconfirmed
	}
	// Both nodes would publish a will that one of them is in the middle of.
	waitUntil(willWaitMax, func() bool {
		stored, _ := h.options.Catalog.Session(g.clientID)
		r, _ := decodeRecord(stored.Record)
		return stored.Here || !r.willDue(time.Now().UnixMilli())
	})
	ctx, cancel := context.WithTimeout(context.Background(), fetchWaitMax)
	defer cancel()
	if err := h.options.Catalog.Fetch(ctx, g.clientID); err != nil {
		if refusal := retryable(err); refusal != nil {
			return refusal
		}
		return errNotLoaded
	}
	loaded := make(chan struct{})
	h.sockets.Do(func() { h.awaitLoad(g.clientID, loaded) })
	select {
	case <-loaded:
		return nil
	case <-ctx.Done():
		return errNotLoaded
	}
}

func (h *Hub) openGuest(g *guest, socket *netpoll.Conn, connect *packet.Connect, open func(*netpoll.Conn) netpoll.Handler) netpoll.Handler {
	if err := h.recheck(g); err != nil {
		h.refuseOpen(socket, connect, err)
		g.claim.Release()
		return nil
	}
	handler := open(socket)
	c, ok := handler.(*conn)
	if !ok || c.session == nil {
		h.afterCommit(g.claim.Release)
		return handler
	}
	if g.conn, h.host.guests[c] = c, g; g.claim.Ousted() {
		g.oust()
	}
	return handler
}

// recheck refuses a guest whose greeting has been overtaken by events.
func (h *Hub) recheck(g *guest) *packet.Error {
	switch {
	case g.epoch == 0:
	case !h.leasedIn(g.epoch):
		return errNoMajority
	case !h.upToDate(g.clientID):
		return errNotLoaded
	}
	return nil
}

// oust ends the connection, if it is open.
func (g *guest) oust() {
	c := g.conn
	if c == nil || c.session == nil {
		return
	}
	if g.claim.WillOut() {
		c.session.setWill(nil) // or it would say that a client is gone which is back
	}
	c.debug("client taken over")
	c.disconnect(errTakenOver)
}

// seeOff follows a connection's end. Its claim lasts until all that it wrote is
// committed, so that the client's next node sees that and writes after it.
func (h *Hub) seeOff(c *conn, s *session) {
	if c.gate != nil {
		h.host.closing[c] = s.id
	}
	g := h.host.guests[c]
	delete(h.host.guests, c)
	// A node that stops leaves the wills of its claims to the others.
	if g != nil && (!h.stopping || s.will == nil || !s.will.claimed) {
		h.afterCommit(g.claim.Release)
	}
}

// noteJoining takes a filter that a SUBSCRIBE has added, or "" at the start of one.
func (c *conn) noteJoining(filter string) {
	if c.hub.host == nil {
		return
	}
	switch g := c.hub.host.guests[c]; {
	case g == nil:
	case filter == "":
		g.joining = nil
	default:
		g.joining = append(g.joining, filter)
	}
}

// loseConflict takes back an unanswered SUBSCRIBE, or a share in an exclusive
// subscription that another client won would keep the session from resuming.
func (c *conn) loseConflict() {
	s, g := c.session, c.hub.host.guests[c]
	if g != nil && c.joining {
		for _, filter := range g.joining {
			if member := s.takeSubscription(filter); member != nil {
				member.Unsubscribe()
			}
		}
	}
	c.expel(errConflict)
}
