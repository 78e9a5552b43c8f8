package engine_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

func TestOfflineBacklogStaysInTheStore(t *testing.T) {
	w := newWorld(t, 2, queueLimit(10))
	c, publisher := w.newClient(0, true, 4), w.newClient(1, false, 0)
	c.subscribe("t")
	publisher.publish(50, "t", 1)
	w.settle()
	c.disconnect()
	publisher.publish(950, "t", 1)
	w.settle()
	w.expect(len(publisher.held) == 0 && w.Usage().MessageBytes == 0, "%d held, and in memory %+v", len(publisher.held), w.Usage())
	c.got = nil
	c.connect(4)
	w.drain(c)
	w.expect(len(c.got) == 1000 && slices.IsSorted(c.numbers()), "got %v", c.numbers())
	w.end()
}

func TestFullStoreRefusesWhole(t *testing.T) {
	w := newWorld(t, 1)
	durable, plain := w.newClient(0, true, 4), w.newClient(0, false, 4)
	durable.subscribe("t/stored")
	plain.subscribe("t/#")
	w.store.full = true
	refused := plain.send(message{topic: "t/stored", qos: 1, size: 8})
	plain.publish(1, "t/stored", 0)
	plain.publish(1, "t/other", 1)
	_, err := durable.consumer.Subscribe(engine.Spec{Filter: "u", Durable: true}, engine.MemberOptions{})
	w.expect(refused.status == engine.StoreFull && errors.Is(err, engine.ErrStoreFull), "status %d, error %v", refused.status, err)
	w.store.full = false
	plain.publish(1, "t/stored", 1)
	w.drain(durable, plain)
	w.expect(slices.Equal(plain.numbers(), []int{1, 2, 3}) && slices.Equal(durable.numbers(), []int{3}),
		"got %v and %v", plain.numbers(), durable.numbers())
	w.expect(w.stats().Refused == 1 && w.stats().Dropped[engine.DropStoreFull] == 1, "%+v", w.stats())
	w.end()
}

// QoS 0 takes no ticket, so no Committed event follows the store's wake-up.
func TestPublisherResumesWhenTheStoreCatchesUp(t *testing.T) {
	for qos := range uint8(2) {
		w := newWorld(t, 1)
		c := w.newClient(0, true, 100)
		c.subscribe("t")
		w.settle()
		w.store.busyAt = 10
		c.publish(100, "t", qos)
		w.expect(len(c.held) == 90, "QoS %d: %d are held", qos, len(c.held))
		w.settle()
		w.expect(len(c.got) == 100, "QoS %d: %d came and %d wait for a tick", qos, len(c.got), len(c.held))
		w.end()
	}
}

// restart brings the persistent clients back, offline, after a crash.
func (w *world) restart() {
	w.store.crash()
	w.start()
	r := w.NewRestorer()
	for _, id := range slices.Sorted(maps.Keys(w.store.queues)) {
		w.expect(r.Queue(id, w.store.queues[id].definition, 0) == nil, "queue %d is refused", id)
	}
	for key, value := range w.store.objects {
		taken, err := r.Object([]byte(key), value)
		w.expect(taken && err == nil, "object %q: %v", key, err)
	}
	for at, data := range w.store.holds {
		taken, err := r.Hold(at.owner, at.number, data)
		w.expect(taken && err == nil, "hold %v: %v", at, err)
	}
	for _, c := range w.clients {
		for _, d := range c.unacked {
			d.member.sub.copies[d.number].inFlight = false
		}
		c.consumer, c.connected, c.window, c.unacked, c.got = engine.Consumer{}, false, 0, nil, nil
		c.host.InitConsumer(&c.consumer, c.id, c)
		c.host.Wake()
		for _, m := range c.members {
			if c.persistent {
				m.Member = r.Member(&c.consumer, m.sub.queue, m.Options())
			} else {
				m.sub.members = slices.DeleteFunc(m.sub.members, func(other *member) bool { return other == m })
			}
		}
		if !c.persistent {
			c.members = nil
		}
	}
	r.Finish()
}

func TestGroupBecomesDurableWithItsBacklog(t *testing.T) {
	w := newWorld(t, 3)
	founder, joiner, publisher := w.newClient(0, false, 2), w.newClient(1, true, 0), w.newClient(2, false, 0)
	founder.share("t")
	publisher.publish(10, "t", 1)
	w.settle()
	publisher.publish(10, "t", 1) // still in the mail
	m := joiner.share("t")
	publisher.publish(10, "t", 1)
	for m.joining > 0 {
		w.expect(w.step(), "the join is never in force")
	}
	// The crash comes as soon as the joiner may be told.
	joiner.host.Wake()
	for ticket := joiner.host.Journal().Ticket(); joiner.host.Committed() < ticket; {
		w.expect(w.step(), "the join is never committed")
	}
	w.restart()
	joiner.connect(3)
	w.drain(joiner)
	w.expect(len(joiner.got) == 30 && slices.IsSorted(joiner.numbers()), "got %v", joiner.numbers())
	w.end()
}

