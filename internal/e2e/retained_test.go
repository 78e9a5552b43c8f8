package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestRetainedIsKeptReplacedAndCleared(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		publisher, live := b.Paho3(rig.V311, "publisher"), b.Paho3(rig.V311, "live")
		live.Sub("t", 1)
		publish := func(qos byte, retain bool, payload string) {
			publisher.Wait("publishing", publisher.Publish("t", qos, retain, payload))
			wantEqual(t, "RETAIN on a live message", live.ExpectMessage(payload).Retained(), false)
		}
		for qos := range byte(3) {
			payload := fmt.Sprint("at ", qos)
			publish(qos, true, payload)
			publish(1, false, "not retained")
			for _, v := range rig.Versions {
				late := connectStock(b, v, fmt.Sprint("late", v, qos))
				late.sub("+", 1)
				wantEqual(t, "the message", late.next().String(), retainedMessage("t", min(qos, 1), payload).String())
			}
		}
		b.WaitMetric(1, "rota_retained_messages")
		publish(1, true, "")
		b.WaitMetric(0, "rota_retained_messages")
		late := b.Paho5("late")
		late.Sub("t", 1)
		publish(1, false, "first")
		late.ExpectMessage("first")
	})
}

func TestRetainHandling(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Paho5("publisher")
	publisher.PubWith(&paho.Publish{Topic: "t", QoS: 1, Retain: true, Payload: []byte("kept")})
	for handling, replays := range [][2]bool{{true, true}, {true, false}, {false, false}} {
		c := b.Paho5(fmt.Sprint("c", handling))
		for _, replayed := range replays { // a new subscription, then the same again
			c.SubWith(paho.SubscribeOptions{Topic: "t", QoS: 1, RetainHandling: byte(handling)}, &paho.SubscribeProperties{SubscriptionIdentifier: new(9)})
			if replayed {
				wantEqual(t, "the identifier", valueOf(c.ExpectMessage("kept").Properties.SubscriptionIdentifier), 9)
			}
			publisher.Pub("t", 1, "live")
			c.ExpectMessage("live")
		}
	}
}

func TestRetainAsPublished(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		publisher, c, plain := b.Paho5("publisher"), b.Paho5("c"), b.Paho5("plain")
		c.SubWith(paho.SubscribeOptions{Topic: "t", QoS: 2, RetainAsPublished: true}, nil)
		c.SubWith(paho.SubscribeOptions{Topic: "$share/g/t", QoS: 2, RetainAsPublished: true}, nil)
		plain.Sub("t", 2)
		for n := range byte(6) {
			retain := n%2 == 0
			publisher.PubWith(&paho.Publish{Topic: "t", QoS: n / 2, Retain: retain, Payload: []byte("x")})
			wantEqual(t, "RETAIN as published", c.Next().Retain, retain)
			wantEqual(t, "RETAIN as published", c.Next().Retain, retain)
			wantEqual(t, "RETAIN by default", plain.Next().Retain, false)
		}
	})
}

func TestRetainedExpires(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	publisher.Publish(expiring(retainedMessage("a", 1, "brief"), 1), expiring(retainedMessage("b", 1, "lasting"), 1000))
	letPass(2*time.Second, time.Now())
	c := b.Raw("c")
	c.Subscribe("a", 1)
	c.Subscribe("b", 1)
	if left := valueOf(c.ExpectMessage("lasting").Props.MessageExpiry); left < 900 || left > 998 {
		t.Errorf("%d of 1000 seconds are left after 2", left)
	}
	publisher.Publish(rig.Message("a", 1, "live"))
	c.ExpectMessage("live")
}

func TestRetainedNeverFollowsANewerLiveMessage(t *testing.T) {
	t.Parallel()
	const topics = 200
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		round := func(number int, retain bool) {
			startPump(b.Raw("publisher"), func(n int) rig.Packet {
				p := numberedOn(fmt.Sprint("t/", n), 1, 0)(number)
				p.Retain = retain
				return p
			}, topics, topics).finish(t)
		}
		for i, connect := range []rig.Connect{{ID: "a"}, {ID: "b"}, rig.Persistent(rig.V5, "c"), rig.Persistent(rig.V5, "d")} {
			round(0, true)
			c := b.Connect(withWindow(connect, 1)) // the replay stops at its first message
			c.Subscribe("t/#", 1)
			round(1, i%2 == 0)
			newer := map[string]bool{}
			for live := 0; live < topics; {
				p := c.Expect(packets.PUBLISH)
				if numberIn(p.Payload) == 0 && newer[p.Topic] {
					t.Fatalf("%v came after a newer message", p)
				}
				newer[p.Topic] = numberIn(p.Payload) == 1
				if !p.Retain {
					live++
				}
				c.Ack(p)
			}
			c.Quiet()
			c.Disconnect()
		}
	})
}

// The subscription races with a stream of updates, and must miss none after the
// value that it starts from.
func TestSubscribingDuringUpdatesLeavesNoGap(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	for round := range 30 {
		topic := fmt.Sprint("t/", round)
		update := sequence(func(n int) rig.Packet { return retainedMessage(topic, 0, fmt.Sprint(n)) })
		c := b.Raw(topic)
		publisher.Send(update(0))
		publisher.Ping()
		p := startPump(publisher, func(n int) rig.Packet { return update(n + 1) }, 200, 10)
		c.Subscribe(topic, 0)
		for last := numberIn(c.Expect(packets.PUBLISH).Payload); last < 200; {
			m := c.Expect(packets.PUBLISH)
			if n := numberIn(m.Payload); n != last && n != last+1 {
				t.Fatalf("%v follows %d", m, last)
			}
			last = numberIn(m.Payload)
		}
		p.finish(t)
	}
}

func TestAHundredThousandRetainedReachASlowSubscriber(t *testing.T) {
	t.Parallel()
	const count = 100_000
	b := rig.Start(t, "--max-queued-messages", "100")
	startPump(b.Raw("publisher"), func(n int) rig.Packet {
		p := numberedOn(fmt.Sprint("r/", n%100, "/", n), 1, 100)(n)
		p.Retain = true
		return p
	}, count, 1000).finish(t)

	// Neither reads until the broker has had to stop: one for its socket, one for its window.
	subscribers := []*rig.Raw{b.Raw("qos0"), b.Connect(withWindow(rig.Connect{ID: "qos1"}, 1000))}
	for qos, c := range subscribers {
		c.Subscribe("r/+/#", byte(qos))
	}
	last := -1.0
	rig.Eventually(t, "the replay to stall", func() bool {
		previous := last
		last = b.Metric("rota_messages_delivered_total")
		return last > 1000 && last == previous
	})
	for qos, c := range subscribers {
		seen := make([]bool, count)
		var acks []rig.Packet
		for range count {
			p := c.Expect(packets.PUBLISH)
			n := numberIn(p.Payload)
			if n < 0 || seen[n] || !p.Retain || int(p.QoS) != qos {
				t.Fatalf("%v is wrong, or came twice", p)
			}
			seen[n] = true
			if qos == 0 {
				continue
			}
			if acks = append(acks, rig.Packet{Type: packets.PUBACK, ID: p.ID}); len(acks) == 500 {
				c.Send(acks...)
				acks = nil
			}
		}
		c.Quiet()
	}
	wantEqual(t, "drops", b.Metric(metricDropped), 0)
}
