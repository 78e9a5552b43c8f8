package netpoll

import (
	"testing"
	"testing/synctest"
	"time"
)

// stoppedLoop lets the test act as a loop whose driver is idle.
func stoppedLoop(t *testing.T) (*Loop, *rig) {
	l, err := NewLoop(LoopOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	r := &rig{T: t}
	r.idle.Store(true)
	l.driver, l.ticker = r, time.NewTicker(time.Hour)
	return l, r
}

func TestLoopRestsOnlyWithNothingToWatch(t *testing.T) {
	for name, disturb := range map[string]func(*Loop, *rig){
		"a turn":         func(l *Loop, _ *rig) { l.turn() },
		"a busy driver":  func(_ *Loop, r *rig) { r.idle.Store(false) },
		"a near timer":   func(l *Loop, _ *rig) { l.Schedule(new(Timer), restInterval/2) },
		"a spare buffer": func(l *Loop, _ *rig) { l.outBuffers.put(l.outBuffers.get()) },
	} {
		l, r := stoppedLoop(t)
		l.Schedule(new(Timer), time.Hour)
		if l.tickAndTurn(); !l.resting {
			t.Fatal("an idle loop does not rest")
		}
		disturb(l, r)
		if l.tickAndTurn(); l.resting {
			t.Errorf("it rests despite %s", name)
		}
	}
}

func TestRestingLoopTicksAheadOfAnEvent(t *testing.T) {
	l, r := stoppedLoop(t)
	l.tickAndTurn()
	l.beginEvent()
	l.beginEvent()
	if ticks := r.ticks.Load(); ticks != 2 || l.resting {
		t.Errorf("%d ticks, and resting is %v", ticks, l.resting)
	}
}

func TestTicksAreSlowOnlyWhileTheLoopRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := stoppedLoop(t)
		expectTick := func(when string, want time.Duration) {
			start := time.Now()
			if got := (<-l.ticker.C).Sub(start); got != want {
				t.Errorf("%s the next tick takes %v, want %v", when, got, want)
			}
		}
		l.tickAndTurn()
		expectTick("at rest", restInterval)
		l.beginEvent()
		expectTick("after an event", TickInterval)
		l.tickAndTurn()
		r.idle.Store(false)
		l.tickAndTurn()
		expectTick("as a deadline nears", TickInterval)
	})
}
