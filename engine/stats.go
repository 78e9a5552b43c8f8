package engine

import "sync/atomic"

// A DropReason says why a message was lost to a subscription.
type DropReason uint8

const (
	// DropQueueFull is a QoS 0 message, a will or a notice for a full subscription.
	DropQueueFull DropReason = iota
	// DropStoreFull is a QoS 0 message or a will for a full store.
	DropStoreFull
	// DropNotRetained is a QoS 0 message or a will with no room to be retained.
	DropNotRetained
	// DropExpired is a message whose time ran out.
	DropExpired
	// DropRejected is a message that its consumer refused.
	DropRejected
	// DropSessionEnded is a message that was in flight to, or paused from, a
	// session that ended.
	DropSessionEnded
	// DropTooLarge is a message larger than its consumer accepts.
	DropTooLarge
	// DropDeleted is the backlog of a subscription that ended or was purged.
	DropDeleted
	// DropEvicted is an old message that made way for a new one.
	DropEvicted
	// DropRedeliveryLimit is a message that was delivered as often as allowed.
	DropRedeliveryLimit
	dropReasons
)

var dropNames = [dropReasons]string{
	"queue-full", "store-full", "not-retained", "expired", "rejected", "session-ended", "too-large", "deleted",
	"evicted", "redelivery-limit",
}

func (r DropReason) String() string { return dropNames[r] }

// Stats are one loop's figures. Only their sum over all loops has meaning.
type Stats struct {
	Published, Delivered, Requeued uint64
	Refused, Pauses, Evictions     uint64
	Dropped                        [dropReasons]uint64 // by DropReason

	Subscriptions    int64
	Spanning         int64 // of those, the parts of groups that span the cluster
	Queued           int64 // in memory, in flight included
	Unstored         int64 // of those, the ones in subscriptions that are not durable
	PausedPublishers int64
}

// Stats returns the loop's figures.
func (l *Loop) Stats() Stats {
	stats := l.stats
	stats.PausedPublishers = int64(len(l.paused))
	for _, s := range l.backed {
		// What an inbox holds is still in the backlog of the node that lent it.
		if s.feed == nil && (s.part == nil || s.part.inbox == nil) {
			stats.Unstored += int64(s.backlog.Len())
		}
	}
	return stats
}

// Drained reports that no non-durable subscription of this loop has a backlog.
func (l *Loop) Drained() bool {
	for _, s := range l.backed {
		if s.feed == nil && s.backlog.Len() > 0 {
			return false
		}
	}
	return !l.announcing
}

// Usage is what all loops share.
type Usage struct {
	RetainedMessages         int
	MessageBytes, StateBytes int64
}

// Usage may be called from any goroutine.
func (e *Engine) Usage() Usage {
	e.retained.mu.Lock()
	defer e.retained.mu.Unlock()
	return Usage{e.retained.index.Len() - e.retained.reports, e.messageBytes.Load(), e.stateBytes.Load()}
}

// A DropCount is one subscription's losses for one reason.
type DropCount struct {
	Key    Key
	Reason DropReason
	Count  uint64
}

// Drops lists the losses of the subscriptions that exist. Any goroutine may call it.
func (e *Engine) Drops() []DropCount {
	var counts []DropCount
	e.dropping.Range(func(key, _ any) bool {
		s := key.(*subscription)
		for reason := range dropReasons {
			if count := s.drops.Load()[reason].Load(); count > 0 {
				counts = append(counts, DropCount{s.key, reason, count})
			}
		}
		return true
	})
	return counts
}

type dropCounts [dropReasons]atomic.Uint64

// drop counts messages lost to s, which may belong to any loop.
func (l *Loop) drop(s *subscription, reason DropReason, count uint64) {
	l.stats.Dropped[reason] += count
	s.countDrops(reason, count)
}

func (s *subscription) countDrops(reason DropReason, count uint64) {
	if s.drops.Load() == nil && s.drops.CompareAndSwap(nil, new(dropCounts)) {
		e := s.loop.engine
		e.dropping.Store(s, nil)
		if s.closed.Load() {
			e.dropping.Delete(s)
		}
	}
	s.drops.Load()[reason].Add(count)
}
