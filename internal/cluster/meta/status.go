package meta

import (
	"cmp"
	"slices"
	"time"
)

// A Status is this node's view of the group, at most a tick old.
type Status struct {
	Cluster       uint64 // 0 until it is founded
	Leader        uint64 // a node's ID, or 0
	Term, Applied uint64
	Nodes         []NodeStatus // the voters and the learners, by name
	ClientIDs     int
}

// A NodeStatus is one member of the group.
type NodeStatus struct {
	ID    uint64
	Name  string // empty if it has never had a lease
	Voter bool
	// Leased is false once the majority has acted on the node's absence.
	Leased       bool
	SinceRenewal time.Duration // as this node saw it
}

// Status returns a value whose slice is read-only.
func (g *Group) Status() Status { return *g.status.Load() }

func (g *Group) publishStatus() {
	raft, now := g.replica.Status(), g.now()
	s := &Status{Cluster: g.Founded(), Leader: raft.Leader, Term: raft.Term, Applied: raft.Applied, ClientIDs: len(g.state.holders)}
	for i, id := range slices.Concat(raft.Voters, raft.Learners) {
		node := g.state.nodes[id]
		s.Nodes = append(s.Nodes, NodeStatus{id, node.name, i < len(raft.Voters), node.leased, now - g.renewedAt[id]})
	}
	slices.SortStableFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	g.status.Store(s)
}
