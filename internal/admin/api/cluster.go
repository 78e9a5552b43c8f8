package api

import "time"

// Gaps is part of every reply that is put together from a cluster's nodes.
type Gaps struct {
	// Missing names the nodes that did not answer, and whose share the reply lacks.
	Missing []string `json:",omitempty"`
}

// A Cluster is every node that the answering one knows of.
type Cluster struct {
	Enabled bool
	Name    string
	Nodes   []Node
	// Replicas is the cluster's setting. Both are empty until the answering node knows the plan.
	Replicas   string      `json:",omitempty"`
	Partitions []Partition `json:",omitempty"`
	Gaps
}

// A NodeStatus is what the answering node makes of another.
type NodeStatus string

// A silent node is a member that did not answer; failure detection has yet to find it down.
const (
	Up     NodeStatus = "up"
	Silent NodeStatus = "silent"
	Down   NodeStatus = "down"
	Left   NodeStatus = "left"
)

// A node's roles in the metadata group. One that is joining has no place there yet.
const (
	Leader  = "leader"
	Voter   = "voter"
	Learner = "learner"
	Joining = "joining"
)

// A Standing is what the cluster wants of a node.
type Standing string

// A new node has no share yet, and a lost one has been down for so long that
// others take its place. A drained one keeps nothing, and has no vote.
const (
	New      Standing = "new"
	Active   Standing = "active"
	Lost     Standing = "lost"
	Draining Standing = "draining"
	Drained  Standing = "drained"
)

// A Node is one broker of a cluster.
type Node struct {
	ID, Name string
	Self     bool
	Status   NodeStatus
	Standing Standing
	// Votes is set for a voter of the metadata group.
	Votes     bool
	Addresses Addresses
	// Error says why there is no Report.
	Error  string  `json:",omitempty"`
	Report *Report `json:",omitempty"`
}

// Addresses are those that a node advertises.
type Addresses struct{ Control, Messaging, MQTT, AMQP string }

// A Report is what a node says of itself.
type Report struct {
	Version, Role string
	Lease         bool
	Figures       Figures
	// Spanning counts those of Figures.Subscriptions that are parts of groups.
	Spanning                 int64
	PublishRate, DeliverRate float64
	// Objects is a digest of the policies and administrative subscriptions.
	Objects  string
	Warnings []string
	Links    []Link
	// Leads has the partitions that the node leads. Cluster.Partitions takes its place in a reply.
	Leads []Partition `json:",omitempty"`
}

// A Link is a node's session with another. Its counts start with the session.
type Link struct {
	PeerID, Peer           string
	Connected              bool
	Since                  time.Time `json:",omitzero"`
	Version, Reconnects    int
	Sent, Received         Traffic
	Buffered, BufferedHigh int
}

// LinkTo returns the link that goes to a node, or a blank one.
func LinkTo(links []Link, node Node) Link {
	for _, link := range links {
		if link.PeerID == node.ID {
			return link
		}
	}
	return Link{}
}

// Traffic is one direction of a Link.
type Traffic struct {
	Messages, Bytes, WireBytes uint64
	Rate                       float64
}

// A Part is one node's share of a group that spans the cluster.
type Part struct {
	Node                         string
	Consumers, Backlog, InFlight int64
}

// ClusterStatus is the Cluster component of Amlen's status.
type ClusterStatus struct {
	Status                                string
	Enabled                               bool
	Name                                  string
	ConnectedServers, DisconnectedServers int
}
