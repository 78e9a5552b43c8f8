package ring

import (
	"flag"
	"os"
	"runtime"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/internal/alloctest"
)

// TestMain fixes the seed of the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestSPSCAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 5).Draw(t, "capacity")
		r := NewSPSC[int](capacity)
		var model []int
		next := 0
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				next++
				ok := r.Push(next)
				if ok != (len(model) < capacity) {
					t.Fatalf("Push = %v with %d queued", ok, len(model))
				}
				if ok {
					model = append(model, next)
				}
			},
			"pop": func(t *rapid.T) {
				v, ok := r.Pop()
				if ok != (len(model) > 0) || ok && v != model[0] {
					t.Fatalf("Pop = %d, %v from %v", v, ok, model)
				}
				if ok {
					model = model[1:]
				}
			},
			"": func(t *rapid.T) {
				held := 0
				for _, v := range r.slots {
					held += min(v, 1)
				}
				if r.Len() != len(model) || held != len(model) {
					t.Fatalf("Len = %d with %d slots set, want %d", r.Len(), held, len(model))
				}
			},
		})
	})
}

func TestSPSCRefusesZeroCapacity(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	NewSPSC[int](0)
}

// transfer sends count values through r from another goroutine, and returns how
// many arrived out of order or torn.
func transfer(r *SPSC[[2]int], count int) (wrong int) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for i := range count {
			for !r.Push([2]int{i, -i}) {
				runtime.Gosched()
			}
		}
	})
	for i := 0; i < count; {
		v, ok := r.Pop()
		if !ok {
			runtime.Gosched()
			continue
		}
		if v != [2]int{i, -i} {
			wrong++
		}
		i++
	}
	return wrong
}

func TestSPSCAcrossGoroutines(t *testing.T) {
	for _, capacity := range []int{1, 3, 256} {
		if wrong := transfer(NewSPSC[[2]int](capacity), 100_000); wrong > 0 {
			t.Errorf("capacity %d: %d wrong values", capacity, wrong)
		}
	}
}

func TestSPSCDoesNotAllocate(t *testing.T) {
	r := NewSPSC[int](8)
	allocs := alloctest.Count(func() {
		for i := range 10_000 {
			r.Push(i)
			r.Pop()
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}
