package engine

import (
	"errors"
	"time"
)

const (
	// A full subscription is stuck after stuckTime without movement.
	stuckTime = 150 * time.Millisecond
	// overshootBytes is what a publisher may add to get one moving again.
	overshootBytes = 2 << 20
)

// stallWindows stall timeouts make the span in which an unshared subscription
// may hold publishers up for one: ten seconds in a minute.
const stallWindows = 6

var (
	errNoProgress = errors.New("it made no progress while its full subscription held publishers up")
	errTooSlow    = errors.New("its full subscription held publishers up for too long")
)

// The bits of subscription.waiting.
const (
	wantsRetry    uint32 = 1 << iota // cleared when there is room
	wasHeld                          // cleared every tick
	othersAreHeld                    // likewise; a client may hold itself up all it likes
)

// stall is the record of a subscription that has held publishers up.
type stall struct {
	holding  bool
	doubted  bool // the last tick saw no publisher waiting
	unbroken time.Duration
	// The time held in each of the latest stall timeouts, the present one first.
	held [stallWindows]time.Duration
	age  time.Duration // of held[0]
}

// noteWaiting is called on a paused publisher's loop, at least once a tick.
func (s *subscription) noteWaiting(clientID string) {
	flags := wantsRetry | wasHeld
	if s.key.Owner != clientID {
		flags |= othersAreHeld
	}
	if s.waiting.Load()&flags != flags {
		s.waiting.Or(flags)
	}
}

func (s *subscription) holdsPublishers() bool {
	return s.stall != nil && s.stall.holding
}

func (s *subscription) watchStall(flags uint32, elapsed time.Duration) {
	st, timeout := s.stall, s.loop.engine.options.StallTimeout
	// Loops tick out of step, so one tick without a flag proves nothing.
	wasHolding := st.holding
	st.holding = flags&wasHeld != 0 || wasHolding && s.full.Load() && !st.doubted
	st.doubted = flags&wasHeld == 0
	if st.age += elapsed; st.age >= timeout {
		copy(st.held[1:], st.held[:])
		st.held[0], st.age = 0, 0
	}
	if flags&othersAreHeld != 0 && s.full.Load() {
		st.held[0] += elapsed
	}
	var total time.Duration
	for _, held := range st.held {
		total += held
	}
	switch {
	case s.closed.Load() || !st.holding && total == 0:
		s.stall = nil
	case !st.holding:
		st.unbroken = 0
	case (s.group == nil || s.group.exclusive) && total >= timeout:
		s.stall = nil
		s.evictIf(errTooSlow, func(*Consumer) bool { return true })
	default:
		if st.unbroken += elapsed; st.unbroken >= timeout {
			s.evictStalled(timeout, errNoProgress)
		}
	}
}

// evictStalled disconnects the members that have made no progress for that long.
func (s *subscription) evictStalled(idle time.Duration, cause error) {
	s.evictIf(cause, func(c *Consumer) bool { return c.stalledFor(idle) })
}

// evictIf asks of each connected member, on its own loop.
func (s *subscription) evictIf(cause error, guilty func(*Consumer) bool) {
	check := func(member *Member) {
		s.loop.call(member.consumer.loop, func() {
			if c := member.consumer; member.attached && guilty(c) {
				c.evict(cause)
			}
		})
	}
	if s.group == nil {
		check(&s.sole)
		return
	}
	// A copy, since an eviction on this loop changes the list.
	for _, member := range append([]*Member(nil), s.group.members...) {
		check(member)
	}
}

func (c *Consumer) stalledFor(idle time.Duration) bool {
	// Credit that another loop has only just taken is no sign of it.
	withoutCredit := c.credit.Load()+c.freedCredit <= 0 && c.unsettledBytes() == 0
	return c.idleFor() >= idle && (c.blocked.Load() || c.outstanding > 0 || withoutCredit)
}

func (c *Consumer) evict(cause error) {
	c.loop.stats.Evictions++
	c.sink.Evict(cause)
}
