// Package reclaim gives garbage back to the system once a burst of work is over.
// Messages allocate nothing, so Go would otherwise keep what a storm of
// connections left behind for minutes.
package reclaim

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"
)

const (
	interval = 500 * time.Millisecond
	// quietCPU in an interval means that a collection would delay hardly anybody.
	quietCPU = interval / 20
	// burstMin is the least allocation that is worth a collection.
	burstMin = 8 << 20
)

// Run watches the process until ctx ends.
func Run(ctx context.Context) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var w watcher
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(samples)
		if w.due(cpuTime(), samples[0].Value.Uint64(), samples[1].Value.Uint64()) {
			debug.FreeOSMemory()
		}
	}
}

type watcher struct {
	cpu       time.Duration // at the last look
	allocated uint64        // at the last collection of its own
}

// due takes the process's totals. A collection costs in proportion to the live
// heap, so a burst has to be in proportion too.
func (w *watcher) due(cpu time.Duration, allocated, live uint64) bool {
	quiet := cpu-w.cpu < quietCPU
	if w.cpu = cpu; !quiet || allocated-w.allocated < max(burstMin, live/2) {
		return false
	}
	w.allocated = allocated
	return true
}

func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
