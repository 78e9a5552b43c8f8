package engine_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

var queueSpec = engine.Spec{Key: engine.Key{Name: "t"}, Filter: "t", Shared: true}

// inMemoryAndDurable gives test a group with one member, which has no credit.
func inMemoryAndDurable(t *testing.T, test func(w *world, founder *client)) {
	for name, persistent := range map[string]bool{"in memory": false, "durable": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2)
			founder := w.newClient(0, persistent, 0)
			founder.share("t")
			test(w, founder)
			w.end()
		})
	}
}

func TestBrowserSeesAllAndConsumesNothing(t *testing.T) {
	inMemoryAndDurable(t, func(w *world, founder *client) {
		founder.publish(100, "t", 1)
		browser := w.newClient(1, false, 0)
		browser.join(queueSpec, engine.MemberOptions{Browses: true})
		w.settle()
		founder.setWindow(5)
		w.drain(founder)
		w.expect(len(founder.got) == 100 && slices.Equal(browser.numbers(), founder.numbers()),
			"browsed %v, consumed %v", browser.numbers(), founder.numbers())
	})
}

func TestUnwantedMessageGoesToAnotherMember(t *testing.T) {
	inMemoryAndDurable(t, func(w *world, founder *client) {
		fussy := w.newClient(1, false, 1)
		fussy.share("t")
		founder.publish(3, "t", 1)
		w.settle()
		fussy.answer(0, engine.Unwanted)
		w.drain(fussy)
		founder.setWindow(5)
		w.drain(founder)
		w.expect(slices.Equal(fussy.numbers(), []int{0, 1, 2}) && slices.Equal(founder.numbers(), []int{0}),
			"got %v and %v", fussy.numbers(), founder.numbers())
	})
}

func TestDelayedMessagesWaitAndHoldNoneUp(t *testing.T) {
	inMemoryAndDurable(t, func(w *world, c *client) {
		c.setWindow(1)
		for _, delay := range []time.Duration{2 * time.Second, time.Second} {
			for range 40 {
				c.send(message{topic: "t", qos: 1, size: 8, notBefore: w.now.Add(delay).UnixMilli()})
			}
		}
		c.publish(1, "t", 1)
		for _, want := range []int{1, 41, 81} {
			w.drain(c)
			w.expect(len(c.got) == want, "got %v, want %d", c.numbers(), want)
			w.pass(time.Second)
		}
	})
}

func TestDrainFollowsAllThatWasAccepted(t *testing.T) {
	for credit, want := range map[int]int{30: 30, 500: 100} {
		inMemoryAndDurable(t, func(w *world, _ *client) {
			c := w.newClient(1, false, 0)
			m := c.share("t")
			w.settle()
			c.publish(100, "t", 1)
			c.setWindow(credit)
			var gotWhenDone []int
			m.Drain(func() { gotWhenDone = append(gotWhenDone, len(c.got)) })
			w.settle()
			w.expect(slices.Equal(gotWhenDone, []int{want}), "with %d credit it was done after %v", credit, gotWhenDone)
		})
	}
}

func TestSelectorReachesPastALargeUnwantedBacklog(t *testing.T) {
	w := newWorld(t, 1, smallMemory)
	picky := w.newClient(0, true, 5)
	picky.join(queueSpec, engine.MemberOptions{MaxQoS: 1, Selector: every(2999)})
	for range 3000 {
		picky.send(message{topic: "t", qos: 1, size: 4000})
	}
	w.drain(picky)
	w.expect(slices.Equal(picky.numbers(), []int{0, 2999}) && !w.MemoryFull(), "got %v with %+v in use", picky.numbers(), w.Usage())
	plain := w.newClient(0, true, 100)
	plain.share("t")
	w.drain(plain)
	w.expect(len(plain.got) == 2998 && slices.IsSorted(plain.numbers()), "a newcomer got %d", len(plain.got))
	w.end()
}

func TestSelectorReachesPastAHeldBacklog(t *testing.T) {
	w := newWorld(t, 1)
	founder, picky := w.newClient(0, false, 0), w.newClient(0, true, 5)
	founder.share("t")
	for range 100 {
		founder.send(message{topic: "t", qos: 1, size: 1000})
	}
	picky.join(queueSpec, engine.MemberOptions{MaxQoS: 1, Selector: every(100)})
	founder.publish(1, "t", 1)
	w.drain(picky)
	w.expect(slices.Equal(picky.numbers(), []int{0, 100}), "got %v", picky.numbers())
	w.end()
}

