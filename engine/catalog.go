package engine

// A Catalog is a cluster's agreed list of durable subscriptions. An engine
// changes its own mirror at once and tells the catalog, which has the last word:
// it may refuse a command that another node's got ahead of, and the mirror then
// follows its Record. Its methods are safe for concurrent use, and do not block.
type Catalog interface {
	// Epoch is that of the node's lease, once the engine has caught up. While it
	// is 0, commands are dropped.
	Epoch() uint64

	// Create gives nodes that make one subscription at once the same queue.
	// Unless that is Kept, it counts this node as Sharing.
	Create(entry Entry) (queue, ticket uint64)
	Redefine(queue uint64, entry Entry) (ticket uint64)
	Attend(queue uint64, here Attendance) (ticket uint64)
	// End is refused while another node is Attached or Pinning.
	End(queue uint64, name string) (ticket uint64)
	// Forget follows the last patrol of one that has ended.
	Forget(queue uint64)
	// NoteMovable says for good that the queue may hold messages for Any.
	NoteMovable(queue uint64)

	// Committed is the newest ticket that a majority has, and that is in force on
	// every node which answers promptly. InForce waits for all that have a lease.
	// The catalog calls WakeLoops when either has risen, and when it has Changes.
	Committed() uint64
	InForce() uint64

	// Changes returns up to limit queues to look at again, and what to call after
	// that. done is nil if there is nothing new.
	Changes(limit int) (queues []uint64, done func())
	Record(queue uint64) Record
	// Lapses rises whenever any node's epoch ends.
	Lapses() uint64
}

// An Entry is what a catalog is told of a subscription.
type Entry struct {
	// Name is its key, and Identity adds all that joiners must agree on. Both
	// are empty if it is unshared, and Session is then its client's ID.
	Name, Identity, Session string
	Definition              []byte
	Traits                  Traits
}

// Traits are what a catalog must know of a definition. The values are stored, and never change.
type Traits uint8

const (
	// Kept lasts without sharers.
	Kept Traits = 1 << iota
	// Sole is attached on one node at a time, which becomes its home.
	Sole
	// Homed is dispatched by its home alone.
	Homed
	// Permanent is never deleted.
	Permanent
	// Pinned must stay so while another node is Pinning.
	Pinned
)

// Attendance is what a node's members are to a subscription. The values are stored, and never change.
type Attendance uint8

const (
	// Sharing has a member, connected or not.
	Sharing Attendance = 1 << iota
	// Attached has one that is connected.
	Attached
	// Pinning has one that joined with Spec.Pinned.
	Pinning
	// Lossy is an unshared subscription at QoS 0.
	Lossy
)

// A Record is what the cluster has agreed on for a queue.
type Record struct {
	// Definition is never changed. It is nil if there is no such queue or, with Ended,
	// if there are only messages: they came after its end, or its making was lost.
	Definition []byte
	// Pending says that this node has commands for it under way. It is among the
	// Changes again when they are done.
	Pending bool

	Ended, Homed, Movable bool
	// Home says that this node does its chores. Tenure rises when the nodes that draw it change.
	Home            bool
	Tenure          uint64
	Here, Elsewhere Attendance
	IdleSince       int64 // Unix ms; 0 while a consumer is connected
}
