package partition

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/store"
)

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
