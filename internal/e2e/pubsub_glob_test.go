package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestPubSubGlobSyntax(t *testing.T) {
	s := startPubSub(t)
	v5, v3, jms := s.connect("v5"), s.Paho3(rig.V311, "v3"), dialAMQP(t, s.Broker, "jms")
	for _, test := range []struct{ pattern, misses, matches string }{
		{`bl*`, "b Black able", "black blue blur bl bl/ue/"},
		{`h?t`, "ht heat hits that", "hit hot hat h/t"},
		{`b[ae]t`, "bit baet bt", "bet bat"},
		{`a/*/z`, "a/z a/b/z/ b/a/b/z", "a/b/z a/b/c/z a//z"},
		{`x?`, "x xéé", "xé x語 x😀"},
		{`[a-z]1`, "A1 é1 11", "a1 m1 z1"},
		{`[α-ω]`, "a Ω", "α λ ω"},
		{`n[!a]`, "na n nbb", "nb né n/"},
		{`\*\?\[a]\\`, `x?[a]\ *x[a]\ *?a\`, `*?[a]\`},
		{`c[\x2b-\x2d]`, "cx c2 cb", "c, c-"},
		{`d[\x23-\x25]`, "dx d2 d3", "d$ d%"},
		{`*x`, "$x $a/x", "x a/$x"},
		{`?x`, "$x", "ax"},
		{`[$a]x`, "$x", "ax"},
		{`$app/*`, "app/x $apple", "$app/x"},
	} {
		filter := "$glob/" + test.pattern
		v5.subscribe(filter, 1)
		v3.Sub(filter, 1)
		receiver := jms.receiver(filter, amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}})
		for topic := range strings.FieldsSeq(test.misses + " " + test.matches) {
			s.publish(topic, topic)
		}
		for topic := range strings.FieldsSeq(test.matches) {
			got := []string{v5.takeNext().Topic, v3.Next().Topic(), *jms.acceptNext(receiver).Properties.To}
			requireSame(t, filter, got, []string{topic, topic, topic})
		}
		s.expectNoMore(v5)
		v5.unsubscribe(filter)
		v3.Wait("unsubscribing", v3.Unsubscribe(filter))
		amqpMust(t, receiver.Close(jms.ctx))
	}
}

func TestPubSubUnsubscribingAGlobLeavesTheOthers(t *testing.T) {
	s := startPubSub(t)
	c, other := s.connect("c"), s.join("other", "$glob/bl*")
	for _, filter := range []string{"$glob/bl*", "$glob/bl*e", "$glob/bl**", "blue", "+"} {
		c.subscribe(filter, 1)
	}
	s.publish("blue", "1")
	c.take("1 1 1 1 1")
	c.unsubscribe("$glob/bl*")
	s.publish("blue", "2")
	s.publish("black", "3")
	c.take("2 2 2 2 3 3")
	other.take("1 2 3")
	s.expectNoMore(c, other)
}

func TestPubSubEveryFormCarriesTopicAndIdentifier(t *testing.T) {
	s := startPubSub(t)
	for i, session := range [][]connectOption{nil, {keptSession}} {
		c, topic := s.connect(fmt.Sprint("c", i), session...), fmt.Sprint("site", i, "/door")
		var want []string
		for j, filter := range []string{topic, fmt.Sprint("site", i, "/+"), fmt.Sprint("$glob/s?te", i, "*")} {
			for _, prefix := range everyPrefix {
				if prefix != "" {
					prefix = fmt.Sprint(strings.TrimSuffix(prefix, "/"), j, "/")
				}
				id := len(want) + 1
				c.SubWith(paho.SubscribeOptions{Topic: prefix + filter, QoS: 2}, &paho.SubscribeProperties{SubscriptionIdentifier: &id})
				want = append(want, fmt.Sprint(topic, ":", id))
			}
		}
		for qos := range byte(3) {
			s.publisher.Pub(topic, qos, "x")
			var got []string
			for range want {
				p := c.takeNext()
				got = append(got, fmt.Sprint(p.Topic, ":", valueOf(p.Properties.SubscriptionIdentifier)))
			}
			wantWords(t, "topics and identifiers", got, strings.Join(want, " "))
		}
		s.expectNoMore(c)
	}
}

func TestPubSubGlobsInEveryFormSurviveACrash(t *testing.T) {
	s := startPubSub(t)
	for _, prefix := range everyPrefix {
		c := s.Paho3(rig.V311, "v3"+prefix, keptSession3)
		c.Sub(prefix+"$glob/orders/*.[jx]*", 1)
		c.Disconnect(1000)
	}
	s.WaitMetric(1, "rota_clients")
	s.publish("orders/eu/1.json", "before")
	s.Kill()
	s.reopen(3)
	s.publish("orders/eu/2.csv", "other")
	s.publish("orders/new/topic.xml", "after")
	for _, prefix := range everyPrefix {
		c := s.Paho3(rig.V311, "v3"+prefix, keptSession3)
		c.ExpectMessage("before")
		wantEqual(t, "the topic", c.ExpectMessage("after").Topic(), "orders/new/topic.xml")
	}
}

func TestPubSubGlobsGetRetainedMessagesExceptInAShareGroup(t *testing.T) {
	s := startPubSub(t)
	for _, topic := range []string{"lamp/1", "lamp/22"} {
		s.publisher.PubWith(&paho.Publish{Topic: topic, QoS: 1, Retain: true, Payload: []byte(topic)})
	}
	alone, member := s.join("alone", "$glob/lamp/?"), s.join("member", "$share/g/$glob/lamp/?")
	alone.take("lamp/1")
	s.publish("lamp/3", "live")
	alone.take("live")
	member.take("live")
}
