package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

func TestConsumerIsRankedByAllItsBacklogs(t *testing.T) {
	const filters = 500
	w := newWorld(t, 2, smallMemory)
	single, many, publisher := w.newClient(0, false, 1), w.newClient(1, false, 1), w.newClient(0, false, 0)
	single.subscribe("single")
	for n := range filters {
		many.subscribe(fmt.Sprint("many/", n))
	}
	single.setBlocked(true)
	many.setBlocked(true)
	publisher.send(message{topic: "single", size: 500 << 10})
	for n := range filters {
		publisher.send(message{topic: fmt.Sprint("many/", n), size: 15 << 10})
	}
	w.settle()
	w.expect(len(publisher.held) > 0, "nothing is held with %+v in use", w.Usage())
	w.pass(time.Second)
	w.expect(many.evicted != nil && single.evicted == nil && len(publisher.held) == 0,
		"the one with many: %v; the other: %v; held: %d", many.evicted, single.evicted, len(publisher.held))
	w.end()
}

func TestUnsentOutputAloneMakesAVictim(t *testing.T) {
	w := newWorld(t, 2, smallMemory)
	small, large, publisher := w.newClient(0, false, 1), w.newClient(1, false, 1), w.newClient(0, false, 0)
	w.pass(time.Minute) // idleness before the socket fills is no stall
	for c, size := range map[*client]int{small: 1 << 20, large: 6 << 20} {
		c.setBlocked(true)
		c.setUnsent(size)
	}
	w.settle()
	w.pass(tickInterval)
	publisher.publish(1, "t", 1)
	w.pass(3 * tickInterval)
	w.expect(len(publisher.held) == 1 && large.evicted == nil, "held: %d; evicted early: %v", len(publisher.held), large.evicted)
	w.pass(time.Second)
	w.expect(large.evicted != nil && small.evicted == nil && len(publisher.held) == 0,
		"the large one: %v; the small one: %v; held: %d", large.evicted, small.evicted, len(publisher.held))
	small.setUnsent(0)
	w.end()
}

func TestEveryEntryOfAFanOutCounts(t *testing.T) {
	const entrySize = 32 // no entry is smaller
	w := newWorld(t, 1, func(o *engine.Options) { o.Memory = 2 << 20 })
	for range 50 {
		c := w.newClient(0, false, 1)
		c.subscribe("t")
		c.setBlocked(true)
	}
	publisher := w.newClient(0, false, 0)
	for len(publisher.held) == 0 {
		publisher.publish(10, "t", 0)
		w.settle()
		w.expect(w.stats().Queued*entrySize < w.options.Memory, "%d entries count for %+v", w.stats().Queued, w.Usage())
	}
	w.pass(3 * time.Second)
	w.expect(len(publisher.held) == 0, "%d are still held", len(publisher.held))
	w.end()
}

func TestGroupMembersCountAndAreRefusedInTheEnd(t *testing.T) {
	w := newWorld(t, 2, smallMemory)
	spec := engine.Spec{Key: engine.Key{Name: strings.Repeat("g", 60_000)}, Filter: "t", Shared: true}
	for n := 0; !w.MemoryFull(); n++ {
		w.newClient(n, false, 1).join(spec, engine.MemberOptions{})
		w.expect(int64(n*len(spec.Key.Name)) < w.options.Memory, "%d members count for %+v", n, w.Usage())
	}
	late := w.newClient(0, false, 1)
	_, err := late.consumer.Subscribe(spec, engine.MemberOptions{})
	w.expect(errors.Is(err, engine.ErrMemoryFull), "one more got %v", err)
	w.clients[0].unsubscribeAll()
	late.join(spec, engine.MemberOptions{})
	w.end()
}

func TestLevelsOfAFilterCount(t *testing.T) {
	const levels, nodeSize = 64, 48 // no node is smaller
	w := newWorld(t, 1)
	c := w.newClient(0, false, 1)
	c.subscribe(strings.Repeat("x", levels))
	flat := w.Usage().StateBytes
	c.subscribe("x" + strings.Repeat("/", levels-1))
	deep := w.Usage().StateBytes - flat
	w.expect(deep-flat >= levels*nodeSize, "a deep filter counts for %d, a flat one for %d", deep, flat)
	w.end()
}

func TestEndedSubscriptionLogsItsNamesClipped(t *testing.T) {
	var log strings.Builder
	w := newWorld(t, 1, func(o *engine.Options) { o.Log = slog.New(slog.NewTextHandler(&log, nil)) })
	c, long := w.newClient(0, false, 0), strings.Repeat("x", 60_000)
	c.join(engine.Spec{Key: engine.Key{Owner: long, Name: long}, Filter: "t"}, engine.MemberOptions{MaxQoS: 1})
	c.publish(3, "t", 1)
	w.end()
	w.expect(strings.Contains(log.String(), "messages=3") && log.Len() < 1000, "logged %d bytes: %.300s", log.Len(), log.String())
}

func TestQueuesLeaveRoomForSubscriptions(t *testing.T) {
	w := newWorld(t, 1, smallMemory)
	queue := func(n int) engine.Spec {
		name := fmt.Sprint(strings.Repeat("q", 10_000), n)
		return engine.Spec{Key: engine.Key{Owner: engine.OwnerQueues, Name: name}, Filter: name, Durable: true}
	}
	var err error
	for n := 0; err == nil && n < 1000; n++ {
		err = w.hosts[0].Pin(queue(n))
	}
	w.expect(errors.Is(err, engine.ErrMemoryFull) && w.Usage().StateBytes >= w.options.Memory/8*3 && !w.StateFull(),
		"got %v with %+v in use", err, w.Usage())
	w.expect(w.hosts[0].Pin(queue(0)) == nil, "a queue that exists is refused")
	w.newClient(0, true, 1).subscribe("t")
}
