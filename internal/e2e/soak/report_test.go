package soak

import (
	"runtime"
	"sync/atomic"
	"syscall"
)

// A tally counts what the load did.
type tally struct {
	moves              [moves]atomic.Int64
	visits             atomic.Int64
	commits, rollbacks atomic.Int64
	// Readers that had stalled until publishers were paused. A late one meant to resume, and was evicted.
	readers [len(readerKinds)]struct{ resumed, late, evicted atomic.Int64 }
}

func (l *load) report() {
	t, n := l.t, &l.tally
	t.Logf("%d messages from %d publishers, none of which waited more than %v for an acknowledgement", l.acknowledged().Sum(), len(l.publishers), l.acks.longest)
	t.Logf("%d clean closes, %d resets, %d takeovers, %d stalls and %d visitors",
		n.moves[leave].Load(), n.moves[reset].Load(), n.moves[takeOver].Load(), n.moves[stall].Load(), n.visits.Load())
	t.Logf("%d commits and %d rollbacks", n.commits.Load(), n.rollbacks.Load())
	for i, kind := range readerKinds {
		r := &n.readers[i]
		t.Logf("of the %s readers that paused publishers, %d resumed, %d tried too late and %d waited to be evicted",
			kind.protocol, r.resumed.Load(), r.late.Load(), r.evicted.Load())
	}
	for _, s := range l.subscriptions {
		t.Logf("%s at QoS %d: %d messages, none lost, %d repeats at QoS 1, longest gap %v", s.Filter, s.QoS, s.Complete().Sum(), s.Repeats(), s.longest)
	}
	var own syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	t.Logf("the broker took %.0f s of CPU time; the load took %.0f s, and its heap ends at %d KiB",
		l.broker.Metric("process_cpu_seconds_total"), float64(own.Utime.Nano()+own.Stime.Nano())/1e9, memory.HeapAlloc>>10)
}

// requireResumes wants most readers that went on to have been served. A broker that
// never woke them would evict them in the end, and no ledger would miss a message.
func (l *load) requireResumes() {
	for i, kind := range readerKinds {
		if resumed, late := l.tally.readers[i].resumed.Load(), l.tally.readers[i].late.Load(); resumed <= late {
			l.t.Errorf("of the %s readers that went on after a stall, %d were served and %d evicted", kind.protocol, resumed, late)
		}
	}
}

// requireWraps wants packet IDs to have wrapped on every steady MQTT connection that uses them.
func (l *load) requireWraps() {
	for _, c := range l.clients {
		if !c.wraps {
			continue
		}
		l.t.Logf("%s: %d packet IDs on one connection, which wrapped %d times", c.name, c.ids.count, c.ids.wraps)
		if c.ids.wraps == 0 {
			l.t.Errorf("the packet IDs of %s never wrapped", c.name)
		}
	}
}