func TestPinnedSubscriptionOutlivesItsMembers(t *testing.T) {
	w := newWorld(t, 2)
	first, second := w.newClient(0, true, 0), w.newClient(1, true, 5)
	spec := queueSpec
	spec.Pinned, spec.Exclusive, spec.Durable, spec.Selector = true, true, true, every(2)
	refuses := func(spec engine.Spec, want error) {
		_, err := second.consumer.Subscribe(spec, engine.MemberOptions{})
		w.expect(errors.Is(err, want), "got %v, want %v", err, want)
	}
	m := first.join(spec, engine.MemberOptions{MaxQoS: 1})
	first.publish(5, "t", 1)
	refuses(spec, engine.ErrInUse)
	refuses(queueSpec, engine.ErrKindMismatch)
	w.expect(errors.Is(first.host.Unpin(spec.Key), engine.ErrInUse), "it was unpinned while in use")
	m.leave()
	w.settle()
	w.expect(len(w.store.queues[m.sub.queue].backlog) == 3, "the backlog is not what the selector picks")

	spec.Selector = every(3)
	w.expect(second.host.Pin(spec) == nil, "an idle one is not replaced")
	second.host.Wake()
	w.settle()
	w.expect(w.stats().Dropped[engine.DropDeleted] == 3, "the drops are %v", w.stats().Dropped)
	w.expect(first.host.Unpin(spec.Key) == nil, "an idle one is not unpinned")
	w.expect(errors.Is(first.host.Unpin(spec.Key), engine.ErrNotFound), "it was unpinned twice")
	w.end()
}

func TestMessageUnwantedAtOnceGoesToAnotherMember(t *testing.T) {
	for loop := range 2 {
		inMemoryAndDurable(t, func(w *world, founder *client) {
			founder.publish(4, "t", 1)
			w.settle()
			fussy := w.newClient(loop, false, 1)
			fussy.spurns = func(number int) bool { return number%2 == 0 }
			fussy.share("t")
			w.drain(fussy)
			founder.publish(2, "t", 1)
			w.drain(fussy)
			founder.setWindow(5)
			w.drain(founder)
			w.expect(slices.Equal(fussy.numbers(), []int{0, 1, 2, 3, 4, 5}) && slices.Equal(founder.numbers(), []int{0, 2, 4}),
				"got %v and %v", fussy.numbers(), founder.numbers())
		})
	}
}

func TestMessageUnwantedAtOnceIsDroppedIfNobodyElseCanCome(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		w := newWorld(t, 1)
		c := w.newClient(0, persistent, 1)
		c.spurns = func(number int) bool { return number < 2 }
		c.subscribe("t")
		c.publish(3, "t", 1)
		w.drain(c)
		w.expect(slices.Equal(c.numbers(), []int{0, 1, 2}) && w.stats().Dropped[engine.DropRejected] == 2,
			"got %v; the drops are %v", c.numbers(), w.stats().Dropped)
		w.end()
	}
}

func TestSettlesAllMakesQoS0TakeCreditAndComeBack(t *testing.T) {
	inMemoryAndDurable(t, func(w *world, founder *client) {
		founder.setBlocked(true)
		c := w.newClient(1, false, 2)
		c.join(queueSpec, engine.MemberOptions{MaxQoS: 1, SettlesAll: true})
		founder.publish(3, "t", 0)
		w.settle()
		w.expect(len(c.unacked) == 2 && len(c.got) == 2, "got %v with a window of 2", c.numbers())
		c.answer(0, engine.Accepted)
		c.disconnect()
		w.settle()
		founder.setBlocked(false)
		w.settle()
		w.expect(slices.Equal(founder.numbers(), []int{1, 2}), "the other member got %v", founder.numbers())
	})
}

func TestBrowserSeesAllWhenANewerMessageReturnsAfterARewind(t *testing.T) {
	const last = 120
	w := newWorld(t, 1)
	picky, browser := w.newClient(0, true, 5), w.newClient(0, true, 0)
	picky.publish(1, "other", 1) // takes number 0, which every selector picks
	m := picky.join(queueSpec, engine.MemberOptions{MaxQoS: 1, Selector: every(last)})
	for range last {
		picky.send(message{topic: "t", qos: 1, size: 100 << 10})
	}
	w.settle()
	w.expect(slices.Equal(picky.numbers(), []int{last}), "the selector got %v", picky.numbers())
	m.Detach()
	browser.setBlocked(true)
	browser.join(queueSpec, engine.MemberOptions{Browses: true})
	w.settle()
	picky.answer(0, engine.Released)
	w.settle()
	browser.setBlocked(false)
	w.settle()
	w.expect(len(browser.got) == last && slices.IsSorted(browser.numbers()), "browsed %v", browser.numbers())
}
