package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

func (c *client) retain(topic string) int {
	return c.send(message{topic: topic, qos: 1, size: 8, retain: true}).number
}

func (c *client) replay(filter string, shared bool) *member {
	spec := engine.Spec{Key: engine.Key{Owner: c.id, Name: filter}, Filter: filter, Shared: shared, Replay: true}
	return c.join(spec, engine.MemberOptions{MaxQoS: 1})
}

func TestReplayIsOutsideTheQueueLimit(t *testing.T) {
	const count = 5000
	for _, shared := range []bool{false, true} {
		w := newWorld(t, 2, queueLimit(8))
		c, publisher := w.newClient(0, false, 3), w.newClient(1, false, 0)
		for n := range count {
			publisher.retain(fmt.Sprint("r/", n))
			publisher.retain(fmt.Sprint("other/", n))
		}
		c.replay("r/#", shared)
		w.settle()
		live := publisher.send(message{topic: "r/live", qos: 1, size: 8})
		w.expect(live.status == engine.Routed && w.stats().Queued == 3, "status %d, with %d queued", live.status, w.stats().Queued)
		w.drain(c)
		distinct := slices.Compact(slices.Sorted(slices.Values(c.numbers())))
		w.expect(len(c.got) == count+1 && len(distinct) == count+1, "got %d, %d of them distinct", len(c.got), len(distinct))
		for i, d := range c.got {
			w.expect(d.topic[0] == 'r' && d.replayed == (i < count), "delivery %d is on %s; replayed: %v", i, d.topic, d.replayed)
		}
		w.end()
	}
}

func TestReplayNeverFollowsANewerMessage(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		w := newWorld(t, 2)
		c, publisher := w.newClient(0, persistent, 1), w.newClient(1, false, 0)
		newest := map[string]int{}
		update := func(n int) { newest[fmt.Sprint("r/", n)] = publisher.retain(fmt.Sprint("r/", n)) }
		for n := range 100 {
			update(n)
		}
		c.replay("r/#", false)
		for range 80 {
			update(w.random.IntN(120))
			if w.step(); len(c.unacked) > 0 {
				c.answer(0, engine.Accepted)
			}
		}
		w.drain(c)
		last := map[string]int{}
		for _, d := range c.got {
			before, seen := last[d.topic]
			w.expect(!seen || d.number > before, "%s got message %d after %d", d.topic, d.number, before)
			last[d.topic] = d.number
		}
		for topic, number := range newest {
			got, seen := last[topic]
			w.expect(seen && got == number, "%s ends on message %d, want %d", topic, got, number)
		}
		w.end()
	}
}

func TestReplayOfOneAmongManyNeedsNoTick(t *testing.T) {
	for _, shared := range []bool{false, true} {
		w := newWorld(t, 1)
		c := w.newClient(0, false, 1)
		for n := range 10000 {
			c.retain(fmt.Sprint("r/", n, "/hay"))
		}
		needle := c.retain("r/9999/needle")
		c.replay("r/+/needle", shared)
		w.drain(c)
		w.expect(slices.Equal(c.numbers(), []int{needle}), "got %v", c.numbers())
		w.end()
	}
}

func TestReplayOnlyWhenAsked(t *testing.T) {
	w := newWorld(t, 1)
	c, other := w.newClient(0, false, 1), w.newClient(0, false, 0)
	c.retain("r/own")
	theirs := other.retain("r/theirs")
	m := c.join(engine.Spec{Key: engine.Key{Owner: c.id}, Filter: "r/#"}, engine.MemberOptions{MaxQoS: 1, NoLocal: true})
	w.drain(c)
	w.expect(len(c.got) == 0, "got %v unasked", c.numbers())
	c.host.Wake()
	m.Replay()
	w.drain(c)
	w.expect(slices.Equal(c.numbers(), []int{theirs}), "got %v", c.numbers())

	other.replay("r/#", false) // and leaves in the middle of it
	w.settle()
	w.end()
}

