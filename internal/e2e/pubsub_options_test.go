package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestPubSubSelectorInEveryForm(t *testing.T) {
	s := startPubSub(t)
	const selector = "rota_selector=colour IN ('red', 'rosé') AND size IS NULL"
	var members []*pahoMember
	for _, prefix := range everyPrefix {
		members = append(members, s.join("clean"+prefix, prefix+"t", selector))
		s.connect("kept"+prefix, keptSession).subscribe(prefix+"$glob/t*", 1, selector).leave()
	}
	publish := func() {
		s.publish("t", "no properties")
		s.publish("t", "blue", "colour=blue")
		s.publish("t", "red", "colour=red")
		s.publish("t", "sized", "colour=red", "size=9")
		s.publish("t", "rosé", "colour=rosé")
	}
	publish()
	for _, m := range members {
		m.take("red rosé")
		m.leave()
	}
	s.Kill()
	s.reopen(3)
	publish()
	for _, prefix := range everyPrefix {
		c := s.connect("kept"+prefix, keptSession)
		c.take("red rosé red rosé")
		c.quiet()
	}
}

func TestPubSubJoinerInheritsOptions(t *testing.T) {
	onGroupForms(t, func(_ *testing.T, s *pubSub, form groupForm) {
		dead := s.join("dead", deadLetters)
		founder := form.join(s, "founder", "t", "rota_selector=ok = 'yes'", "rota_dispatch=by-topic", "rota_max_deliveries=1")
		form.join(s, "agrees", "t", "rota_dispatch=by-topic").unsubscribe(form.prefix + "t")
		joiners := []*pahoMember{form.join(s, "one", "t"), form.join(s, "two", "t")}
		founder.unsubscribe(form.prefix + "t")

		s.publish("t", "unwanted")
		s.publishEach("t", "1 2 3", "ok=yes")
		holder, first := nextAmong(s.t, joiners)
		wantEqual(s.t, "the first message", string(first.Payload), "1")
		holder.hold("2 3")
		holder.leave()
		for _, payload := range []string{"1", "2", "3"} {
			dead.takeNotice("t", payload, "redelivery-limit", "/g/t")
		}
		s.expectNoMore(dead)
	})
}

func TestPubSubMaxDeliveries(t *testing.T) {
	t.Parallel()
	for filter, name := range map[string]string{"t": "t", "$share/g/t": "/g/t", "$SharedSubscription/g/t": "g", namedExclusive: "/n/t"} {
		t.Run(name, func(t *testing.T) {
			s := startPubSub(t)
			dead := s.join("dead", deadLetters)
			s.connect("c", keptSession).subscribe(filter, 1, "rota_max_deliveries=3").leave()
			s.publish("t", "poison", "rota_notify=false")
			s.publish("t", "good")
			for range 3 {
				c := s.connect("c", keptSession, roomFor(1))
				c.hold("poison")
				dead.quiet()
				c.leave()
			}
			c := s.connect("c", keptSession, roomFor(1))
			c.take("good")
			dead.takeNotice("t", "poison", "redelivery-limit", name)
			s.expectNoMore(c, dead)
			s.WaitMetric(1, metricDropped, `reason="redelivery-limit"`)
		})
	}
}

func TestPubSubDeliveriesAreUnlimitedByDefault(t *testing.T) {
	s := startPubSub(t)
	s.declare(namedShared)
	s.publish("t", "poison", withNotice)
	for range 30 {
		c := s.join("c", namedShared)
		c.hold("poison")
		c.leave()
	}
	s.join("c", namedShared).take("poison")
}

func TestPubSubDeliveryCountsStartAgainAtARestart(t *testing.T) {
	s := startPubSub(t)
	s.declare(deadLetters)
	s.declare(namedShared, "rota_max_deliveries=2")
	s.publish("t", "poison")
	fail := func() {
		c := s.join("c", namedShared)
		c.hold("poison")
		c.leave()
	}
	fail()
	s.reopen(2)
	fail()
	fail()
	s.join("dead", deadLetters).takeNotice("t", "poison", "redelivery-limit", "/n/t")
}

