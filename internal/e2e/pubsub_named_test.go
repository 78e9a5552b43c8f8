package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	namedShared    = "$durable/n/t"
	namedExclusive = "$durable-exclusive/n/t"
)

func onNamedKinds(t *testing.T, test func(t *testing.T, s *pubSub, filter string)) {
	t.Parallel()
	for name, filter := range map[string]string{"shared": namedShared, "exclusive": namedExclusive} {
		t.Run(name, func(t *testing.T) { test(t, startPubSub(t), filter) })
	}
}

func TestPubSubNamedDurableBelongsToNoSession(t *testing.T) {
	onNamedKinds(t, func(t *testing.T, s *pubSub, filter string) {
		s.connect("founder", keptSession).subscribe(filter, 1).leave()
		s.connect("founder").leave() // ends the session
		s.publishEach("t", "1 2 3")

		clean := s.join("clean", filter)
		clean.take("1")
		clean.hold("2 3")
		clean.leave()
		kept := s.connect("kept", keptSession).subscribe(filter, 1)
		kept.take("2")
		kept.hold("3")
		kept.leave()
		s.publish("t", "4")

		s.Kill()
		s.reopen(3)
		v3 := s.Paho3(rig.V311, "v3")
		v3.Sub(filter, 1)
		v3.ExpectMessage("3")
		v3.ExpectMessage("4")
		s.expectNoMore()
		wantEqual(t, "drops", s.Metric(metricDropped), 0)
	})
}

func TestPubSubNamedDurableEndsWhenItsOnlyConsumerUnsubscribes(t *testing.T) {
	onNamedKinds(t, func(t *testing.T, s *pubSub, filter string) {
		s.connect("offline", keptSession).subscribe(filter, 1).leave()
		s.publishEach("t", "1 2 3 4 5")
		last := s.connect("last", roomFor(1)).subscribe(filter, 1)
		held := last.hold("1")
		wantEqual(t, "the reason string", last.unsubscribe(filter), "")
		last.ack(held...)
		s.awaitSubscriptions(0)
		if line := s.WaitLog("ended with a backlog"); !strings.HasSuffix(line, " messages=4\n") && !strings.HasSuffix(line, " messages=5\n") {
			t.Errorf("want the count in %q", line)
		}

		s.Kill()
		s.reopen(2)
		offline := s.connect("offline", keptSession)
		s.publish("t", "unheard")
		offline.quiet()
		s.awaitSubscriptions(0)
		offline.subscribe(filter, 1)
		s.publish("t", "anew")
		offline.take("anew")
	})
}

func TestPubSubNamedDurableStaysForItsOtherConsumers(t *testing.T) {
	s := startPubSub(t)
	var members []*pahoMember
	for i := range 3 {
		members = append(members, s.join(fmt.Sprint("member", i), namedShared))
	}
	shareEqually := func(payloads string) {
		s.publishEach("t", payloads)
		var got []string
		for _, m := range members {
			got = append(got, m.takeSome(6/len(members))...)
		}
		wantWords(t, "the messages", got, payloads)
		s.expectNoMore(members...)
	}
	shareEqually("a b c d e f")
	if remark := members[2].unsubscribe(namedShared); !strings.Contains(remark, "other consumers") {
		t.Errorf("the reason string is %q", remark)
	}
	members = members[:2]
	shareEqually("g h i j k l")
	members[1].leave()
	members = members[:1]
	shareEqually("m n o p q r")
}

func TestPubSubNamedDurableKeepsItsBacklogForWhoeverHasRoom(t *testing.T) {
	s := startPubSub(t)
	s.connect("offline", keptSession).subscribe(namedShared, 1).leave()
	stays := s.connect("stays", roomFor(1)).subscribe(namedShared, 1)
	s.publishEach("t", "1 2 3 4 5 6")
	plug := stays.hold("1")
	leaves := s.connect("leaves", roomFor(2)).subscribe(namedShared, 1)
	leaves.hold("2 3")
	leaves.leave()
	s.WaitMetric(2, "rota_messages_requeued_total")
	stays.ack(plug...)
	stays.take("2 3 4 5 6")
	s.expectNoMore(stays, s.connect("offline", keptSession))

	s.connect("careless").subscribe(namedShared, 0)
	s.WaitLog("WARN", "QoS 0", "careless")
}

