package soak

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

const (
	// perPing messages are each publisher's pace.
	perPing = 15
	// It waits while a subscription lags by this many. That bounds the ledgers, and
	// keeps the subscriptions that are not durable far from full.
	lagMax = 1000
)

// A load is publishers and subscriptions, from their creation to their removal.
type load struct {
	plan
	t      *testing.T
	broker *rig.Broker
	random *rand.Rand // of one storm at a time

	publishers    []publisher // by index
	subscriptions []*subscription
	clients       []*client
	sleeper       *client
	acks          watch // of the publishers

	// Clients stop staying away when storms ends, and leave when life does.
	storms, life       context.Context
	endStorms, endLife context.CancelFunc
	running            sync.WaitGroup
	faults             chan error
	tally              tally
}

// A publisher is one of either protocol.
type publisher struct {
	qos byte
	source
}

type source interface {
	Progress() (sent, done int)
	Stop()
}

// A subscription is a ledger with what the watch needs to know.
type subscription struct {
	*workload.Ledger
	sleeps  bool         // publishers do not wait for it
	reading atomic.Int32 // members that are connected and not stalled
	watch
}

// The ways in which a client differs from one that stays connected with a clean session.
type traits int

const (
	steady     traits = 0
	roams      traits = 1 // storms make it stall, leave and come back
	persistent traits = 2
)

func startLoad(t *testing.T, b *rig.Broker, p plan) *load {
	l := &load{plan: p, t: t, broker: b, random: rand.New(rand.NewPCG(*seed, 0)), faults: make(chan error, 1)}
	l.life, l.endLife = context.WithCancel(context.Background())
	l.storms, l.endStorms = context.WithCancel(l.life)
	t.Cleanup(l.stop)
	l.addSubscriptions()
	l.addPublishers()
	// Nothing is published before every subscription exists.
	for _, publishes := range []bool{false, true} {
		for _, c := range l.clients {
			if c.consumes != publishes {
				l.running.Go(c.live)
			}
		}
		l.await("the consumers to join", l.allReading)
	}
	return l
}

func (l *load) addSubscriptions() {
	l.addMQTTMember(l.subscribe(&workload.Ledger{Filter: "load/#", QoS: 2, Follows: 1, OwedQoS0: true}), rig.V5, persistent)
	l.addMQTTMember(l.subscribe(&workload.Ledger{Filter: "load/+/+", QoS: 1, Follows: 1, OwedQoS0: true}), rig.V311, steady)
	l.addMQTTMember(l.subscribe(&workload.Ledger{Filter: "$glob/load/*", QoS: 2, Follows: 1}), rig.V311, persistent|roams)

	// Its backlog outgrows the store's cache of recent messages.
	asleep := l.subscribe(&workload.Ledger{Filter: "load/+/#", QoS: 1, Follows: 1})
	asleep.sleeps = true
	l.sleeper = l.addMQTTMember(asleep, rig.V5, persistent)

	durable := l.subscribe(&workload.Ledger{Filter: "$share/durable/load/#", QoS: 2})
	for _, v := range []rig.Version{rig.V5, rig.V311, rig.V5} {
		l.addMQTTMember(durable, v, persistent|roams)
	}
	// The rest are at QoS 1, since QoS 2 in flight ends with a clean session.
	named := l.subscribe(&workload.Ledger{Filter: "$durable/keyed/load/#", QoS: 1, Follows: workload.Keys})
	for range 3 {
		l.addMQTTMember(named, rig.V5, roams, packets.User{Key: "rota_dispatch", Value: "by-topic"})
	}
	// One member that stays keeps a group that is not durable alive.
	live := l.subscribe(&workload.Ledger{Filter: "$share/live/load/#", QoS: 1})
	keyed := l.subscribe(&workload.Ledger{Filter: "$share/keyed/load/#", QoS: 1, Follows: 1})
	for _, t := range []traits{steady, roams, roams} {
		l.addMQTTMember(live, rig.V311, t)
		l.addMQTTMember(keyed, rig.V5, t, packets.User{Key: "rota_dispatch", Value: "by-client"})
	}

	mixed := l.subscribe(&workload.Ledger{Filter: "$SharedSubscription/mixed/load/#", QoS: 1})
	l.addMQTTMember(mixed, rig.V311, persistent|roams)
	// Transactions move each message to a queue, where QoS 2 must still come only once.
	moved := l.subscribe(&workload.Ledger{Filter: "$queue/" + queue, QoS: 2})
	for range 2 {
		l.addAMQPMember(mixed, roams, "load/#", sharedDurable("mixed"))
		l.addAMQPMember(moved, steady, queue, fromQueue)
		l.addMover()
	}
}

