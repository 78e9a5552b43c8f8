package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

const cutsPerSeed = 20

// TestCrashSimulation cuts the power at random file operations. Set
// ROTA_SIM_CUTS for a longer run, or ROTA_SIM_SEED to repeat one seed.
func TestCrashSimulation(t *testing.T) {
	first, seeds := simSeeds(t)
	seen := map[string]int{}
	for seed := first; seed < first+seeds; seed++ {
		if err := simulate(uint64(seed), seen, nil); err != nil {
			t.Fatalf("ROTA_SIM_SEED=%d: %v", seed, err)
		}
	}
	t.Log(seen)
	for _, place := range []string{"log", "checkpoint", "pack", "segment", "recovery", "failed sync", "cold read", "expiry", "lost batch", "spill", "scan", "scanned page", "lapse", "gauge"} {
		if seen[place] == 0 && seeds >= 10 {
			t.Errorf("the simulation never reached: %s", place)
		}
	}
}

func TestCrashSimulationNeedsEverySync(t *testing.T) {
	for _, suffix := range []string{".log", ".pack", "checkpoint.tmp", "segment.tmp", "."} {
		t.Run(suffix, func(t *testing.T) {
			for seed := range uint64(30) {
				if err := simulate(seed, map[string]int{}, func(name string) bool { return strings.HasSuffix(name, suffix) }); err != nil {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Error("the simulation passes without this sync")
		})
	}
}

func simSeeds(t *testing.T) (first, seeds int) {
	first, seeds = envNumber(t, "ROTA_SIM_SEED", 0), envNumber(t, "ROTA_SIM_CUTS", 300)/cutsPerSeed
	if os.Getenv("ROTA_SIM_SEED") != "" && os.Getenv("ROTA_SIM_CUTS") == "" {
		seeds = 1
	}
	return first, seeds
}

// simulation drives a store without goroutines, so that a seed decides everything.
type simulation struct {
	random  *rand.Rand
	disk    *simdisk.Disk
	options Options
	now     time.Time
	seen    map[string]int
	err     error // the first violation

	base      *model     // as of the last recovery
	latest    *model     // with all batches since
	batches   [][]change // since the last recovery
	numbered  uint64     // batches before those
	committed int        // of batches: these must survive
	serial    uint64
	stalled   uint64 // a queue that is seldom read
	markEvery int    // one message in so many may have marks

	store  *Store
	loops  []*simLoop
	feeds  map[uint64]*simFeed
	held   map[holdKey][]modelHold // in this run
	halted bool
}

func simulate(seed uint64, seen map[string]int, skipSync func(name string) bool) error {
	random := rand.New(rand.NewPCG(seed, 0))
	sim := &simulation{random: random, disk: simdisk.New(1 << 30), now: time.UnixMilli(1e12), seen: seen, base: newModel()}
	pageWords := 2 << random.IntN(5)
	sim.markEvery = []int{1, 3, 30}[seed%3]
	sim.options = Options{
		Dir: "sim", Disk: sim.disk, SegmentBytes: 4096 << random.IntN(3), CompressCold: seed%2 == 0,
		Now: func() time.Time { return sim.now }, Manual: true,
		tune: func(t *tuning) { t.pageWords, t.snapshotStep, t.coldAfter = pageWords, 2, 3000 },
	}
	for cut := range cutsPerSeed + 1 {
		sim.options.SyncInterval = 0
		if random.IntN(8) == 0 {
			sim.options.SyncInterval = 300 * time.Millisecond
		}
		sim.arm(cut == cutsPerSeed, skipSync)
		sim.live(cut == cutsPerSeed)
		if sim.err != nil {
			return fmt.Errorf("after %d cuts: %w", cut, sim.err)
		}
		// Otherwise only the process died, and the cache lives on to a later cut.
		if random.IntN(4) > 0 {
			sim.disk.PowerCut(random, []float64{0, 0.5, 0.5, 0.9}[random.IntN(4)])
		}
	}
	return nil
}

// arm picks the operation at which the machine halts, or a sync fails.
func (sim *simulation) arm(never bool, skipSync func(name string) bool) {
	left := 1 + sim.random.IntN([]int{6, 60, 400, 400}[sim.random.IntN(4)])
	failSync, shortages := sim.random.IntN(6) == 0, sim.random.IntN(4) == 0
	sim.halted, sim.store = false, nil
	sim.disk.SetFault(func(op, name string) error {
		left--
		switch isSync := strings.HasPrefix(op, "sync"); {
		case sim.halted:
			return simdisk.ErrHalted
		case never:
		case left <= 0 && (!failSync || op == "sync"):
			sim.halted = true
			for _, place := range []string{"log", "checkpoint", "pack", "segment"} {
				if strings.Contains(name, place) {
					sim.seen[place]++
				}
			}
			if sim.store == nil {
				sim.seen["recovery"]++
			}
			if failSync {
				sim.seen["failed sync"]++
				return syscall.EIO
			}
			return simdisk.ErrHalted
		case isSync && skipSync != nil && skipSync(name):
			return simdisk.ErrSkip
		case shortages && sim.store != nil && (op == "write" || op == "resize" || op == "create") && sim.random.IntN(12) == 0:
			return syscall.ENOSPC
		}
		return nil
	})
}

func (sim *simulation) failf(format string, args ...any) {
	if sim.err == nil {
		sim.err = fmt.Errorf(format, args...)
	}
}

// live is one run of the process.
func (sim *simulation) live(last bool) {
	s, err := Open(sim.options)
	if err == nil {
		sim.store, sim.feeds, sim.held = s, map[uint64]*simFeed{}, map[holdKey][]modelHold{}
		sim.loops = []*simLoop{newSimLoop(sim), newSimLoop(sim)}
		sim.checkRecovered()
		if last || sim.random.IntN(2) == 0 {
			sim.checkLapses()
			sim.checkScans()
			sim.checkBacklogs()
		}
		for steps := 0; !last && !sim.halted && sim.err == nil && s.err == nil && steps < 1500; steps++ {
			sim.step()
		}
		if err = s.Close(); err == nil && !sim.halted {
			sim.committed = len(sim.batches)
		}
	}
	if errors.As(err, new(*DamageError)) || (err != nil && !sim.halted && !errors.Is(err, syscall.ENOSPC)) {
		sim.failf("%w", err)
	}
}

func (sim *simulation) step() {
	loop := sim.loops[sim.random.IntN(len(sim.loops))]
	switch n := sim.random.IntN(100); {
	case n < 30:
		loop.submitRandomBatch()
	case n < 55:
		sim.store.turn()
		sim.checkFigures()
	case n < 75:
		loop.journal.Poll(loop)
	case n < 85:
		sim.runReader()
	case n < 93:
		sim.runCollector()
	case n < 99:
		sim.now = sim.now.Add(time.Duration(sim.random.IntN(300)) * time.Millisecond)
	default:
		sim.now = sim.now.Add(3 * time.Second)
	}
}

func (sim *simulation) runReader() {
	select {
	case r := <-sim.store.reads:
		sim.seen["cold read"]++
		if slices.ContainsFunc(r.pages, func(p pageRead) bool { return p.forScan }) {
			sim.seen["scanned page"]++
		}
		sim.store.fetch(&reader{catalog: &sim.store.catalog}, r)
	default:
	}
}

func (sim *simulation) runCollector() {
	select {
	case cy := <-sim.store.cycles:
		if cy.nextPage > firstPageID {
			sim.seen["spill"]++
		}
		sim.store.runCycle(cy)
	default:
	}
}

// progressKey is a hold in which each batch leaves its number.
var progressKey = holdKey{owner: 1, slot: 1 << 31}

// checkRecovered wants the state after some prefix of the batches, which
// includes all that were committed.
func (sim *simulation) checkRecovered() {
	s := sim.store
	holds := map[holdKey]modelHold{}
	objects, queues, marks := map[string]string{}, map[uint64]string{}, map[uint64]uint8{}
	if err := errors.Join(
		s.wholeHolds(func(owner uint64, slot uint32, note uint64, message []byte) error {
			holds[holdKey{owner, uint64(slot)}] = modelHold{note: note, message: string(message), has: message != nil}
			return nil
		}),
		s.Objects(func(key, value []byte) error {
			objects[string(key)] = string(value)
			return nil
		}),
		s.Queues(func(queue uint64, definition []byte, has uint8) error {
			queues[queue], marks[queue] = string(definition), has
			return nil
		}),
	); err != nil {
		sim.failf("%w", err)
	}
	kept := int(holds[progressKey].note) - int(sim.numbered)
	if kept < sim.committed || kept > len(sim.batches) {
		sim.failf("recovered %d batches, of %d submitted and %d committed", kept, len(sim.batches), sim.committed)
		return
	}
	if kept < len(sim.batches) {
		sim.seen["lost batch"]++
	}
	for _, change := range slices.Concat(sim.batches[:kept]...) {
		change(sim.base)
	}
	// What one recovery shows, the next must too.
	sim.numbered, sim.batches, sim.committed, sim.latest = sim.numbered+uint64(kept), nil, 0, sim.base.clone()

	if !maps.Equal(objects, sim.base.objects) {
		sim.failf("objects differ: have %d, want %d", len(objects), len(sim.base.objects))
	}
	if !maps.EqualFunc(holds, sim.base.holds, func(have, want modelHold) bool {
		return have.note == want.note && have.allowedBy(want)
	}) {
		sim.failf("holds differ: have %d, want %d", len(holds), len(sim.base.holds))
	}
	if !maps.EqualFunc(queues, sim.base.queues, func(have string, want *modelQueue) bool { return have == want.definition }) {
		sim.failf("queues differ: have %v, want %v", queues, sortedKeys(sim.base.queues))
	}
	for queue, q := range sim.base.queues {
		for id, message := range q.messages {
			if message.marks&^marks[queue] != 0 && !message.mayBeGone(sim.now.UnixMilli()) {
				sim.failf("queue %d has marks %d, without those of message %d", queue, marks[queue], id)
			}
		}
	}
	if id := s.NewID(); len(queues) > 0 && id <= slices.Max(sortedKeys(queues)) {
		sim.failf("NewID gave %d again", id)
	}
}

// runUntil runs the store and the loops, and reports whether they got there.
func (sim *simulation) runUntil(what string, done func() bool) bool {
	for turns := 0; !sim.halted && sim.err == nil && sim.store.err == nil; turns++ {
		if done() {
			return true
		}
		if turns == 10_000 {
			sim.failf("%s is stuck", what)
		}
		for _, loop := range sim.loops {
			loop.journal.Submit()
		}
		sim.store.turn()
		sim.runReader()
		for _, loop := range sim.loops {
			loop.journal.Poll(loop)
		}
	}
	return false
}

// checkBacklogs has every queue fed to its end, and then rewinds it.
func (sim *simulation) checkBacklogs() {
	if sim.err != nil {
		return
	}
	for _, id := range sortedKeys(sim.latest.queues) {
		sim.loopOf(id).request(id, 1<<40, 1<<40)
	}
	before := sim.store.QueueStats()
	behind := func(id uint64) bool { return !sim.feed(id).live }
	if !sim.runUntil("a feed", func() bool { return !slices.ContainsFunc(sortedKeys(sim.latest.queues), behind) }) {
		return
	}
	for _, id := range sortedKeys(sim.latest.queues) {
		sim.checkOldest(id, before[id])
		if fed, backlog := len(sim.feed(id).fed), sim.store.queues[id].backlog; int64(fed) != backlog {
			sim.failf("queue %d fed %d messages of a backlog of %d", id, fed, backlog)
		}
		for _, message := range sim.feed(id).fed {
			if _, ok := sim.latest.queues[id].messages[message]; !ok {
				sim.failf("queue %d fed message %d, which it should not have", id, message)
			}
		}
		sim.loopOf(id).rewind(id)
	}
	for _, loop := range sim.loops {
		loop.journal.Submit()
	}
}
