package access

import (
	"hash/maphash"
	"net/netip"
	"sync/atomic"
	"time"
)

const (
	maxHashers = 4
	// The most logins that may wait for a hash, in all and in one lane.
	maxWaiting       = 8192
	maxWaitingInLane = 2048
	lanes            = 256
)

// A hashQueue bounds how many passwords are hashed at once. Logins queue in a
// lane for their address first, so a flood from one delays the others by little.
type hashQueue struct {
	seed  maphash.Seed
	all   turnstile
	lanes [lanes]turnstile
}

type turnstile struct {
	places  chan struct{}
	waiting atomic.Int32
}

func newHashQueue(hashers int) *hashQueue {
	q := &hashQueue{seed: maphash.MakeSeed()}
	q.all.places = make(chan struct{}, hashers)
	for i := range q.lanes {
		q.lanes[i].places = make(chan struct{}, hashers)
	}
	return q
}

func (q *hashQueue) laneOf(from netip.Addr) *turnstile {
	if from.Is6() { // one host may have a whole /64
		from = netip.PrefixFrom(from, 64).Masked().Addr()
	}
	return &q.lanes[maphash.Comparable(q.seed, from)%lanes]
}

// run calls work in its turn. It reports false if the queue is full, or the deadline comes first.
func (q *hashQueue) run(deadline time.Time, from netip.Addr, work func()) bool {
	lane := q.laneOf(from)
	defer q.all.waiting.Add(-1)
	defer lane.waiting.Add(-1)
	if all, inLane := q.all.waiting.Add(1), lane.waiting.Add(1); all > maxWaiting || inLane > maxWaitingInLane {
		return false
	}
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	for _, t := range []*turnstile{lane, &q.all} {
		select {
		case t.places <- struct{}{}:
			defer func() { <-t.places }()
		case <-timeout.C:
			return false
		}
	}
	work()
	return true
}
