package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// TestReplicaSimulation is TestCrashSimulation for one replica of an imagined
// group, whose leaders change and overwrite its tail. It takes the same settings.
func TestReplicaSimulation(t *testing.T) {
	t.Parallel()
	first, seeds := simSeeds(t)
	seen := map[string]int{}
	for seed := first; seed < first+seeds; seed++ {
		if err := simulateReplica(t, uint64(seed), seen, ""); err != nil {
			t.Fatalf("ROTA_SIM_SEED=%d: %v", seed, err)
		}
	}
	t.Log(seen)
	for _, place := range []string{
		"superseded", "superseded across segments", "recovered tail", "lost entry", "checkpoint with a tail", "spared segment", "compaction",
		"spill", "entry from disk", "shortage", "failed sync", "expiry", "resumed feed", "installed", "stale snapshot", "cut install",
	} {
		if seen[place] == 0 && seeds >= 10 {
			t.Errorf("the simulation never reached: %s", place)
		}
	}
}

func TestReplicaSimulationNeedsEverySync(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{".log", ".pack", "checkpoint.tmp", "segment.tmp", "."} {
		if !slices.ContainsFunc([]uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, func(seed uint64) bool {
			return simulateReplica(t, seed, map[string]int{}, suffix) != nil
		}) {
			t.Errorf("the simulation passes without syncing %q", suffix)
		}
	}
}

// replicaSim keeps logs as steps by index.
type replicaSim struct {
	author
	t       *testing.T
	disk    *simdisk.Disk
	options Options
	seen    map[string]int
	halted  bool

	// The group.
	log          []*step
	term, commit uint64
	twin         *Store // never crashes, and is the source of snapshots

	// The replica.
	store     *Store
	feeds     *rig
	have      []*step
	hard      hardState
	leading   bool
	proposed  [][]byte
	mayHave   [][]*step   // after a crash: the synced log, or one saved since
	mayBe     []hardState // the same
	mustApply uint64
	kept      uint64 // entries from here on must stay, within KeepBytes
	wasFull   bool   // in this run, so that it may have kept less
}

// violation ends a simulation by a panic.
type violation struct{ error }

func (sim *replicaSim) require(ok bool, format string, args ...any) {
	if !ok {
		panic(violation{fmt.Errorf(format, args...)})
	}
}

// alive accepts the errors of a machine that has halted, and no others.
func (sim *replicaSim) alive(err error) bool {
	sim.require(err == nil || (!IsDamage(err) && (sim.halted || errors.Is(err, syscall.ENOSPC))), "%w", err)
	return err == nil
}

func simulateReplica(t *testing.T, seed uint64, seen map[string]int, skipSync string) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			v, ok := cause.(violation)
			if err = v; !ok {
				panic(cause)
			}
		}
	}()
	random := rand.New(rand.NewPCG(seed, 8))
	sim := &replicaSim{author: author{random: random, now: 1e12}, t: t, disk: simdisk.New(1 << 30), seen: seen, log: foundingSteps(), term: 1, commit: 1}
	options := func(d *simdisk.Disk, id uint64) Options {
		pageWords := 2 << random.IntN(5)
		return Options{
			Dir: "sim", Disk: d, Replicated: true, ReplicaID: id, Founders: founders, Manual: true,
			SegmentBytes: 4096 << random.IntN(3), CompressCold: random.IntN(2) == 0, KeepBytes: 4096 * random.Int64N(3),
			Now:  func() time.Time { return time.UnixMilli(sim.now) },
			tune: func(t *tuning) { t.pageWords, t.snapshotStep, t.coldAfter = pageWords, 2, 3000 },
		}
	}
	sim.options = options(sim.disk, 7)
	sim.twin, err = Open(options(simdisk.New(1<<30), 8))
	sim.alive(err)
	sim.mayHave, sim.mayBe = [][]*step{slices.Clone(sim.log)}, []hardState{{term: 1}}
	for cut := range cutsPerSeed + 1 {
		sim.arm(cut == cutsPerSeed, skipSync)
		if sim.adopt(Open(sim.options)) {
			sim.live()
		}
		if random.IntN(4) > 0 {
			sim.disk.PowerCut(random, []float64{0, 0.5, 0.5, 0.9}[random.IntN(4)])
		}
	}
	sim.checkState(sim.twin, newRig(t, sim.twin))
	return sim.twin.Close()
}