func TestOfferThatFindsItsGroupDurable(t *testing.T) {
	w := newWorld(t, 2)
	founder, joiner := w.newClient(0, false, 0), w.newClient(1, true, 0)
	founder.share("t")
	founder.publish(2, "t", 1)
	joiner.publish(1, "t", 1) // reaches the group ahead of the news
	joiner.share("t")
	w.settle()
	founder.setWindow(1)
	w.drain(founder)
	w.expect(slices.Equal(founder.numbers(), []int{0, 1, 2}), "got %v", founder.numbers())
	w.end()
}

func TestRestartEndsAGroupWithNoPersistentSharer(t *testing.T) {
	w := newWorld(t, 2)
	clean, persistent := w.newClient(0, false, 0), w.newClient(1, true, 0)
	clean.share("t")
	clean.publish(2, "t", 1)
	persistent.share("t").leave()
	clean.publish(3, "t", 1)
	w.settle()
	w.restart()
	w.end()
	w.expect(w.stats().Dropped[engine.DropDeleted] == 5, "the drops are %v", w.stats().Dropped)
}

func TestFeedKeepsUpWithAConsumerThatDoesNotAcknowledge(t *testing.T) {
	for _, join := range []func(*client, string) *member{(*client).share, (*client).subscribe} {
		w := newWorld(t, 1)
		c := w.newClient(0, true, 0)
		m := join(c, "t")
		c.publish(500, "t", 1)
		w.settle()
		c.setWindow(500)
		w.settle()
		w.expect(len(c.got) == 500, "shared: %v; got %d with room for all 500", m.Shared(), len(c.got))
		w.end()
	}
}

type commitFunc func()

func (f commitFunc) OnCommit() { f() }

func TestWaitersHearOnlyAfterTheirCommit(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, true, 0)
	queue := c.subscribe("t").Queue()
	w.settle()
	var storedWhenTold []int
	for range 3 {
		m := c.send(message{topic: "t", qos: 1, size: 8})
		c.host.AwaitCommit(m.ticket, commitFunc(func() { storedWhenTold = append(storedWhenTold, len(w.store.queues[queue].backlog)) }))
		c.host.turn()
	}
	for w.store.step() {
		c.host.turn()
	}
	w.expect(slices.Equal(storedWhenTold, []int{1, 2, 3}), "waiters were told with %v stored", storedWhenTold)
	w.end()
}

type recallFunc func(uint32, *engine.Message)

func (f recallFunc) Recalled(slot uint32, m *engine.Message) { f(slot, m) }

func TestTakenMessagesCanBeRecalled(t *testing.T) {
	w := newWorld(t, 1)
	c := w.newClient(0, true, 5)
	c.takes = true
	c.retain("t")
	queue := c.replay("t", false).Queue()
	c.publish(1, "t", 1)
	w.settle()
	w.expect(len(w.store.queues[queue].backlog) == 0 && w.Usage().MessageBytes == 0, "taken messages stay in the subscription")
	var recalled []int
	c.host.SetRecaller(c.owner, recallFunc(func(_ uint32, m *engine.Message) {
		if recalled = append(recalled, -1); m != nil {
			recalled[len(recalled)-1] = numberOf(m)
		}
	}))
	for slot := range uint32(3) {
		c.host.Journal().Recall(c.owner, slot+1)
	}
	c.host.Wake()
	w.settle()
	w.expect(slices.Equal(recalled, []int{0, 1, -1}), "recalled %v", recalled)
	w.end()
}

func TestExpiryInTheStoreIsCountedOnAnyLoop(t *testing.T) {
	w := newWorld(t, 2)
	m := w.newClient(0, true, 0).subscribe("t")
	w.hosts[1].Journal().(*memoryJournal).emit(func(f engine.Feed) { f.Expired(m.Queue(), 7) })
	w.settle()
	want := []engine.DropCount{{Key: m.sub.spec.Key, Reason: engine.DropExpired, Count: 7}}
	w.expect(slices.Equal(w.Drops(), want) && w.stats().Dropped[engine.DropExpired] == 7, "the drops are %v", w.Drops())
	w.end()
}
