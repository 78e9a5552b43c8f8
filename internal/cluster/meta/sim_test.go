package meta

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/consensus"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

const simStep = consensus.TickInterval / 4

// A sim runs groups on one goroutine, with a clock, a network and disks of its own.
// The seed fixes all but Raft's election timeouts and the order of maps.
type sim struct {
	t      *testing.T
	random *rand.Rand
	now    time.Duration
	nodes  []*simNode
	events []event
	loss   float64
	delay  time.Duration // at most
	cut    map[[2]uint64]bool
	wills  map[string]int
	// standings are the sim's own, so all nodes learn of a change at once.
	standings map[uint64]Standing
}

func (s *sim) Standing(node uint64) Standing { return s.standings[node] }

func (*sim) Review([]Presence) {}

type event struct {
	at  time.Duration
	run func()
}

type simNode struct {
	*Group  // nil while it is down
	sim     *sim
	id      uint64
	born    uint64
	expect  int
	disk    *simdisk.Disk
	halted  bool  // its disk has failed, as at a power cut
	stopped error // why it must not run again
	work    func()
	values  map[string]engine.Retained // what its engine would have
}

func newSim(t *testing.T, seed uint64, size, expect int) *sim {
	s := &sim{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: 1, cut: map[[2]uint64]bool{}, wills: map[string]int{}, standings: map[uint64]Standing{}}
	for range size {
		s.add(expect)
	}
	return s
}

func (s *sim) add(expect int) *simNode {
	n := &simNode{sim: s, id: s.random.Uint64(), expect: expect, disk: simdisk.New(1 << 30)}
	s.nodes = append(s.nodes, n)
	n.start()
	return n
}

func (n *simNode) start() {
	n.sim.t.Helper()
	if err := n.tryStart(); err != nil {
		n.sim.t.Fatal(err)
	}
}

func (n *simNode) tryStart() (err error) {
	s := n.sim
	n.born++
	n.values = map[string]engine.Retained{}
	options := Options{Self: link.Node{ID: n.id, Name: fmt.Sprint(n.id), Born: n.born}, Expect: n.expect, Log: slog.New(slog.DiscardHandler)}
	if n.Group, err = newGroup(options, n.disk, func() time.Duration { return s.now }); err != nil {
		return err
	}
	g := n.Group
	g.SetSteward(s)
	return g.recover(n, Hooks{
		Founded: func(uint64) {}, LeaseLost: func() {}, Kept: func() {}, Charge: func(int) {},
		PublishWill: func(_ string, will []byte, done func()) {
			s.later(func() {
				if n.Group == g {
					s.wills[string(will)]++
					done()
				}
			})
		},
		Settle: func(topic string, value engine.Retained, replaces uint64) {
			if stamp := n.values[topic].Stamp; value.Stamp >= stamp || stamp == replaces {
				n.values[topic] = value
			}
		},
	}, 2<<10)
}

// crash loses some of what was not synced.
func (n *simNode) crash() {
	n.disk.SetFault(func(string, string) error { return simdisk.ErrHalted })
	n.finishWork()
	_ = n.replica.Close() // the disk has halted
	n.disk.SetFault(nil)
	n.disk.PowerCut(n.sim.random, 0.5)
	n.Group, n.halted = nil, false
}

// haltSoon makes the node crash in the middle of its next few writes.
func (n *simNode) haltSoon() {
	left := n.sim.random.IntN(12)
	n.disk.SetFault(func(string, string) error {
		if left--; left >= 0 {
			return nil
		}
		n.halted = true
		return simdisk.ErrHalted
	})
}

func (n *simNode) must(err error) {
	if errors.Is(err, errRetired) || errors.Is(err, ErrForgotten) || errors.Is(err, errNoEpochLeft) {
		n.stopped = err
		n.crash()
	} else if err != nil && !n.halted {
		n.sim.t.Fatalf("at %v: %v", n.sim.now, err)
	} else if err != nil {
		n.crash()
	}
}

func (s *sim) later(run func()) {
	s.events = append(s.events, event{s.now + time.Duration(s.random.Int64N(int64(s.delay)+1)), run})
}

