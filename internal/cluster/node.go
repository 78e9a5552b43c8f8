package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/adopt"
	"github.com/rotamq/rota/internal/cluster/catalog"
	"github.com/rotamq/rota/internal/cluster/gateway"
	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/cluster/placement"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/netpoll"
)

// syncTimeout bounds a starting node's wait for its peers' subscriptions. By
// then a peer that has died is no longer waited for.
const syncTimeout = 5 * time.Second

// Options are what a Node needs of its broker.
type Options struct {
	Settings   config.Settings
	Secret     []byte
	MQTT, AMQP net.Addr // nil if there is no such listener
	Log        *slog.Logger
}

// A Node is a broker's part in a cluster. Open, Attach, Start and Join come in
// that order, and Close and then CloseStore may follow any of them.
type Node struct {
	options    Options
	gossip     *gossip.Gossip
	mesh       *link.Mesh
	gateways   *gateway.Gateways
	joined     atomic.Bool
	sessions   sync.Map // each live *link.Session, by its node's ID
	meta       *meta.Group
	engine     *engine.Engine
	failed     chan error
	ctx        context.Context // ends at Close
	stop       context.CancelFunc
	background sync.WaitGroup

	catalog     *catalog.Catalog
	placement   *placement.Placement
	partitions  *partition.Set
	shards      *shard.Store
	led         ledStores
	stopJanitor func() // nil before StartJanitor

	peersMu sync.Mutex
	peers   []gossip.Member // those that the mesh has
	refused []uint64
}

// folderIn is the folder of a data directory that holds a node's part in its cluster.
func folderIn(data string) string { return filepath.Join(data, adopt.Folder) }

