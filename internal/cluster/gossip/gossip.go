// Package gossip finds the nodes of a cluster, and tells which of them are alive.
//
// A node greets the addresses that it knows: its seeds, the peers of its earlier
// runs and the senders of multicast beacons. That hello checks the cluster's
// name, its secret, the version, and that no running node has the same name or
// ID. Only then does hashicorp/memberlist join the two, and watch for failures.
// An address that leads to no member is greeted again every second, which is
// what heals a partition.
package gossip

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/rotamq/rota/internal/cluster/link"
)

// leaveTimeout bounds the wait for the news of a stop to be sent.
const leaveTimeout = time.Second

// Options describe this node, and how it finds others.
type Options struct {
	Dir     string // for its identity and the addresses of its peers
	Name    string
	Cluster string
	Secret  []byte

	Bind                          string
	Advertise, AdvertiseMessaging string // empty for Bind, and for the next port up
	Seeds                         []string
	Multicast                     bool

	// These are only passed on to the other nodes.
	Expect     int
	MQTT, AMQP net.Addr // nil if there is no such listener

	Log *slog.Logger

	// Tests replace these.
	lookup lookup
	speaks versions
}

// Gossip is this node's view of its cluster. It is safe for concurrent use.
type Gossip struct {
	options   Options
	log       *logger
	key       []byte
	sealer    sealer
	process   uint64
	transport *transport
	beacons   *beacons                              // nil without Multicast
	list      atomic.Pointer[memberlist.Memberlist] // nil before Join
	joining   atomic.Bool

	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup
	stirred chan struct{} // wakes watch
	missed  chan struct{} // wakes keepSearching
	renewed chan struct{} // wakes advertise
	altered chan struct{} // wakes keepKnown
	failed  chan error

	mu        sync.Mutex // never held in a call to memberlist
	self      Member
	runs      map[string]*run
	absent    []Absentee
	aliases   map[netip.AddrPort]string // the run that last answered at an address
	silent    map[string]time.Time      // rival runs that did not answer
	overheard []netip.AddrPort
	reported  bool // a hello has told of a founded cluster
}

// Open takes the control port, asks the nodes that it can find whether this one
// may join, and settles Self. Its Born is later than that of any of them and of
// this node's last run, whatever the clock says.
func Open(options Options) (*Gossip, error) {
	if options.lookup == nil {
		options.lookup = net.DefaultResolver.LookupNetIP
	}
	g := &Gossip{
		options: options, log: newLogger(options.Log), process: rand.Uint64(),
		key:     link.DeriveKey(options.Cluster, options.Secret, "gossip"),
		stirred: make(chan struct{}, 1), missed: make(chan struct{}, 1), renewed: make(chan struct{}, 1),
		altered: make(chan struct{}, 1), failed: make(chan error, 1),
		runs: map[string]*run{}, aliases: map[netip.AddrPort]string{}, silent: map[string]time.Time{},
	}
	g.ctx, g.stop = context.WithCancel(context.Background())
	if err := g.open(options); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Gossip) open(o Options) error {
	kept, err := loadIdentity(o.Dir, o.Cluster)
	if err != nil {
		return err
	}
	if g.absent, err = loadKnown(o.Dir); err != nil {
		g.log.Warn("ignored the stored addresses of the other nodes", "error", err)
	}
	if g.sealer, err = newSealer(o.Cluster, g.key); err != nil {
		return err
	}
	control, messaging, err := o.advertised(g.ctx)
	if err != nil {
		return err
	}
	g.self = Member{
		ID: kept.ID, Name: o.Name, Control: control, Messaging: messaging, Expect: o.Expect, Speaks: cmp.Or(o.speaks, supported),
		MQTT: reachable(o.MQTT, control.Addr()), AMQP: reachable(o.AMQP, control.Addr()),
	}
	if g.transport, err = listen(o.Bind, control); err != nil {
		return fmt.Errorf("the cluster's control port: %w", err)
	}
	g.transport.serve(g.answer)
	if o.Multicast {
		if err := g.discover(); err != nil {
			return err
		}
	}
	youngest, err := g.survey(g.ctx)
	if err != nil {
		return refusedError(err)
	}
	kept.Format, kept.Born = folderFormat, bornAfter(max(youngest, kept.Born))
	g.mu.Lock()
	g.self.Born = kept.Born
	g.mu.Unlock()
	return writeJSON(o.Dir, identityFile, kept)
}

