package partition

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/store"
)

// tickInterval is the unit of all other times.
const tickInterval = 100 * time.Millisecond

// Times, in ticks.
const (
	heartbeatTicks = 2
	// A follower that has not heard its leader for forgetTicks helps to elect
	// another, and after electionTicks, or up to half as much again, asks to be that.
	forgetTicks   = 8
	electionTicks = 10
	// A replica that has not run for starvedTicks takes the machine to be overloaded,
	// and for patientTicks gives its leader twice the time.
	starvedTicks = 3
	patientTicks = 100
	// What may be lost is said again after repeatTicks, and believed for believeTicks.
	repeatTicks  = 5
	believeTicks = 15
	// A replica whose disk has not answered for stallTicks makes way for the others.
	stallTicks = 50
	// A leader leads for tenureTicks before it makes way for the preferred one,
	// and waits for retryTicks if that fails.
	tenureTicks = 10
	retryTicks  = 100
	// foundingTicks is how long a founding waits for all wanted nodes. Then most will do.
	foundingTicks = 30
)

// A world is all that a replica has of goroutines, the network and the node's disk.
type world interface {
	folders
	// post copies the message. It may be lost, and post says so if it knows.
	post(node uint64, message []byte) bool
	// background runs work apart, and afterwards then among the replica's calls.
	background(work, then func())
	// stream sends a note, and what write writes. Then it calls done among the replica's calls.
	stream(ctx context.Context, node uint64, head note, write func(io.Writer) error, done func(error))
	// wake asks for a flush. It is for any goroutine.
	wake()
}

// A replica is one node's part in one partition, whether it keeps a copy or not.
// It has no goroutine, clock or network. Its methods belong to one goroutine,
// which calls flush after any others.
type replica struct {
	// Fixed.
	partition uint8
	options   *Options
	observer  Observer
	world     world
	random    *rand.Rand
	log       *slog.Logger

	// Shared.
	proposals proposals
	leader    atomic.Uint64 // the node that last announced itself
	store     atomic.Pointer[store.Store]
	status    atomic.Pointer[Status]

	plan      *Plan // nil at first
	placement Placement
	now       int64 // ticks since the first plan, from 1
	// A replica has a group or an installation if it keeps a copy, and never both.
	group        *group
	installation *installation
	announced    announcement
	newcomers    map[uint32]newcomer // by node number
	foundAt      int64               // when to ask for the founding again
	reopenAt     int64               // after a shortage, or 0
	sharers      int                 // among how many the store's limit was divided
	patientUntil int64
	setAside     bool
	resigning    bool
	stale        bool // the status must be published
	stopped      bool
	scratch      []byte
}

type announcement struct {
	term uint64
	at   int64
}

// A newcomer is an empty replica that has said hello.
type newcomer struct {
	id uint64
	at int64
}

func newReplica(partition uint8, options *Options, observer Observer, w world, random *rand.Rand) *replica {
	r := &replica{
		partition: partition, options: options, observer: observer, world: w, random: random,
		log: options.Log.With("partition", partition), now: 1, newcomers: map[uint32]newcomer{},
	}
	r.status.Store(new(Status))
	return r
}

func (r *replica) wants(node uint64) bool { return r.placement.has(node) }

func (r *replica) setPlan(plan *Plan) {
	if r.stopped {
		return
	}
	first := r.plan == nil
	r.plan, r.placement, r.stale = plan, plan.Partitions[r.partition], true
	if first {
		r.check(r.findFolders())
	}
	r.check(r.provide())
	if g := r.group; g != nil {
		r.check(g.followPlan())
	}
}

