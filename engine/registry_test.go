package engine_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

var atQoS1 = engine.MemberOptions{MaxQoS: 1}

func TestVolatileGroupIsApartFromItsDurableNamesake(t *testing.T) {
	w := newWorld(t, 2)
	persistent, first, second := w.newClient(0, true, 9), w.newClient(0, false, 9), w.newClient(1, false, 9)
	volatile := queueSpec
	volatile.Volatile = true
	persistent.join(queueSpec, atQoS1)
	first.join(volatile, atQoS1)
	m := second.join(volatile, atQoS1)
	w.settle()
	w.expect(w.stats().Subscriptions == 2 && m.Queue() == 0, "%d subscriptions; queue %d", w.stats().Subscriptions, m.Queue())
	first.publish(4, "t", 1)
	w.drain(w.clients...)
	w.expect(len(persistent.got) == 4 && len(first.got) == 2 && len(second.got) == 2,
		"got %v, and %v with %v", persistent.numbers(), first.numbers(), second.numbers())

	first.unsubscribeAll()
	second.unsubscribeAll()
	first.join(queueSpec, atQoS1)
	w.expect(w.stats().Subscriptions == 1, "the volatile group's end took its namesake's key")
	w.end()
}

func TestNoLocalGroupKeepsOutItsOwnersMessages(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		w := newWorld(t, 2)
		member, owner := w.newClient(0, persistent, 9), w.newClient(1, false, 0)
		spec := engine.Spec{Key: engine.Key{Owner: owner.id, Name: "t"}, Filter: "t", Shared: true, NoLocal: true}
		member.join(spec, atQoS1)
		owner.publish(1, "t", 1)
		member.publish(1, "t", 1)
		w.drain(member)
		w.expect(slices.Equal(member.numbers(), []int{1}), "got %v", member.numbers())
		spec.NoLocal = false
		_, err := owner.consumer.Subscribe(spec, atQoS1)
		w.expect(errors.Is(err, engine.ErrFilterMismatch), "joining without no-local: %v", err)
		w.end()
	}
}

func TestRestartKeepsPinsAndSelectors(t *testing.T) {
	w := newWorld(t, 2)
	owner, other := w.newClient(0, true, 0), w.newClient(1, false, 0)
	spec := engine.Spec{
		Key: engine.Key{Owner: owner.id, Name: "idle"}, Filter: "t",
		Shared: true, Durable: true, Pinned: true, Exclusive: true, NoLocal: true, Selector: every(2),
	}
	m := owner.join(spec, atQoS1)
	other.publish(4, "t", 1)
	m.leave()
	w.settle()

	w.restart()
	restored, ok := other.host.Pinned(spec.Key)
	w.expect(ok && reflect.DeepEqual(restored, spec), "restored %+v", restored)
	owner.connect(9)
	owner.join(spec, atQoS1).sub.copies = m.sub.copies
	owner.publish(2, "t", 1)
	other.publish(2, "t", 1)
	w.drain(owner)
	w.expect(slices.Equal(owner.numbers(), []int{0, 2, 6}), "got %v", owner.numbers())
	owner.unsubscribeAll()
	w.expect(owner.host.Unpin(spec.Key) == nil, "it cannot be unpinned")
	w.end()
}

func TestRestartKeepsTheNewerOfTwoQueuesWithOneKey(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(0, true, 0)
	spec := queueSpec
	spec.Pinned = true
	m := c.join(spec, atQoS1)
	c.publish(3, "t", 1)
	w.settle()
	older := *w.store.queues[m.Queue()]
	m.leave()
	w.expect(c.host.Unpin(spec.Key) == nil, "it cannot be unpinned")
	newer := c.join(spec, atQoS1).Queue()
	c.publish(1, "t", 1)
	w.settle()
	w.store.queues[older.id] = &older // the crash loses its deletion

	w.restart()
	c.publish(1, "t", 1)
	w.settle()
	w.expect(len(w.store.queues) == 1 && w.store.queues[newer] != nil && w.stats().Subscriptions == 1,
		"%d queues, %d subscriptions", len(w.store.queues), w.stats().Subscriptions)
	w.expect(w.stats().Dropped[engine.DropDeleted] == 3, "the drops are %v", w.stats().Dropped)
	c.connect(9)
	w.drain(c)
	w.expect(slices.Equal(c.numbers(), []int{3, 4}), "got %v", c.numbers())
	c.unsubscribeAll()
	w.expect(c.host.Unpin(spec.Key) == nil, "the newer one cannot be unpinned")
	w.end()
}
