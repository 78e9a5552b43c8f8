// Package gateway carries the calls between two nodes' engines over a link
// session. Each peer is handled by one event loop, as a client would be.
package gateway

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/netpoll"
)

// pollBytes bounds what one channel of one peer brings in a turn.
const pollBytes = 1 << 20

// Gateways are those of all peers. Its methods are safe for concurrent use.
type Gateways struct {
	hubs   []*Hub
	synced sync.Map // the IDs of the nodes whose adverts are in force
}

// A Hub is the gateways of one loop. Its methods may be called only there.
type Hub struct {
	all      *Gateways
	loop     *engine.Loop
	sockets  *netpoll.Loop
	log      *slog.Logger
	gateways []*gateway
}

// A gateway is one session.
type gateway struct {
	session *link.Session
	peer    *engine.Peer
	out     sender
	in      receiver
	failed  bool // nothing more is read
	synced  bool
}

// New returns the gateways of an engine, with loops in the engine's order.
func New(e *engine.Engine, loops []*netpoll.Loop, log *slog.Logger) *Gateways {
	all := new(Gateways)
	for i, loop := range loops {
		all.hubs = append(all.hubs, &Hub{all: all, loop: e.Loop(i), sockets: loop, log: log})
	}
	return all
}

// Hub returns the hub of the loop with that index.
func (all *Gateways) Hub(index int) *Hub { return all.hubs[index] }

// hubFor always gives a node the same loop, so its sessions stay in order.
func (all *Gateways) hubFor(s *link.Session) *Hub { return all.hubs[s.Node().ID%uint64(len(all.hubs))] }

// Up starts to use a session.
func (all *Gateways) Up(s *link.Session) {
	h := all.hubFor(s)
	h.sockets.Do(func() { h.open(s) })
}

// Down follows the end of a session.
func (all *Gateways) Down(s *link.Session) {
	h := all.hubFor(s)
	h.sockets.Do(func() { h.close(s) })
}

// Synced reports whether messages published here reach a node's subscriptions.
func (all *Gateways) Synced(nodeID uint64) bool {
	_, synced := all.synced.Load(nodeID)
	return synced
}

func (h *Hub) open(s *link.Session) {
	g := &gateway{session: s}
	peer, err := h.loop.AddPeer(s.Node().Name, s.Node().Born, &g.out)
	if err != nil {
		s.Reset(err)
		return
	}
	g.peer, g.out.link, g.out.setBlocked, g.in.peer = peer, s, peer.SetBlocked, peer
	h.gateways = append(h.gateways, g)
	s.SetWake(h.sockets.Wake)
}

func (h *Hub) close(s *link.Session) {
	i := slices.IndexFunc(h.gateways, func(g *gateway) bool { return g.session == s })
	if i < 0 {
		return
	}
	g := h.gateways[i]
	h.gateways = slices.Delete(h.gateways, i, i+1)
	h.all.synced.Delete(s.Node().ID)
	g.out.flush()
	lost := s.Lost()
	if lost > 0 {
		h.log.Warn("messages for a node may not have reached it", "node", s.Node().Name, "messages", lost)
	}
	g.peer.Close(lost)
}

// Receive comes before the engine's Turn.
func (h *Hub) Receive() {
	for _, g := range h.gateways {
		g.out.checkRoom()
		more := g.poll(link.Control)
		// While it is congested, the engine's own work brings the next turn.
		if !h.loop.Congested() && g.poll(link.Data) || more {
			h.sockets.Wake()
		}
	}
}

// poll reports whether it left any batches.
func (g *gateway) poll(channel link.Channel) (more bool) {
	for size := 0; size < pollBytes; {
		b := g.session.Poll(channel)
		if b == nil {
			return false
		}
		if size += len(b.B); !g.failed {
			if err := g.in.receive(channel, b.B); err != nil {
				g.failed = true
				g.session.Reset(err)
			}
		}
		g.session.Done(channel, b)
	}
	return true
}

// Send comes after the engine's Turn.
func (h *Hub) Send() {
	for _, g := range h.gateways {
		if g.out.flush(); !g.synced && g.peer.Synced() {
			g.synced = true
			h.all.synced.Store(g.session.Node().ID, nil)
		}
	}
}

// Tick comes with the engine's.
func (h *Hub) Tick() {
	for _, g := range h.gateways {
		g.out.tick()
	}
}

// Buffered is the memory that the loop's sessions hold.
func (h *Hub) Buffered() (bytes int) {
	for _, g := range h.gateways {
		bytes += g.session.Buffered() + g.in.recent.bytes
	}
	return bytes
}
