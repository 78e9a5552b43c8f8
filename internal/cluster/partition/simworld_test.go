package partition

import (
	"bytes"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store"
	"github.com/rotamq/rota/internal/store/disk"
	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// This file is the simulation's machines: a clock, a network, and nodes that run
// a real replica of one partition on a real store. One seed decides all of it.

const ms = time.Millisecond

type event struct {
	at    time.Duration
	order int
	run   func()
}

type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// A violation ends a simulation, as a panic.
type violation struct{ error }

type sim struct {
	random *rand.Rand
	now    time.Duration
	agenda agenda
	events int

	nodes   []*simNode // all that ever were, by number from 1
	plan    *Plan
	cuts    map[[2]uint64]bool                        // from, to
	chaos   float64                                   // the chance that a message is lost, and that it is late or repeated
	drop    func(to *simNode, m *raftpb.Message) bool // if set, it sees each Raft message
	options store.Options
	counts  map[string]int
	clients
}

func newSim(seed uint64, nodes, replicas int) *sim {
	s := &sim{random: rand.New(rand.NewPCG(seed, 8)), cuts: map[[2]uint64]bool{}, counts: map[string]int{}}
	s.options = store.Options{
		Manual: true, SegmentBytes: 64 << 10, KeepBytes: 128 << 10, Memory: 4 << 20,
		Now: func() time.Time { return time.Unix(1_800_000_000, 0).Add(s.now) },
	}
	s.plan = &Plan{Partitions: make([]Placement, 1)}
	for range nodes {
		s.addNode()
	}
	s.place(s.nodes[:replicas]...)
	for _, n := range s.nodes {
		n.start()
	}
	return s
}

func (s *sim) failf(format string, args ...any) {
	panic(violation{fmt.Errorf("at %v: "+format, append([]any{s.now}, args...)...)})
}

var tracing = os.Getenv("ROTA_SIM_TRACE") != ""

func (s *sim) note(what string, details ...any) {
	if s.counts[what]++; tracing {
		fmt.Println(s.now, what, details)
	}
}

func (s *sim) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)+1))
}

func (s *sim) chance(p float64) bool { return s.random.Float64() < p }

func (s *sim) after(delay time.Duration, run func()) {
	s.events++
	heap.Push(&s.agenda, event{s.now + delay, s.events, run})
}

// runUntil reports whether done came true in time.
func (s *sim) runUntil(most time.Duration, done func() bool) bool {
	end := s.now + most
	for !done() {
		if len(s.agenda) == 0 || s.agenda[0].at > end {
			s.now = end
			return false
		}
		e := heap.Pop(&s.agenda).(event)
		s.now = e.at
		e.run()
	}
	return true
}

func (s *sim) run(d time.Duration) { s.runUntil(d, func() bool { return false }) }

func (s *sim) await(most time.Duration, what string, done func() bool) {
	if !s.runUntil(most, done) {
		var states []string
		for _, n := range s.live() {
			states = append(states, fmt.Sprintf("\n%d: %+v", n.ID, n.status()))
		}
		s.failf("after %v, still waiting for %s; plan %+v%v", most, what, *s.plan, states)
	}
}

// transmit delivers a message any number of times, in no order.
func (s *sim) transmit(deliver func()) {
	if s.chance(s.chaos) {
		return
	}
	if s.chance(s.chaos) {
		s.after(s.between(ms, 1500*ms), deliver)
	}
	if s.chance(s.chaos) {
		s.after(s.between(ms, 80*ms), deliver)
	} else {
		s.after(s.between(ms/2, ms/2+time.Duration(s.chaos*float64(20*ms))), deliver)
	}
}

// changePlan gives each node a new plan, in its own time.
func (s *sim) changePlan(change func(*Plan, *Placement)) {
	plan := &Plan{slices.Clone(s.plan.Nodes), slices.Clone(s.plan.Retired), slices.Clone(s.plan.Partitions)}
	change(plan, &plan.Partitions[0])
	s.plan = plan
	for _, n := range s.nodes {
		n.after(s.between(ms, 10*ms+time.Duration(s.chaos*float64(10*time.Second))), func() {
			if n.replica.plan != s.plan {
				n.replica.setPlan(s.plan)
			}
		})
	}
}

// place wants replicas on these nodes, and the first as the leader.
func (s *sim) place(nodes ...*simNode) {
	s.changePlan(func(_ *Plan, p *Placement) {
		p.Nodes, p.Leader = nil, nodes[0].ID
		for _, n := range nodes {
			p.Nodes = append(p.Nodes, n.ID)
		}
	})
}

