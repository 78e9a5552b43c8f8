package ring

import (
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/internal/alloctest"
)

// backlogModel drives a Backlog beside the state of every entry ever pushed. The
// value at a position is the position plus one.
type backlogModel struct {
	backlog Backlog[uint64]
	states  []State
}

func (m *backlogModel) push(t *rapid.T, state State) uint64 {
	want := uint64(len(m.states))
	if pos := m.backlog.Push(want+1, state); pos != want {
		t.Fatalf("Push = %d, want %d", pos, want)
	}
	m.states = append(m.states, state)
	return want
}

func (m *backlogModel) set(pos uint64, state State) {
	m.backlog.Set(pos, state)
	if pos < uint64(len(m.states)) && m.states[pos] != Done {
		m.states[pos] = state
	}
}

func (m *backlogModel) firstReady(t *rapid.T) (uint64, bool) {
	want := slices.Index(m.states, Ready)
	pos, v := m.backlog.FirstReady()
	if (v != nil) != (want >= 0) || v != nil && (pos != uint64(want) || *v != pos+1) {
		t.Fatalf("FirstReady = %d, %v, want %d", pos, v, want)
	}
	return pos, v != nil
}

func (m *backlogModel) live() (positions []uint64) {
	for pos, state := range m.states {
		if state != Done {
			positions = append(positions, uint64(pos))
		}
	}
	return positions
}

// check leaves FirstReady out, because calling it changes what is stored.
func (m *backlogModel) check(t *rapid.T) {
	b, live, ready := &m.backlog, m.live(), 0
	for i, want := range slices.Concat(m.states, []State{Done}) {
		from := uint64(i)
		if v, state := b.At(from); state != want || (v == nil) != (want == Done) || v != nil && *v != from+1 {
			t.Fatalf("At(%d) = %v, %v, want state %v", from, v, state, want)
		}
		next, _ := slices.BinarySearch(live, from)
		pos, v, state := b.Next(from)
		if (v == nil) != (next == len(live)) || v != nil && (pos != live[next] || *v != pos+1 || state != m.states[pos]) {
			t.Fatalf("Next(%d) = %d, %v, %v with %v live", from, pos, v, state, live)
		}
		if want == Ready {
			ready++
		}
	}
	if b.Len() != len(live) || b.ReadyLen() != ready {
		t.Fatalf("Len, ReadyLen = %d, %d, want %d, %d", b.Len(), b.ReadyLen(), len(live), ready)
	}
	for _, s := range b.window {
		if s.state == Done && s.value != 0 {
			t.Fatalf("a settled slot still holds %d", s.value)
		}
	}
}

func TestBacklogAgainstModel(t *testing.T) {
	states := rapid.SampledFrom([]State{Ready, InFlight, Delayed, Done})
	times := rapid.IntRange(1, 12)
	rapid.Check(t, func(t *rapid.T) {
		var m backlogModel
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range times.Draw(t, "times") {
					m.push(t, states.Draw(t, "state"))
				}
			},
			"pass through": func(t *rapid.T) {
				for range 3 * times.Draw(t, "times") {
					m.set(m.push(t, InFlight), Done)
				}
			},
			"set live": func(t *rapid.T) {
				if live := m.live(); len(live) > 0 {
					for range times.Draw(t, "times") {
						m.set(rapid.SampledFrom(live).Draw(t, "pos"), states.Draw(t, "state"))
					}
				}
			},
			"set any": func(t *rapid.T) {
				m.set(rapid.Uint64Max(uint64(len(m.states))+2).Draw(t, "pos"), states.Draw(t, "state"))
			},
			"dispatch": func(t *rapid.T) {
				for range times.Draw(t, "times") {
					if pos, ok := m.firstReady(t); ok {
						m.set(pos, states.Draw(t, "state"))
					}
				}
			},
			"shrink": func(t *rapid.T) {
				m.backlog.Shrink()
				if m.backlog.Cap() > 4*m.backlog.Len() {
					t.Fatalf("Cap = %d after Shrink with %d live", m.backlog.Cap(), m.backlog.Len())
				}
			},
			"": m.check,
		})
		for pos, ok := m.firstReady(t); ok; pos, ok = m.firstReady(t) {
			m.set(pos, Done)
		}
	})
}

// flowing returns a step that pushes and dispatches one entry, and settles the
// one that has had inFlight entries follow it.
func flowing(b *Backlog[int], inFlight uint64) func() {
	first := b.Push(0, InFlight)
	return func() {
		b.Push(0, Ready)
		pos, _ := b.FirstReady()
		b.Set(pos, InFlight)
		if pos >= first+inFlight {
			b.Set(pos-inFlight, Done)
		}
	}
}

func TestBacklogMemoryFollowsLiveEntries(t *testing.T) {
	var b Backlog[int]
	stuck := b.Push(42, InFlight)
	step := flowing(&b, 10)
	for range 1_000_000 {
		step()
	}
	if b.Cap() > 4*b.Len() {
		t.Errorf("Cap = %d with %d live", b.Cap(), b.Len())
	}
	b.Set(stuck, Ready)
	if pos, v := b.FirstReady(); pos != stuck || *v != 42 {
		t.Errorf("FirstReady = %d, %d, want the stuck entry", pos, *v)
	}
}

// An owner that scans with Next never empties the heap through FirstReady.
func TestBacklogForgetsSettledStragglers(t *testing.T) {
	var b Backlog[int]
	oldest := b.Push(0, Ready)
	for range 10_000 {
		pos := b.Push(0, Ready)
		for range 20 {
			b.Set(b.Push(0, Ready), Done)
		}
		b.Set(oldest, Delayed)
		b.Set(oldest, Ready)
		b.Set(pos, Done)
	}
	if b.Cap() > 16 || cap(b.behind.ready) > 16 {
		t.Errorf("room for %d entries and %d ready positions with one live", b.Cap(), cap(b.behind.ready))
	}
}

func TestWarmBacklogDoesNotAllocate(t *testing.T) {
	var b Backlog[int]
	stuck := b.Push(0, InFlight)
	step := flowing(&b, 100)
	allocs := alloctest.Count(func() {
		for range 10_000 {
			step()
			b.Set(stuck, Ready)
			pos, _ := b.FirstReady()
			b.Set(pos, InFlight)
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestBacklogIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(Backlog[[100]byte]{}); size > 64 {
		t.Errorf("a Backlog takes %d bytes", size)
	}
}
