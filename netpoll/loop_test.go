package netpoll

import (
	"slices"
	"sync"
	"testing"
	"time"
)

type fireFunc func()

func (f fireFunc) Fire() { f() }

func TestTimers(t *testing.T) {
	r := newRig(t)
	var fired []string
	start := func(name string, delay time.Duration) *Timer {
		due := r.loop.Uptime() + delay
		timer := &Timer{Target: fireFunc(func() {
			if r.loop.Uptime() < due {
				t.Errorf("%s fired early", name)
			}
			fired = append(fired, name)
		})}
		r.loop.Schedule(timer, delay)
		return timer
	}
	var first *Timer
	r.on(func() {
		start("third", 250*time.Millisecond)
		r.loop.Schedule(start("put off", 0), 260*time.Millisecond)
		cancelled := start("cancelled", time.Millisecond)
		first = start("first", 2*time.Millisecond)
		r.loop.Schedule(start("never", 0), time.Hour)
		forward := start("brought forward", 0)
		r.loop.Schedule(forward, time.Hour)
		r.loop.Schedule(forward, 3*time.Millisecond)
		r.loop.Cancel(cancelled)
		r.loop.Cancel(cancelled)
	})
	r.await("four fire", func() bool { return len(fired) >= 4 })
	r.on(func() {
		r.loop.Cancel(first)
		r.loop.Schedule(first, 0)
	})
	r.await("one fires again", func() bool { return len(fired) >= 5 })
	if r.stop(); !slices.Equal(fired, []string{"first", "brought forward", "third", "put off", "first"}) {
		t.Errorf("fired: %q", fired)
	}
}

func TestTimerThatRestartsItselfFiresOnceATick(t *testing.T) {
	r := newRig(t)
	var timer Timer
	var fired int64
	timer.Target = fireFunc(func() {
		if fired++; fired < 1000 {
			r.loop.Schedule(&timer, 0)
		}
	})
	r.on(func() { r.loop.Schedule(&timer, 0) })
	r.await("it fires again", func() bool { return fired >= 2 })
	r.check("no more often than the loop ticks", func() bool { return fired <= r.ticks.Load() })
}

func TestTasksRunInOrder(t *testing.T) {
	const tasks = 2000
	r := newRig(t)
	var next [4]int
	var callers sync.WaitGroup
	for caller := range next {
		callers.Go(func() {
			for n := range tasks {
				r.loop.Do(func() {
					if next[caller] == n {
						next[caller]++
					}
				})
			}
		})
	}
	callers.Wait()
	r.check("every task ran in its turn", func() bool { return next == [...]int{tasks, tasks, tasks, tasks} })
}

// A tick would hide a lost wake-up, but ticks are too few for so many turns.
func TestPendingDriverGetsTurnsUnasked(t *testing.T) {
	const turns = 1000
	r := newRig(t)
	r.pending.Store(turns)
	r.loop.Wake()
	for deadline := time.Now().Add(patience); r.turns.Load() <= turns; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d turns", r.turns.Load())
		}
	}
}

func TestIdleLoopDoesNotSpin(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() {
		p.conn.Pause()
		p.lendAndCopy(flood())
	})
	r.write(client, flood()[:100<<10])
	r.rest()
	turns, ticks := r.turns.Load(), r.ticks.Load()
	time.Sleep(2 * TickInterval)
	if extra := r.turns.Load() - turns - (r.ticks.Load() - ticks); extra > 20 {
		t.Errorf("%d turns with one paused, full connection", extra)
	}
}
