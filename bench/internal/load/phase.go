package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	tick = 20 * time.Millisecond
	// probeAfter is how long a silence lasts before the broker is pinged.
	probeAfter = 250 * time.Millisecond
	// qos0Patience is how long a live broker gets for its last QoS 0 messages.
	qos0Patience = 2 * time.Second
	// minPause keeps the pacer from taking the core at high rates.
	minPause = 10 * time.Microsecond
)

// phase is a spell of publishing and the wait for its last delivery. Nothing is
// in flight at either end, so the broker's CPU time over it belongs to exactly
// the messages counted.
type phase struct {
	start    int64
	messages int64   // from all publishers, unless it is stopped first
	interval float64 // nanoseconds between messages at a fixed rate

	released atomic.Int64 // messages that have come due
	running  atomic.Int64 // goroutines still publishing or pacing
	stopped  chan struct{}
	stop     func()

	churning atomic.Bool
	churn    churnOutcome // set before churning ends
}

// due is when the phase's message n should be sent. Publishers take turns.
func (ph *phase) due(n int64) int64 { return ph.start + int64(float64(n)*ph.interval) }

// runPhase publishes a count of messages or, if that is 0, for a duration.
func (r *run) runPhase(ctx context.Context, stage string, messages int64, duration time.Duration, initialWindow int) (*phase, error) {
	ph := &phase{messages: messages, stopped: make(chan struct{})}
	ph.stop = sync.OnceFunc(func() {
		close(ph.stopped)
		for _, w := range r.windows {
			w.end()
		}
	})
	defer ph.stop()
	switch {
	case r.Rate > 0:
		if ph.interval = float64(time.Second) / r.Rate; messages == 0 {
			ph.messages = int64(math.Ceil(r.Rate * duration.Seconds()))
		}
		// Messages that came due in time may be sent late, or the worst
		// latencies would be the ones left out.
		duration = time.Duration(ph.due(ph.messages)) + r.target.Timeout
	case messages == 0:
		ph.messages = maxCount
	}
	for _, w := range r.windows {
		w.begin(initialWindow)
	}
	if duration > 0 {
		defer time.AfterFunc(duration, ph.stop).Stop()
	}
	watch := watcher{run: r, phase: ph, stage: stage, missing: r.undelivered(), base: r.delivered.Load()}
	ph.start = r.now()
	for _, p := range r.publishers {
		r.goDuring(ph, r.name('p', p.index), func() error { return p.publish(ph) })
	}
	if r.Rate > 0 {
		r.goDuring(ph, "pacer", func() error { return r.pace(ph) })
	}
	if r.Churn > 0 {
		ph.churning.Store(true)
		r.spawn("churn", func() error { return r.churnDuring(ph) })
	}
	if err := watch.untilDrained(ctx); err != nil {
		return nil, err
	}
	return ph, r.awaitChurn(ctx, ph)
}

func (r *run) goDuring(ph *phase, name string, work func() error) {
	ph.running.Add(1)
	r.spawn(name, func() error {
		defer ph.running.Add(-1)
		return work()
	})
}

// pace releases messages as they come due, whatever the broker does.
func (r *run) pace(ph *phase) error {
	clock, err := newAlarm()
	if err != nil {
		return err
	}
	defer clock.close()
	publishers := int64(r.Publishers)
	for released := int64(0); ; {
		due := min(int64(float64(r.now()-ph.start)/ph.interval)+1, ph.messages)
		ph.released.Store(due)
		for n := released; n < min(due, released+publishers); n++ {
			notify(r.publishers[n%publishers].dueNews)
		}
		select {
		case <-ph.stopped:
			return nil
		default:
		}
		if released = due; released == ph.messages {
			return nil
		}
		if err := clock.sleep(min(max(time.Duration(ph.due(released)-r.now()), minPause), tick)); err != nil {
			return err
		}
	}
}

// watcher follows a phase, and tells lost messages from a stalled broker.
type watcher struct {
	*run
	phase   *phase
	stage   string
	missing int64 // deliveries that earlier phases gave up on
	base    int64 // deliveries that earlier phases made
}

func (w *watcher) untilDrained(ctx context.Context) error {
	var (
		seen      = w.progress()
		heard     = time.Now() // when the broker last made progress, or owed nothing
		lastProbe time.Time
	)
	for {
		if err := pause(ctx, tick); err != nil {
			return err
		}
		w.report(w.stage, w.delivered.Load()-w.base)
		publishing := w.phase.running.Load() > 0
		owed := w.undelivered() > w.missing || w.unacknowledged() > 0
		if !publishing && !owed {
			return nil
		}
		if now := w.progress(); now != seen || !owed {
			seen, heard = now, time.Now()
		}
		if time.Since(heard) < probeAfter || time.Since(lastProbe) < probeAfter {
			continue
		}
		if err := w.probe(ctx); err != nil {
			return err
		}
		if lastProbe = time.Now(); w.progress() != seen {
			continue
		}
		if over, err := w.onSilence(time.Since(heard), publishing); over {
			return err
		}
	}
}

// onSilence judges a broker that answers pings but owes messages.
func (w *watcher) onSilence(silence time.Duration, publishing bool) (over bool, err error) {
	timeout := w.target.Timeout
	if w.QoS > 0 {
		if n := w.unacknowledged(); n > 0 {
			err = fmt.Errorf("the broker answers pings, but left %d messages unacknowledged for %v", n, timeout)
		}
		return silence >= timeout, err
	}
	for _, window := range w.windows {
		window.writeOff()
	}
	if publishing {
		return silence >= timeout, fmt.Errorf("the broker answers pings, but delivered nothing for %v", timeout)
	}
	if w.delivered.Load() == 0 {
		err = errors.New("the broker answers pings, but delivered nothing")
	}
	return silence >= min(qos0Patience, timeout), err
}

// probe returns once the broker has answered a ping on every connection.
func (r *run) probe(ctx context.Context) error {
	var pinged atomic.Bool
	r.spawn("ping", func() error { // a write to a stalled broker may block
		for _, conn := range r.conns {
			if err := conn.Ping(); err != nil {
				return err
			}
		}
		pinged.Store(true)
		return nil
	})
	seen, heard := r.progress(), time.Now()
	for waiting := r.conns; len(waiting) > 0; {
		if err := pause(ctx, time.Millisecond); err != nil {
			return err
		}
		if now := r.progress(); now != seen {
			seen, heard = now, time.Now()
		}
		for pinged.Load() && len(waiting) > 0 && waiting[0].Answered() {
			waiting, heard = waiting[1:], time.Now()
		}
		if time.Since(heard) > r.target.Timeout {
			return fmt.Errorf("the broker has stalled: no answer to a ping for %v", r.target.Timeout)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