func (s *sim) addNode() *simNode {
	number := len(s.nodes) + 1
	n := &simNode{sim: s, Node: Node{uint64(number), uint32(number)}, disks: map[string]*simdisk.Disk{}}
	s.nodes = append(s.nodes, n)
	s.changePlan(func(plan *Plan, _ *Placement) { plan.Nodes = append(plan.Nodes, n.Node) })
	return n
}

// retire takes a node away for good.
func (s *sim) retire(n *simNode) {
	n.crash()
	n.retired = true
	s.changePlan(func(plan *Plan, p *Placement) {
		plan.Nodes = slices.DeleteFunc(plan.Nodes, func(other Node) bool { return other == n.Node })
		plan.Retired = append(plan.Retired, n.Number)
		p.Nodes = slices.DeleteFunc(slices.Clone(p.Nodes), func(id uint64) bool { return id == n.ID })
	})
}

func (s *sim) live() []*simNode {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.retired })
}

func (s *sim) wanted() (nodes []*simNode) {
	for _, id := range s.plan.Partitions[0].Nodes {
		nodes = append(nodes, s.nodes[id-1])
	}
	return nodes
}

// leader returns the node that leads in the highest term, or nil.
func (s *sim) leader() (leader *simNode) {
	for _, n := range s.nodes {
		if n.term != 0 && (leader == nil || n.term > leader.term) {
			leader = n
		}
	}
	return leader
}

// whole reports that the wanted nodes, and no others, have replicas, and that all know each other as the voters.
func (s *sim) whole() bool {
	leader := s.leader()
	if leader == nil || !leader.status().Settled {
		return false
	}
	for _, n := range s.live() {
		status := n.status()
		if n.replica == nil || n.replica.plan != s.plan || (status.Role >= Follower) != n.replica.wants(n.ID) ||
			status.Role == Waiting || status.Role == Learner || status.SetAside {
			return false
		}
		if status.Role >= Follower && (status.Term != leader.term || !slices.EqualFunc(status.Members, leader.status().Members, func(a, b Member) bool {
			return a.Replica == b.Replica && a.Voter && a.Node != 0 && s.nodes[a.Node-1].status().Replica == a.Replica
		})) {
			return false
		}
	}
	return true
}

func (s *sim) close() {
	for _, n := range s.nodes {
		n.crash()
	}
}

// A simNode is a replica's world and its observer.
type simNode struct {
	*sim
	Node
	disks   map[string]*simdisk.Disk
	replica *replica // nil while it is down
	retired bool

	ticked      time.Duration
	fuse        int // changes of the disk until it halts, or 0
	halted      bool
	full        bool
	lying       bool          // about syncs
	frozenUntil time.Duration // the whole process
	slowUntil   time.Duration // its work in the background

	term    uint64 // while it leads
	journal *store.Journal
}

func (n *simNode) status() Status {
	if n.replica == nil {
		return Status{}
	}
	return *n.replica.status.Load()
}

// after runs a call of this run of the node, and what follows from it.
func (n *simNode) after(delay time.Duration, call func()) {
	r := n.replica
	if r == nil {
		return
	}
	n.sim.after(delay, func() {
		switch {
		case n.replica != r:
		case n.now < n.frozenUntil:
			n.after(n.frozenUntil-n.now, call)
		default:
			if call(); n.replica == r {
				r.flush()
			}
			if n.halted {
				n.crash()
			}
		}
	})
}

func (n *simNode) start() {
	if n.replica != nil || n.retired {
		return
	}
	log := slog.New(slog.DiscardHandler)
	if tracing {
		log = slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Duration("at", n.now)
			}
			return a
		}})).With("self", n.ID)
	}
	options := &Options{Self: n.ID, Store: n.options, Log: log, Found: n.found, Failed: func(err error) {
		if !n.halted {
			n.failf("node %d stopped: %w", n.ID, err)
		}
	}}
	n.ticked = n.now
	n.replica = newReplica(0, options, n, n, rand.New(rand.NewPCG(n.random.Uint64(), 0)))
	n.after(0, func() { n.replica.setPlan(n.plan) })
	n.after(n.between(ms, tickInterval), n.tick)
	n.after(ms, n.workStore)
}

func (n *simNode) found(_ uint8, founders []uint64) {
	n.transmit(func() {
		if len(n.plan.Partitions[0].Founders) == 0 {
			n.changePlan(func(_ *Plan, p *Placement) { p.Founders = founders })
		}
	})
}

func (n *simNode) tick() {
	n.after(tickInterval, n.tick)
	n.replica.tick(n.now - n.ticked)
	n.ticked = n.now
}

// workStore stands for the store's goroutines.
func (n *simNode) workStore() {
	n.after(n.between(5*ms, 60*ms), n.workStore)
	if s := n.replica.store.Load(); s != nil {
		s.Turn()
		if n.chance(0.8) {
			s.RunReader()
		}
		if n.chance(0.3) {
			s.RunCollector()
		}
		n.serveFeeds()
	}
}

