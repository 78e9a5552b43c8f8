package shard

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience   = time.Minute
	partitions = 3
	plenty     = 1 << 30
)

// A cluster is nodes with real links, Raft groups and stores. The test plays
// the metadata group, and its goroutine is every loop.
type cluster struct {
	t      testing.TB
	nodes  []*node
	loops  []*loop
	woken  chan struct{}
	leases atomic.Pointer[meta.Leases]
	epochs uint64

	mu      sync.Mutex
	plan    partition.Plan
	random  *rand.Rand
	loses   func(from, to uint64) bool // this package's posts
	lost    int
	cramped bool // some posts and proposals find no room
}

type node struct {
	*Store
	*partition.Set
	*link.Mesh
	c     *cluster
	id    uint64
	lease atomic.Uint64
	full  atomic.Bool
}

func (n *node) Full() bool { return n.full.Load() }

func (c *cluster) lacksRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cramped && c.random.IntN(20) == 0
}

func (n *node) Propose(partition uint8, term uint64, entry []byte) bool {
	return !n.c.lacksRoom() && n.Set.Propose(partition, term, entry)
}

func (n *node) Post(to uint64, service uint8, payload []byte) bool {
	c := n.c
	if c.lacksRoom() {
		return false
	}
	c.mu.Lock()
	lost := c.loses != nil && c.loses(n.id, to)
	c.lost += int(flag(lost))
	c.mu.Unlock()
	return lost || n.Mesh.Post(to, service, payload)
}

func (n *node) Close() {
	if err := n.Set.Close(); err != nil {
		n.c.t.Error(err)
	}
	n.Store.Close()
	n.Mesh.Close()
}

// newCluster has node p%size lead partition p.
func newCluster(t testing.TB, size int) *cluster {
	c := &cluster{t: t, woken: make(chan struct{}, 1), random: rand.New(rand.NewPCG(1, 2))}
	c.leases.Store(&meta.Leases{})
	var ids []uint64
	for id := uint64(1); id <= uint64(size); id++ {
		n := &node{c: c, id: id}
		var err error
		n.Mesh, err = link.Listen(link.Options{
			Self: link.Node{ID: id, Name: fmt.Sprint(id), Born: 1}, Bind: "127.0.0.1:0", Cluster: "test", Secret: []byte("secret"),
			Up: func(*link.Session) {}, Down: func(*link.Session) {},
		})
		if err != nil {
			t.Fatal(err)
		}
		n.Set = partition.New(partition.Options{Dir: t.TempDir(), Self: id, Found: c.found, Failed: func(err error) { t.Error(err) }})
		n.Store = New(Options{Self: id, Partitions: partitions, Replicas: n, Epoch: n.lease.Load, Leases: c.leases.Load, Memory: 1 << 20})
		n.Store.Start(n)
		n.Set.Start(n.Mesh, n.Store)
		c.nodes, ids = append(c.nodes, n), append(ids, id)
		c.plan.Nodes = append(c.plan.Nodes, partition.Node{ID: id, Number: uint32(id)})
		c.grant(n)
	}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range c.nodes {
			closing.Go(n.Close)
		}
		closing.Wait()
	})
	for _, n := range c.nodes {
		for _, other := range c.nodes {
			n.Add(link.Node{ID: other.id, Name: fmt.Sprint(other.id), Born: 1, Addr: other.Addr().String()})
		}
	}
	for p := range partitions {
		c.plan.Partitions = append(c.plan.Partitions, partition.Placement{Nodes: ids, Leader: ids[p%size]})
	}
	c.replan(0, func(*partition.Placement) {})
	for p := range uint8(partitions) {
		c.awaitLeader(p, c.nodes[int(p)%size])
	}
	return c
}

func (c *cluster) replan(p uint8, change func(*partition.Placement)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan.Partitions = slices.Clone(c.plan.Partitions)
	change(&c.plan.Partitions[p])
	plan := c.plan
	for _, n := range c.nodes {
		n.SetPlan(&plan)
	}
}

func (c *cluster) found(p uint8, founders []uint64) {
	founders = slices.Clone(founders)
	go c.replan(p, func(placement *partition.Placement) {
		if placement.Founders == nil {
			placement.Founders = founders
		}
	})
}

func (c *cluster) prefer(p uint8, n *node) {
	c.replan(p, func(placement *partition.Placement) { placement.Leader = n.id })
}

func (c *cluster) awaitLeader(p uint8, n *node) {
	c.t.Helper()
	c.until("a change of leader", func() bool { return slices.Contains(n.Led(), p) })
}

func (c *cluster) setLease(n *node, lease meta.Lease) {
	leases := maps.Clone(*c.leases.Load())
	leases[n.id] = lease
	c.leases.Store(&leases)
}

func (c *cluster) grant(n *node) {
	c.epochs++
	c.setLease(n, meta.Lease{Epoch: c.epochs, Leased: true})
	n.lease.Store(c.epochs)
}

func (c *cluster) lose(loses func(from, to uint64) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loses = loses
}

// disturb loses one post in so many, and refuses some posts and proposals.
func (c *cluster) disturb(oneIn int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loses, c.cramped = func(_, _ uint64) bool { return c.random.IntN(oneIn) == 0 }, true
}

func (c *cluster) cutOff(n *node) {
	c.lose(func(from, to uint64) bool { return from == n.id || to == n.id })
}

