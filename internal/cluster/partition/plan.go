package partition

import (
	"slices"
	"strconv"
)

// A Plan says where the replicas should be. Nodes may see a new one at
// different times. Nobody changes it once it is given to a Set.
type Plan struct {
	// Nodes has every node that the cluster knows, whether it is up or not.
	Nodes []Node
	// Retired are the numbers of nodes that will never come back.
	Retired    []uint32
	Partitions []Placement
}

// A Node is a member of the cluster.
type Node struct {
	ID     uint64 // on the mesh
	Number uint32 // from 1, and never given to another node
}

// A Placement is the plan for one partition.
type Placement struct {
	// Nodes are the IDs of those that should have a replica.
	Nodes []uint64
	// Leader is the one of them that should lead. 0 leaves it to elections.
	Leader uint64
	// Founders are the Raft IDs of the first voters, from the first call of
	// Options.Found that the cluster agreed on. Once set they never change.
	Founders []uint64
}

// numberOf returns the number of the node that a Raft ID belongs to. The low
// half of the ID is random for each life of a replica.
func numberOf(raftID uint64) uint32 { return uint32(raftID >> 32) }

// node returns the ID of the node that has a replica, or 0.
func (p *Plan) node(raftID uint64) uint64 {
	if i := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Number == numberOf(raftID) }); i >= 0 {
		return p.Nodes[i].ID
	}
	return 0
}

// number returns a node's number, or 0.
func (p *Plan) number(node uint64) uint32 {
	if i := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.ID == node }); i >= 0 {
		return p.Nodes[i].Number
	}
	return 0
}

func raftID(number, life uint32) uint64 { return uint64(number)<<32 | uint64(life) }

// retired reports whether a replica's node will never come back.
func (p *Plan) retired(raftID uint64) bool { return slices.Contains(p.Retired, numberOf(raftID)) }

// name is a replica's node, for the log.
func (p *Plan) name(raftID uint64) string {
	if id := p.node(raftID); id != 0 {
		return strconv.FormatUint(id, 16)
	}
	return "retired"
}

func (p Placement) has(node uint64) bool { return slices.Contains(p.Nodes, node) }
