package engine

import (
	"slices"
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

// A Remote is another node's engine. What one engine calls on the Remote that
// it gave to AddPeer must be called on the other's Peer, without loss, with
// Forward, Lend and Drained in one order and all the rest in another. Arguments die with the call.
type Remote interface {
	// Forward passes on a published message.
	Forward(m *Message, reach Reach)
	// Lend sends a group's message to one of its members. Settle answers it.
	Lend(l Lending, m *Message)
	Drained(token uint64)

	// Advertise adds an advert or changes the one with its ID.
	Advertise(a Advert)
	Withdraw(id uint64)
	// Mark says that all adverts up to a version have been sent, and Confirm
	// answers once they are in force.
	Mark(version uint64)
	Confirm(version uint64)
	Settle(token uint32, outcome Outcome)
	// Waiting says that the advert's fullness holds publishers up.
	Waiting(id uint64)
	// Evict says that the advert's member holds a full group up.
	Evict(id uint64)
	// Drain is Member.Drain for the advert's member, and Drained answers it.
	Drain(id, token uint64)
}

// A Reach says which of a node's subscriptions a forwarded message is for.
// With none it is only to be retained.
type Reach uint8

const (
	// ReachOwn is those that belong to one client.
	ReachOwn Reach = 1 << iota
	// ReachKeyed is the keyed groups, whose home the node is.
	ReachKeyed

	everywhere Reach = 0xff
)

// A Lending is one delivery to a member on another node.
type Lending struct {
	Member   uint64 // its advert's ID
	Epoch    uint32 // as in the advert
	Token    uint32
	Failures uint16
	// Stored is the message's ID if it is in the group's queue, and else 0. Copy
	// says that it is one member's share of a message for All, and Last that no other is owed one.
	Stored     uint64
	Copy, Last bool
}

// An AdvertKind says what an Advert tells other nodes of.
type AdvertKind uint8

const (
	// AdvertInterest stands for all of a node's own subscriptions with one filter and selector.
	AdvertInterest AdvertKind = iota
	// AdvertMember is a connected member of a group that spans the cluster.
	AdvertMember
	// AdvertReplica is a node's part of a group, if that is keyed or stuck.
	AdvertReplica
	// AdvertName is from Proclaim, and has only Key.Name.
	AdvertName
)

// An Advert is something that every other node must know. Only the fields from
// Count on ever change.
type Advert struct {
	ID        uint64
	Kind      AdvertKind
	Key       Key // of a group
	Filter    string
	Selector  string
	QoSFilter QoSFilter
	Terms     Terms // of a member's group
	ClientID  string
	// Of a member: its group's queue if that is durable, and its own options.
	Queue          uint64
	MemberSelector string
	Browses        bool

	Count  uint32 // of an interest's subscriptions
	MaxQoS uint8
	// Window is how many messages a member may be lent. After it has given some
	// back unread, it wants only those of its new Epoch.
	Window, Epoch uint32
	Full, Refuses bool
	// Stuck lets a publisher pass Full if it may be waiting for itself.
	Stuck bool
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

// within reports whether a message that came with that reach is for s.
func (s *subscription) within(l *Loop, reach Reach) bool {
	switch {
	case reach == everywhere:
		return true
	case s.queue.Load() != 0:
		return reach&ReachKeyed != 0 && s.takesStrays(l)
	case s.spans():
		return reach&ReachKeyed != 0 && s.homed()
	}
	return reach&ReachOwn != 0 && !s.stub()
}

// address turns the matches of a message published here into where it must go:
// each peer's relay stands, once, for that peer's stubs and for the keyed groups
// that it is home to. A stub that is full stays, for the publisher to wait on.
func (l *Loop) address(m *Message, matches []*subscription) []*subscription {
	clear(l.addressed)
	out, home, lendings, relays := l.addressed[:0], l.cluster.homeFor(matches), 0, 0
	m.unaddress()
	relayTo := func(p *Peer) {
		if !slices.Contains(out, p.relay) {
			out, relays = append(out, p.relay), relays+1
		}
	}
	for _, s := range matches {
		stub := s
		switch {
		case s.stub():
			if relayTo(s.part.peer); m.Delivery == Any {
				m.target = s.part.peer.slot
				s.takeTurn()
			}
		case home != nil && s.homed():
			relayTo(home)
			stub, m.target, m.forHome = s.part.fullElsewhere.Load(), home.slot, true
			if m.Delivery == Any {
				s.chosenAt.Store(l.engine.choices.Add(1))
			}
		default:
			if out = append(out, s); s.spans() && s.part.proxies.Load() > 0 && s.queue.Load() == 0 {
				lendings++
			}
			continue
		}
		if stub != nil && m.QoS > 0 && stub.full.Load() {
			out = append(out, stub)
		}
	}
	if m.Retain {
		for _, p := range *l.cluster.peers.Load() {
			relayTo(p)
		}
	} else {
		m.stamp = 0
	}
	if lendings > 0 && (lendings+relays > 1 || m.Delivery == All) {
		m.serial = l.newSerial()
	}
	l.addressed = out
	return out
}

// homeFor returns nil if this node must dispatch a message to its keyed groups.
// It does so for all or none of them, since a home gives it to all that it has.
func (c *cluster) homeFor(matches []*subscription) *Peer {
	home := c.home.Load()
	if home == nil {
		return nil
	}
	for _, s := range matches {
		if s.homed() && s.part.lacking.has(home.slot) {
			return nil
		}
	}
	return home
}

func (l *Loop) newSerial() uint64 {
	l.serials++
	return l.serials*uint64(len(l.engine.loops)) + uint64(l.index)
}

// takeTurn lets a stub be chosen for Any once for each subscription behind it.
func (s *subscription) takeTurn() {
	if s.part.turns.Add(1) >= s.part.count.Load() {
		s.part.turns.Store(0)
		s.chosenAt.Store(s.loop.engine.choices.Add(1))
	}
}

// Congested reports that the loop should take no messages from peers for now.
// Its own publishers stop well before that, so what is left to drain does not
// wait for those peers.
func (l *Loop) Congested() bool {
	return l.mailBackedUp() || l.engine.messageBytes.Load() >= l.engine.messageBudget()/4*5
}
