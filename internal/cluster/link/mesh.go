package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/quietlog"
)

// A Node is one run of a member of the cluster.
type Node struct {
	ID   uint64 // outlives restarts
	Name string
	Born uint64 // when the process started, in Unix nanoseconds
	Addr string // where it takes links
}

// Options configure a Mesh.
type Options struct {
	Self    Node
	Bind    string
	Cluster string
	Secret  []byte
	Log     *slog.Logger

	// Up and Down alternate for each node. They run on a goroutine of that node,
	// must return promptly, and must not call Close.
	Up, Down func(*Session)
}

// tuning is what tests may change.
type tuning struct {
	versions                              versions
	heartbeat, silence, handshake, expiry time.Duration
}

var standard = tuning{
	versions:  spoken,
	heartbeat: 250 * time.Millisecond,
	silence:   2 * time.Second,
	handshake: 3 * time.Second,
	expiry:    15 * time.Second,
}

// A Mesh keeps links to the nodes that are added to it. It is safe for
// concurrent use.
type Mesh struct {
	self        Node
	up, down    func(*Session)
	tuning      tuning
	credentials *credentials
	listener    net.Listener
	log         *quietlog.Logger
	refusals    refusalLog
	lobby       lobby
	serial      atomic.Uint64 // numbers proposals, sessions and callbacks

	postHandlers   [256]atomic.Pointer[func(uint64, []byte)]
	streamHandlers [256]atomic.Pointer[func(uint64, net.Conn)]

	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup

	mu    sync.Mutex
	peers map[uint64]*peer // a removed one stays until its last Down
}

// Listen starts a Mesh with no other node.
func Listen(options Options) (*Mesh, error) {
	if len(options.Secret) == 0 {
		return nil, errors.New("a cluster needs a secret")
	}
	credentials, err := newCredentials(options.Cluster, options.Secret)
	if err != nil {
		return nil, err
	}
	return listen(options, credentials, standard)
}

func listen(options Options, credentials *credentials, tuning tuning) (*Mesh, error) {
	listener, err := net.Listen("tcp", options.Bind)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for cluster links: %w", err)
	}
	m := &Mesh{
		self: options.Self, up: options.Up, down: options.Down,
		tuning: tuning, credentials: credentials, listener: listener,
		log:   quietlog.New(cmp.Or(options.Log, slog.New(slog.DiscardHandler))),
		peers: make(map[uint64]*peer),
	}
	m.refusals.log = m.log
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.goroutines.Go(m.acceptAll)
	return m, nil
}

// Addr returns the address that the mesh is bound to.
func (m *Mesh) Addr() net.Addr { return m.listener.Addr() }

// Add keeps a link to node, unless that is this node. Another Born than before
// ends the session, and another Addr applies to the next dial.
func (m *Mesh) Add(node Node) {
	if previous := m.add(node); previous != nil {
		previous.stop(errRestarted)
	}
}

func (m *Mesh) add(node Node) (replaced *peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if node.ID == m.self.ID || m.ctx.Err() != nil {
		return nil
	}
	previous := m.peers[node.ID]
	if previous != nil && previous.ctx.Err() == nil && previous.node().Born == node.Born {
		previous.update(node)
		return nil
	}
	p := newPeer(m, node)
	m.peers[node.ID] = p
	m.goroutines.Go(func() {
		if previous != nil {
			<-previous.done
		}
		p.run()
		close(p.done)
		m.forget(p)
	})
	return previous
}

func (m *Mesh) forget(p *peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if id := p.node().ID; m.peers[id] == p {
		delete(m.peers, id)
	}
}

// Remove ends the session and the streams with a node. Down follows.
func (m *Mesh) Remove(id uint64) {
	if p := m.peer(id); p != nil {
		p.stop(errRemoved)
	}
}

// peer returns nil unless the node is added.
func (m *Mesh) peer(id uint64) *peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[id]; p != nil && p.ctx.Err() == nil {
		return p
	}
	return nil
}

// Close ends every session and stream, and returns after the last Down. It does
// not wait for what is unacknowledged.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.cancel(errClosed)
	m.mu.Unlock()
	_ = m.listener.Close()
	m.goroutines.Wait()
}