// awaitLoss returns once another post has been lost.
func (c *cluster) awaitLoss() {
	c.t.Helper()
	count := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.lost
	}
	before := count()
	c.until("a lost post", func() bool { return count() > before })
}

// until turns the loops.
func (c *cluster) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		for _, l := range c.loops {
			l.Poll(l)
			if l.serve != nil {
				l.serve()
			}
			l.Submit()
		}
		if done() {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
		select {
		case <-c.woken:
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (c *cluster) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) backlog(queue uint64) int64 {
	c.t.Helper()
	stats, err := c.nodes[0].QueueStats(c.context())
	if err != nil {
		c.t.Fatal(err)
	}
	return stats[queue].Backlog
}

type message struct {
	id   uint64
	text string
}

type scanResult struct {
	messages    []message
	last        uint64
	ended, more bool
}

// A loop records what its journal tells it.
type loop struct {
	*Journal
	c     *cluster
	serve func() // between Poll and Submit

	reached  uint64
	messages map[uint64][]message
	caughtUp map[uint64]bool
	rewinds  map[uint64]int // unanswered
	expired  map[uint64]int64
	deleted  map[uint64]int64
	lapsed   map[uint64]bool
	results  map[uint64]*scanResult
	recalled []string
	refused  []uint64
	moves    int
}

func (n *node) newLoop() *loop {
	l := &loop{
		c: n.c, messages: map[uint64][]message{}, caughtUp: map[uint64]bool{}, rewinds: map[uint64]int{},
		expired: map[uint64]int64{}, deleted: map[uint64]int64{}, lapsed: map[uint64]bool{}, results: map[uint64]*scanResult{},
	}
	l.Journal = n.NewJournal(func() {
		select {
		case n.c.woken <- struct{}{}:
		default:
		}
	}).(*Journal)
	n.c.loops = append(n.c.loops, l)
	return l
}

const headSize = 5

func headFor(partition int) []byte { return []byte{0, byte(partition), 0, 0, 0} }

func textOf(data []byte) string {
	if data == nil {
		return "none"
	}
	return string(data[headSize:])
}

func texts(messages []message) (all []string) {
	for _, m := range messages {
		all = append(all, m.text)
	}
	return all
}

func (l *loop) publish(partition int, text string, queues ...uint64) {
	l.Append(queues, 0, 0, headFor(partition), []byte(text))
}

// fill commits count messages in each partition.
func (l *loop) fill(queue uint64, count int) {
	l.c.t.Helper()
	for i := range count * partitions {
		l.publish(i%partitions, fmt.Sprint(i), queue)
	}
	l.sync()
}

func (l *loop) sync() {
	l.c.t.Helper()
	ticket := l.Ticket()
	l.c.until("a commit", func() bool { return l.reached >= ticket })
}

func (l *loop) rewind(queue uint64) {
	l.rewinds[queue]++
	l.messages[queue], l.caughtUp[queue] = nil, false
	l.Rewind(queue)
}

func (l *loop) draw(queue uint64, scope engine.Scope, tenure uint64) {
	l.Draw(queue, scope, tenure)
	l.rewind(queue)
}

// readAll returns what a feed has given once it has caught up.
func (l *loop) readAll(queue uint64) []message {
	l.c.t.Helper()
	l.Request(queue, plenty, plenty)
	l.sync()
	l.c.until("the feed to catch up", func() bool { return l.caughtUp[queue] })
	return l.messages[queue]
}

func (l *loop) scan(queue, after uint64, messages int) *scanResult {
	l.c.t.Helper()
	token, result := uint64(len(l.results)+1), new(scanResult)
	l.results[token] = result
	l.Scan(token, queue, after, 0, 0xff, false, messages, plenty)
	l.c.until("a scan", func() bool { return result.ended })
	return result
}

func (l *loop) checkRewound(queue uint64) {
	if l.rewinds[queue] != 0 {
		l.c.t.Errorf("an event for queue %d, which has %d rewinds to come", queue, l.rewinds[queue])
	}
}

func (l *loop) Message(queues []uint64, id uint64, data []byte) {
	for _, queue := range queues {
		l.checkRewound(queue)
		l.messages[queue] = append(l.messages[queue], message{id, textOf(data)})
	}
}

func (l *loop) Behind(queue uint64, behind bool) {
	l.checkRewound(queue)
	l.caughtUp[queue] = !behind
}

func (l *loop) Scanned(token, id uint64, data []byte) {
	l.results[token].messages = append(l.results[token].messages, message{id, textOf(data)})
}

func (l *loop) ScanEnded(token, last uint64, more bool) {
	r := l.results[token]
	r.last, r.ended, r.more = last, true, more
}

func (l *loop) Recalled(_ uint64, slot uint32, data []byte) {
	l.recalled = append(l.recalled, fmt.Sprint(slot, ":", textOf(data)))
}

func (l *loop) Committed(ticket uint64)             { l.reached = ticket }
func (l *loop) Rewound(queue uint64)                { l.rewinds[queue]-- }
func (l *loop) Expired(queue uint64, count int64)   { l.expired[queue] += count }
func (l *loop) Lapsed(queue uint64)                 { l.lapsed[queue] = true }
func (l *loop) Deleted(queue uint64, backlog int64) { l.deleted[queue] = backlog }
func (l *loop) Moved()                              { l.moves++ }
func (l *loop) Refused(owner uint64)                { l.refused = append(l.refused, owner) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectAll[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