func TestRetainedMessagesEndAndSurviveARestart(t *testing.T) {
	w := newWorld(t, 2)
	first, second := w.newClient(0, false, 1), w.newClient(1, false, 1)
	first.retain("r/cleared")
	first.retain("r/replaced")
	first.send(message{topic: "r/expires", qos: 1, size: 8, retain: true, expiresAt: w.now.Add(time.Second).UnixMilli()})
	second.send(message{topic: "r/cleared", qos: 1, retain: true})
	kept := second.retain("r/replaced")
	// The later changes reach the store first.
	second.host.turn()
	w.pass(2 * time.Second)
	w.expect(w.Usage().RetainedMessages == 1 && len(w.store.objects) == 1, "%+v, and %d stored", w.Usage(), len(w.store.objects))

	w.restart()
	first.connect(1)
	first.replay("r/#", false)
	w.drain(first)
	w.expect(slices.Equal(first.numbers(), []int{kept}), "got %v", first.numbers())
	first.unsubscribeAll()
	first.send(message{topic: "r/replaced", qos: 1, retain: true})
	w.end()
}

func TestEachCopyOfARetainedTopicIsCounted(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, false, 1)
	before, topic := w.Usage().StateBytes, strings.Repeat("t", 4000)
	c.retain(topic)
	// One is in the message, one in the index and one in the store's keys.
	copies := (w.Usage().StateBytes - before) / int64(len(topic))
	w.expect(copies == 3, "%d copies are counted", copies)
	c.send(message{topic: topic, qos: 1, retain: true})
	w.expect(w.Usage().StateBytes == before, "%d bytes are counted after the removal, and %d before", w.Usage().StateBytes, before)
	w.end()
}

// With topic aliases, one read can hold thousands of messages on the longest of topics.
func TestRetainedChangesOfOneTurnAreLimited(t *testing.T) {
	long := strings.Repeat("t", 60_000)
	for _, test := range []struct {
		topics, size, taken int
	}{{1, 8, 100}, {1, 0, 100}, {2, 8, 5}, {2, 0, 5}} {
		w := newWorld(t, 1)
		c := w.newClient(0, false, 0)
		for n := range 100 {
			c.send(message{topic: fmt.Sprint(n%test.topics, long), size: test.size, retain: true})
		}
		w.expect(100-len(c.held) == test.taken, "%+v: %d were taken before a turn", test, 100-len(c.held))
		w.settle() // with no tick
		stored := len(w.store.objects)
		w.expect(len(c.held) == 0 && stored == min(test.topics, test.size), "%+v: %d wait, and %d are stored", test, len(c.held), stored)
		for n := range test.topics {
			c.send(message{topic: fmt.Sprint(n, long), retain: true})
		}
		w.end()
	}
}

// Moving it to the back would cost a search for each filter of a SUBSCRIBE.
func TestRepeatedReplayKeepsItsPlace(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, false, 0)
	want := []int{c.retain("a"), c.retain("b")}
	first := c.replay("a", false)
	c.replay("b", false)
	for range 3 {
		c.host.Wake()
		w.settle() // it loads a message, for which there is no credit
		first.Replay()
	}
	c.setWindow(9)
	w.drain(c)
	w.expect(slices.Equal(c.numbers(), want), "got %v", c.numbers())
	w.end()
}

func TestStoreEndsOnTheLastOfTwoLoopsRetainedChanges(t *testing.T) {
	// Two bits of plan for each of three changes say on which loop it is, and whether it deletes.
	for plan := range 1 << 7 {
		w := newWorld(t, 2)
		clients := []*client{w.newClient(0, false, 1), w.newClient(1, false, 1)}
		clients[0].retain("r")
		w.settle()
		var want []int
		for step := range 3 {
			if c := clients[plan>>(2*step)&1]; plan>>(2*step)&2 == 0 {
				want = []int{c.retain("r")}
			} else {
				want = nil
				c.send(message{topic: "r", qos: 1, retain: true})
			}
		}
		w.hosts[plan>>6].turn() // its changes reach the store first
		w.settle()
		w.restart()
		clients[0].connect(1)
		clients[0].replay("r", false)
		w.drain(clients[0])
		w.expect(slices.Equal(clients[0].numbers(), want), "plan %07b: got %v, want %v", plan, clients[0].numbers(), want)
	}
}

func TestEndingALaterReplayLeavesTheFirst(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, false, 0)
	want := []int{c.retain("a")}
	c.retain("b")
	c.replay("a", false)
	c.replay("b", false).Detach()
	w.settle()
	c.setWindow(9)
	w.drain(c)
	w.expect(slices.Equal(c.numbers(), want), "got %v", c.numbers())
}
