package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// gauges are what the broker holds, and how far each may end above its baseline.
var gauges = [...]struct {
	label     string
	read      func(*readings) int
	tolerance int
}{
	// Pools and scratch buffers keep the size of their busiest moment, each up to a limit.
	{"heap bytes", memStat("HeapAlloc"), 4 << 20},
	{"heap objects", memStat("HeapObjects"), 2000},
	{"goroutines", (*readings).goroutines, 0},
	{"descriptors", metric("process_open_fds"), 0},
	{"store bytes", metric("rota_store_bytes"), 64 << 10},
	{"state bytes", metric("rota_memory_state_bytes"), 4 << 10},
	{"message bytes", metric("rota_memory_message_bytes"), 0},
}

// readings are what the admin port says at one time.
type readings struct {
	t            testing.TB
	heap, stacks string // profiles, as text
	metrics      rig.Metrics
}

func metric(name string) func(*readings) int {
	return func(r *readings) int { return int(r.metrics.Sum(name)) }
}

func memStat(name string) func(*readings) int {
	return func(r *readings) (value int) {
		_, rest, _ := strings.Cut(r.heap, "\n# "+name+" = ")
		if _, err := fmt.Sscan(rest, &value); err != nil {
			r.t.Fatalf("the heap profile has no %s: %v", name, err)
		}
		return value
	}
}

// goroutines leaves out those that serve these very requests, whose number varies.
// One that stayed would show by its descriptor.
func (r *readings) goroutines() (total int) {
	_, stacks, _ := strings.Cut(r.stacks, "\n")
	for stack := range strings.SplitSeq(strings.TrimSpace(stacks), "\n\n") {
		var alike int
		if _, err := fmt.Sscan(stack, &alike); err != nil {
			r.t.Fatalf("the goroutine profile has no count in %q: %v", stack, err)
		}
		if !strings.Contains(stack, "net/http.(*conn") {
			total += alike
		}
	}
	return total
}

// A usage has a value for each of the gauges.
type usage [len(gauges)]int

func (u usage) String() string {
	parts := make([]string, len(u))
	for i, g := range gauges {
		parts[i] = fmt.Sprint(g.label, " ", u[i])
	}
	return strings.Join(parts, ", ")
}

func measure(t testing.TB, b *rig.Broker) (u usage) {
	// It takes two collections to empty a sync.Pool.
	b.Get("/debug/pprof/heap?gc=1")
	r := readings{t: t}
	_, r.heap = b.Get("/debug/pprof/heap?gc=1&debug=1")
	_, r.stacks = b.Get("/debug/pprof/goroutine?debug=1")
	r.metrics = b.Metrics()
	for i, g := range gauges {
		u[i] = g.read(&r)
	}
	return u
}

const measureTime = 250 * time.Millisecond

// baseline is the least of each gauge while the broker rests.
func baseline(t testing.TB, b *rig.Broker, rest time.Duration) usage {
	least := measure(t, b)
	for end := time.Now().Add(rest); time.Now().Before(end); time.Sleep(measureTime) {
		least.lower(measure(t, b))
	}
	return least
}

func (u *usage) lower(to usage) {
	for i := range u {
		u[i] = min(u[i], to[i])
	}
}

// awaitReturn wants every gauge to come back to this baseline.
func (u usage) awaitReturn(t testing.TB, b *rig.Broker, when string, p plan) {
	least := baseline(t, b, p.rest)
	for deadline := time.Now().Add(rig.Patience); len(least.above(u, p.slack)) > 0 && time.Now().Before(deadline); time.Sleep(measureTime) {
		least.lower(measure(t, b))
	}
	t.Logf("%s:\nbefore: %v\nafter:  %v", when, u, least)
	if excess := least.above(u, p.slack); len(excess) > 0 {
		t.Errorf("%s, the broker holds more than after the warm-up: %s\n%s", when, strings.Join(excess, "; "), saveProfiles(t, b))
	}
}

func (u usage) above(baseline usage, slack int) (excess []string) {
	for i, g := range gauges {
		if more := u[i] - baseline[i]; more > slack*g.tolerance {
			excess = append(excess, fmt.Sprintf("%s rose by %d, and may by %d", g.label, more, slack*g.tolerance))
		}
	}
	return excess
}

// saveProfiles keeps what shows where a leak is, and says where.
func saveProfiles(t testing.TB, b *rig.Broker) string {
	dir, err := os.MkdirTemp("", "rota-soak-")
	must(t, err)
	for _, name := range []string{"heap", "goroutine"} {
		_, profile := b.Get("/debug/pprof/" + name)
		rig.WriteFile(t, filepath.Join(dir, name+".pprof"), profile)
	}
	return "its profiles are in " + dir
}
