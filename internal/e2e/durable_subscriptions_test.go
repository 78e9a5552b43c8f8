package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

var durablePrefixes = []string{"", "$share/pool/", "$SharedSubscription/pool/"}

func TestDurableTypesKeepBacklogAndAcknowledgements(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		var owners []rig.Connect
		for _, v := range rig.Versions {
			for _, prefix := range []string{"", "$share/%d/", "$SharedSubscription/%d/"} {
				if prefix != "" {
					prefix = fmt.Sprintf(prefix, v)
				}
				owners = append(owners, rig.Persistent(v, fmt.Sprint("owner", len(owners))))
				parkSession(b.Broker, owners[len(owners)-1], 1, prefix+"jobs/+")
			}
		}
		b.Raw("clean").Subscribe("$SharedSubscription/4/jobs/+", 1)
		b.Raw("p").Publish(rig.Message("jobs/a", 0, "zero"), rig.Message("jobs/a", 1, "one"), rig.Message("jobs/b", 2, "two"))
		b.restart()
		b.WaitMetric(len(owners), "rota_subscriptions")
		b.WaitMetric(len(owners), "rota_sessions")
		b.Raw("p").Publish(rig.Message("jobs/a", 1, "three"))
		for _, owner := range owners {
			c := connectPresent(t, b.Broker, owner, true)
			takeInOrder(c, "zero", "one")
			c.ExpectMessage("two")
			c.Ack(c.ExpectMessage("three"))
			awaitDisk(c)
		}
		b.restart()
		b.Raw("p").Publish(rig.Message("jobs/a", 1, "four"))
		for _, owner := range owners {
			takeInOrder(connectPresent(t, b.Broker, owner, true), "two", "four")
		}
	})
}

func TestDurableSubscriptionKeepsItsOptions(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		owner := rig.Persistent(rig.V5, "owner")
		subscriptions := []struct {
			prefix, topic string
			options       byte
			identifier    int
		}{
			{"", "plain", 0, 1},
			{"", "foreign", 1 | rig.NoLocal, 268_435_455},
			{"", "as-published", 2 | rig.RetainAsPublished, 300},
			{"$share/g/", "group", 1 | rig.RetainAsPublished, 4},
			{"$SharedSubscription/g/", "global", 2, 5},
		}
		c := b.Connect(owner)
		for _, s := range subscriptions {
			c.Subscribe(s.prefix+s.topic, 1) // replaced at once
			c.TrySubscribe(packets.Properties{SubscriptionIdentifier: &s.identifier}, s.options, s.prefix+s.topic)
		}
		b.restart()
		c, publisher := connectPresent(t, b.Broker, owner, true), b.Raw("p")
		c.Publish(rig.Message("foreign", 1, "its own"))
		for _, s := range subscriptions {
			publisher.Publish(retainedMessage(s.topic, 2, s.topic))
			p := c.ExpectMessage(s.topic)
			if id := p.Props.SubscriptionIdentifier; p.Topic != s.topic || p.QoS != s.options&3 ||
				p.Retain != (s.options&rig.RetainAsPublished != 0) || id == nil || *id != s.identifier {
				t.Errorf("%+v got %v with %v", s, p, &p.Props)
			}
			c.Ack(p)
		}
	})
}

func TestDurableMessageKeepsItsProperties(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		owner := rig.Persistent(rig.V5, "owner")
		parkSession(b.Broker, owner, 1, "t")
		sent := retainedMessage("t", 1, "{}")
		sent.Props = packets.Properties{
			PayloadFormat: new(byte(1)), ContentType: "application/json", ResponseTopic: "reply", CorrelationData: []byte{0, 255},
			User: []packets.User{{Key: "k", Value: "2"}, {Key: "k", Value: "1"}},
		}
		b.Raw("p").Publish(sent)
		b.restart()
		late := b.Raw("late")
		late.Subscribe("t", 1)
		for _, c := range []*rig.Raw{b.Connect(owner), late} {
			if p := c.ExpectMessage("{}"); !reflect.DeepEqual(p.Props, sent.Props) || p.Retain != (c == late) {
				t.Errorf("got %v with %v", p, &p.Props)
			}
		}
	})
}

func TestDurableGroupLastsUntilItsLastSharerLeaves(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		filters := []string{"$share/pool/jobs", "$SharedSubscription/pool/jobs"}
		first, second := rig.Persistent(rig.V5, "first"), rig.Persistent(rig.V311, "second")
		parkSession(b.Broker, first, 1, filters...)
		parkSession(b.Broker, second, 1, filters...)
		b.restart()
		b.Connect(first).Unsubscribe(filters...)
		b.Raw("p").Publish(rig.Message("jobs", 1, "job"))
		b.restart()

		// The backlog is the group's, so a newcomer gets it.
		for i, filter := range filters {
			c := b.Connect(rig.Persistent(rig.V5, fmt.Sprint("new", i)))
			c.Subscribe(filter, 1)
			takeInOrder(c, "job")
			c.Unsubscribe(filter)
		}
		c := connectPresent(t, b.Broker, first, true)
		b.Raw("p").Publish(rig.Message("jobs", 1, "abandoned"))
		b.WaitMetric(2, storeBacklog)
		c.Quiet()
		connectPresent(t, b.Broker, rig.Connect{Version: rig.V311, ID: "second"}, false)
		b.restart()
		b.WaitMetric(0, "rota_subscriptions")
		b.WaitMetric(0, storeBacklog)
		connectPresent(t, b.Broker, second, false)
	})
}

