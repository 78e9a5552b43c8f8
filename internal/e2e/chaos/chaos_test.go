// Package chaos drives a cluster of real processes through faults under load,
// and compares what was acknowledged with what was delivered.
package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

var (
	duration = flag.Duration("chaos", 0, "run random faults for this long, instead of each fault once")
	seed     = flag.Uint64("seed", 1, "of the faults, their victims and the clients' moves")
	only     = flag.String("faults", "", "with -chaos, the faults to choose from, with commas between")
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestEachFault gives every fault one turn, on clusters that run side by side.
func TestEachFault(t *testing.T) {
	if *duration > 0 {
		t.Skip("the long run takes its place")
	}
	for i, names := range [][]string{
		{"kill", "damage", "stall", "restart-all", "sever"},
		{"partition", "rolling-restart", "one-way", "wipe"},
	} {
		t.Run(strings.Join(names, "+"), func(t *testing.T) {
			t.Parallel()
			r := newRun(t, *seed+uint64(i))
			for _, name := range names {
				r.suffer(name)
			}
			r.finish()
		})
	}
}

func TestRandomFaults(t *testing.T) {
	if *duration == 0 {
		t.Skip("make chaos runs it")
	}
	names := faultNames()
	if *only != "" {
		names = strings.Split(*only, ",")
	}
	for _, name := range names {
		if faults[name] == nil {
			t.Fatalf("-faults: %q is not one of %s", name, strings.Join(faultNames(), ", "))
		}
	}
	r := newRun(t, *seed)
	for began := time.Now(); time.Since(began) < *duration; {
		r.suffer(names[r.random.IntN(len(names))])
	}
	r.finish()
}

// A run is one cluster with its load.
type run struct {
	*testing.T
	cluster *rig.Cluster
	random  *rand.Rand
	load    *load
	faults  map[string]int
}

func newRun(t *testing.T, seed uint64) *run {
	cluster := rig.NewRelayedCluster(t, 3, rig.Options{Flags: []string{"--max-inflight", "256"}}).Start()
	r := &run{T: t, cluster: cluster, random: rand.New(rand.NewPCG(seed, 0)), faults: map[string]int{}}
	r.load = newLoad(t, r.cluster.Nodes, seed)
	r.awaitFlow("the start")
	return r
}

// suffer inflicts a fault, ends it, and wants the cluster whole and at work again.
func (r *run) suffer(name string) {
	r.pause(time.Second)
	victim := r.cluster.Nodes[r.random.IntN(len(r.cluster.Nodes))]
	r.faults[name]++
	when := fmt.Sprintf("%s of %s at %s", name, victim.Name, time.Now().Format("15:04:05.000"))
	if *duration > 0 {
		r.Log(when)
	}
	defer func() {
		if r.Failed() {
			r.Logf("the last fault was the %s", when)
		}
	}()
	faults[name](r, victim)
	r.cluster.Await(r.cluster.Nodes...)
	r.cluster.AwaitSettled()
	r.awaitFlow("the " + when)
}

func (r *run) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// awaitFlow wants every publisher to get a new message through to every subscription.
func (r *run) awaitFlow(after string) {
	sent := r.load.sent()
	for p := range publishers {
		sent[p]++
	}
	r.awaitDelivery(sent, after)
}

// awaitDelivery is patient for as long as something arrives.
func (r *run) awaitDelivery(want workload.Counts, after string) {
	r.Helper()
	for _, l := range r.load.ledgers {
		for have, movedAt := l.Complete(), time.Now(); !have.Cover(want); time.Sleep(10 * time.Millisecond) {
			r.load.check()
			if now := l.Complete(); !have.Cover(now.Within(want)) {
				have, movedAt = now, time.Now()
			} else if time.Since(movedAt) > rig.Patience {
				r.Fatalf("after %s, %s has all messages up to %v of each publisher, and lacks the next: wanted %v, acknowledged %v\n%s",
					after, l.Filter, have, want, r.load.acknowledged(), r.load.describe())
			}
		}
	}
	r.load.check()
}

func (r *run) finish() {
	r.load.stopPublishing()
	rig.Eventually(r, "every message to be acknowledged", func() bool {
		r.load.check()
		return r.load.acknowledged() == r.load.sent()
	})
	r.awaitDelivery(r.load.sent(), "the last fault")
	rig.Eventually(r, "the backlogs to be empty", func() bool {
		r.load.check()
		return !slices.ContainsFunc(r.cluster.Nodes, func(n *rig.Node) bool { return n.Metric("rota_store_backlog_messages") > 0 })
	})
	r.load.stop()
	r.load.check()
	if r.load.exclusive.handovers() < 2 {
		r.Error("the exclusive subscription never changed hands")
	}
	r.Logf("faults: %v", r.faults)
	r.Logf("%d messages acknowledged, %d connections, %d changes of the exclusive consumer",
		r.load.sent().Sum(), r.load.connections.Load(), r.load.exclusive.handovers())
	for _, l := range r.load.ledgers {
		r.Logf("%s at QoS %d: none lost, %d repeats at QoS 1", l.Filter, l.QoS, l.Repeats())
	}
}
