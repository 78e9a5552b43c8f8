package partition

// A Role is what a node is to a partition.
type Role uint8

// The roles.
const (
	Absent  Role = iota // it has no replica
	Waiting             // its replica is empty, and waits for the founding or a snapshot
	Learner
	Follower
	Leader
)

func (r Role) String() string {
	return [...]string{"absent", "waiting", "learner", "follower", "leader"}[r]
}

// Status is one node's view of a partition. Its slices are read-only.
type Status struct {
	Role    Role
	Replica uint64 // its Raft ID, or 0
	Leader  uint64 // a node's ID, or 0
	Term    uint64
	Applied uint64
	// Members are those of the applied log, by Raft ID.
	Members []Member
	// Settled is a leader's word that the voters are the wanted nodes, that all
	// of them answer and keep up, and that there is no other member.
	Settled bool
	// Receiving is the snapshot that is coming in, if Total is not 0.
	Receiving Progress
	// SetAside reports that this node keeps the folder of a damaged replica.
	SetAside bool
}

// A Member is one replica of a partition.
type Member struct {
	Replica uint64 // the Raft ID
	Node    uint64 // 0 if the plan no longer has it
	Voter   bool

	// Only a leader knows the rest.
	Active  bool   // it has answered within the last second
	Behind  uint64 // committed entries that it has not acknowledged
	Sending Progress
}

// Progress is a snapshot's, in bytes before compression.
type Progress struct{ Done, Total int64 }
