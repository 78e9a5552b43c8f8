package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

// flood sends until one is not routed, and returns how many were and why that one was not.
func (c *client) flood(m message) (routed int, last engine.Status) {
	for ; routed < 1000; routed++ {
		sent := c.send(m)
		if c.settle(); sent.status != engine.Routed {
			return routed, sent.status
		}
	}
	return routed, engine.Routed
}

func (w *world) after(d time.Duration) int64 { return w.now.Add(d).UnixMilli() }

func (w *world) expectOthersGoOn() {
	w.Helper()
	other := w.newClient(0, false, 0).send(message{topic: "other", qos: 1, size: 8})
	w.settle()
	w.expect(other.status == engine.Unmatched, "an unrelated publish has status %d with %+v in use", other.status, w.Usage())
}

func TestFullBacklogWithoutAConsumerRefuses(t *testing.T) {
	for loop := range 2 {
		w := newWorld(t, 2, queueLimit(10))
		w.expect(w.hosts[0].Pin(queueSpec) == nil, "it was not pinned")
		routed, last := w.newClient(loop, false, 0).flood(message{topic: "t", qos: 1, size: 8})
		w.expect(routed == 10 && last == engine.SubscriptionFull && w.stats().Refused == 1, "status %d after %d; %+v", last, routed, w.stats())
	}
}

func TestPausedPublisherIsRefusedOnceTheConsumerLeaves(t *testing.T) {
	w := newWorld(t, 2, queueLimit(10))
	c, publisher, spec := w.newClient(0, false, 0), w.newClient(1, false, 0), queueSpec
	spec.Pinned = true
	m := c.join(spec, engine.MemberOptions{MaxQoS: 1})
	routed, last := publisher.flood(message{topic: "t", qos: 1, size: 8})
	w.expect(routed == 10 && last == engine.Paused, "with a consumer, status %d after %d", last, routed)
	m.leave()
	w.pass(3 * tickInterval)
	w.expect(w.messages[10].status == engine.SubscriptionFull, "without one, status %d", w.messages[10].status)
}

func TestUndrainableBacklogLeavesMemoryForOthers(t *testing.T) {
	for name, delay := range map[string]time.Duration{"no consumer": 0, "delayed": time.Hour} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, smallMemory)
			c, m := w.newClient(0, false, 5), message{topic: "t", qos: 1, size: 50 << 10}
			if delay == 0 {
				w.expect(c.host.Pin(queueSpec) == nil, "it was not pinned")
			} else {
				c.subscribe("t")
				m.notBefore = w.after(delay)
			}
			routed, last := c.flood(m)
			w.expect(last == engine.SubscriptionFull && int64(routed*m.size) > w.options.Memory/4, "status %d after %d", last, routed)
			w.expectOthersGoOn()
		})
	}
}

func TestBacklogFullOfDelayedMessagesRefusesUntilTheyAreDue(t *testing.T) {
	w := newWorld(t, 2, queueLimit(10))
	c, publisher := w.newClient(0, false, 5), w.newClient(1, false, 0)
	c.subscribe("t")
	routed, last := publisher.flood(message{topic: "t", qos: 1, size: 8, notBefore: w.after(2 * stallTimeout)})
	w.expect(routed == 10 && last == engine.SubscriptionFull, "status %d after %d", last, routed)
	w.pass(2 * stallTimeout)
	publisher.publish(1, "t", 1)
	w.drain(c)
	w.expect(len(c.got) == 11 && c.evicted == nil, "got %v; evicted: %v", c.numbers(), c.evicted)
	w.end()
}

func TestBacklogWithoutAConsumerIsSweptOfExpiredMessages(t *testing.T) {
	w := newWorld(t, 1, queueLimit(3))
	c := w.newClient(0, false, 0)
	w.expect(c.host.Pin(queueSpec) == nil, "it was not pinned")
	c.send(message{topic: "t", qos: 1, size: 8, expiresAt: w.after(time.Hour)})
	c.send(message{topic: "t", qos: 1, size: 8, expiresAt: w.after(time.Second)})
	c.send(message{topic: "t", qos: 1, size: 8, expiresAt: w.after(time.Second), notBefore: w.after(time.Hour)})
	w.pass(3 * time.Second)
	w.expect(w.stats().Queued == 1 && w.stats().Dropped[engine.DropExpired] == 2, "%+v", w.stats())
	routed, _ := c.flood(message{topic: "t", qos: 1, size: 8})
	w.expect(routed == 2, "there was room for %d", routed)
}

func TestMessageUnwantedAfterItsDeadlineExpires(t *testing.T) {
	inMemoryAndDurable(t, func(w *world, c *client) {
		c.setWindow(1)
		c.send(message{topic: "t", qos: 1, size: 8, expiresAt: w.after(tickInterval)})
		w.settle()
		w.pass(2 * tickInterval)
		c.answer(0, engine.Unwanted)
		w.settle()
		w.expect(w.stats().Queued == 0 && w.stats().Dropped[engine.DropExpired] == 1, "%+v", w.stats())
	})
}

func TestFullBacklogDropsOnlyWhatEveryMemberTurnedDown(t *testing.T) {
	w := newWorld(t, 2, queueLimit(4))
	first, second := w.newClient(0, false, 1), w.newClient(1, false, 0)
	first.spurns = func(number int) bool { return number < 4 }
	first.share("t")
	other := second.share("t")
	w.settle()
	first.publish(5, "t", 1)
	w.pass(3 * time.Second)
	w.expect(w.stats().Dropped[engine.DropRejected] == 0, "dropped what a member may yet want: %+v", w.stats())
	w.drain(first)
	other.leave()
	w.pass(3 * time.Second)
	w.drain(first)
	w.expect(slices.Equal(first.numbers(), []int{0, 1, 2, 3, 4}) && w.stats().Dropped[engine.DropRejected] == 4,
		"got %v; %+v", first.numbers(), w.stats())
	w.end()
}

func TestDurableDelayedMessagesLeaveMemoryForOthers(t *testing.T) {
	const count = 200
	w := newWorld(t, 1, smallMemory)
	c := w.newClient(0, true, 5)
	c.share("t")
	for range count {
		c.send(message{topic: "t", qos: 1, size: 50 << 10, notBefore: w.after(2 * time.Second)})
		w.settle()
	}
	w.pass(tickInterval)
	w.expect(len(c.held) == 0 && w.Usage().MessageBytes < w.options.Memory/2, "%d held, with %+v in use", len(c.held), w.Usage())
	w.expectOthersGoOn()
	w.pass(2 * time.Second)
	w.drain(c)
	w.expect(len(c.got) == count, "got %d of %d", len(c.got), count)
	w.end()
}

func TestDelayedMessageLeftInTheStoreComesToTheNextConsumer(t *testing.T) {
	w := newWorld(t, 1)
	first, second, spec := w.newClient(0, true, 5), w.newClient(0, true, 5), queueSpec
	spec.Pinned = true
	m := first.join(spec, engine.MemberOptions{MaxQoS: 1})
	first.publish(1, "t", 1) // in flight throughout, so that the cache is not given up
	for range 17 {
		first.send(message{topic: "t", qos: 1, size: 1 << 20, notBefore: w.after(time.Hour)})
	}
	soon := first.send(message{topic: "t", qos: 1, size: 8, notBefore: w.after(2 * time.Second)})
	w.settle()
	m.Detach()
	w.pass(3 * tickInterval)
	second.join(spec, engine.MemberOptions{MaxQoS: 1})
	w.pass(3 * time.Second)
	w.expect(slices.Equal(second.numbers(), []int{soon.number}), "got %v, want %d", second.numbers(), soon.number)
}