func TestPubSubNamedDurableIsKnownByNameAndFilter(t *testing.T) {
	s := startPubSub(t)
	filters := []string{"$durable/n/t", "$durable/other/t", "$durable-exclusive/n/+", "$durable/n/$glob/t"}
	for _, filter := range filters {
		s.declare(filter)
	}
	group := s.join("group", "$share/n/t")
	s.publishEach("t", "1 2")
	group.take("1 2")
	for _, filter := range filters {
		s.join(filter, filter).take("1 2")
	}
}

func TestPubSubExclusiveAdmitsOneConsumer(t *testing.T) {
	s := startPubSub(t)
	first, second := s.join("first", namedExclusive), s.connect("second")
	first.subscribe(namedExclusive, 1)
	second.refuses("consumer", namedExclusive)
	v3 := s.Paho3(rig.V311, "v3")
	token := v3.Subscribe(namedExclusive, 1, nil)
	v3.Wait("subscribing", token)
	wantEqual(t, "the code in MQTT 3.1.1", token.(*mqtt.SubscribeToken).Result()[namedExclusive], codeUnspecified)
	s.publishEach("t", "1 2")
	first.hold("1 2")

	// A takeover is not a second consumer.
	first = s.join("first", namedExclusive)
	first.take("1")
	first.hold("2")
	second.refuses("consumer", namedExclusive)
	first.leave()
	second.subscribe(namedExclusive, 1).take("2")
	s.expectNoMore(second)
}

func TestPubSubSharedAndExclusiveShareANamespace(t *testing.T) {
	onNamedKinds(t, func(t *testing.T, s *pubSub, filter string) {
		other := map[string]string{namedShared: namedExclusive, namedExclusive: namedShared}[filter]
		owner := s.join("owner", filter)
		owner.refuses("exclusive", other)
		s.connect("stranger").refuses("exclusive", other)
		owner.leave()
		s.publish("t", "kept")
		s.Kill()
		s.reopen(1)
		s.connect("stranger").refuses("exclusive", other)
		s.join("owner", filter).take("kept")
	})
}

func TestPubSubResumedSessionReattaches(t *testing.T) {
	onNamedKinds(t, func(_ *testing.T, s *pubSub, filter string) {
		s.connect("c", keptSession).subscribe(filter, 1).leave()
		s.publish("t", "1")
		s.connect("c", keptSession).hold("1")
		c := s.connect("c", keptSession) // a takeover
		c.take("1")
		s.expectNoMore(c)
		s.Kill()
		s.reopen(3)
		s.publish("t", "2")
		s.connect("c", keptSession).take("2")
	})
}

func TestPubSubResumeIsDisconnectedWhileTheExclusiveIsTaken(t *testing.T) {
	s := startPubSub(t)
	s.connect("v5", keptSession).subscribe(namedExclusive, 1).subscribe("own", 1).leave()
	v3 := s.Paho3(rig.V311, "v3", keptSession3)
	v3.Sub(namedExclusive, 1)
	v3.Disconnect(1000)
	s.WaitMetric(1, "rota_clients")
	holder := s.join("holder", namedExclusive)
	s.publish("own", "mine")

	goodbye := rig.Receive(t, "a DISCONNECT", s.connect("v5", keptSession).Disconnects)
	if goodbye.ReasonCode < codeUnspecified || !strings.Contains(goodbye.Properties.ReasonString, namedExclusive) {
		t.Errorf("got %#x, %q", goodbye.ReasonCode, goodbye.Properties.ReasonString)
	}
	_ = rig.Receive(t, "the end of the connection", s.Paho3(rig.V311, "v3", keptSession3).Lost)
	s.publish("t", "1")
	holder.take("1")
	holder.leave()
	s.publish("t", "2")
	wantWords(t, "what the session kept", s.connect("v5", keptSession).takeSome(2), "mine 2")
}

// awaitIdleExpiry requires the only subscription to end, and no sooner than due.
func (s *pubSub) awaitIdleExpiry(due time.Time) {
	s.t.Helper()
	s.awaitSubscriptions(0)
	if early := time.Until(due); early > 0 {
		s.t.Errorf("the subscription ended %v early", early)
	}
}

