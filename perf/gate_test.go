package perf

import (
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

const (
	allocationsMax = 0.01 // per message published, however many receive it
	warmRounds     = 100
	gateRounds     = 200
)

func TestMessagePathDoesNotAllocate(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector allocates, and empties pools at random")
	}
	for _, l := range loads() {
		for _, layout := range layouts {
			t.Run(l.name+"/"+layout.name, func(t *testing.T) {
				gate(t, l.connect(newRig(t, layout.loops, l.policies)), allocationsMax, 0)
			})
		}
	}
}

// gate leaves out idleRate, which is what the process allocates in a second without any load.
func gate(t *testing.T, round func(), limit, idleRate float64) {
	mallocs(warmRounds, round)
	began := time.Now()
	count, messages := mallocs(gateRounds, round), gateRounds*roundSize
	idle := idleRate * time.Since(began).Seconds()
	t.Logf("%d allocations in %d messages, of which %.0f would be made at rest", count, messages, idle)
	if each := (float64(count) - idle) / float64(messages); each >= limit {
		t.Errorf("%.4f allocations per message, want under %v", each, limit)
	}
}

// mallocs counts those of the whole process.
func mallocs(rounds int, round func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		round()
	}
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs
}

// The gates cross loops only as long as the rig and the engine agree on where
// a client lives.
func TestClientsLiveWhereTheRigPutsThem(t *testing.T) {
	for _, layout := range layouts {
		hosts := make([]engine.Host, layout.loops)
		for i := range hosts {
			hosts[i] = idleHost{}
		}
		e := engine.New(engine.Options{Store: idleStore{}, Log: slog.Default()}, hosts)
		r := &rig{TB: t, loops: layout.loops}
		home, used := e.LoopFor(r.publisherID()), map[int]bool{}
		for n := range 16 {
			used[e.LoopFor(r.subscriberID(n))] = true
		}
		if used[home] != (layout.loops == 1) || len(used) != max(layout.loops-1, 1) {
			t.Errorf("%s: the publisher is on loop %d, and subscribers on %v", layout.name, home, used)
		}
	}
}

type idleHost struct{}

func (idleHost) Wake()          {}
func (idleHost) Now() time.Time { return time.Time{} }

type idleStore struct{ engine.Store }

func (idleStore) NewJournal(func()) engine.Journal { return nil }

// BenchmarkMessagePath gives the time and allocations per message published,
// with the clients' work included.
func BenchmarkMessagePath(b *testing.B) {
	for _, l := range loads() {
		for _, layout := range layouts {
			b.Run(l.name+"/"+layout.name, func(b *testing.B) {
				round := l.connect(newRig(b, layout.loops, l.policies))
				mallocs(warmRounds, round)
				count := mallocs(1, func() {
					for b.Loop() {
						round()
					}
				})
				messages := float64(b.N * roundSize)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.Elapsed())/messages, "ns/msg")
				b.ReportMetric(float64(count)/messages, "allocs/msg")
			})
		}
	}
}
