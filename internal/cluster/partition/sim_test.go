package partition

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// ROTA_SIM_SEEDS is how many seeds to run, from ROTA_SIM_FIRST. ROTA_SIM_TRACE prints what happens.
func setting(t *testing.T, name string, usual uint64) uint64 {
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(name), strconv.FormatUint(usual, 10)), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// play runs a script with three publishers and two consumers, and returns the first violation.
func (s *sim) play(script func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
			s.close()
		case violation:
			err = cause.error
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", s.now, cause, debug.Stack())
		}
	}()
	s.startClients(3, 2)
	script()
	return nil
}

func (s *sim) pick(nodes []*simNode) *simNode { return nodes[s.random.IntN(len(nodes))] }

// victim is as often the leader as any other node.
func (s *sim) victim() *simNode {
	if leader := s.leader(); leader != nil && s.chance(0.5) {
		return leader
	}
	return s.pick(s.live())
}

func (s *sim) isolate(n *simNode, deaf, mute bool) {
	for _, other := range s.nodes {
		s.cuts[[2]uint64{other.ID, n.ID}] = s.cuts[[2]uint64{other.ID, n.ID}] || deaf
		s.cuts[[2]uint64{n.ID, other.ID}] = s.cuts[[2]uint64{n.ID, other.ID}] || mute
	}
}

// leave stops a node as Set.Close does.
func (s *sim) leave(n *simNode) {
	r := n.replica
	if r == nil {
		return
	}
	n.after(0, r.resign)
	s.runUntil(leaveTime, func() bool { return n.replica != r || r.resigning && r.resigned() })
	if n.replica == r {
		n.stop()
	}
}

// damage spoils some bytes in each of the stopped node's files that match.
func (s *sim) damage(n *simNode, match func(name string) bool) {
	d := n.disks[folderName(0)]
	names, _ := d.List()
	slices.Sort(names)
	for _, name := range names {
		if !match(name) {
			continue
		}
		file, err := d.Open(name)
		if err == nil {
			size, _ := file.Size()
			_, err = file.WriteAt([]byte("spoiled"), 64+s.random.Int64N(min(size-71, 8000)))
			err = errors.Join(err, file.Sync(), file.Close())
		}
		if err != nil {
			s.failf("damaging %s: %w", name, err)
		}
	}
}

// heal ends every fault but the loss of data.
func (s *sim) heal() {
	clear(s.cuts)
	for _, n := range s.live() {
		n.fuse = 0
		n.start()
	}
}

// storm is a run of random faults. Only one replica at a time loses its data.
func (s *sim) storm(faults int) {
	replicas := len(s.wanted())
	var tainted uint64 // a replica with damage that it may not have found yet
	mayDestroy := func() bool {
		if replicas == 1 || slices.ContainsFunc(s.live(), func(n *simNode) bool { return tainted != 0 && n.status().Replica == tainted }) {
			return false
		}
		s.heal()
		return s.runUntil(5*time.Second, s.whole) &&
			!slices.ContainsFunc(s.live(), func(n *simNode) bool { return n.status().Replica == tainted && tainted != 0 })
	}
	s.chaos = []float64{0.002, 0.02, 0.06}[s.random.IntN(3)]
	for range faults {
		s.run(s.between(0, 2500*ms))
		if s.chance(0.45) {
			s.heal()
			s.run(s.between(0, 1500*ms))
		}
		switch n := s.victim(); s.random.IntN(14) {
		case 0:
			s.note("crashes", n.ID)
			n.crash()
		case 1:
			s.note("crashes within a write", n.ID)
			n.start()
			n.fuse = 1 + s.random.IntN(40)
		case 2:
			s.note("whole restarts")
			s.close()
			s.heal()
		case 3:
			s.note("stalls", n.ID)
			n.frozenUntil = s.now + s.between(100*ms, 4*time.Second)
		case 4:
			s.note("slow disks", n.ID)
			n.slowUntil = s.now + s.between(100*ms, 8*time.Second)
		case 5:
			s.note("partitions", n.ID)
			s.isolate(n, true, true)
		case 6:
			deaf := s.chance(0.5)
			s.note("one-way partitions", n.ID, deaf)
			s.isolate(n, deaf, !deaf)
		case 7:
			other := s.pick(s.live())
			s.note("cut links", n.ID, other.ID)
			s.cuts[[2]uint64{n.ID, other.ID}] = true
		case 8:
			s.note("graceful stops", n.ID)
			s.leave(n)
		case 9, 10:
			if tainted != 0 && replicas == 2 {
				break // both copies could move through the damaged one
			}
			live := s.live()
			s.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
			s.place(live[:replicas]...)
			s.note("moves", s.plan.Partitions[0])
		case 11:
			if mayDestroy() {
				n = s.pick(s.wanted())
				s.note("wipes", n.ID)
				s.retire(n)
				heir := s.addNode()
				s.place(append(s.wanted(), heir)...)
				heir.start()
			}
		case 12:
			if mayDestroy() {
				n = s.pick(s.wanted())
				s.note("lost folders", n.ID)
				n.crash()
				clear(n.disks)
				n.start()
			}
		case 13:
			if mayDestroy() {
				n = s.pick(s.wanted())
				ending := []string{"checkpoint", ".log", "1.log", ".pack"}[s.random.IntN(4)]
				s.note("damage", n.ID, ending)
				tainted = n.status().Replica
				n.stop()
				s.damage(n, func(name string) bool { return strings.HasSuffix(name, ending) })
				n.start()
			}
		}
	}
	s.chaos = 0
	s.heal()
}