func (sim *replicaSim) arm(never bool, skipSync string) {
	left := 1 + sim.random.IntN([]int{6, 60, 300, 300}[sim.random.IntN(4)])
	failSync, shortages := sim.random.IntN(6) == 0, sim.random.IntN(4) == 0
	sim.halted = false
	sim.disk.SetFault(func(op, name string) error {
		switch left--; {
		case sim.halted:
			return simdisk.ErrHalted
		case never:
		case left <= 0 && !failSync:
			sim.halted = true
			return simdisk.ErrHalted
		case left <= 0 && op == "sync":
			sim.halted = true
			sim.seen["failed sync"]++
			return syscall.EIO
		case strings.HasPrefix(op, "sync") && skipSync != "" && strings.HasSuffix(name, skipSync):
			return simdisk.ErrSkip
		case shortages && sim.store != nil && (op == "write" || op == "resize" || op == "create") && sim.random.IntN(8) == 0:
			sim.wasFull = true
			return syscall.ENOSPC
		}
		return nil
	})
}

// adopt checks a store that was just opened.
func (sim *replicaSim) adopt(s *Store, err error) bool {
	if !sim.alive(err) {
		return false
	}
	state, _, _ := s.InitialState()
	last, _ := s.LastIndex()
	term, _ := s.Term(last)
	hard := hardState{state.GetTerm(), state.GetVote(), state.GetCommit()}
	i := slices.IndexFunc(sim.mayHave, func(log []*step) bool { return uint64(len(log)) == last+1 && log[last].entry.GetTerm() == term })
	sim.require(i >= 0, "the log ends at %d of term %d, and was synced to %d", last, term, len(sim.mayHave[0])-1)
	sim.require(slices.ContainsFunc(sim.mayBe, hard.sameVote) && hard.term >= term, "recovered %+v, of %+v", hard, sim.mayBe)
	sim.require(hard.commit == s.Applied() && hard.commit >= sim.mustApply && hard.commit <= sim.commit,
		"recovered commit %d and applied %d, where %d to %d are possible", hard.commit, s.Applied(), sim.mustApply, sim.commit)
	sim.require(s.ReplicaID() == 7, "the replica's ID is %d", s.ReplicaID())
	sim.count("lost entry", i < len(sim.mayHave)-1)
	sim.count("recovered tail", last > hard.commit)
	sim.store, sim.feeds, sim.leading, sim.have, sim.hard = s, newRig(sim.t, s), false, sim.mayHave[i], hard
	sim.synced()
	sim.checkEntries()
	sim.wasFull = false
	sim.checkState(s, sim.feeds)
	return true
}

func (sim *replicaSim) count(what string, happened bool) { sim.seen[what] += int(flag(happened)) }

func (sim *replicaSim) synced() {
	sim.mayHave, sim.mayBe = [][]*step{sim.have}, []hardState{sim.hard}
}

func (sim *replicaSim) live() {
	for steps := sim.random.IntN(1500); steps > 0 && !sim.halted && sim.store != nil; steps-- {
		sim.step()
	}
	sim.stop()
}

func (sim *replicaSim) stop() {
	s := sim.store
	if sim.store = nil; s == nil {
		return
	}
	sim.alive(s.err)
	sim.count("compaction", s.Stats().Compactions > 0)
	if sim.random.IntN(2) == 0 {
		s.Abandon()
	} else if sim.alive(s.Close()) && !sim.halted {
		sim.synced()
	}
}

func (sim *replicaSim) step() {
	s := sim.store
	switch n := sim.random.IntN(1000); {
	case n < 170:
		sim.grow()
	case n < 200:
		sim.elect()
	case n < 270:
		sim.commitSome()
	case n < 450:
		sim.send()
	case n < 550:
		sim.apply()
	case n < 700:
		s.Turn()
	case n < 750:
		s.RunReader()
	case n < 810:
		if cy := s.upkeep.cycle; s.RunCollector() {
			sim.count("checkpoint with a tail", cy.index+1 < uint64(len(sim.have)))
			sim.count("spared segment", cy.spareFrom < cy.place.segment)
			sim.checkSpans(cy)
			sim.count("spill", cy.nextPage > firstPageID)
		}
	case n < 870:
		sim.now += int64(sim.random.IntN([]int{300, 300, 300, 5000}[n%4]))
	case n < 900:
		sim.kept = max(sim.kept, s.Applied()+1-min(s.Applied(), sim.upTo(12)))
		s.Keep(sim.kept)
	case n < 930:
		sim.checkEntries()
	case n < 980:
		sim.steer()
	case n < 987:
		sim.toggleLeading()
	case n < 997:
		sim.checkState(s, sim.feeds)
	default:
		sim.install()
	}
}

