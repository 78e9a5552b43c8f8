package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

// jam fills a subscription from another loop, and leaves the publisher paused.
func jam(t *testing.T, join func(*client, string) *member) (w *world, consumer, publisher *client) {
	w = newWorld(t, 2, queueLimit(8))
	consumer, publisher = w.newClient(0, false, 1), w.newClient(1, false, 0)
	join(consumer, "t")
	publisher.publish(8, "t", 1)
	w.settle()
	publisher.publish(1, "t", 1)
	w.settle()
	w.expect(len(publisher.held) == 1, "a full subscription does not pause its publisher")
	return w, consumer, publisher
}

// crawl consumes one message a second while the publisher always has more.
func crawl(w *world, consumer, publisher *client, d time.Duration) {
	for ; d > 0 && consumer.connected; d -= tickInterval {
		if d%time.Second == 0 {
			consumer.answer(0, engine.Accepted)
		}
		for len(publisher.held) < 2 {
			publisher.publish(1, "t", 1)
			w.settle()
		}
		w.pass(tickInterval)
	}
}

func TestConsumerWithoutProgressIsEvicted(t *testing.T) {
	for _, join := range []func(*client, string) *member{(*client).subscribe, (*client).share} {
		w, consumer, publisher := jam(t, join)
		w.pass(stallTimeout - time.Second)
		w.expect(consumer.evicted == nil, "evicted early: %v", consumer.evicted)
		w.pass(2 * time.Second)
		w.expect(consumer.evicted != nil && len(publisher.held) == 0, "evicted: %v; held: %d", consumer.evicted, len(publisher.held))
		w.expect(w.stats().Dropped[engine.DropDeleted] == 8, "the drops are %v", w.stats().Dropped)
		w.end()
	}
}

func TestSlowGroupMemberStaysAndAStalledOneGoes(t *testing.T) {
	w, slow, publisher := jam(t, (*client).share)
	stalled := w.newClient(1, false, 1)
	stalled.share("t")
	crawl(w, slow, publisher, 6*stallTimeout)
	w.expect(slow.evicted == nil && stalled.evicted != nil, "the slow one: %v; the stalled one: %v", slow.evicted, stalled.evicted)
	w.end()
}

func TestUnsharedConsumerMayHoldPublishersUpTenSecondsAMinute(t *testing.T) {
	for gap, evicted := range map[time.Duration]bool{20 * time.Second: true, 70 * time.Second: false} {
		w, consumer, publisher := jam(t, (*client).subscribe)
		crawl(w, consumer, publisher, 7*time.Second)
		w.drain(consumer)
		w.pass(gap)
		w.expect(consumer.evicted == nil, "evicted after 7 s: %v", consumer.evicted)
		publisher.publish(8, "t", 1)
		w.settle()
		crawl(w, consumer, publisher, 7*time.Second)
		w.expect((consumer.evicted != nil) == evicted, "with a gap of %v: %v", gap, consumer.evicted)
		w.end()
	}
}

func TestStoppedProcessIsNotAStall(t *testing.T) {
	w, consumer, _ := jam(t, (*client).subscribe)
	w.pass(time.Second)
	w.now = w.now.Add(time.Hour)
	w.pass(time.Second)
	w.expect(consumer.evicted == nil, "evicted: %v", consumer.evicted)
	w.end()
}

func TestFullSubscriptionDropsQoS0AndSlowsNobody(t *testing.T) {
	w := newWorld(t, 2, queueLimit(8))
	stuck, neighbour, publisher := w.newClient(0, false, 1), w.newClient(0, false, 1), w.newClient(1, false, 0)
	key := stuck.subscribe("t").sub.spec.Key
	neighbour.subscribe("t")
	stuck.setBlocked(true)
	for range 2 {
		publisher.publish(50, "t", 0)
		w.pass(2 * stallTimeout)
	}
	w.expect(len(neighbour.got) == 100 && stuck.evicted == nil, "the neighbour got %d; evicted: %v", len(neighbour.got), stuck.evicted)
	drops := w.Drops()
	w.expect(len(drops) == 1 && drops[0] == engine.DropCount{Key: key, Reason: engine.DropQueueFull, Count: 92}, "the drops are %v", drops)
	stuck.setBlocked(false)
	w.settle()
	w.expect(len(stuck.got) == 8, "got %v", stuck.numbers())
	w.end()
}

