package rig

import (
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// ClusterKey is the secret of the rig's clusters.
const ClusterKey = "the secret that the nodes of a test share"

// A Cluster is several brokers, named n0, n1 and so on.
type Cluster struct {
	Nodes []*Node

	t       testing.TB
	options Options
	expect  int
	network *network // nil if the nodes reach each other directly
}

// A Node is a Broker in a Cluster. It can be stopped, killed and restarted as any other.
type Node struct {
	*Broker
	Name    string
	Control string // the address by which other nodes reach it

	cluster *Cluster
	bound   netip.AddrPort
}

// StartCluster runs size nodes with two loops each, and waits until they are linked and ready.
func StartCluster(t testing.TB, size int, flags ...string) *Cluster {
	t.Helper()
	return NewCluster(t, size, Options{Flags: flags}).Start()
}

// NewCluster prepares size nodes that expect each other, and starts none. Each
// has options, and --join with all the others.
func NewCluster(t testing.TB, size int, options Options) *Cluster {
	return (&Cluster{t: t, options: options, expect: size}).prepare()
}

// NewRelayedCluster is NewCluster with a relay in front of every node, for Partition and Cut.
func NewRelayedCluster(t testing.TB, size int, options Options) *Cluster {
	return (&Cluster{t: t, options: options, expect: size, network: newNetwork(t)}).prepare()
}

func (c *Cluster) prepare() *Cluster {
	for range c.expect {
		c.Nodes = append(c.Nodes, c.Prepare())
	}
	for _, n := range c.Nodes {
		n.Join(c.Nodes...)
	}
	return c
}

// Start starts all nodes at once, and waits until they are linked and ready.
func (c *Cluster) Start() *Cluster {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.Launch()
	}
	for _, n := range c.Nodes {
		n.awaitReady()
	}
	c.Await(c.Nodes...)
	return c
}

// Prepare returns a further node that joins the others. It is neither started
// nor in Nodes, and its Flags and Env can still be appended to.
func (c *Cluster) Prepare(flags ...string) *Node {
	n := &Node{
		Broker: &Broker{Options: c.options, Dir: filepath.Join(c.t.TempDir(), "data"), t: c.t},
		Name:   "n" + strconv.Itoa(len(c.Nodes)), cluster: c,
	}
	n.Env = slices.Concat([]string{"ROTA_CLUSTER_KEY=" + ClusterKey}, c.options.Env)
	n.Flags = slices.Concat([]string{"--loops", "2", "--node", n.Name, "--expect", strconv.Itoa(c.expect)}, c.options.Flags)
	n.Move()
	n.Join(c.Nodes...)
	n.Flags = append(n.Flags, flags...)
	return n
}

// Add starts a further node. It returns at that node's ready line, without Await.
func (c *Cluster) Add(flags ...string) *Node {
	c.t.Helper()
	n := c.Prepare(flags...)
	c.Nodes = append(c.Nodes, n)
	n.Restart()
	return n
}

// Join sets the seeds of the node's next start.
func (n *Node) Join(seeds ...*Node) {
	var addresses []string
	for _, seed := range seeds {
		if seed != n {
			addresses = append(addresses, seed.Control)
		}
	}
	n.Flags = append(n.Flags, "--join", strings.Join(addresses, ","))
}

// Move gives the node's next start a new address.
func (n *Node) Move() {
	n.t.Helper()
	n.bound = FreePair(n.t)
	n.Control = n.bound.String()
	n.Flags = append(n.Flags, "--cluster", n.Control)
	if network := n.cluster.network; network != nil {
		n.Control = network.relay(n.bound).String()
		n.Flags = append(n.Flags, "--advertise", n.Control)
	}
}

// Linked reports whether the node's log shows a session with peer. It counts, because
// the session with a wiped node can begin before that with its old self has ended.
func (n *Node) Linked(peer *Node) bool {
	sessions := 0
	for _, line := range n.LogLines("cluster link ", " node="+peer.Name+" ") {
		if strings.Contains(line, `"cluster link up"`) {
			sessions++
		} else if strings.Contains(line, `"cluster link down"`) {
			sessions--
		}
	}
	return sessions > 0
}

// AwaitLinks waits until these nodes have sessions with each other, and with no other of Nodes.
func (c *Cluster) AwaitLinks(nodes ...*Node) {
	c.t.Helper()
	for _, n := range nodes {
		for _, peer := range c.Nodes {
			if want := slices.Contains(nodes, peer); peer != n {
				Eventually(c.t, fmt.Sprintf("%s's link to %s to be %t", n.Name, peer.Name, want), func() bool { return n.Linked(peer) == want })
			}
		}
		n.Settle() // for the engine to hear of the links
	}
}

// Await is AwaitLinks, and then waits for /readyz of each.
func (c *Cluster) Await(nodes ...*Node) {
	c.t.Helper()
	c.AwaitLinks(nodes...)
	for _, n := range nodes {
		Eventually(c.t, n.Name+" to be ready", func() bool {
			status, _ := n.Get("/readyz")
			return status == http.StatusOK
		})
	}
}

// Partition cuts these nodes off from the others, both ways.
func (c *Cluster) Partition(side ...*Node) {
	for _, n := range side {
		for _, other := range c.Nodes {
			if !slices.Contains(side, other) {
				c.Cut(n, other)
				c.Cut(other, n)
			}
		}
	}
}

// Cut silently drops the packets from one node to another, and holds up the bytes of their connections.
func (c *Cluster) Cut(from, to *Node) { c.network.cut(from.bound.Addr(), to.bound.Addr()) }

// Heal undoes every Cut.
func (c *Cluster) Heal() { c.network.heal() }

// Sever closes every connection between nodes, with whatever is on its way. New ones work.
func (c *Cluster) Sever() { c.network.sever() }