// checkSpans wants no superseded IDs in the files that the collector works on, or
// an entry that reuses them would change those files under its hands.
func (sim *replicaSim) checkSpans(cy *cycle) {
	for _, f := range sim.store.catalog.list() {
		old := f.kind == kindPack || f.number < cy.place.segment
		sim.require(!old || f.spans[0].end <= cy.nextID, "%s answers for IDs to %d, of %d", f.name(), f.spans[0].end, cy.nextID)
	}
}

func (sim *replicaSim) grow() {
	last := sim.log[len(sim.log)-1]
	if len(sim.proposed) == 0 {
		sim.log = append(sim.log, sim.write(last, sim.term))
		return
	}
	s := expiryStep(last, sim.term, sim.proposed[len(sim.proposed)-1])
	sim.count("expiry", len(s.queued) < len(last.queued))
	sim.log, sim.proposed = append(sim.log, s), nil
}

// elect brings a leader that lacks some of the uncommitted entries.
func (sim *replicaSim) elect() {
	sim.term++
	sim.log = slices.Clip(sim.log[:sim.commit+sim.upTo(len(sim.log)-int(sim.commit))])
	if sim.random.IntN(2) == 0 {
		sim.grow()
	} else {
		sim.log = append(sim.log, sim.log[len(sim.log)-1].next(sim.term))
	}
}

func entriesOf(steps []*step) (entries []*raftpb.Entry) {
	for _, s := range steps {
		entries = append(entries, s.entry)
	}
	return entries
}

func (sim *replicaSim) commitSome() {
	from := sim.commit + 1
	sim.commit += sim.upTo(len(sim.log)-int(sim.commit)) - 1
	steps := sim.log[from : sim.commit+1]
	sim.alive(sim.twin.Save(&raftpb.HardState{Term: &sim.term, Vote: new(uint64(99)), Commit: &sim.commit}, entriesOf(steps), false))
	results, err := sim.twin.Apply(entriesOf(steps), nil)
	sim.require(err == nil && len(results) == len(steps), "the twin applied %d of %d: %v", len(results), len(steps), err)
	sim.checkResults(results)
	sim.twin.Keep(sim.commit)
	sim.twin.Step()
}

// send saves the next of the leader's entries that the replica lacks.
func (sim *replicaSim) send() {
	from := 1
	for from < min(len(sim.have), len(sim.log)) && sim.have[from] == sim.log[from] {
		from++
	}
	to := min(from+sim.random.IntN(5), len(sim.log))
	hard := hardState{sim.term, sim.hard.vote, max(sim.hard.commit, min(sim.commit, uint64(to-1)))}
	if hard.term != sim.hard.term || hard.vote == 0 {
		hard.vote = []uint64{0, 0, 8, 9}[sim.random.IntN(4)]
	}
	if to > from && from < len(sim.have) {
		sim.seen["superseded"]++
		sim.count("superseded across segments", sim.store.placeOf(uint64(from)).segment < sim.store.log.id.number)
	}
	for end := from + 1; end <= to; end++ {
		sim.have = sim.log[:end:end]
		sim.mayHave = append(sim.mayHave, sim.have)
	}
	sim.mayBe = append(sim.mayBe, hard)
	sync, state := sim.random.IntN(3) > 0, &raftpb.HardState{Term: &hard.term, Vote: &hard.vote, Commit: &hard.commit}
	if hard == sim.hard {
		state = nil
	}
	if !sim.retry(func() error { return sim.store.Save(state, entriesOf(sim.log[from:to]), sync) }) {
		return
	}
	before := sim.hard
	if sim.hard = hard; sync || !hard.sameVote(before) {
		sim.synced()
	}
	for index := before.commit + 1; index <= hard.commit; index++ {
		if sim.log[index].result.Outcome == Reconfigured {
			sim.mustApply = index
		}
	}
}

func (sim *replicaSim) retry(call func() error) bool {
	err := call()
	for ; errors.Is(err, ErrShortage); err = call() {
		sim.seen["shortage"]++
		if sim.random.IntN(2) == 0 {
			sim.store.Step()
		}
	}
	return sim.alive(err)
}

