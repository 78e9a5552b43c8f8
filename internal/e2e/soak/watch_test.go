package soak

import (
	"slices"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

// A watch times how long something that is due has not come. It counts looks
// rather than reading the clock, so that time in which the load could not run is no stall.
type watch struct {
	had     workload.Counts
	waited  [workload.MaxPublishers]time.Duration
	longest time.Duration
}

const lookTime = 50 * time.Millisecond

// look returns how long a publisher's count has stayed behind what is due.
func (w *watch) look(publisher, have, due int) time.Duration {
	if w.waited[publisher] += lookTime; have >= due || have > w.had[publisher] {
		w.waited[publisher] = 0
	}
	w.had[publisher], w.longest = have, max(w.longest, w.waited[publisher])
	return w.waited[publisher]
}

func (l *load) acknowledged() (done workload.Counts) {
	for i, p := range l.publishers {
		_, done[i] = p.Progress()
	}
	return done
}

// owed is what a subscription must be given of what has been acknowledged.
func (l *load) owed(s *subscription) workload.Counts {
	owed := l.acknowledged()
	for i, p := range l.publishers {
		if !s.Owed(p.qos) {
			owed[i] = 0
		}
	}
	return owed
}

// all reports whether a condition holds for every publisher's progress.
func (l *load) all(condition func(sent, done int) bool) bool {
	return !slices.ContainsFunc(l.publishers, func(p publisher) bool { return !condition(p.Progress()) })
}

func (l *load) delivered() bool {
	return l.all(func(sent, done int) bool { return sent == done }) &&
		!slices.ContainsFunc(l.subscriptions, func(s *subscription) bool { return !s.Complete().Cover(l.owed(s)) })
}

// watchUntil ends the test at the first loss, stall or fault.
func (l *load) watchUntil(done func() bool) {
	for ; !done(); time.Sleep(lookTime) {
		l.check()
		for i, p := range l.publishers {
			if sent, done := p.Progress(); l.acks.look(i, done, sent) > l.gap {
				l.t.Fatalf("publisher %d has waited %v for the acknowledgement of message %d", i, l.gap, done)
			}
		}
		for _, s := range l.subscriptions {
			if s.reading.Load() > 0 {
				l.lookAt(s)
			}
		}
	}
	l.check()
}

func (l *load) lookAt(s *subscription) {
	owed, have := l.owed(s), s.Complete()
	for i := range l.publishers {
		if s.look(i, have[i], owed[i]) <= l.gap {
			continue
		}
		fault := "has stalled at"
		if s.PastGap(i) > 0 {
			fault = "has lost"
		}
		l.t.Fatalf("%s %s message %d of publisher %d: it has not come in %v with a member reading, and %d later ones have. It has %v of %v",
			s.Filter, fault, have[i], i, l.gap, s.PastGap(i), have, owed)
	}
}

// during keeps watch while something else is done.
func (l *load) during(work func()) {
	done := make(chan struct{})
	l.running.Go(func() {
		defer close(done)
		work()
	})
	l.watchUntil(func() bool { return closed(done) })
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (l *load) await(what string, condition func() bool) {
	rig.Eventually(l.t, what, func() bool {
		l.check()
		return condition()
	})
}

// check ends the test if a client has seen anything wrong.
func (l *load) check() {
	select {
	case err := <-l.faults:
		l.t.Fatal(err)
	default:
	}
}
