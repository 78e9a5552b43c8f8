package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

// A hoarder counts what it gets, and settles nothing.
type hoarder struct {
	engine.Consumer
	got int
}

func (h *hoarder) Deliver(d *engine.Delivery) engine.Outcome {
	if h.got++; d.QoS == 0 {
		return engine.Accepted
	}
	return engine.Unsettled
}

func (*hoarder) Evict(error) {}

func (w *world) newHoarder(credit int) *hoarder {
	h := new(hoarder)
	w.hosts[0].InitConsumer(&h.Consumer, "hoarder", h)
	h.Grant(credit)
	h.SetBlocked(false)
	return h
}

func (w *world) hoard(h *hoarder, filter string, qos uint8) *engine.Member {
	w.hosts[0].Wake()
	options := engine.MemberOptions{MaxQoS: qos}
	m, err := h.Subscribe(engine.Spec{Key: engine.Key{Owner: "hoarder", Name: filter}, Filter: filter}, options)
	w.expect(err == nil && m.Attach(options, func() {}) == nil, "cannot subscribe: %v", err)
	return m
}

func (w *world) post(m *engine.Message) {
	w.hosts[0].Wake()
	w.hosts[0].Complete(m, nil, 0)
	status, _ := w.hosts[0].Publish(new(engine.Publisher), m)
	w.expect(status == engine.Routed, "status %d", status)
}

// expectStoredNotices is for a world whose only queue is that of deadLetters.
func (w *world) expectStoredNotices(want int) {
	w.Helper()
	w.expect(len(w.store.queues) == 1, "the store has %d queues", len(w.store.queues))
	for _, q := range w.store.queues {
		w.expect(len(q.backlog) == want, "%d notices are stored, want %d", len(q.backlog), want)
	}
}

func TestNoticesOfOneMessageWaitForTheStore(t *testing.T) {
	const subscriptions, busyAt = 100, 3
	w := newWorld(t, 1)
	w.expect(w.hosts[0].Declare(deadLetters) == nil, "no dead letters")
	var members []*engine.Member
	for range subscriptions {
		members = append(members, w.hoard(w.newHoarder(0), "t", 1))
	}
	w.post(&engine.Message{Topic: []byte("t"), Payload: make([]byte, 1<<20), QoS: 1, Notify: engine.Yes})
	w.settle()

	w.store.busyAt = busyAt
	for _, m := range members {
		m.Unsubscribe()
	}
	w.hosts[0].Wake()
	for turns := 0; w.hosts[0].turn(); turns++ {
		w.expect(turns < subscriptions, "the loop spins while the store is busy")
	}
	notices := func() uint64 { return w.stats().Dropped[engine.DropDeleted] }
	w.expect(notices() <= busyAt, "%d notices went to a store that took none", notices())
	w.settle()
	w.expectStoredNotices(subscriptions)
	w.expect(w.Usage().MessageBytes == 0, "left in memory: %+v", w.Usage())
}

func TestAnyFindsItsTakerBehindManyThatFindNone(t *testing.T) {
	const backlogs = 600
	w := newWorld(t, 1)
	for i := range backlogs {
		topic := fmt.Sprint("t/", i)
		spec := engine.Spec{Key: engine.Key{Owner: engine.OwnerNamed, Name: topic}, Filter: topic, Durable: true}
		w.expect(w.hosts[0].Declare(spec) == nil, "cannot declare")
		w.post(&engine.Message{Topic: []byte(topic), QoS: 1, Delivery: engine.Any})
	}
	// A consumer at QoS 0 takes none of them, but makes each worth a look.
	w.hoard(w.newHoarder(0), "#", 0)
	w.pass(time.Second)

	taker := w.newHoarder(1)
	w.hoard(taker, fmt.Sprint("t/", backlogs-1), 1)
	for range 10 {
		w.hoard(w.newHoarder(0), "other", 0)
		w.pass(tickInterval)
	}
	w.expect(taker.got == 1, "the taker got %d messages", taker.got)
}

func TestWaitingNoticesGoAtAShutdown(t *testing.T) {
	w := newWorld(t, 1, queueLimit(1))
	w.expect(w.hosts[0].Declare(deadLetters) == nil, "no dead letters")
	reader := w.hoard(w.newHoarder(0), deadLetters.Filter, 1)
	for range 2 {
		m := w.hoard(w.newHoarder(0), "t", 1)
		w.post(&engine.Message{Topic: []byte("t"), QoS: 1, Notify: engine.Yes})
		m.Unsubscribe()
		w.settle()
	}
	w.hosts[0].Drain()
	reader.Unsubscribe()
	w.hosts[0].Wake()
	w.settle()
	w.expectStoredNotices(2)
}
