package partition

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

func TestSetMovesItsPartitions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4)
	a, b, d, e := c.nodes[0], c.nodes[1], c.nodes[2], c.nodes[3]
	c.start(c.nodes...)
	c.settle(a, b, d)
	c.await("a node without replicas to know the leaders", func() bool { return e.set.Leader(0) == a.ID && e.set.Leader(1) == b.ID })
	if e.set.Propose(0, a.set.Status()[0].Term, nil) || a.set.Propose(0, 1, nil) {
		t.Error("a proposal was taken without leading in its term")
	}
	large := bytes.Repeat([]byte("0123456789"), postMost/8)
	c.put(0, "large", large)
	c.put(1, "small", []byte("one"))

	c.settle(e)
	c.expect(0, "large", large)
	c.expect(1, "small", []byte("one"))
	c.await("the old replicas to go", func() bool { return len(slices.Concat(a.folders(), b.folders(), d.folders())) == 0 })
	if stats := e.set.StoreStats(); stats.Objects != 2 || e.set.Full() {
		t.Errorf("the new node has %+v", stats)
	}
}

func spoil(t *testing.T, folder string) {
	if err := os.Truncate(filepath.Join(folder, "checkpoint"), 70); err != nil {
		t.Fatal(err)
	}
}

func TestSetRebuildsADamagedReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	n := c.nodes[0]
	c.start(c.nodes...)
	c.settle(c.nodes...)
	c.put(0, "before", []byte("one"))
	old := n.set.Status()
	c.stop(n)
	c.put(0, "meanwhile", []byte("two"))
	spoil(t, Folder(n.dir, 0))
	c.start(n)
	c.settle(c.nodes...)
	c.expect(0, "before", []byte("one"))
	c.expect(0, "meanwhile", []byte("two"))
	if now := n.set.Status(); now[0].Replica == old[0].Replica || now[1].Replica != old[1].Replica {
		t.Errorf("the replicas were %+v and are %+v", old, now)
	}
	c.await("the damaged folder to go", func() bool { return slices.Equal(n.folders(), []string{"partition-0", "partition-1"}) })
}

func TestLimitIsDividedAnewWhenANodesShareChanges(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.limit = 32 << 20
	a, b := c.nodes[0], c.nodes[1]
	placeSecond := func(n *testNode) {
		c.change(func(plan *Plan) { plan.Partitions[1].Nodes, plan.Partitions[1].Leader = []uint64{n.ID}, n.ID })
	}
	c.place(a)
	placeSecond(b)
	c.start(a, b)
	c.await("both foundings", func() bool { return a.set.Status()[0].Settled && b.set.Status()[1].Settled })
	value := make([]byte, 1<<20)
	for i := range 13 {
		c.put(0, fmt.Sprint(i), value)
	}
	roomy := func() bool { return !a.set.Full() && a.set.Status()[0].Settled }
	c.await("the whole limit to be enough", roomy)
	placeSecond(a)
	c.await("the move", func() bool { return a.set.Status()[1].Role == Leader && a.set.Status()[1].Settled })
	c.await("half of the limit to be too little", a.set.Full)
	placeSecond(b)
	c.await("the whole limit to be back", roomy)
	c.expect(0, "12", value)
}

func TestRecoverFromAnotherNodesCopy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4)
	survivor, heir := c.nodes[0], c.nodes[3]
	c.start(c.nodes[:3]...)
	c.settle(c.nodes[:3]...)
	c.put(0, "kept", []byte("one"))
	c.await("the survivor to have it", func() bool { return survivor.set.StoreStats().Objects == 1 })
	c.stop(c.nodes...)

	survivors, err := Survivors(survivor.dir)
	if err != nil || len(survivors) != testPartitions || survivors[0].Err != nil || survivors[0].Index <= 3 {
		t.Fatalf("survivors: %+v, %v", survivors, err)
	}
	if _, err := Recover(heir.dir, 0, heir.Number); err == nil || len(heir.folders()) > 0 {
		t.Errorf("recovering nothing gave %v and %q", err, heir.folders())
	}
	for partition := range uint8(testPartitions) {
		if err := os.CopyFS(Folder(heir.dir, partition), os.DirFS(Folder(survivor.dir, partition))); err != nil {
			t.Fatal(err)
		}
		if _, err := Recover(heir.dir, partition, heir.Number); err != nil {
			t.Fatal(err)
		}
	}
	c.place(survivor, heir)
	c.start(survivor, heir)
	c.settle(survivor, heir)
	c.put(0, "later", []byte("two"))
	c.expect(0, "kept", []byte("one"))
}