func TestPubSubIdleClockRunsOnlyWithoutAConsumer(t *testing.T) {
	s := startPubSub(t)
	const life = 2 * time.Second
	c := s.join("c", namedShared, "rota_expiry=2")
	s.join("passer-by", namedShared).leave()
	letPass(life+life/4, time.Now())
	s.publish("t", "alive")
	c.take("alive")

	c.leave()
	letPass(life/2, time.Now())
	c = s.join("c", namedShared, "rota_expiry=2")
	s.publishEach("t", "1 2 3")
	due := time.Now().Add(life)
	c.leave()
	s.awaitIdleExpiry(due)
	s.WaitMetric(3, metricDropped, `reason="deleted"`)
	s.WaitLog("ended with a backlog")
	s.Kill()
	s.reopen(2)
	s.expectNoMore(s.join("c", namedShared))
}

func TestPubSubIdleClockGoesOnAcrossRestarts(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*pubSub){"SIGTERM": (*pubSub).Stop, "SIGKILL": (*pubSub).Kill} {
		t.Run(name, func(t *testing.T) {
			s := startPubSub(t)
			s.declare("$durable/lasting/t")
			s.declare("$durable/idle/t", "rota_expiry=3")
			left := time.Now()
			s.publish("t", "kept") // and what came before it is synced
			end(s)
			letPass(2*time.Second, left)

			// A clock that started again would run out after the yardstick's.
			s.reopen(3)
			s.declare("$durable/yardstick/t", "rota_expiry=2")
			s.awaitSubscriptions(1)
			if first := s.WaitLog("idled out"); !strings.Contains(first, "/idle/t") {
				t.Errorf("the first to end was: %s", first)
			}
			s.join("c", "$durable/lasting/t").take("kept")
		})
	}
}

func TestPubSubIdleClockStartsAtTheRestartForAConsumerCutOff(t *testing.T) {
	s := startPubSub(t)
	s.declare(namedShared, "rota_expiry=2")
	s.join("c", namedShared, "rota_expiry=2")
	letPass(time.Second, time.Now())
	s.Kill()
	due := time.Now().Add(2 * time.Second)
	s.reopen(1)
	s.awaitIdleExpiry(due)
}

func TestPubSubIdleDeadlinePassesWhileStopped(t *testing.T) {
	s := startPubSub(t)
	c := s.join("c", namedShared, "rota_expiry=1")
	s.publish("t", "stale")
	c.leave()
	s.Stop()
	letPass(time.Second, time.Now())
	s.reopen(2)
	c = s.join("c", namedShared)
	s.publish("t", "new")
	c.take("new")
}

func TestResumeWhoseExclusiveIsTakenKeepsTheSession(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	for _, v := range mqttVersions {
		id := fmt.Sprint("v", int(v))
		session, exclusive := rig.Persistent(v, id), "$durable-exclusive/n/named/"+id
		c := b.Connect(session)
		c.Subscribe("own/"+id, 1)
		c.Subscribe(exclusive, 1)
		b.Raw("publisher").Publish(rig.Message("own/"+id, 1, "in flight"))
		c.ExpectMessage("in flight")
		c = connectPresent(t, b, session, true) // a takeover is no second consumer
		c.ExpectMessage("in flight")
		c.Drop()

		rival := b.Raw("rival")
		rival.Subscribe(exclusive, 1)
		connectPresent(t, b, session, true).ExpectClose(0x83)
		b.WaitLog(id, "another consumer is connected")
		rival.Disconnect()

		c = connectPresent(t, b, session, true)
		takeInOrder(c, "in flight")
		b.Raw("publisher").Publish(rig.Message("named/"+id, 1, "named"))
		takeInOrder(c, "named")
	}
}

func TestResumeDropsANamedDurableThatWasDeleted(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		session := rig.Persistent(rig.V5, "sleeper")
		parkSession(b.Broker, session, 1, "$durable/n/t", "own")
		other := b.Raw("other")
		other.Subscribe("$durable/n/t", 1)
		other.Unsubscribe("$durable/n/t")
		connectPresent(t, b.Broker, session, true)
		b.WaitLog("a session lost a subscription", "$durable/n/t")
		b.restart()
		c := connectPresent(t, b.Broker, session, true)
		if got := c.Unsubscribe("$durable/n/t", "own"); string(got) != "\x11\x00" {
			t.Errorf("got [% x]", got)
		}
	})
}
