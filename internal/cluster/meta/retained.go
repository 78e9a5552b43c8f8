package meta

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
)

const (
	// unsentBytesMax of retained messages that wait to be proposed pause their publishers.
	unsentBytesMax = 8 << 20
	// tombstoneLife is how long a deletion keeps older messages out.
	tombstoneLife = time.Minute
	// doubtTime is how long a value may stay on this node without being committed.
	doubtTime = 10 * time.Second
)

// An outbox has the changes of retained messages on their way to the log. Only
// a topic's newest waits. A ticket is a count of the topics that have queued.
type outbox struct {
	mu       sync.Mutex
	queue    []string
	values   map[string]engine.Retained
	taken    uint64
	doubtful map[string]doubt

	bytes atomic.Int64
	kept  atomic.Uint64
}

// A doubt is a value that came from another node, which may die before it is committed.
type doubt struct {
	stamp uint64
	since time.Duration
}

func weight(topic string, value engine.Retained) int64 {
	return int64(retainedOverhead + len(topic) + len(value.Data))
}

// Stamp implements engine.Keeper.
func (g *Group) Stamp() uint64 { return g.clock.stamp() }

// Keep implements engine.Keeper.
func (g *Group) Keep(topic string, value engine.Retained) (ticket uint64) {
	if value.Data == nil {
		value.ExpiresAt = time.Now().Add(tombstoneLife).UnixMilli()
	}
	o := &g.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if old, queued := o.values[topic]; queued {
		o.bytes.Add(-weight(topic, old))
	} else {
		o.queue = append(o.queue, topic)
	}
	o.values[topic] = value
	o.bytes.Add(weight(topic, value))
	g.wake()
	return o.taken + uint64(len(o.queue))
}

// Kept implements engine.Keeper.
func (g *Group) Kept() uint64 { return g.outbox.kept.Load() }

// Behind implements engine.Keeper.
func (g *Group) Behind() bool { return g.outbox.bytes.Load() >= unsentBytesMax }

// Heard implements engine.Keeper.
func (g *Group) Heard(topic string, stamp uint64) {
	g.clock.observe(stamp)
	g.outbox.mu.Lock()
	defer g.outbox.mu.Unlock()
	g.outbox.doubtful[topic] = doubt{stamp, g.now()}
}

// take fills a batch, and returns the ticket that the batch covers.
func (o *outbox) take(batch *codec.Encoder, limit int) (ticket uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; len(o.queue) > 0 && len(*batch) < limit; o.taken++ {
		topic := o.queue[0]
		encodeRetained(batch, topic, o.values[topic])
		o.bytes.Add(-weight(topic, o.values[topic]))
		delete(o.values, topic)
		o.queue[0], o.queue = "", o.queue[1:]
	}
	return o.taken
}

func (g *Group) retainedChanged(topic string, value engine.Retained, replaces uint64) {
	g.clock.observe(value.Stamp)
	g.hooks.Settle(topic, value, replaces)
}

// settleDoubts puts back the committed value where a forwarded one never followed it.
func (g *Group) settleDoubts(now time.Duration) {
	if !g.leased {
		return
	}
	overdue := map[string]uint64{}
	g.outbox.mu.Lock()
	for topic, d := range g.outbox.doubtful {
		if now-max(d.since, g.leasedSince) >= doubtTime {
			overdue[topic] = d.stamp
			delete(g.outbox.doubtful, topic)
		}
	}
	g.outbox.mu.Unlock()
	for topic, stamp := range overdue {
		g.hooks.Settle(topic, g.state.retained[topic], stamp)
	}
}