// Open takes the cluster's ports, and fails if the other nodes refuse this one.
// The caller must have locked the data directory.
func Open(options Options) (*Node, error) {
	if err := prepare(options); err != nil {
		return nil, err
	}
	n, s := &Node{options: options, failed: make(chan error, 1)}, options.Settings
	partitions, err := n.partitionCount()
	if err != nil {
		return nil, err
	}
	n.gossip, err = gossip.Open(gossip.Options{
		Dir: folderIn(s.Data), Name: s.Node, Cluster: s.ClusterName, Secret: options.Secret,
		Bind: s.Cluster, Advertise: s.Advertise, AdvertiseMessaging: s.AdvertiseMessaging,
		Seeds: s.Seeds(), Multicast: s.Discover == config.DiscoverMulticast,
		Expect: s.Founders(), MQTT: options.MQTT, AMQP: options.AMQP, Log: options.Log,
	})
	if err != nil {
		return nil, err
	}
	// No session comes up before Join has added a node.
	n.mesh, err = link.Listen(link.Options{
		Self: n.gossip.Self().Node(), Bind: s.MessagingAddress(), Cluster: s.ClusterName, Secret: options.Secret,
		Up: n.up, Down: n.down, Log: options.Log,
	})
	if err != nil {
		n.gossip.Close()
		return nil, fmt.Errorf("the cluster's messaging port, the next one up from --cluster: %w", err)
	}
	if err := n.openMeta(); err != nil {
		n.gossip.Close()
		n.mesh.Close()
		return nil, err
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.openDurable(partitions)
	return n, nil
}

// Born ranks this node after those that were running when it started.
func (n *Node) Born() uint64 { return n.gossip.Self().Born }

// Attach gives the node its engine, and the loops in the engine's order.
func (n *Node) Attach(e *engine.Engine, loops []*netpoll.Loop) {
	n.engine, n.gateways = e, gateway.New(e, loops, n.options.Log)
	n.catalog.Attach(e)
}

// Hub returns what the loop with that index must drive.
func (n *Node) Hub(index int) *gateway.Hub { return n.gateways.Hub(index) }

// Start needs the loops to run. The node has no peers before Join.
func (n *Node) Start(clients Clients) error {
	n.shards.Start(n.mesh)
	n.partitions.Start(n.mesh, &n.led)
	return n.startMeta(n.engine, clients)
}

// Join returns once the subscriptions of the live nodes are in force here: a
// message accepted sooner would miss them. If enough nodes are there to grant a
// lease, it also gives prepared some time to become true.
func (n *Node) Join(prepared func() bool) error {
	if err := n.gossip.Join(func([]gossip.Member) { n.followPeers() }); err != nil {
		return err
	}
	n.followPeers()
	n.awaitLease(prepared)
	select {
	case err := <-n.failed:
		return err
	default:
	}
	if missing := n.awaitSubscriptions(); len(missing) > 0 {
		n.options.Log.Warn("serving without the subscriptions of some nodes; check their messaging ports", "nodes", missing)
	}
	self := n.gossip.Self()
	n.options.Log.Info("running as a cluster node", "cluster", n.options.Settings.ClusterName, "node", self.Name,
		"id", fmt.Sprintf("%016x", self.ID), "control", self.Control, "messaging", self.Messaging, "peers", len(n.gossip.Peers()))
	n.joined.Store(true)
	return nil
}

// awaitSubscriptions returns the names of the nodes that it has given up on.
func (n *Node) awaitSubscriptions() (missing []string) {
	ctx, cancel := context.WithTimeout(context.Background(), syncTimeout)
	defer cancel()
	unmet := n.gossip.AwaitSuspects(ctx)
	for len(n.unsynced()) > 0 && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
	return append(unmet, n.unsynced()...)
}

func (n *Node) unsynced() (names []string) {
	for _, peer := range n.gossip.Peers() {
		if !n.gateways.Synced(peer.ID) && !n.foreign(peer) {
			names = append(names, peer.Name)
		}
	}
	return names
}

// followPeers brings the mesh and the metadata group up to date with membership.
func (n *Node) followPeers() {
	n.peersMu.Lock()
	defer n.peersMu.Unlock()
	peers := n.admit(n.gossip.Peers())
	for _, old := range n.peers {
		if !slices.ContainsFunc(peers, func(m gossip.Member) bool { return m.ID == old.ID }) {
			n.mesh.Remove(old.ID)
		}
	}
	for _, peer := range peers {
		n.mesh.Add(peer.Node())
	}
	n.peers = peers
}

func (n *Node) up(s *link.Session) {
	n.sessions.Store(s.Node().ID, s)
	n.gateways.Up(s)
}

func (n *Node) down(s *link.Session) {
	n.sessions.CompareAndDelete(s.Node().ID, s)
	n.gateways.Down(s)
}

// Ready returns why clients should not be sent to this node, or nil.
func (n *Node) Ready() error {
	switch {
	case !n.joined.Load():
		return errors.New("this node is not a member of its cluster")
	case n.meta.Founded() == 0:
		return errors.New("the cluster has not been founded: it waits for as many nodes as --expect says")
	case !n.meta.HasLease():
		return errors.New("this node has no lease, as it cannot reach a majority of its cluster")
	}
	return n.Writable()
}

// Drained reports whether the peers have taken every message that was sent to them.
func (n *Node) Drained() bool {
	for _, s := range n.sessions.Range {
		if s.(*link.Session).Lost() > 0 {
			return false
		}
	}
	return true
}

// Failed yields why this node must stop.
func (n *Node) Failed() <-chan error { return n.failed }

// Close hands its partitions over and leaves the cluster. Loops that have been started must still run.
func (n *Node) Close() error {
	n.joined.Store(false)
	if n.stopJanitor != nil {
		n.stopJanitor()
	}
	n.handOver()
	n.meta.Close()
	n.stop() // no sooner, or a node that could not install its objects would get an epoch
	n.background.Wait()
	err := n.partitions.Close()
	n.gossip.Close()
	n.mesh.Close()
	return err
}

// CloseStore comes after the loops have stopped.
func (n *Node) CloseStore() { n.shards.Close() }