// tick is told how long ago the last one was.
func (r *replica) tick(elapsed time.Duration) {
	if r.plan == nil || r.stopped {
		return
	}
	if r.now++; elapsed > starvedTicks*tickInterval {
		r.patientUntil = r.now + patientTicks
	}
	r.stale = true
	if r.leader.Load() != 0 && r.now-r.announced.at > believeTicks {
		r.setLeader(0, 0)
	}
	for number, n := range r.newcomers {
		if r.now-n.at > believeTicks {
			delete(r.newcomers, number)
		}
	}
	r.check(r.resize())
	if g := r.group; g != nil {
		r.check(g.tick())
	} else if r.reopenAt != 0 && r.now >= r.reopenAt {
		r.reopenAt = 0
		r.check(r.findFolders())
		r.check(r.provide())
	}
}

// receive takes a post, which it may keep. It ignores one that makes no sense.
func (r *replica) receive(from uint64, post []byte) {
	if r.plan == nil || r.stopped || len(post) < 2 {
		return
	}
	number, g := r.plan.number(from), r.group
	if number == 0 {
		return
	}
	if post[1] == kindRaft {
		if g != nil {
			r.check(g.step(number, post[2:]))
		}
		return
	}
	switch n, ok := decodeNote(post); {
	case !ok:
	case n.kind == kindHello && numberOf(n.replica) == number:
		r.hearHello(from, n)
	case n.kind == kindAnnounce:
		r.check(r.hearLeader(from, n))
	case n.kind == kindLeaving && numberOf(n.replica) == number && g != nil:
		g.hearLeaving(n.replica)
	case n.kind == kindDismiss:
		r.check(r.hearDismissal(n))
	}
}

func (r *replica) tell(node uint64, n note) {
	n.partition = r.partition
	r.scratch = n.appendTo(r.scratch[:0])
	r.world.post(node, r.scratch)
}

func (r *replica) tellAll(n note) {
	for _, node := range r.plan.Nodes {
		if node.ID != r.options.Self {
			r.tell(node.ID, n)
		}
	}
}

func (r *replica) hearHello(from uint64, hello note) {
	if hello.index == 0 {
		r.newcomers[numberOf(hello.replica)] = newcomer{hello.replica, r.now}
	}
	if g := r.group; g != nil {
		g.hearHello(from, hello)
	}
}

func (r *replica) hearLeader(from uint64, n note) error {
	if n.term < r.announced.term {
		return nil
	}
	r.setLeader(from, n.term)
	if g := r.group; g != nil && g.office == nil {
		g.keep(n.index)
	}
	if n.settled && r.setAside {
		return r.dropSetAside()
	}
	return nil
}

func (r *replica) setLeader(node, term uint64) {
	before := r.announced.term
	r.announced = announcement{term, r.now}
	if r.leader.Swap(node) != node || term != before {
		r.stale = true
		r.observer.LeaderChanged(r.partition)
	}
}

// found asks for the founding, if this node is the one to and has heard enough of the others.
func (r *replica) found() {
	wanted := r.placement.Nodes
	if len(wanted) == 0 || r.now < r.foundAt {
		return
	}
	founders := []uint64{r.group.id}
	for _, node := range wanted {
		if n, ok := r.newcomers[r.plan.number(node)]; ok && node != r.options.Self {
			founders = append(founders, n.id)
		}
	}
	first := r.placement.Leader == r.options.Self || r.placement.Leader == 0 && wanted[0] == r.options.Self
	if first && len(founders) == len(wanted) || r.now > foundingTicks && len(founders) > len(wanted)/2 {
		r.foundAt = r.now + repeatTicks
		r.options.Found(r.partition, founders)
	}
}

// resign has the replica give up its leadership, and seek none again.
func (r *replica) resign() {
	if !r.resigning && r.group != nil {
		r.group.sayLeaving()
	}
	r.resigning = true
}

// resigned reports that the replica does not lead, or that nobody else can.
func (r *replica) resigned() bool {
	g := r.group
	return g == nil || g.node == nil || g.mayStop()
}

// flush does what the other calls have led to.
func (r *replica) flush() {
	if g := r.group; g != nil {
		r.check(g.flush())
	}
	if g := r.group; g != nil && len(r.placement.Founders) == 0 && g.last().index == 0 && r.wants(r.options.Self) {
		r.found()
	}
	if r.stale {
		r.publish()
	}
}
