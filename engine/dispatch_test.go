package engine_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

func TestEqualMembersGetEqualShares(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		w := newWorld(t, 3)
		for loop := range 5 {
			w.newClient(loop, persistent, 1000).share("t")
		}
		workers := w.clients
		w.settle()
		w.newClient(1, false, 0).publish(500, "t", 1)
		w.drain(workers...)
		for _, c := range workers {
			w.expect(len(c.got) == 100, "%s got %d of 500", c.id, len(c.got))
		}
		w.end()
	}
}

func TestBacklogBelongsToTheGroup(t *testing.T) {
	w := newWorld(t, 2)
	slow, offline := w.newClient(0, true, 2), w.newClient(1, true, 100)
	slow.share("t")
	offline.share("t")
	offline.disconnect()
	w.settle()
	w.newClient(1, false, 0).publish(100, "t", 1)
	w.settle()
	newcomer := w.newClient(1, false, 3)
	newcomer.share("t")
	w.drain(newcomer)
	w.expect(len(slow.got) == 2 && len(newcomer.got) == 98, "the slow one got %d, the newcomer %d", len(slow.got), len(newcomer.got))
	w.end()
}

func TestDepartingMembersMessagesGoFirst(t *testing.T) {
	w := newWorld(t, 2)
	stays, leaves := w.newClient(0, false, 0), w.newClient(1, false, 3)
	stays.share("t")
	leaves.share("t")
	w.settle()
	stays.publish(6, "t", 1)
	w.settle()
	leaves.answer(1, engine.Accepted)
	leaves.disconnect()
	w.settle()
	stays.setWindow(1)
	w.drain(stays)
	w.expect(slices.Equal(stays.numbers(), []int{0, 2, 3, 4, 5}), "got %v", stays.numbers())
	w.end()
}

func TestOneConsumersSubscriptionsAllMove(t *testing.T) {
	for _, window := range []int{1, 4} {
		w := newWorld(t, 3)
		// A group lives on the loop of its first member.
		for loop, topic := range []string{"near", "far", "farther"} {
			w.newClient(loop, false, 0).share(topic)
		}
		c := w.newClient(0, false, window)
		c.share("near")
		c.share("far")
		c.share("farther")
		c.subscribe("own")
		all := []string{"near", "far", "farther", "own"}
		for _, topic := range all {
			w.clients[1].publish(400, topic, 1)
		}
		for w.settle(); len(c.got) < 400; w.settle() {
			c.answer(0, engine.Accepted)
		}
		shares := map[string]int{}
		for _, d := range c.got {
			shares[d.topic]++
		}
		for _, topic := range all {
			w.expect(shares[topic] >= 90, "with a window of %d the shares are %v", window, shares)
		}
		w.end()
	}
}

func TestExpiredMessagesAreCounted(t *testing.T) {
	w := newWorld(t, 2)
	c, publisher := w.newClient(0, false, 0), w.newClient(1, false, 0)
	c.subscribe("t")
	c.share("t")
	for _, life := range []time.Duration{time.Second, time.Hour} {
		publisher.send(message{topic: "t", qos: 1, size: 8, expiresAt: w.now.Add(life).UnixMilli()})
	}
	w.pass(time.Second)
	c.setWindow(5)
	w.drain(c)
	w.expect(slices.Equal(c.numbers(), []int{1, 1}), "got %v", c.numbers())
	w.expect(w.stats().Dropped[engine.DropExpired] == 2 && len(w.Drops()) == 2, "the drops are %v", w.Drops())
	w.end()
}

func TestGroupKeepsItsFilter(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, false, 1)
	spec := c.share("t").sub.spec
	spec.Filter = "other"
	_, err := c.consumer.Subscribe(spec, engine.MemberOptions{})
	w.expect(errors.Is(err, engine.ErrFilterMismatch), "got %v", err)
	w.end()
}

func TestBacklogBeyondOneTurnAndOneMailbox(t *testing.T) {
	const count = 40000
	w := newWorld(t, 2)
	c, publisher := w.newClient(0, false, 0), w.newClient(1, false, 0)
	c.subscribe("t")
	c.setBlocked(true)
	publisher.publish(count, "t", 0)
	w.expect(len(publisher.held) > 0, "the mail to a loop that takes no turn grows without end")
	w.settle()
	c.setBlocked(false)
	w.settle()
	w.expect(len(c.got) == count, "got %d", len(c.got))
	w.end()
}