func stormySim(seed uint64) *sim {
	shape := [][2]int{{3, 3}, {4, 3}, {5, 3}, {3, 3}, {3, 2}, {5, 5}, {4, 3}, {2, 1}}[seed%8]
	return newSim(seed, shape[0], shape[1])
}

func (s *sim) weather() error {
	return s.play(func() {
		s.storm(16)
		s.audit()
	})
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	first, seeds := setting(t, "ROTA_SIM_FIRST", 0), setting(t, "ROTA_SIM_SEEDS", 16)
	totals := map[string]int{}
	for seed := first; seed < first+seeds; seed++ {
		s := stormySim(seed)
		if err := s.weather(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		if done := seed - first + 1; done%50 == 0 {
			t.Logf("%d seeds done", done)
		}
		totals["acknowledged"] += len(s.acked)
		for what, count := range s.counts {
			totals[what] += count
		}
	}
	t.Log(totals)
	for _, what := range []string{"acknowledged", "snapshots", "fenced batches", "repeated batches", "refused takes", "renamed", "wipes"} {
		if seeds >= 16 && totals[what] == 0 {
			t.Errorf("the run had no %s", what)
		}
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	t.Parallel()
	a, b := stormySim(1), stormySim(1)
	if err := errors.Join(a.weather(), b.weather()); err != nil {
		t.Fatal(err)
	}
	if a.events != b.events || !maps.Equal(a.labels, b.labels) {
		t.Errorf("one seed gave %d events, and then %d", a.events, b.events)
	}
}

// findsLoss runs seeds until one loses an acknowledged write. A broken cluster may fail in other ways first.
func findsLoss(t *testing.T, sabotage func(*sim)) {
	var others []error
	for seed := range uint64(40) {
		s := newSim(seed, 3, 3)
		sabotage(s)
		err := s.play(func() { s.storm(16) })
		if errors.Is(err, errLost) {
			t.Logf("seed %d: %v", seed, err)
			return
		}
		others = append(others, err)
	}
	t.Errorf("no loss was noticed; other failures: %v", errors.Join(others...))
}

// The leader is told at once that each append has been synced, so it commits on its own disk alone.
func TestSimulationFailsWithoutTheMajorityWait(t *testing.T) {
	t.Parallel()
	findsLoss(t, func(s *sim) {
		s.drop = func(to *simNode, m *raftpb.Message) bool {
			if len(m.Entries) == 0 {
				return false
			}
			from := s.nodes[numberOf(m.GetFrom())-1]
			answer, _ := proto.MarshalOptions{}.MarshalAppend([]byte{0, kindRaft}, &raftpb.Message{
				Type: raftpb.MsgAppResp.Enum(), From: m.To, To: m.From, Term: m.Term, Index: m.Entries[len(m.Entries)-1].Index,
			})
			from.after(0, func() { from.replica.receive(to.ID, answer) })
			return false
		}
	})
}

func TestSimulationFailsWithoutSyncsOfEntries(t *testing.T) {
	t.Parallel()
	findsLoss(t, func(s *sim) {
		for _, n := range s.nodes {
			n.replica.options.Store.SyncInterval = time.Second
		}
		s.options.SyncInterval = time.Second
	})
}
