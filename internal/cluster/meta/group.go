// Package meta is the metadata group: the Raft group in which all nodes agree on
// leases, client IDs, wills and retained messages.
//
// One goroutine owns a Group's state, and its exported methods, which any
// goroutine may call, leave work for that one.
package meta

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/cluster/consensus"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/internal/store/disk"
)

// Options say which node this is.
type Options struct {
	Dir  string
	Self link.Node // Born must rise from run to run
	// Expect is how many nodes found the cluster and vote in it. With 0 this one only joins.
	Expect int
	Log    *slog.Logger
}

// Hooks are called on the group's goroutine, and must not wait for it.
type Hooks struct {
	// Founded tells of the cluster that this node has founded or joined.
	Founded func(cluster uint64)
	// MayFound, if set, is false while there may be a cluster that SetMembers has not shown.
	MayFound  func() bool
	LeaseLost func()
	// PublishWill publishes a Request.Will, and then calls done from any goroutine.
	PublishWill func(clientID string, will []byte, done func())
	// Settle, Kept and Charge are the engine's SettleRetained, WakeLoops and ChargeState.
	Settle func(topic string, value engine.Retained, replaces uint64)
	Kept   func()
	Charge func(bytes int)
}

// A Member is another node that membership takes to be alive.
type Member struct {
	ID      uint64
	Name    string
	Expect  int
	Cluster uint64 // the founded one that it belongs to, or 0
}

// A network may lose, repeat and reorder messages.
type network interface {
	// background runs work apart from the group's goroutine.
	background(work func())
	post(to uint64, message []byte) bool
	// stream is for a message of any size. It calls done on any goroutine.
	stream(to uint64, encode func() ([]byte, error), done func(arrived bool))
}

// A Group is one node's part in the metadata group.
type Group struct {
	self   link.Node
	expect int
	dir    disk.Dir
	log    *slog.Logger
	quiet  *quietlog.Logger
	now    func() time.Duration // monotonic, and above 0
	runner

	clock    clock
	outbox   outbox
	serials  atomic.Uint64
	founded  atomic.Uint64
	leaseEnd atomic.Int64
	epoch    atomic.Uint64
	leases   atomic.Pointer[Leases]
	status   atomic.Pointer[Status]
	tasksMu  sync.Mutex
	tasks    []func()

	// The rest belongs to the group's goroutine.
	hooks   Hooks
	steward Steward // or nil
	network network
	replica *consensus.Replica
	state   state
	charged int
	members []Member // nil until membership has spoken
	charter charter
	attempt attempt

	claims     claims
	commands   codec.Encoder // for the next batch
	batch      batch
	batchBytes int
	hurry      int // batches to send even if they are empty
	leaving    bool

	granted     uint64 // the latest epoch that it has taken up
	leased      bool
	leasedSince time.Duration
	renewedAt   map[uint64]time.Duration
	duties      duties
	ticks       int
}

func newGroup(options Options, dir disk.Dir, now func() time.Duration) (_ *Group, err error) {
	g := &Group{
		self: options.Self, expect: options.Expect, dir: dir, now: now, log: options.Log, quiet: quietlog.New(options.Log),
		runner:     newRunner(),
		clock:      clock{node: options.Self.ID},
		outbox:     outbox{values: map[string]engine.Retained{}, doubtful: map[string]doubt{}},
		claims:     claims{byID: map[clientID][]*Claim{}, unsent: map[*Claim]bool{}, doubtful: map[*Claim]bool{}},
		renewedAt:  map[uint64]time.Duration{},
		batchBytes: batchBytesMin,
	}
	g.state = newState(g)
	g.status.Store(new(Status))
	g.leases.Store(new(Leases))
	if g.charter, err = readCharter(dir); errors.Is(err, fs.ErrNotExist) {
		return g, nil
	} else if g.charter.founded() {
		g.founded.Store(g.charter.Cluster)
	}
	return g, cmp.Or(err, g.charter.bar())
}

// recover reads the log. growth is consensus.Options.Growth.
func (g *Group) recover(n network, hooks Hooks, growth int64) (err error) {
	g.network, g.hooks = n, hooks
	g.replica, err = consensus.Open(consensus.Options{
		ID: g.self.ID, Dir: g.dir, Machine: &g.state, Fresh: !g.charter.founded(), Growth: growth, Log: g.log,
		Send:         func(to uint64, message []byte) bool { return g.post(to, kindRaft, g.charter.Cluster, message) },
		SendSnapshot: g.sendSnapshot, Background: n.background,
	})
	if err != nil {
		return err
	}
	if g.state.nodes[g.self.ID].born >= g.self.Born {
		return errors.Join(errors.New("the Raft log is from a later run than the node's identity"), g.replica.Close())
	}
	return nil
}

func (g *Group) sendSnapshot(to uint64, encode func() ([]byte, error)) {
	g.network.stream(to, func() ([]byte, error) {
		message, err := encode()
		return envelope(kindRaft, g.Founded(), message), err
	}, func(arrived bool) {
		if !arrived {
			g.quiet.Warn("could not send the cluster's metadata to a node, and will try again", "node", fmt.Sprintf("%016x", to))
		}
		g.do(func() { g.replica.SnapshotSent(to, arrived) })
	})
}

// Founded returns the ID of the cluster that this node belongs to, or 0.
func (g *Group) Founded() uint64 { return g.founded.Load() }

// SetMembers takes all the live nodes. No cluster is founded before the first call.
func (g *Group) SetMembers(members []Member) {
	others := slices.DeleteFunc(append([]Member{}, members...), func(m Member) bool { return m.ID == g.self.ID })
	g.do(func() { g.members = others })
}

func (g *Group) do(task func()) {
	g.tasksMu.Lock()
	g.tasks = append(g.tasks, task)
	g.tasksMu.Unlock()
	g.wake()
}

// tick is due every consensus.TickInterval, and is followed by a turn.
func (g *Group) tick() error {
	now := g.now()
	if g.ticks++; !g.charter.founded() {
		return g.found()
	}
	g.replica.Tick()
	if g.lead(now) && g.leased {
		g.publishWills()
	} else {
		g.duties.willsOut = nil
	}
	if g.ticks%10 == 0 {
		g.settleDoubts(now)
	}
	g.dismissRetired()
	g.publishStatus()
	return nil
}

// turn does what calls and messages have left to do, with at most one new batch.
func (g *Group) turn() error {
	g.tasksMu.Lock()
	tasks := g.tasks
	g.tasks = nil
	g.tasksMu.Unlock()
	for _, task := range tasks {
		task()
	}
	g.propose(g.now())
	if err := g.replica.Flush(); err != nil {
		return err
	}
	if err := g.finishBatch(); err != nil {
		return err
	}
	g.reviewClaims()
	if g.batchDue(g.now()) {
		g.wake()
	}
	g.noteLease(g.now())
	if g.state.bytes != g.charged {
		g.hooks.Charge(g.state.bytes - g.charged)
		g.charged = g.state.bytes
	}
	return nil
}
