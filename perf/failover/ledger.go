package main

import (
	"sync"
	"time"
)

// A stage is where a message is seen: by its publisher, or by one of two groups.
type stage int

const (
	acknowledged stage = iota
	roundRobin
	keyed
	stages
)

// A track is one device's messages at one stage.
type track struct {
	seen   map[uint32]bool
	latest time.Time
	gap    time.Duration
}

type ledger struct {
	mu     sync.Mutex
	tracks [devices][stages]track
	fresh  [devices]uint32 // a message that was sent after the kill
}

// note ignores a repeat, which is no progress.
func (l *ledger) note(device int, at stage, number uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, now := &l.tracks[device][at], time.Now()
	if t.seen == nil {
		t.seen, t.latest = map[uint32]bool{}, now
	}
	if !t.seen[number] {
		t.seen[number], t.latest, t.gap = true, now, max(t.gap, now.Sub(t.latest))
	}
}

func (l *ledger) noteKill() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for device := range devices {
		l.fresh[device] = uint32(len(l.tracks[device][acknowledged].seen)) + 1 // one may be under way
	}
}

func (l *ledger) flowing() bool { return l.all(func(_ int, t *track) bool { return t.seen != nil }) }

func (l *ledger) resumed() bool {
	return l.all(func(device int, t *track) bool { return t.seen[l.fresh[device]] })
}

// complete is for when the devices have stopped.
func (l *ledger) complete() bool {
	return l.all(func(device int, t *track) bool { return len(t.seen) == len(l.tracks[device][acknowledged].seen) })
}

func (l *ledger) all(holds func(device int, t *track) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for device := range devices {
		for at := range stages {
			if !holds(device, &l.tracks[device][at]) {
				return false
			}
		}
	}
	return true
}

func (l *ledger) result() (r result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for device := range devices {
		r.messages += len(l.tracks[device][acknowledged].seen)
		for at := range stages {
			r.gaps[at] = max(r.gaps[at], l.tracks[device][at].gap)
		}
	}
	return r
}
