package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// A peer is one run of another node, from Add to Remove.
type peer struct {
	mesh    *Mesh
	current atomic.Pointer[Node] // all but ID and Born may change
	leads   bool                 // this side has the lower ID
	lanes   [lanes]*lane
	posted  chan struct{} // rouses deliverPosts

	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{} // closed after the last Down

	streams atomic.Int32
	calls   sync.Map // a chan *connection for each callback that is awaited, by its number
}

func newPeer(m *Mesh, node Node) *peer {
	p := &peer{mesh: m, leads: m.self.ID < node.ID, posted: make(chan struct{}, 1), done: make(chan struct{})}
	p.current.Store(&node)
	p.ctx, p.cancel = context.WithCancelCause(m.ctx)
	p.lanes[forSession] = p.newLane(forSession, p.sessionUp, p.sessionDown)
	p.lanes[forPosts] = p.newLane(forPosts, func(s *Session) { s.SetWake(func() { signal(p.posted) }) }, func(*Session) {})
	return p
}

func (p *peer) newLane(use purpose, up, down func(*Session)) *lane {
	l := &lane{peer: p, purpose: use, up: up, down: down, candidates: make(chan candidate)}
	l.redial.changed = make(chan struct{}, 1)
	return l
}

func (p *peer) node() Node { return *p.current.Load() }

func (p *peer) cause() error { return context.Cause(p.ctx) }

func (p *peer) run() {
	var parts sync.WaitGroup
	for _, l := range p.lanes {
		parts.Go(l.run)
		parts.Go(l.keepDialing)
	}
	p.deliverPosts()
	parts.Wait()
}

func (p *peer) update(node Node) {
	if p.current.Swap(&node).Addr != node.Addr {
		for _, l := range p.lanes {
			signal(l.redial.changed)
		}
	}
}

func (p *peer) stop(cause error) {
	p.cancel(cause)
	for _, l := range p.lanes {
		if s := l.session.Load(); s != nil {
			s.Reset(cause)
		}
	}
}

// sawSuccessor ends the sessions that a restart has left waiting. One that is
// still connected shows that the other process is a copy, and stays.
func (p *peer) sawSuccessor() {
	for _, l := range p.lanes {
		if s := l.session.Load(); s != nil && !s.Stats().Connected {
			s.Reset(errRestarted)
		}
	}
}

// sessionUp logs last, as sessionDown does: whoever acts on the line comes after the callback.
func (p *peer) sessionUp(s *Session) {
	if p.mesh.up != nil {
		p.mesh.up(s)
	}
	p.mesh.log.Info("cluster link up", "node", s.node.Name, "version", s.version)
}

func (p *peer) sessionDown(s *Session) {
	if p.mesh.down != nil {
		p.mesh.down(s)
	}
	log := p.mesh.log.Info
	if errors.Is(s.Err(), errProtocol) || s.Lost() > 0 {
		log = p.mesh.log.Warn
	}
	log("cluster link down", "node", s.node.Name, "cause", s.Err(), "unacknowledged", s.Lost())
}
