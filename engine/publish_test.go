package engine_test

import (
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

// transact publishes one message on each topic, all or none.
func (c *client) transact(topics ...string) (status engine.Status, stored []bool) {
	c.host.Wake()
	var all []*engine.Message
	for _, topic := range topics {
		m := &message{number: len(c.messages), from: c, topic: topic, qos: 1, size: 8}
		c.messages = append(c.messages, m)
		all = append(all, &engine.Message{Topic: []byte(topic), Payload: m.payload(), QoS: m.qos})
		if status := c.host.Admit(&c.publisher, all[len(all)-1]); status != engine.Routed {
			return status, nil
		}
	}
	for _, m := range all {
		for _, s := range c.subscriptions {
			if s.wants(c.messages[numberOf(m)]) {
				s.copies[numberOf(m)] = new(progress)
			}
		}
		stored = append(stored, c.host.Route(&c.publisher, m))
	}
	return engine.Routed, stored
}

func TestAdmitSendsNothingAndRouteRefusesNothing(t *testing.T) {
	w := newWorld(t, 1, queueLimit(2))
	plain, durable, publisher := w.newClient(0, false, 9), w.newClient(0, true, 9), w.newClient(0, false, 0)
	plain.subscribe("plain")
	durable.subscribe("durable")

	w.store.full = true
	status, _ := publisher.transact("plain", "durable")
	w.settle()
	w.expect(status == engine.StoreFull && w.stats().Queued == 0, "status %d, with %d queued", status, w.stats().Queued)
	w.store.full = false

	status, stored := publisher.transact("plain", "plain", "plain", "durable", "nowhere")
	w.expect(status == engine.Routed && slices.Equal(stored, []bool{false, false, false, true, false}), "status %d; stored: %v", status, stored)
	status, _ = publisher.transact("durable", "plain")
	w.expect(status == engine.Paused && w.stats().PausedPublishers == 1, "a full subscription gave status %d", status)
	w.drain(plain, durable)
	w.expect(slices.Equal(plain.numbers(), []int{2, 3, 4}) && slices.Equal(durable.numbers(), []int{5}),
		"got %v and %v", plain.numbers(), durable.numbers())
	w.end()
}

func TestRoutedMessagesReachTheStoreInOneBatch(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, true, 0)
	first, second := c.subscribe("a").Queue(), c.subscribe("b").Queue()
	w.settle()
	w.store.busyAt = 1
	status, _ := c.transact("a", "b", "b")
	w.expect(status == engine.Routed, "status %d", status)
	sizes := func() [2]int { return [2]int{len(w.store.queues[first].backlog), len(w.store.queues[second].backlog)} }
	for sizes() == [2]int{} {
		w.expect(w.step(), "nothing is stored")
	}
	w.expect(sizes() == [2]int{1, 2}, "a crash could leave %v", sizes())
	w.end()
}