// Join makes this node a member. It returns once Peers has the nodes that can be found,
// but for those under suspicion. changed is called with Peers, on one goroutine, until Close.
func (g *Gossip) Join(changed func(peers []Member)) error {
	g.joining.Store(true)
	defer g.joining.Store(false)
	list, err := memberlist.Create(g.memberlistConfig())
	if err != nil {
		return err
	}
	g.list.Store(list)
	settled := make(chan struct{})
	g.running.Go(func() { g.watch(changed) })
	g.running.Go(func() { g.keepSearching(settled) })
	g.running.Go(g.advertise)
	g.running.Go(g.keepKnown)
	if g.beacons != nil {
		signal(g.beacons.asked)
	}
	<-settled
	return nil
}

// memberlistConfig finds a dead node of a small cluster in 3 to 4 s: up to three
// intervals until it is probed, one for the probe, and six of suspicion. A node
// that stalls for less than those six, 2.4 s, is never taken for dead.
func (g *Gossip) memberlistConfig() *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label, c.SecretKey = g.Self().run(), g.options.Cluster, g.key
	c.Transport, c.Logger = g.transport, log.New(g.log, "", 0)
	c.Delegate, c.Events, c.Alive = delegate{g}, delegate{g}, delegate{g}
	c.ProbeInterval, c.ProbeTimeout = 400*time.Millisecond, 200*time.Millisecond
	c.SuspicionMult, c.SuspicionMaxTimeoutMult = 6, 1
	c.AwarenessMaxMultiplier = 2
	c.GossipInterval = 100 * time.Millisecond
	c.PushPullInterval = 10 * time.Second
	c.TCPTimeout = helloTimeout
	return c
}

// SetFounded tells the other nodes which founded cluster this one belongs to. It does not wait.
func (g *Gossip) SetFounded(clusterID uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.self.Founded != clusterID {
		g.self.Founded = clusterID
		signal(g.renewed)
	}
}

// MayFound is false during Join, and for the rest of the run once any node has told
// of a founded cluster: that may only be down, or the two may not have managed to join.
func (g *Gossip) MayFound() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.joining.Load() && !g.reported
}

func (g *Gossip) noteReport(h hello) {
	if h.Self.Founded != 0 || slices.ContainsFunc(h.Peers, func(m Member) bool { return m.Founded != 0 }) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reported = true
	}
}

func (g *Gossip) advertise() {
	for {
		select {
		case <-g.renewed:
			_ = g.list.Load().UpdateNode(time.Nanosecond) // the error says only that the news is still spreading
		case <-g.ctx.Done():
			return
		}
	}
}

// Failed yields why this node must stop: a running node has turned out to have its name or ID.
func (g *Gossip) Failed() <-chan error { return g.failed }

// Close tells the other nodes that this one leaves, and frees the port.
func (g *Gossip) Close() {
	g.stop()
	if g.beacons != nil {
		g.beacons.close()
	}
	g.running.Wait()
	// Should any of this fail, the others find the node dead instead.
	if list := g.list.Load(); list != nil {
		for _, peer := range g.Peers() {
			_ = list.SendToAddress(memberlist.Address{Addr: peer.Control.String()}, []byte(g.Self().run()))
		}
		_ = list.Leave(leaveTimeout)
		_ = list.Shutdown()
	} else if g.transport != nil {
		_ = g.transport.Shutdown()
	}
}