// apply may run ahead of the commit index that was saved.
func (sim *replicaSim) apply() {
	from := sim.store.Applied() + 1
	to := from
	for most := from + sim.upTo(8); to < most && to <= sim.commit && to < uint64(len(sim.have)) && sim.have[to] == sim.log[to]; {
		to++
	}
	var results []Result
	if !sim.retry(func() (err error) {
		results, err = sim.store.Apply(entriesOf(sim.log[from:to]), results)
		return err
	}) {
		return
	}
	sim.require(len(results) == int(to-from), "applied %d entries of %d", len(results), to-from)
	sim.checkResults(results)
	sim.hard.commit = max(sim.hard.commit, to-1)
	for _, result := range results {
		if result.Outcome == Reconfigured {
			sim.mustApply = max(sim.mustApply, result.Index)
		}
	}
}

func (sim *replicaSim) checkResults(results []Result) {
	for _, have := range results {
		want := sim.log[have.Index].result
		sim.require(reflect.DeepEqual(have, want), "result %+v, want %+v", have, want)
	}
}

func (sim *replicaSim) checkEntries() {
	s := sim.store
	first, _ := s.FirstIndex()
	last, _ := s.LastIndex()
	sim.require(last+1 == uint64(len(sim.have)) && first <= s.Applied()+1, "entries %d to %d, of %d", first, last, len(sim.have)-1)
	if sim.wasFull {
		sim.kept = max(sim.kept, first)
	} else if sim.options.KeepBytes == 0 {
		sim.require(first <= max(sim.kept, 2), "entries begin at %d, though kept from %d", first, sim.kept)
	}
	for index := first - 1; index <= last; index++ {
		term, err := s.Term(index)
		sim.require(err == nil && term == sim.have[index].entry.GetTerm(), "entry %d has term %d: %v", index, term, err)
		if index < first {
			continue
		}
		ref := *s.replica.entries.at(index)
		entries, err := s.Entries(index, index+1, math.MaxUint64)
		if errors.Is(err, raft.ErrCompacted) && index <= s.Applied() && ref.file.retired {
			continue
		}
		sim.count("entry from disk", ref.entry == nil)
		sim.require(err == nil && proto.Equal(entries[0], sim.have[index].entry), "entry %d differs: %v", index, err)
	}
}

func (sim *replicaSim) toggleLeading() {
	if sim.leading = !sim.leading; sim.leading {
		sim.store.SetLeading(func(data []byte) { sim.proposed = append(sim.proposed, data) })
	} else {
		sim.store.SetLeading(nil)
	}
}

// steer leaves feeds in all states for the entries to meet.
func (sim *replicaSim) steer() {
	r, queue := sim.feeds, sim.upTo(modelQueues)
	switch sim.random.IntN(6) {
	case 0:
		r.Resume(queue, sim.upTo(int(sim.store.nextID)))
	case 1:
		r.Forget(queue)
	default:
		r.Request(queue, sim.random.IntN(12), plenty)
	}
	r.Submit()
	r.Poll(r)
}

// settle reports false if the machine halts first.
func (sim *replicaSim) settle(s *Store, r *rig, done func() bool) bool {
	r.Submit()
	for turns := 0; !done(); turns++ {
		sim.require(turns < 10_000, "a feed or scan is stuck")
		if s.Step(); !sim.alive(s.err) {
			return false
		}
		r.Poll(r)
	}
	return true
}

func (sim *replicaSim) checkState(s *Store, r *rig) {
	want := sim.log[s.Applied()]
	members, context := s.Membership()
	sim.require(slices.Equal(members.GetVoters(), founders) && slices.Equal(members.GetLearners(), want.learners) && string(context) == want.context,
		"members %v and %q, want learners %v and %q", members, context, want.learners, want.context)
	sim.require(s.nextID == want.nextID && maps.Equal(s.replica.proposers, want.positions), "IDs or positions differ: %v, want %v", s.replica.proposers, want.positions)

	holds, objects := map[holdKey]heldMessage{}, map[string]string{}
	infos, err := s.HoldsOf(s.Owners()...)
	for _, listed := range infos {
		info, data, ok, err := s.ReadHold(listed.Owner, listed.Slot)
		sim.require(ok && info == listed, "hold %+v reads as %+v: %v", listed, info, err)
		holds[holdKey{info.Owner, uint64(info.Slot)}] = heldMessage{info.Note, info.Message, string(data)}
	}
	if !sim.alive(err) {
		return
	}
	for _, key := range s.ObjectKeys("k") {
		value, _, err := s.Object([]byte(key))
		sim.alive(err)
		objects[key] = string(value)
	}
	sim.require(maps.Equal(holds, want.holds), "holds differ: have %d, want %d", len(holds), len(want.holds))
	sim.require(maps.Equal(objects, want.objects), "objects differ: have %d, want %d", len(objects), len(want.objects))
	for queue := uint64(1); queue <= modelQueues; queue++ {
		backlog := s.StatsOfQueue(queue).Backlog
		sim.require(backlog == int64(len(want.idsOf(queue))), "queue %d has %d messages, want %d", queue, backlog, len(want.idsOf(queue)))
		if s == sim.store && sim.leading {
			sim.checkFeed(want, queue)
		} else {
			sim.checkScan(s, r, want, queue)
		}
	}
}

