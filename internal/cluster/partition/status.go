package partition

import "slices"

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

func (r *replica) publish() {
	r.stale = false
	status := &Status{Leader: r.leader.Load(), SetAside: r.setAside}
	if in := r.installation; in != nil {
		status.Role, status.Replica, status.Receiving = Waiting, in.id, in.meter.progress()
	} else if r.group != nil {
		r.group.describe(status)
	}
	r.status.Store(status)
}

func (g *group) describe(status *Status) {
	status.Replica, status.Term, status.Applied = g.id, g.term, g.applied.index
	switch {
	case g.office != nil:
		status.Role, status.Settled = Leader, g.office.settled
	case g.isVoter(g.id):
		status.Role = Follower
	case g.applied.index > 0:
		status.Role = Learner
	default:
		status.Role = Waiting
	}
	if g.office == nil {
		for _, id := range slices.Sorted(slices.Values(slices.Concat(g.members.Voters, g.members.Learners))) {
			status.Members = append(status.Members, Member{Replica: id, Node: g.plan.node(id), Voter: g.isVoter(id)})
		}
		return
	}
	for _, s := range g.lineUp().seats {
		m := Member{
			Replica: s.id, Node: g.plan.node(s.id), Voter: s.voter,
			Active: s.active, Behind: g.applied.index - min(s.match, g.applied.index),
		}
		if t := g.transfers[s.id]; t != nil && t.endedAt == 0 {
			m.Sending = t.meter.progress()
			m.Active = m.Active || m.Sending.Total != 0
		}
		status.Members = append(status.Members, m)
	}
}