func TestDurableGroupThatBeganInMemory(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const filter = "$share/pool/jobs"
		jobs, publisher := seriesOn("jobs", 64), b.Raw("p")
		clean := b.Connect(rig.Connect{ID: "clean", Props: packets.Properties{ReceiveMaximum: new(uint16(3))}})
		clean.Subscribe(filter, 1)
		jobs.publish(t, publisher, 0, 200)
		jobs.take(t, clean, 0, 2) // which leaves three in flight
		clean.Ping()

		sharer := rig.Persistent(rig.V5, "sharer")
		sharer.Props.ReceiveMaximum = new(uint16(2))
		b.Connect(sharer).Subscribe(filter, 1)
		jobs.publish(t, publisher, 200, 300)
		b.restart()
		c := connectPresent(t, b.Broker, sharer, true)
		jobs.take(t, c, 2, 100)
		b.WaitMetric(100, "rota_messages_delivered_total")
		awaitDisk(c)
		b.restart()
		jobs.take(t, b.Connect(sharer), 100, 300)
		b.WaitMetric(0, storeBacklog)
	})
}

func TestDurableOrderAcrossUnsharedSubscriptions(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const count = 10_000
		events := series{topics: []string{"a", "b", "a", "c", "a", "a", "d"}, size: 256}
		owner := rig.Persistent(rig.V5, "owner")
		parkSession(b.Broker, owner, 1, "d", "c", "b", "a")
		events.publish(t, b.Raw("p"), 0, count)
		b.restart()
		c := b.Connect(owner)
		events.take(t, c, 0, count/2)
		awaitDisk(c)
		b.restart()
		c = b.Connect(owner)
		events.publish(t, b.Raw("p"), count, count+1000)
		events.take(t, c, count/2, count+1000)
	})
}

func TestDurableEndingLogsTheBacklog(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		for i, prefix := range durablePrefixes {
			topic := fmt.Sprint("jobs", i)
			parkSession(b.Broker, rig.Persistent(rig.V5, topic), 1, prefix+topic)
			seriesOn(topic, 64).publish(t, b.Raw("p"), 0, 1000+i)
		}
		b.restart()
		b.Raw("jobs0")
		b.WaitLog("ended with a backlog", "owner=jobs0 name=jobs0 messages=1000\n")
		b.Raw("jobs1")
		b.WaitLog("ended with a backlog", "owner=__SharedM name=/pool/jobs1 messages=1001\n")
		leaver := rig.Persistent(rig.V5, "jobs2")
		leaver.Props.ReceiveMaximum = new(uint16(1))
		c := b.Connect(leaver)
		c.Expect(packets.PUBLISH)
		c.Unsubscribe(durablePrefixes[2] + "jobs2")
		b.WaitLog("ended with a backlog", "owner=__Shared name=pool messages=1002\n")
		b.WaitMetric(3003, "rota_messages_dropped_total", `reason="deleted"`)
		b.restart()
		b.WaitMetric(0, "rota_subscriptions")
		b.WaitMetric(0, storeBacklog)
	})
}

func TestDurableRetainedReplacedAndCleared(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		// Among eight client IDs, some are on different loops.
		var clients []*rig.Raw
		var want []string
		for i := range 8 {
			clients = append(clients, b.Raw(fmt.Sprint("p", i)))
		}
		for i, c := range clients {
			next, topic := clients[(i+1)%len(clients)], fmt.Sprint("r/", i)
			c.Publish(retainedMessage(topic+"/replaced", 1, "old"), retainedMessage(topic+"/cleared", 2, "old"), retainedMessage(topic+"/back", 1, "old"))
			next.Publish(retainedMessage(topic+"/replaced", 2, "new"), retainedMessage(topic+"/cleared", 1, ""), retainedMessage(topic+"/back", 1, ""))
			c.Publish(retainedMessage(topic+"/back", 1, "again"))
			want = append(want, topic+"/back 1 again", topic+"/replaced 2 new")
		}
		if got := retainedNow(t, b.Broker); !slices.Equal(got, want) {
			t.Fatalf("retained:\n%q\nwant\n%q", got, want)
		}

		// Whoever wins a race, the disk must agree with memory.
		const races = 200
		for n := range races {
			for i, c := range clients {
				c.Send(retainedMessage(fmt.Sprint("r/race/", n), 1, []string{fmt.Sprint(i), ""}[(n+i)%3/2]))
			}
		}
		for _, c := range clients {
			for range races {
				c.Expect(packets.PUBACK)
			}
		}
		want = retainedNow(t, b.Broker)
		for range 2 {
			b.restart()
			if got := retainedNow(t, b.Broker); !slices.Equal(got, want) {
				t.Fatalf("retained after a restart:\n%q\nwant\n%q", got, want)
			}
		}
	})
}

// retainedNow lists the retained messages as sorted "topic QoS payload".
func retainedNow(t *testing.T, b *rig.Broker) (all []string) {
	t.Helper()
	c := b.Raw("retained-reader")
	c.Subscribe("#", 2)
	for range int(b.Metric("rota_retained_messages")) {
		p := c.Expect(packets.PUBLISH)
		if !p.Retain {
			t.Errorf("%v is not marked as retained", p)
		}
		all = append(all, fmt.Sprintf("%s %d %s", p.Topic, p.QoS, p.Payload))
		c.Ack(p)
	}
	c.Disconnect()
	slices.Sort(all)
	return all
}
