package ring

import (
	"fmt"
	"testing"
)

func BenchmarkSPSCAcrossGoroutines(b *testing.B) {
	if transfer(NewSPSC[[2]int](4096), b.N) > 0 {
		b.Fatal("wrong values")
	}
}

// Each goroutine has a ring of its own. Run with -cpu 1,2 to see scaling.
func BenchmarkSPSCParallel(b *testing.B) {
	b.RunParallel(func(pb *testing.PB) {
		r := NewSPSC[int](4096)
		for pb.Next() {
			r.Push(1)
			r.Pop()
		}
	})
}

// Each goroutine has a first-in first-out backlog of its own. Run with -cpu 1,2 to see scaling.
func BenchmarkBacklogParallel(b *testing.B) {
	b.RunParallel(func(pb *testing.PB) {
		var padded struct {
			_       padding
			backlog Backlog[int]
			_       padding
		}
		step := flowing(&padded.backlog, 1000)
		for pb.Next() {
			step()
		}
	})
}

// The cost must not depend on how many entries are in flight.
func BenchmarkBacklogRequeue(b *testing.B) {
	for _, inFlight := range []uint64{10, 10_000} {
		b.Run(fmt.Sprintf("inflight=%d", inFlight), func(b *testing.B) {
			var backlog Backlog[int]
			oldest := backlog.Push(0, InFlight)
			step := flowing(&backlog, inFlight)
			for b.Loop() {
				step()
				backlog.Set(oldest, Ready)
				pos, _ := backlog.FirstReady()
				backlog.Set(pos, InFlight)
			}
		})
	}
}
