package engine

import (
	"sync"
	"sync/atomic"
)

// A Routing is how a round-robin group's messages are spread over nodes.
type Routing uint8

const (
	// LocalFirst gives other nodes what the local members have no room for.
	LocalFirst Routing = iota
	// EqualShares treats all members alike.
	EqualShares
	// LocalOnly gives each node's members only that node's messages.
	LocalOnly
)

// ClusterOptions make an engine one node of several.
type ClusterOptions struct {
	Routing Routing
	// Born ranks the nodes. The lowest is the home of every keyed group: a key
	// can be kept from two members only by a node that sees all of its messages.
	Born uint64
	// Keeper has the retained messages. Without one each node stores its own.
	Keeper Keeper
	// Catalog has the durable subscriptions, and needs a Store of ClusterJournals.
	// Without one they are all refused, as on a node without its lease.
	Catalog Catalog
}

// peersMax is what a lending's key has room for.
const peersMax = 255

// A slotSet is a set of peers that any loop may use.
type slotSet [peersMax/64 + 1]atomic.Uint64

func (set *slotSet) has(slot uint8) bool { return set[slot/64].Load()&(1<<(slot%64)) != 0 }
func (set *slotSet) add(slot uint8)      { set[slot/64].Or(1 << (slot % 64)) }
func (set *slotSet) remove(slot uint8)   { set[slot/64].And(^(1 << (slot % 64))) }

// A cluster is the state that all loops share about other nodes.
type cluster struct {
	ClusterOptions
	adverts advertTable
	mirrors sync.Map // each durable *subscription, by its queue
	ending  sync.Map // likewise, those that wait for the catalog to end them

	// Written under adverts.mu.
	peers atomic.Pointer[[]*Peer]
	home  atomic.Pointer[Peer] // nil if this node is
	slots [peersMax + 1]atomic.Pointer[Peer]
}

func newCluster(options ClusterOptions) *cluster {
	c := &cluster{ClusterOptions: options, adverts: newAdvertTable()}
	c.peers.Store(new([]*Peer))
	return c
}

// setPeers needs adverts.mu.
func (c *cluster) setPeers(peers []*Peer) {
	var home *Peer
	born := c.Born
	for _, p := range peers {
		if p.born < born {
			home, born = p, p.born
		}
	}
	c.peers.Store(&peers)
	c.home.Store(home)
}

// A part is a subscription's part in a cluster, which is one of five.
type part struct {
	// A durable one needs no advert, as every node routes to its queue.
	mirror atomic.Pointer[mirror]

	// One that belongs to a client here is advertised.
	advert *advert
	since  uint64 // the version that puts its interest in force
	stance stance

	// A group that spans the cluster has a replica on every node.
	spans    bool
	dispatch Dispatch // until it is durable, since the nodes must agree on it
	proxies  atomic.Int32
	// fullElsewhere is the stub of a replica that is full: of a keyed group, its home's.
	fullElsewhere atomic.Pointer[subscription]
	// lacking has the peers that may have no replica, and would drop its messages.
	lacking *slotSet // nil unless it is keyed

	// A stub stands for an advert of that peer, and holds no message.
	peer  *Peer
	count atomic.Uint32
	turns atomic.Uint32

	// An inbox holds what other nodes lend to a member.
	inbox *inbox
}

func (s *subscription) spans() bool { return s.part != nil && s.part.spans }

// homed reports a group whose messages go by way of its home.
func (s *subscription) homed() bool {
	return s.spans() && s.part.dispatch > RoundRobin && s.queue.Load() == 0
}

func (s *subscription) stub() bool { return s.part != nil && s.part.peer != nil }

func spansCluster(key Key) bool {
	return key.Owner == OwnerGroups || key.Owner == OwnerSharedNonDurable
}

// joinCluster readies a new subscription, before its terms are signed.
func (s *subscription) joinCluster(d definition) {
	s.part = &part{spans: d.Shared && (spansCluster(d.Key) || d.Durable && !d.Exclusive)}
	if s.part.spans {
		s.part.dispatch = max(d.Terms.Or(d.Policy.Terms).Dispatch, RoundRobin)
		s.group.localFirst = s.part.dispatch == RoundRobin && s.loop.cluster.Routing == LocalFirst
	}
	if s.homed() {
		s.part.lacking = new(slotSet)
	}
}

// Congested reports that the loop should take no messages from peers for now.
// Its own publishers stop well before that, so what is left to drain does not
// wait for those peers.
func (l *Loop) Congested() bool {
	return l.mailBackedUp() || l.engine.messageBytes.Load() >= l.engine.messageBudget()/4*5
}