func TestSurvivorsNamesACopyThatIsSetAside(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	n := c.nodes[0]
	c.start(n)
	c.settle(n)
	c.stop(n)
	spoil(t, Folder(n.dir, 1))
	c.start(n)
	c.await("the damage to be found", func() bool { return n.set.Status()[1].SetAside })
	c.put(0, "unharmed", nil)
	c.stop(n)
	survivors, err := Survivors(n.dir)
	if err != nil || len(survivors) != 2 || !strings.Contains(fmt.Sprint(survivors[1].Err), "partition-1.damaged-") {
		t.Errorf("survivors: %+v, %v", survivors, err)
	}
}

func TestTidyUndoesAnInterruptedRecovery(t *testing.T) {
	t.Parallel()
	for _, left := range [][]string{{"", incoming}, {outgoing, incoming}, {"", outgoing}} {
		f := &osFolders{root: t.TempDir()}
		for i, ending := range left {
			if err := os.MkdirAll(filepath.Join(f.path("p"+ending), fmt.Sprint(i)), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		err := tidy(f, "p")
		f.emptying.Wait()
		if found, _ := filepath.Glob(f.path("*/*")); err != nil || !slices.Equal(found, []string{f.path("p/0")}) {
			t.Errorf("%q became %q, %v", left, found, err)
		}
	}
}

func TestProposalsAreBounded(t *testing.T) {
	t.Parallel()
	var p proposals
	p.begin(2)
	if p.unapplied = unappliedMost - 1; !p.add(2, []byte("over")) || p.add(2, []byte("more")) {
		t.Error("one entry should pass the limit, and no more")
	}
	if p.drain(p.applied); !p.add(2, []byte("more")) {
		t.Error("applying should make room")
	}
}

func TestBrokenStreamIsNotAnEnd(t *testing.T) {
	t.Parallel()
	for _, whole := range []bool{true, false} {
		a, b := net.Pipe()
		go func() {
			defer a.Close()
			if _, err := (chunkWriter{a}).Write([]byte("some")); err == nil && whole {
				_ = chunkWriter{a}.chunk(nil)
			}
		}()
		var got bytes.Buffer
		if _, err := got.ReadFrom(&chunkReader{conn: b}); (err == nil) != whole || got.String() != "some" {
			t.Errorf("whole %v: read %q, %v", whole, got.String(), err)
		}
		_ = b.Close()
	}
}

// BenchmarkPropose keeps a window of 16 KiB entries on their way to three synced replicas.
func BenchmarkPropose(b *testing.B) {
	for _, window := range []int64{1, 32} {
		b.Run(fmt.Sprint("window=", window), func(b *testing.B) {
			c := newCluster(b, 3)
			c.start(c.nodes...)
			c.settle(c.nodes...)
			var p store.Proposal
			p.Put([]byte("key"), nil, make([]byte, 16<<10))
			entry, leader := store.AppendEntry(nil, store.Header{}, &p), c.nodes[0]
			term, syncs := leader.set.Status()[0].Term, leader.set.StoreStats().Syncs
			room := make(chan struct{}, window)
			leader.applied.Store(&room)
			b.SetBytes(int64(len(entry)))
			b.ReportAllocs()
			for b.Loop() {
				if room <- (struct{}{}); !leader.set.Propose(0, term, entry) {
					b.Fatal("the leader has changed")
				}
			}
			b.ReportMetric(float64(leader.set.StoreStats().Syncs-syncs)/float64(b.N), "syncs/op")
		})
	}
}
