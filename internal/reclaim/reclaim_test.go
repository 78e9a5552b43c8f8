package reclaim

import (
	"runtime/metrics"
	"testing"
	"time"
)

func TestACollectionIsDueOnceAfterEachBurst(t *testing.T) {
	const mib = 1 << 20
	var w watcher
	var cpu time.Duration
	var allocated uint64
	for _, step := range []struct {
		name            string
		cpu             time.Duration
		allocated, live uint64
		due             bool
	}{
		{"a start", 0, 3 * mib, 2 * mib, false},
		{"a burst", interval, 70 * mib, 30 * mib, false},
		{"traffic after it", interval / 5, 0, 30 * mib, false},
		{"quiet at last", time.Millisecond, 0, 30 * mib, true},
		{"still quiet", time.Millisecond, 0, 30 * mib, false},
		{"little beside the live heap", time.Millisecond, 20 * mib, 100 * mib, false},
		{"enough in all", time.Millisecond, 40 * mib, 100 * mib, true},
	} {
		cpu, allocated = cpu+step.cpu, allocated+step.allocated
		if got := w.due(cpu, allocated, step.live); got != step.due {
			t.Errorf("%s: due is %v", step.name, got)
		}
	}
}

var garbage []byte

func TestRunCollectsAfterABurst(t *testing.T) {
	garbage = make([]byte, 2*burstMin)
	garbage = nil
	forced := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
	metrics.Read(forced)
	before := forced[0].Value.Uint64()
	go Run(t.Context())
	for deadline := time.Now().Add(30 * time.Second); forced[0].Value.Uint64() == before; metrics.Read(forced) {
		if time.Sleep(interval / 5); time.Now().After(deadline) {
			t.Fatal("nothing was collected")
		}
	}
}
