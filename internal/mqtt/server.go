package mqtt

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/cluster/catalog"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// Options are the protocol's limits.
type Options struct {
	MaxPacketSize    int
	MaxTopicDepth    int
	MaxSubscriptions int // per client
	// MaxInflight applies to a client that states no Receive Maximum.
	MaxInflight      int
	ReceiveMaximum   int
	MaxTopicAliases  int
	MaxKeepAlive     time.Duration // 0 for none
	MaxSessionExpiry time.Duration // 0 for none
	ConnectTimeout   time.Duration
	Gate             *access.Gate
	CompileSelector  func(text string) (engine.Selector, error)
	Log              *slog.Logger

	// These are nil for a single node.
	Cluster *meta.Group
	Catalog *catalog.Catalog
	Shards  *shard.Store
}

// A Server is the MQTT side of a broker.
type Server struct {
	options   Options
	engine    *engine.Engine
	store     engine.Store
	hubs      []*Hub
	log       *quietlog.Logger // for what clients can cause at will
	faults    atomic.Uint64
	lostLease atomic.Bool // ever
}

// NewServer returns a server for an engine, with loops in the engine's order.
// In a cluster it must come before the catalog starts.
func NewServer(options Options, e *engine.Engine, store engine.Store, loops []*netpoll.Loop) *Server {
	s := &Server{options: options, engine: e, store: store, log: quietlog.New(options.Log)}
	for i, loop := range loops {
		s.hubs = append(s.hubs, &Hub{
			Server:   s,
			sockets:  loop,
			loop:     e.Loop(i),
			journal:  e.Loop(i).Journal(),
			sessions: make(map[string]*session),
		})
	}
	if options.Cluster != nil {
		for _, h := range s.hubs {
			h.host = newHost(h)
		}
		options.Catalog.OnSessions(s.sessionsMoved)
	}
	return s
}

// Hub returns the hub of the loop with that index.
func (s *Server) Hub(index int) *Hub { return s.hubs[index] }

// Faults counts the connections that were refused or ended for what they sent.
func (s *Server) Faults() uint64 { return s.faults.Load() }

// A Hub is the sessions of one loop. Its methods may be called only there.
type Hub struct {
	*Server
	sockets  *netpoll.Loop
	loop     *engine.Loop
	journal  engine.Journal
	sessions map[string]*session
	host     *host // nil for a single node
	clients  int   // connected
	stopping bool

	// The PUBLISH being routed.
	decoded  packet.Publish
	incoming engine.Message
	// repeatable says that those two have passed the checks, and may begin a series.
	repeatable bool
	// verbatim is its bytes, if a subscriber of verbatimFor can take them as they are.
	verbatim    []byte
	verbatimFor dialect

	key, record []byte // scratch
	converter   jms.Converter
}

// Counts returns the hub's connected clients and its sessions.
func (h *Hub) Counts() (clients, sessions int) { return h.clients, len(h.sessions) }

// Settled reports that no client waits for the disk. After Shutdown in a cluster,
// it says that other nodes can resume the sessions.
func (h *Hub) Settled() bool {
	if h.host != nil && h.stopping && h.host.chores > 0 {
		return false
	}
	for _, s := range h.sessions {
		if c := s.conn; c != nil && (c.gate != nil || len(c.acks) > 0) {
			return false
		}
	}
	return true
}

// Shutdown disconnects every client. Wills stay in the store for the next start.
// In a cluster they are left to the other nodes, but for a persistent session's that is due.
func (h *Hub) Shutdown() {
	h.stopping = true
	for _, s := range h.sessions {
		if s.conn != nil {
			s.conn.disconnect(errShuttingDown)
		}
	}
	if h.host != nil {
		for clientID := range h.host.greetings {
			h.host.wake(clientID)
		}
	}
}

var errShuttingDown = packet.Errorf(packet.ServerShuttingDown, "the server is shutting down")