func TestByteLimitPausesToo(t *testing.T) {
	w := newWorld(t, 1, func(o *engine.Options) { o.MaxQueuedBytes = 3000 })
	c := w.newClient(0, false, 1)
	c.subscribe("t")
	for range 5 {
		c.send(message{topic: "t", qos: 1, size: 1000})
	}
	w.expect(len(c.held) == 2, "%d are held", len(c.held))
	w.drain(c)
	w.expect(len(c.got) == 5, "got %v", c.numbers())
	w.end()
}

// Each client acknowledges nothing while its own publish is unanswered.
func TestClientsThatWaitForEachOtherAreFreed(t *testing.T) {
	for _, size := range []int{1, 2, 3} {
		w := newWorld(t, 2, queueLimit(4))
		for i := range size {
			w.newClient(i, false, 1).subscribe(fmt.Sprint("t", i))
		}
		for _, count := range []int{4, 1} {
			for i, c := range w.clients {
				c.publish(count, fmt.Sprint("t", (i+1)%size), 1)
			}
			w.settle()
		}
		w.expect(w.stats().PausedPublishers == int64(size), "a ring of %d is not stuck", size)
		w.pass(time.Second)
		for _, c := range w.clients {
			w.expect(len(c.held) == 0 && c.evicted == nil, "in a ring of %d, %s holds %d; evicted: %v", size, c.id, len(c.held), c.evicted)
		}
		w.end()
	}
}

func TestPausedPublishersTakeTurns(t *testing.T) {
	w := newWorld(t, 1, queueLimit(2))
	c := w.newClient(0, false, 1)
	c.subscribe("t")
	for range 3 {
		w.newClient(0, false, 0).publish(100, "t", 1)
	}
	shares := map[string]int{}
	for range 90 {
		w.settle()
		shares[c.unacked[0].from.id]++
		c.answer(0, engine.Accepted)
	}
	for _, publisher := range w.clients[1:] {
		w.expect(shares[publisher.id] >= 28, "the shares are %v", shares)
	}
	w.end()
}

func smallMemory(o *engine.Options) { o.Memory = 8 << 20 }

func TestMemoryBudgetEvictsTheLargestStalledConsumer(t *testing.T) {
	w := newWorld(t, 2, smallMemory)
	small, large, publisher := w.newClient(0, false, 1), w.newClient(1, false, 1), w.newClient(0, false, 0)
	small.subscribe("small")
	large.subscribe("large")
	publisher.send(message{topic: "small", qos: 1, size: 1 << 20})
	for range 200 {
		publisher.send(message{topic: "large", qos: 1, size: 60 << 10})
	}
	w.settle()
	w.expect(len(publisher.held) > 0 && w.MemoryFull() && w.Usage().MessageBytes < w.options.Memory,
		"%d are held with %+v in use", len(publisher.held), w.Usage())
	w.pass(2 * time.Second)
	w.expect(large.evicted != nil && strings.Contains(large.evicted.Error(), "memory") && small.evicted == nil,
		"the large one: %v; the small one: %v", large.evicted, small.evicted)
	w.expect(len(publisher.held) == 0 && !w.MemoryFull(), "%d are still held", len(publisher.held))
	w.end()
}

