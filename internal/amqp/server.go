package amqp

import (
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// The limits that no setting changes. Counts are per connection.
const (
	frameSizeMax    = 64 << 10
	sessionsMax     = 4096
	otherLinksMax   = 10000 // beyond Options.MaxSubscriptions
	transactionsMax = 2 * sessionsMax
	// allowanceWhenFull is how many sessions, and how many links, a connection
	// may have once state fills its part of memory: enough to come and clear it.
	allowanceWhenFull = 8
	// nameMax bounds a container ID, an address and a subscription name.
	nameMax = 1024
)

// What each thing costs in all layers, for the memory budget.
const (
	connOverhead    = 1536
	sessionOverhead = 384
	linkOverhead    = 384
)

var errMemoryFull = wire.Errorf(wire.ResourceLimitExceeded, "the server's memory budget is used up")

// Options are the protocol's limits.
type Options struct {
	MaxMessageSize   int
	MaxTopicDepth    int
	MaxSubscriptions int // consuming links per connection
	// TransactionBytes bounds the sends of all open transactions together.
	// One of them may hold half.
	TransactionBytes int
	// MaxIdleTimeout lowers the idle timeout that clients are told; 0 leaves it.
	MaxIdleTimeout time.Duration
	// InputTimeout closes a connection whose unfinished message keeps others waiting.
	InputTimeout time.Duration
	// ConnectTimeout bounds a login's wait for its turn.
	ConnectTimeout  time.Duration
	Gate            *access.Gate
	CompileSelector func(text string) (engine.Selector, error)
	Cluster         *meta.Group // nil for a single node
	// Home gives the partition of a client's messages, in a cluster.
	Home func(clientID string) uint8
	Log  *slog.Logger
}

// A Server is the AMQP side of a broker.
type Server struct {
	options     Options
	engine      *engine.Engine
	hubs        []*Hub
	log         *quietlog.Logger // for what clients can cause at will
	temporaries temporaries

	faults          atomic.Uint64
	transactedBytes atomic.Int64
}

// NewServer returns a server for an engine, with loops in the engine's order.
func NewServer(options Options, e *engine.Engine, loops []*netpoll.Loop) *Server {
	s := &Server{options: options, engine: e, log: quietlog.New(options.Log)}
	s.temporaries.engine, s.temporaries.byAddress = e, make(map[string]*temporary)
	options.Gate.SetTemporaries(s.temporaries.exists)
	for i, loop := range loops {
		h := &Hub{
			Server:     s,
			index:      i,
			sockets:    loop,
			commits:    make(map[uint32]*spreadCommit),
			loop:       e.Loop(i),
			journal:    e.Loop(i).Journal(),
			conns:      make(map[*conn]bool),
			containers: make(map[string][]*conn),
			closing:    make(map[*conn]bool),
			queues:     make(map[string]bool),
		}
		h.assembly.init(h)
		s.hubs = append(s.hubs, h)
	}
	return s
}

// Hub returns the hub of the loop with that index.
func (s *Server) Hub(index int) *Hub { return s.hubs[index] }

// Faults counts the connections, links and messages that were refused or ended
// for what a client sent.
func (s *Server) Faults() uint64 { return s.faults.Load() }

func (s *Server) logFault(message, clientID string, address net.Addr, err *wire.Error) {
	s.faults.Add(1)
	s.warn(message, clientID, address, err)
}

func (s *Server) warn(message, clientID string, address net.Addr, err *wire.Error) {
	s.log.Warn(message, "client", quietlog.Clip(clientID), "address", quietlog.Address(address),
		"reason", string(err.Condition), "cause", err.Description)
}

// A Hub is the connections of one loop. Its methods may be called only there.
type Hub struct {
	*Server
	index      int
	sockets    *netpoll.Loop
	loop       *engine.Loop
	journal    engine.Journal
	conns      map[*conn]bool
	containers map[string][]*conn // by client ID; all of one are the same user's
	closing    map[*conn]bool     // closed, with output that waits
	queues     map[string]bool    // the engine topics of queues known to exist
	assembly   assembly
	serial     uint64 // makes the names of unshared non-durable subscriptions unique

	commits    map[uint32]*spreadCommit // under way, by serial
	lastCommit uint32

	// Scratch. A message is delivered while it is being published, so the two
	// directions share none.
	flow                 wire.Flow
	incoming             engine.Message
	incomingHead         []byte
	stamper              jms.Stamper
	outgoingHeader       []byte
	converter            jms.Converter
	tag                  [4]byte
	txnID                [txnIDSize]byte
	finishedTransactions []*transaction
}

// Count is the number of the hub's connections.
func (h *Hub) Count() int { return len(h.conns) }

// Clients yields each of the hub's connections.
func (h *Hub) Clients(yield func(access.Client)) {
	for c := range h.conns {
		yield(access.Client{
			ID: c.clientID, User: c.rights.User(), Protocol: config.AMQP, Address: quietlog.Address(c.socket.RemoteAddr()),
			Connected: true, Since: c.since, Subscriptions: len(c.consumers),
		})
	}
}

// Disconnect closes the connections that have a client ID, and reports whether there were any.
func (h *Hub) Disconnect(clientID string) bool {
	conns := slices.Clone(h.containers[clientID])
	for _, c := range conns {
		c.close(wire.Errorf(wire.ConnectionForced, "an administrator closed the connection"))
	}
	return len(conns) > 0
}

// Settled reports that no client waits for the disk.
func (h *Hub) Settled() bool {
	for c := range h.conns {
		if c.gate != nil || len(c.answers) > 0 {
			return false
		}
	}
	return len(h.commits) == 0
}

// Shutdown closes every connection.
func (h *Hub) Shutdown() {
	for c := range h.conns {
		c.close(wire.Errorf(wire.ConnectionForced, "the server is shutting down"))
	}
}

func (h *Hub) nowMilli() int64 { return h.sockets.Now().UnixMilli() }
