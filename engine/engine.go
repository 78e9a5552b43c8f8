package engine

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/trie"
)

// Options are an engine's limits and collaborators.
type Options struct {
	// MaxQueuedMessages and MaxQueuedBytes bound a non-durable subscription,
	// deliveries in flight included.
	MaxQueuedMessages int
	MaxQueuedBytes    int
	// StallTimeout is how long a consumer may hold publishers up.
	StallTimeout time.Duration
	// QueuePrefixes start the topics of queues, which no glob matches. Each starts with "$".
	QueuePrefixes []string
	// Memory is the budget of the whole process, in bytes.
	Memory int64
	Store  Store
	// CompileSelector rebuilds the selectors of stored subscriptions.
	CompileSelector func(text string) (Selector, error)
	Codec           Codec
	// Cluster is nil for a single node.
	Cluster *ClusterOptions
	Log     *slog.Logger
}

// A Codec reads and writes the properties of messages in every Format. It is
// called on the loop with that index, and on several at once; a result lives
// until that loop's next call.
type Codec interface {
	// Key is what ByKey dispatches on, and empty if the message has none.
	Key(loop int, m *Message) []byte
	// Annotate returns m's properties and payload as they are in its notice.
	Annotate(loop int, m *Message, n Notice) (properties, payload []byte)
}

// A Host is the event loop that runs a Loop.
type Host interface {
	// Wake asks for a call of Loop.Turn. Any goroutine may call it.
	Wake()
	// Now may be as old as the current turn.
	Now() time.Time
}

// An Engine is the state that all loops share.
type Engine struct {
	options  Options
	log      *quietlog.Logger // for what clients can cause at will
	loops    []*Loop
	routes   *trie.Trie[*subscription]
	cluster  *cluster // nil for a single node
	retained retainedSet
	slabs    [sizeClasses]sync.Pool // empty ones that no loop wants

	messageBytes atomic.Int64 // queued messages and unsent output
	stateBytes   atomic.Int64 // sessions, subscriptions and retained messages

	// needsConsumers is set while the budget stays used up with nobody to evict:
	// only a consumer that has yet to connect can then help.
	needsConsumers atomic.Bool

	defaults atomic.Pointer[topicDefaults] // nil without any
	// joins numbers the attachments of members. It starts from the clock, so
	// that it goes on rising across restarts.
	joins   atomic.Uint64
	choices atomic.Uint64 // numbers the messages for Any
	// Each is set for good by the first use of a feature that slows others down.
	hasMarks, limitsDeliveries atomic.Bool

	dropping sync.Map // the set of subscriptions that have dropped a message

	// mu guards shared and each group's sharers and definition. It is taken before
	// retained.mu, and never for a message.
	mu     sync.Mutex
	shared map[sharedKey]*subscription
	users  map[string]userCount // by Key.Owner
}

// New returns an engine with one loop for each host.
func New(options Options, hosts []Host) *Engine {
	e := &Engine{
		options: options,
		log:     quietlog.New(options.Log),
		routes:  trie.New[*subscription](),
		users:   make(map[string]userCount),
		shared:  make(map[sharedKey]*subscription),
	}
	if options.Cluster != nil {
		e.cluster = newCluster(*options.Cluster)
		e.retained.tombstones = make(map[string]uint64)
	}
	e.joins.Store(uint64(hosts[0].Now().UnixNano()))
	for index, host := range hosts {
		e.loops = append(e.loops, newLoop(e, index, host))
	}
	for _, l := range e.loops {
		if l.connectMailboxes(); e.cluster != nil {
			l.keeper, l.catalog = e.cluster.Keeper, e.cluster.Catalog
			l.partitions, _ = l.journal.(ClusterJournal)
		}
	}
	return e
}

// Loop returns the loop of the host with that index.
func (e *Engine) Loop(index int) *Loop { return e.loops[index] }

// LoopFor gives the index of the loop on which a client must live. With all
// connections of one client ID on one loop, a takeover needs no lock and a
// session never moves.
func (e *Engine) LoopFor(clientID string) int {
	return int(xxhash.Sum64String(clientID) % uint64(len(e.loops)))
}

// WakeLoops has each loop take a turn. Any goroutine may call it.
func (e *Engine) WakeLoops() {
	for _, l := range e.loops {
		l.host.Wake()
	}
}

// count is 1 for true, and 0 for false.
func count(set bool) int {
	if set {
		return 1
	}
	return 0
}