// crash ends the process, and most often cuts the power too.
func (n *simNode) crash() {
	if n.replica == nil {
		return
	}
	n.halted = true
	n.stop()
	if keep := []float64{0, 0, 0.5, 0.9, 1}[n.random.IntN(5)]; keep < 1 {
		for _, name := range slices.Sorted(maps.Keys(n.disks)) {
			n.disks[name].PowerCut(n.random, keep)
		}
	}
}

func (n *simNode) stop() {
	if err := n.replica.stop(); err != nil && !n.halted && !store.IsDamage(err) {
		n.failf("stopping node %d: %w", n.ID, err)
	}
	n.replica, n.halted, n.fuse, n.frozenUntil, n.slowUntil = nil, false, 0, 0, 0
}

func (n *simNode) fault(op, _ string) error {
	if n.fuse > 0 {
		n.fuse--
		n.halted = n.halted || n.fuse == 0
	}
	switch {
	case n.halted:
		return simdisk.ErrHalted
	case n.full && (op == "write" || op == "create"):
		return syscall.ENOSPC
	case n.lying && op == "sync":
		return simdisk.ErrSkip
	}
	return nil
}

func (n *simNode) path(name string) string { return name }

func (n *simNode) has(name string) (bool, error) { return n.disks[name] != nil, nil }

func (n *simNode) open(name string) (disk.Dir, error) {
	if n.disks[name] == nil {
		if err := n.fault("create", name); err != nil {
			return nil, err
		}
		n.disks[name] = simdisk.New(1 << 26)
		n.disks[name].SetFault(n.fault)
	}
	return n.disks[name], nil
}

func (n *simNode) rename(from, to string) error {
	if n.disks[from] == nil || n.disks[to] != nil {
		n.failf("node %d cannot rename %s to %s", n.ID, from, to)
	}
	err := n.fault("rename", from)
	if err == nil {
		n.note("renamed", n.ID, from, to)
		n.disks[to] = n.disks[from]
		delete(n.disks, from)
	}
	return err
}

func (n *simNode) remove(name string) error {
	err := n.fault("remove", name)
	if err == nil {
		delete(n.disks, name)
	}
	return err
}

func (n *simNode) wake() { n.after(0, func() {}) }

func (n *simNode) reaches(to uint64) bool {
	return !n.halted && to != 0 && !n.cuts[[2]uint64{n.ID, to}] && n.nodes[to-1].replica != nil
}

func (n *simNode) post(node uint64, message []byte) bool {
	to := n.nodes[node-1]
	n.counts["posts"]++
	if m := new(raftpb.Message); n.drop != nil && message[1] == kindRaft && proto.Unmarshal(message[2:], m) == nil && n.drop(to, m) {
		return true
	}
	if !n.reaches(node) {
		return n.chance(0.5)
	}
	post := bytes.Clone(message)
	n.transmit(func() { to.after(0, func() { to.replica.receive(n.ID, post) }) })
	return true
}

func (n *simNode) background(work, then func()) {
	n.after(max(n.slowUntil-n.now, 0)+n.between(ms/5, 4*ms), func() {
		work()
		n.after(n.between(0, ms), then)
	})
}

var errBroken = errors.New("the stream broke")

func (n *simNode) stream(_ context.Context, node uint64, offer note, write func(io.Writer) error, done func(error)) {
	n.after(n.between(ms, 20*ms), func() {
		var sent bytes.Buffer
		if err := write(&sent); err != nil || !n.reaches(node) {
			done(errors.Join(err, errBroken))
			return
		}
		if n.chance(3 * n.chaos) {
			sent.Truncate(n.random.IntN(sent.Len()))
		}
		sender, answered := n.replica, false
		answer := func(err error) {
			if !answered && n.replica == sender {
				answered = true
				n.after(ms, func() { done(err) })
			}
		}
		n.after(3*time.Second, func() { answer(errBroken) })
		to := n.nodes[node-1]
		if offer.kind == kindBulk {
			to.after(n.between(ms, 300*ms), func() {
				to.replica.receive(n.ID, sent.Bytes())
				answer(nil)
			})
			return
		}
		to.after(n.between(ms, 20*ms+time.Duration(n.chaos*float64(20*time.Second))), func() {
			to.replica.receiveSnapshot(n.ID, offer, io.NopCloser(&sent), func(taken bool) {
				if taken {
					n.note("snapshots", node, offer.index)
				}
				if taken && to.reaches(n.ID) {
					answer(nil)
				} else {
					answer(errRefused)
				}
			})
		})
	})
}