func (n *simNode) post(to uint64, message []byte) bool {
	s := n.sim
	for s.random.Float64() >= s.loss && !s.cut[[2]uint64{n.id, to}] {
		s.later(func() {
			if i := slices.IndexFunc(s.nodes, func(n *simNode) bool { return n.id == to }); i >= 0 && s.nodes[i].Group != nil {
				s.nodes[i].must(s.nodes[i].receive(n.id, message))
			}
		})
		if s.random.Float64() >= s.loss { // else it is repeated
			break
		}
	}
	return true
}

func (n *simNode) stream(to uint64, encode func() ([]byte, error), done func(bool)) {
	n.sim.later(func() {
		message, err := encode()
		done(err == nil && n.post(to, message))
	})
}

func (n *simNode) background(work func()) {
	n.work = work
	n.sim.later(n.finishWork)
}

func (n *simNode) finishWork() {
	if work := n.work; work != nil {
		n.work = nil
		work()
	}
}

func (s *sim) running() []*simNode {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *simNode) bool { return n.Group == nil })
}

func (s *sim) isolate(n *simNode) {
	for _, other := range s.nodes {
		s.cut[[2]uint64{n.id, other.id}], s.cut[[2]uint64{other.id, n.id}] = true, true
	}
}

func (s *sim) step() {
	s.now += simStep
	events := s.events
	s.events = nil
	s.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	for _, e := range events {
		if e.at <= s.now {
			e.run()
		} else {
			s.events = append(s.events, e)
		}
	}
	for _, n := range s.running() {
		if s.now/simStep%4 == 0 {
			n.SetMembers(s.seenBy(n))
			n.must(n.tick())
		}
		if n.Group != nil {
			n.must(n.turn())
		}
	}
	s.checkLeases()
}

func (s *sim) seenBy(n *simNode) (members []Member) {
	for _, other := range s.running() {
		if !s.cut[[2]uint64{other.id, n.id}] {
			members = append(members, Member{other.id, other.self.Name, other.expect, other.Founded()})
		}
	}
	return members
}

// checkLeases requires that no node believes in a lease that another has ended.
func (s *sim) checkLeases() {
	for _, n := range s.running() {
		for _, other := range s.running() {
			seen := other.state.nodes[n.id]
			if n.HasLease() && !seen.leased && !n.state.nodes[n.id].after(seen.position) {
				s.t.Fatalf("at %v a node has its lease, and another has acted on its lapse", s.now)
			}
		}
	}
}

func (s *sim) run(d time.Duration) {
	for end := s.now + d; s.now < end; {
		s.step()
	}
}

func (s *sim) await(what string, condition func() bool) {
	s.t.Helper()
	for end := s.now + time.Minute; !condition(); s.step() {
		if s.now > end {
			s.t.Fatalf("waited a minute for %s", what)
		}
	}
}

func (s *sim) awaitLeases() {
	s.t.Helper()
	s.await("every node's lease", func() bool {
		return !slices.ContainsFunc(s.running(), func(n *simNode) bool { return !n.HasLease() })
	})
}

// mend ends all faults.
func (s *sim) mend() {
	s.t.Helper()
	s.loss, s.delay = 0, 0
	clear(s.cut)
	for _, n := range s.nodes {
		if n.halted {
			n.crash()
		}
		if n.disk.SetFault(nil); n.Group == nil {
			n.start()
		}
	}
	s.awaitLeases()
}

// strike does one of the things that can go wrong, or undoes one.
func (s *sim) strike() {
	n, other := s.nodes[s.random.IntN(len(s.nodes))], s.nodes[s.random.IntN(len(s.nodes))]
	switch kind := s.random.IntN(8); {
	case n.Group == nil:
		n.start()
	case kind == 0:
		n.crash()
	case kind == 1:
		n.haltSoon()
	case kind == 2:
		s.isolate(n)
	case kind == 3:
		s.cut[[2]uint64{n.id, other.id}] = true
	case kind == 4:
		s.loss, s.delay = s.random.Float64()/5, time.Duration(s.random.IntN(300))*time.Millisecond
	default:
		clear(s.cut)
	}
}

func overSeeds(t *testing.T, seeds uint64, test func(t *testing.T, seed uint64)) {
	t.Parallel()
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}