func (sim *replicaSim) checkScan(s *Store, r *rig, want *step, queue uint64) {
	var ids []uint64
	r.onScanned = func(id uint64, data []byte) {
		ids = append(ids, id)
		sim.require(string(data) == want.queued[[2]uint64{queue, id}].data, "queue %d has the wrong message %d", queue, id)
	}
	for end := (scanEnd{more: true}); end.more; end = *r.scanEnd {
		r.scanEnd = nil
		if r.Scan(0, queue, end.last, 0, AllData, false, plenty, plenty); !sim.settle(s, r, func() bool { return r.scanEnd != nil }) {
			return
		}
	}
	sim.require(slices.Equal(ids, want.idsOf(queue)), "queue %d has %v, want %v", queue, ids, want.idsOf(queue))
	q := s.queues[queue]
	sim.require(q == nil || (q.backlog > 0 && q.journal == nil), "a follower's queue %d is empty or fed", queue)
}

func (sim *replicaSim) checkFeed(want *step, queue uint64) {
	r, after := sim.feeds, sim.upTo(int(want.nextID))-1
	if ticket := r.Ticket(); !sim.settle(sim.store, r, func() bool { return r.committed >= ticket }) {
		return
	}
	rewound := r.rewound
	r.Resume(queue, after)
	r.Request(queue, plenty, plenty)
	if !sim.settle(sim.store, r, func() bool { return r.rewound > rewound && r.live[queue] }) {
		return
	}
	ids := slices.DeleteFunc(want.idsOf(queue), func(id uint64) bool { return id <= after })
	sim.require(slices.Equal(r.fed[queue], ids), "queue %d fed %v after %d, want %v", queue, r.fed[queue], after, ids)
	for _, id := range ids {
		sim.require(r.data[id] == want.queued[[2]uint64{queue, id}].data, "queue %d fed the wrong message %d", queue, id)
	}
	sim.count("resumed feed", after > 0 && len(ids) > 0)
}

// install sends a snapshot that the twin has since left behind.
func (sim *replicaSim) install() {
	run := func(rounds int) {
		for range rounds {
			sim.grow()
			sim.commitSome()
			sim.now += 200
		}
	}
	run(sim.random.IntN(8))
	sn, err := sim.twin.OpenSnapshot()
	sim.alive(err)
	index := sn.Metadata.GetIndex()
	run(sim.random.IntN(20))
	var stream bytes.Buffer
	sim.alive(sn.Send(sim.t.Context(), &stream, nil))
	sn.Close()

	sim.alive(sim.store.Close())
	if sim.store = nil; !sim.adopt(Open(sim.options)) { // so that the log is known
		return
	}
	sim.stop()
	stale := index < uint64(len(sim.have)) && sim.have[index] == sim.log[index]
	cut := !stale && sim.random.IntN(6) == 0
	installed, hard := sim.log[:index+1:index+1], sim.hard
	if term := sn.Metadata.GetTerm(); term > hard.term {
		hard = hardState{term: term}
	}
	if cut {
		stream.Truncate(sim.random.IntN(stream.Len()))
	} else if !stale {
		sim.mayHave, sim.mayBe = append(sim.mayHave, installed), append(sim.mayBe, hard)
		sim.kept = max(sim.kept, index+1)
	}
	s, err := Install(sim.t.Context(), sim.options, &stream, nil)
	switch {
	case sim.halted && err != nil:
		sim.count("cut install", !sim.alive(err))
	case stale:
		sim.require(errors.Is(err, ErrStaleSnapshot), "a stale snapshot gave %v", err)
		sim.seen["stale snapshot"]++
	case cut:
		sim.require(errors.Is(err, io.ErrUnexpectedEOF), "a short snapshot gave %v", err)
	default:
		sim.mayHave, sim.mayBe, sim.mustApply = [][]*step{installed}, []hardState{hard}, index
		sim.count("installed", sim.adopt(s, err))
	}
}
