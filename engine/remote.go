package engine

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