func TestPubSubBadSubscriptionsAreRefused(t *testing.T) {
	s := startPubSub(t)
	c := s.connect("c", keptSession)
	for _, prefix := range everyPrefix {
		for pattern, cause := range map[string]string{
			"": "empty", "a[b": "[", "a[]": "[", "a[z-a]": "range", `a\`: `\`, `\x2`: `\x`, strings.Repeat("a", 1025): "1024",
		} {
			c.refuses(cause, prefix+"$glob/"+pattern)
		}
		for option, cause := range map[string]string{
			"rota_selector=a =":          "rota_selector",
			"rota_selector=a = 'b":       "rota_selector",
			"rota_selector=1 + 1":        "rota_selector",
			"rota_dispach=by-key":        "rota_dispach",
			toAny:                        "rota_delivery",
			"rota_dispatch=random":       "by-topic",
			"rota_dispatch=":             "rota_dispatch",
			"rota_expiry=-1":             "rota_expiry",
			"rota_expiry=1h":             "seconds",
			"rota_expiry=99999999999999": "rota_expiry",
			"rota_max_deliveries=0":      "rota_max_deliveries",
			"rota_max_deliveries=1.5":    "rota_max_deliveries",
		} {
			c.refuses(cause, prefix+"t", option)
		}
		c.refuses("twice", prefix+"t", "rota_expiry=5", "rota_expiry=6")
	}
	for _, prefix := range []string{"$durable/", "$durable-exclusive/"} {
		for rest, cause := range map[string]string{"": "name", "n": "filter", "n/": "filter", "/t": "name", "+/t": "wildcard", "n/a/#/b": "#", "n/$share/g/t": "$share/"} {
			c.refuses(cause, prefix+rest)
		}
		ack, _ := c.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: prefix + "n/t", NoLocal: true}}})
		if ack == nil || ack.Reasons[0] < codeUnspecified || !strings.Contains(ack.Properties.ReasonString, "No Local") {
			t.Errorf("No Local on %s got %+v", prefix, ack)
		}
	}
	wantEqual(t, "subscriptions", s.Metric("rota_subscriptions"), 0)
	s.Kill()
	s.reopen(1)
	wantEqual(t, "stored subscriptions", s.Metric("rota_subscriptions"), 0)
}

func TestPubSubConflictingOptionsChangeNothing(t *testing.T) {
	s := startPubSub(t)
	stated := []string{"rota_selector=ok = 'yes'", "rota_dispatch=by-key", "rota_expiry=600", "rota_max_deliveries=9"}
	conflicts := map[string]string{
		"rota_selector=ok = 'no'": "selector", "rota_selector=": "selector", "rota_dispatch=round-robin": "rota_dispatch",
		"rota_expiry=1": "rota_expiry", "rota_max_deliveries=1": "rota_max_deliveries", "rota_max_deliveries=unlimited": "rota_max_deliveries",
	}
	for i, prefix := range everyPrefix {
		topic := fmt.Sprint("t", i)
		filter := prefix + topic
		owner := s.connect("owner"+topic, keptSession, roomFor(1)).subscribe(filter, 1, stated...)
		s.publishEach(topic, "1 2", "ok=yes")
		held := owner.hold("1")
		for option, cause := range conflicts {
			owner.refuses(cause, filter, option)
		}
		owner.ack(held...)
		owner.hold("2")
		owner.leave()

		stranger := s.connect("stranger"+topic, keptSession)
		for option, cause := range conflicts {
			if prefix != "" {
				stranger.refuses(cause, filter, option)
			}
		}
		s.publish(topic, "unwanted", "ok=no")
		s.publish(topic, "3", "ok=yes")
		owner = s.connect("owner"+topic, keptSession).subscribe(filter, 1, stated...)
		owner.take("2 3")
		s.expectNoMore(owner, stranger)
	}
}

func TestPubSubRefusedJoinerLeavesAGroupNonDurable(t *testing.T) {
	s := startPubSub(t)
	member := s.join("member", "$share/g/t")
	s.connect("kept", keptSession).refuses("rota_dispatch", "$share/g/t", "rota_dispatch=by-key")
	s.publish("t", "1")
	member.hold("1")
	wantEqual(t, "stored messages", s.Metric(storeBacklog), 0)
	member.leave()
	s.awaitSubscriptions(0)
}

func TestPubSubBadMessagesAreRefused(t *testing.T) {
	s := startPubSub(t)
	watcher := s.join("watcher", "#").subscribe("$glob/$*failed/t", 1)
	type refusal struct {
		message *paho.Publish
		cause   string
	}
	for qos := range byte(3) {
		all := []refusal{
			{pahoMessage("t", qos, "x", "rota_delivery=some"), "any or all"},
			{pahoMessage("t", qos, "x", "rota_delivery="), "rota_delivery"},
			{pahoMessage("t", qos, "x", "rota_notify=yes"), "rota_notify"},
			{pahoMessage("t", qos, "x", "rota_notfy=true", withNotice), "rota_notfy"},
			{pahoMessage("t", qos, "x", "rota_dispatch=by-key"), "rota_dispatch"},
			{pahoMessage("t", qos, "x", toAny, toAll), "twice"},
		}
		for _, prefix := range []string{"$glob/", "$share/", "$SharedSubscription/", "$durable/", "$durable-exclusive/", "$SYS/"} {
			all = append(all, refusal{pahoMessage(prefix+"failed/t", qos, "x"), prefix})
		}
		for _, bad := range all {
			c := s.connect("c")
			bad.message.Retain = true
			var code byte
			var reason string
			if ack, _ := c.Publish(t.Context(), bad.message); qos > 0 && ack != nil {
				code, reason = ack.ReasonCode, ack.Properties.ReasonString
				c.quiet() // the connection stays
			} else {
				goodbye := rig.Receive(t, "a DISCONNECT", c.Disconnects)
				code, reason = goodbye.ReasonCode, goodbye.Properties.ReasonString
			}
			if code < codeUnspecified || !strings.Contains(reason, bad.cause) {
				t.Errorf("QoS %d: want a refusal about %q, got %#x, %q", qos, bad.cause, code, reason)
			}
		}
	}
	for _, topic := range []string{"$glob/t", "$durable/n/t"} {
		v3 := s.Paho3(rig.V311, "v3")
		v3.Publish(topic, 1, true, "x")
		_ = rig.Receive(t, "the end of the connection", v3.Lost)
	}
	will := rig.Message("t", 1, "x")
	will.Props.User = []packets.User{{Key: "rota_delivery", Value: "some"}}
	if ack := s.Try(rig.Connect{ID: "testator", Will: &will}).Connack; ack.Reason < codeUnspecified || !strings.Contains(ack.Props.ReasonString, "rota_delivery") {
		t.Errorf("a will with a bad option got %v", ack)
	}
	s.publish("t", "good")
	watcher.take("good")
	wantEqual(t, "retained messages", s.Metric("rota_retained_messages"), 0)
}
