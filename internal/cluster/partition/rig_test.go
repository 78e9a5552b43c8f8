package partition

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience       = 2 * time.Minute
	testPartitions = 2
)

// A cluster is real Sets on real meshes and folders. It plays the metadata group.
type cluster struct {
	testing.TB
	nodes []*testNode // by number from 1
	limit int64       // of each node's stores

	mu   sync.Mutex
	plan *Plan
	sets []*Set
}

type testNode struct {
	Node
	dir  string
	mesh *link.Mesh
	set  *Set // nil while it is stopped
	// applied, if set, loses an element for each result.
	applied atomic.Pointer[chan struct{}]

	mu     sync.Mutex
	terms  [testPartitions]uint64
	stores [testPartitions]*store.Store
}

func newCluster(t testing.TB, nodes int) *cluster {
	c := &cluster{TB: t, plan: &Plan{Partitions: make([]Placement, testPartitions)}}
	for i := range nodes {
		n := &testNode{Node: Node{uint64(i + 11), uint32(i + 1)}, dir: t.TempDir()}
		var err error
		n.mesh, err = link.Listen(link.Options{
			Self: link.Node{ID: n.ID, Born: 1}, Bind: "127.0.0.1:0", Cluster: "test", Secret: []byte("open sesame"),
			Log: slog.New(slog.DiscardHandler), Up: func(*link.Session) {}, Down: func(*link.Session) {},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			c.stop(n)
			n.mesh.Close()
		})
		c.nodes, c.plan.Nodes = append(c.nodes, n), append(c.plan.Nodes, n.Node)
	}
	for _, n := range c.nodes {
		for _, other := range c.nodes {
			n.mesh.Add(link.Node{ID: other.ID, Born: 1, Addr: other.mesh.Addr().String()})
		}
	}
	return c
}

func (c *cluster) change(change func(*Plan)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan = &Plan{c.plan.Nodes, c.plan.Retired, slices.Clone(c.plan.Partitions)}
	change(c.plan)
	for _, set := range c.sets {
		set.SetPlan(c.plan)
	}
}

func (c *cluster) place(nodes ...*testNode) {
	c.change(func(plan *Plan) {
		for i := range plan.Partitions {
			p := &plan.Partitions[i]
			p.Nodes, p.Leader = nil, nodes[i%len(nodes)].ID
			for _, n := range nodes {
				p.Nodes = append(p.Nodes, n.ID)
			}
		}
	})
}

func (c *cluster) start(nodes ...*testNode) {
	for _, n := range nodes {
		n.set = New(Options{
			Dir: n.dir, Self: n.ID, Log: slog.New(slog.NewTextHandler(c.Output(), nil)).With("self", n.Number),
			Store:  store.Options{Limit: c.limit},
			Failed: func(err error) { c.Error(err) },
			Found: func(partition uint8, founders []uint64) {
				c.change(func(plan *Plan) {
					if p := &plan.Partitions[partition]; p.Founders == nil {
						p.Founders = founders
					}
				})
			},
		})
		n.set.Start(n.mesh, n)
		c.change(func(*Plan) { c.sets = append(c.sets, n.set) })
	}
}

func (c *cluster) stop(nodes ...*testNode) {
	for _, n := range nodes {
		if n.set != nil {
			if err := n.set.Close(); err != nil {
				c.Error(err)
			}
			n.set = nil
		}
	}
}

func (n *testNode) Lead(partition uint8, term uint64, s *store.Store) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.terms[partition], n.stores[partition] = term, s
}

func (n *testNode) Unlead(partition uint8) { n.Lead(partition, 0, nil) }
func (*testNode) LeaderChanged(uint8)      {}

func (n *testNode) Applied(_ uint8, results []store.Result) {
	if room := n.applied.Load(); room != nil {
		for range results {
			<-*room
		}
	}
}

func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			c.Fatalf("still waiting for %s", what)
		}
	}
}

// atLeader calls use on each node that leads, until that returns true.
func (c *cluster) atLeader(what string, partition uint8, use func(n *testNode, term uint64, s *store.Store) bool) {
	c.Helper()
	c.await(what, func() bool {
		return slices.ContainsFunc(c.nodes, func(n *testNode) bool {
			n.mu.Lock()
			defer n.mu.Unlock()
			return n.terms[partition] != 0 && use(n, n.terms[partition], n.stores[partition])
		})
	})
}

func (c *cluster) put(partition uint8, key string, value []byte) {
	c.Helper()
	var p store.Proposal
	p.Put([]byte(key), nil, value)
	var proposedIn uint64
	c.atLeader("the write of "+key, partition, func(n *testNode, term uint64, s *store.Store) bool {
		if term > proposedIn && n.set.Propose(partition, term, store.AppendEntry(nil, store.Header{}, &p)) {
			proposedIn = term
		}
		return len(s.ObjectKeys(key)) > 0
	})
}

func (c *cluster) expect(partition uint8, key string, want []byte) {
	c.Helper()
	c.atLeader("a leader", partition, func(n *testNode, _ uint64, s *store.Store) bool {
		if got, _, err := s.Object([]byte(key)); err != nil || !bytes.Equal(got, want) {
			c.Errorf("node %d has %d bytes for %q in partition %d, want %d; error %v", n.Number, len(got), key, partition, len(want), err)
		}
		return true
	})
}

// settle waits until the preferred nodes lead, and the wanted ones vote.
func (c *cluster) settle(nodes ...*testNode) {
	c.Helper()
	c.place(nodes...)
	for partition := range testPartitions {
		c.await(fmt.Sprint("partition ", partition, " to settle"), func() bool {
			status := nodes[partition%len(nodes)].set.Status()[partition]
			return status.Settled && slices.EqualFunc(status.Members, nodes, func(m Member, n *testNode) bool {
				return m.Node == n.ID && m.Replica == n.set.Status()[partition].Replica
			})
		})
	}
}

func (n *testNode) folders() (names []string) {
	entries, _ := os.ReadDir(n.dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