func TestPublishersResumeAsMemoryComesBack(t *testing.T) {
	w := newWorld(t, 3, smallMemory)
	c, publisher := w.newClient(0, false, 4), w.newClient(1, false, 0)
	c.subscribe("t")
	for range 300 {
		publisher.send(message{topic: "t", qos: 1, size: 60 << 10})
	}
	w.settle()
	w.expect(len(publisher.held) > 0 && publisher.host.OverBudget(), "nothing is held")
	w.drain(c)
	w.expect(len(c.got) == 300, "got %d", len(c.got))

	c.host.SetOutputBytes(int(w.options.Memory))
	c.host.Wake()
	w.settle()
	w.expect(w.MemoryFull(), "unsent output does not count")
	c.host.SetOutputBytes(0)
	w.end()
}

func TestStateLeavesRoomForMessagesAndConnections(t *testing.T) {
	w := newWorld(t, 1, smallMemory)
	c := w.newClient(0, false, 1)
	c.subscribe("t")
	retain := func(topic string, size int) engine.Status {
		return c.send(message{topic: topic, qos: 1, size: size, retain: true}).status
	}
	for n := 0; retain(fmt.Sprint("r/", n), 100<<10) != engine.RetainedFull; n++ {
		w.expect(w.Usage().StateBytes < w.options.Memory, "retained messages have no limit")
	}
	_, err := c.consumer.Subscribe(engine.Spec{Filter: "u"}, engine.MemberOptions{})
	w.expect(errors.Is(err, engine.ErrMemoryFull) && !w.MemoryFull(), "subscribing: %v; connections refused: %v", err, w.MemoryFull())
	c.publish(10, "t", 1)
	w.drain(c)
	w.expect(len(c.got) == 10, "got %d", len(c.got))
	w.expect(retain("r/0", 100<<10) == engine.Unmatched, "a retained message cannot be replaced")
	retain("r/0", 0)
	w.expect(retain("new", 100<<10) == engine.Unmatched, "clearing one makes no room")
	w.end()
}

func TestWithdrawnPublisherHoldsNobodyToAccount(t *testing.T) {
	w, consumer, publisher := jam(t, (*client).subscribe)
	publisher.host.Withdraw(&publisher.publisher)
	w.pass(2 * stallTimeout)
	w.drain(consumer)
	w.expect(consumer.evicted == nil && len(consumer.got) == 8, "got %v; evicted: %v", consumer.numbers(), consumer.evicted)
	w.end()
}

func TestWillPassesAFullSubscriptionsLimit(t *testing.T) {
	w, consumer, publisher := jam(t, (*client).subscribe)
	will := &message{number: len(w.messages), topic: "t", qos: 1, size: 8}
	w.messages, consumer.members[0].sub.copies[will.number] = append(w.messages, will), new(progress)
	publisher.host.Announce("gone", &engine.Message{Topic: []byte(will.topic), Payload: will.payload(), QoS: will.qos})
	publisher.host.Wake()
	w.drain(consumer)
	w.expect(len(consumer.got) == 10 && consumer.got[8].message == will, "got %v", consumer.numbers())
	w.end()
}

func TestDrainAdmitsNothingAndDeliversTheRest(t *testing.T) {
	w, consumer, publisher := jam(t, (*client).subscribe)
	for _, h := range w.hosts {
		h.Drain()
	}
	w.expect(!consumer.host.Drained(), "drained with a backlog")
	w.drain(consumer)
	w.pass(time.Second)
	w.expect(consumer.host.Drained() && len(consumer.got) == 8 && len(publisher.held) == 1, "got %v", consumer.numbers())
}

func TestTheTickInWhichAStallBeginsIsNotCounted(t *testing.T) {
	w, consumer, _ := jam(t, (*client).subscribe)
	w.now = w.now.Add(900 * time.Millisecond) // the last tick was long before the jam
	w.pass(stallTimeout)
	w.expect(consumer.evicted == nil, "evicted early: %v", consumer.evicted)
	w.pass(3 * tickInterval)
	w.expect(consumer.evicted != nil, "never evicted")
	w.end()
}
