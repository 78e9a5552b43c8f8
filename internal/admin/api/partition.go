package api

// A Partition is one Raft group of those that keep a cluster's durable messages.
type Partition struct {
	Number   int
	State    PartitionState
	Leader   string // a node's name, or empty
	Term     uint64
	Replicas []Replica // by name
}

// A PartitionState is the leader's verdict.
type PartitionState string

// A moving partition is building or dropping a replica. A degraded one lacks a
// wanted replica, and is not building it.
const (
	Healthy    PartitionState = "healthy"
	Moving     PartitionState = "moving"
	Degraded   PartitionState = "degraded"
	Leaderless PartitionState = "unavailable"
)

// Planned is the role of a replica that does not exist yet. Others are Leader, Voter and Learner.
const Planned = "planned"

// A Replica is a node's copy of a partition.
type Replica struct {
	NodeID, Node, Role string
	Wanted, Answers    bool
	Behind             uint64
	// These are set while it is being sent a copy.
	CopiedBytes, TotalBytes int64 `json:",omitempty"`
}

// Sound reports a replica that counts towards a majority.
func (r Replica) Sound() bool { return r.Answers && (r.Role == Leader || r.Role == Voter) }

// ShareOf counts the partitions that a node has a replica of, and those that it leads.
func (c *Cluster) ShareOf(node Node) (keeps, leads int) {
	for _, p := range c.Partitions {
		for _, r := range p.Replicas {
			if r.NodeID == node.ID && r.Role != Planned {
				if keeps++; r.Role == Leader {
					leads++
				}
				break
			}
		}
	}
	return keeps, leads
}

// Node returns the one of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	for i := range c.Nodes {
		if c.Nodes[i].Name == name {
			return &c.Nodes[i]
		}
	}
	return nil
}

// InState lists the numbers of the partitions that are in a state.
func (c *Cluster) InState(state PartitionState) (numbers []int) {
	for _, p := range c.Partitions {
		if p.State == state {
			numbers = append(numbers, p.Number)
		}
	}
	return numbers
}
