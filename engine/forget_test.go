package engine_test

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/rotamq/rota/engine"
)

// A refusal is a selector that takes nothing, and is large enough to be collected by itself.
type refusal [64]byte

func (*refusal) Selects(int, *engine.Message) bool { return false }
func (*refusal) String() string                    { return "FALSE" }

// The match cache of a publisher's loop points to the subscriptions that it found.
func TestEndedSubscriptionIsLetGo(t *testing.T) {
	w := newWorld(t, 2)
	c, publisher := w.newClient(0, false, 1), w.newClient(1, false, 0)
	selector := new(refusal)
	held := weak.Make(selector)
	m, err := c.consumer.Subscribe(engine.Spec{Key: engine.Key{Owner: c.id, Name: "t"}, Filter: "t", Selector: selector}, engine.MemberOptions{})
	w.expect(err == nil, "subscribing: %v", err)
	w.settle()
	publisher.send(message{topic: "t", size: 8})
	w.settle()
	m.Unsubscribe()
	w.pass(11 * time.Second)
	runtime.GC()
	w.expect(held.Value() == nil, "the subscription is still in memory")
	w.end()
}

type seriesSink struct{ *client }

func (seriesSink) TakesSeries(*engine.Member, *engine.Message) bool { return true }
func (seriesSink) DeliverSeries()                                   {}

func TestEndedRecipientsOfASeriesAreLetGo(t *testing.T) {
	w := newWorld(t, 1)
	c, consumer := w.newClient(0, false, 1), new(engine.Consumer)
	c.host.InitConsumer(consumer, "listener", seriesSink{c})
	consumer.SetBlocked(false)
	m, err := consumer.Subscribe(engine.Spec{Key: engine.Key{Owner: "listener", Name: "t"}, Filter: "t"}, engine.MemberOptions{})
	w.expect(err == nil, "subscribing: %v", err)
	w.expect(m.Attach(engine.MemberOptions{}, func() {}) == nil, "attaching failed")
	w.settle()
	w.expect(c.host.SeriesRoom(&c.publisher, &engine.Message{Topic: []byte("t")}) > 0, "no series")
	held := weak.Make(m)
	m.Detach()
	m.Unsubscribe()
	w.pass(11 * time.Second)
	runtime.GC()
	w.expect(held.Value() == nil, "the subscription is still in memory")
	w.end()
}