func (l *load) addPublishers() {
	l.addMQTTPublisher(rig.V5, 0, steady)
	l.addMQTTPublisher(rig.V5, 1, persistent)
	l.addMQTTPublisher(rig.V311, 2, persistent)
	l.addMQTTPublisher(rig.V311, 1, persistent|roams)
	l.addMQTTPublisher(rig.V5, 2, persistent|roams)
	l.addMQTTPublisher(rig.V5, 1, roams)
	l.addAMQPPublisher()
}

func (l *load) subscribe(ledger *workload.Ledger) *subscription {
	s := &subscription{Ledger: ledger}
	l.subscriptions = append(l.subscriptions, s)
	return s
}

// allowance is how many messages a publisher may send in the next ping time.
func (l *load) allowance(publisher, sent int) int {
	allowed := perPing
	for _, s := range l.subscriptions {
		if !s.sleeps && s.Owed(l.publishers[publisher].qos) {
			allowed = min(allowed, s.Complete()[publisher]+lagMax-sent)
		}
	}
	return allowed
}

func (l *load) allReading() bool {
	for _, c := range l.clients {
		if c.consumes && !c.ready.Load() {
			return false
		}
	}
	return true
}

// run plays rounds for a time, and at least one. It returns with every message
// delivered and every client connected.
func (l *load) run(length time.Duration) {
	began := time.Now()
	for round := 0; round == 0 || time.Since(began) < length; round++ {
		next := time.Now().Add(l.round)
		if round%4 == 0 {
			l.sleeper.give(order{leave, 3*l.round + l.pause})
		}
		l.during(l.playStorm)
		l.during(l.stallReaders)
		l.watchUntil(func() bool { return time.Now().After(next) })
		l.broker.TrimLog()
		if round%10 == 9 {
			l.t.Logf("%v: %d messages, %v", time.Since(began).Round(time.Second), l.acknowledged().Sum(), measure(l.t, l.broker))
		}
	}
	l.endStorms()
	// Storms may have kept a publisher away for all of a brief run.
	l.watchUntil(func() bool { return l.all(func(sent, _ int) bool { return sent > 0 }) })
	for _, p := range l.publishers {
		p.Stop()
	}
	l.watchUntil(l.delivered)
	l.await("every client to be back", func() bool {
		for _, c := range l.clients {
			if len(c.orders) > 0 || !c.ready.Load() {
				return false
			}
		}
		return true
	})
	l.broker.WaitMetric(0, "rota_store_backlog_messages")
	l.broker.WaitMetric(0, "rota_messages_queued")
	l.broker.WaitMetric(len(l.clients), "rota_connections")
	sessions := 0
	for _, c := range l.clients {
		if c.mqtt {
			sessions++
		}
	}
	l.broker.WaitMetric(sessions, "rota_sessions") // the visitors' have expired
	l.check()
}

func (l *load) stop() {
	l.endLife()
	l.running.Wait()
}

// cleanUp removes all that the load made, but the queue: nothing can.
func (l *load) cleanUp() {
	l.stop()
	l.check()
	b := l.broker
	b.WaitMetric(0, "rota_connections")
	l.clearRetained()
	for _, c := range l.clients {
		if c.traits&persistent != 0 {
			b.Raw(c.name).Disconnect()
		}
	}
	named := b.Raw("janitor")
	named.Subscribe("$durable/keyed/load/#", 1)
	named.Unsubscribe("$durable/keyed/load/#")
	named.Disconnect()
	jms := rawamqp.Open(l.t, b, "janitor")
	jms.Must(jms.Unsubscribe("mixed|global"))
	jms.Must(jms.Unsubscribe(moversSubscription + "|global"))
	jms.Close()
	for name, want := range map[string]int{"rota_connections": 0, "rota_sessions": 0, "rota_subscriptions": 1, "rota_retained_messages": 0} {
		b.WaitMetric(want, name)
	}
}

// clearRetained wants each topic to have its last retained message, and clears it.
func (l *load) clearRetained() {
	c := l.broker.Raw("inspector")
	for _, p := range l.publishers {
		mqtt, ok := p.source.(*workload.Publisher)
		if !ok {
			continue
		}
		for topic, last := range mqtt.Retained() {
			c.Subscribe(topic, 0)
			if m, err := workload.FromPacket(c.Next()); err != nil || m.N != last {
				l.t.Fatalf("%s retains %v, and not message %d (error: %v)", topic, m, last, err)
			}
			c.Unsubscribe(topic)
			c.Publish(rig.Packet{Type: packets.PUBLISH, Topic: topic, QoS: 1, Retain: true})
		}
	}
	c.Disconnect()
}
