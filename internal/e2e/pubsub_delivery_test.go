package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
)

func TestPubSubDefaultIsOneMemberOfEachSubscription(t *testing.T) {
	s := startPubSub(t)
	alone, exclusive := s.join("alone", "$glob/t*"), s.join("exclusive", "$durable-exclusive/x/t")
	groups := [][]*pahoMember{
		{s.join("a", "$share/g/+"), s.join("b", "$share/g/+")},
		{s.join("c", namedShared), s.join("d", namedShared)},
	}
	s.publishEach("t", "1 2")
	alone.take("1 2")
	exclusive.take("1 2")
	for _, group := range groups {
		wantWords(t, "a group's messages", append(group[0].takeSome(1), group[1].takeSome(1)...), "1 2")
	}
	s.expectNoMore(append(groups[0], groups[1]...)...)
}

func TestPubSubAnyGoesToEachSubscriptionInTurn(t *testing.T) {
	s := startPubSub(t)
	s.declare("$durable/unattended/black")
	var members []*pahoMember
	for i, filter := range []string{"black", "+", "$glob/bl*", "$share/g/#", "$SharedSubscription/g/black", "$durable/n/$glob/b*k", "$durable-exclusive/x/black"} {
		members = append(members, s.join(fmt.Sprint("c", i), filter))
	}
	members = append(members, s.connect("kept", keptSession).subscribe("black", 1))
	s.join("picky", "black", "rota_selector=colour = 'red'")
	jms := dialAMQP(t, s.Broker, "jms")
	receiver := jms.receiver("$glob/bla??", amqp.ReceiverOptions{})
	sender := jms.sender("black", "topic")

	for _, publish := range []func(string){
		func(payload string) { s.publish("black", payload, toAny) },
		func(payload string) {
			m := amqpPersistent(payload)
			m.ApplicationProperties = map[string]any{"rota_delivery": "any"}
			amqpMust(t, sender.Send(jms.ctx, m, nil))
		},
	} {
		payloads := amqpBodies(2 * (len(members) + 1))
		for _, payload := range payloads {
			publish(payload)
		}
		got := []string{string(jms.acceptNext(receiver).GetData()), string(jms.acceptNext(receiver).GetData())}
		for _, m := range members {
			got = append(got, m.takeSome(2)...)
		}
		wantWords(t, "the messages", got, strings.Join(payloads, " "))
		s.expectNoMore(members...)
	}
}

func TestPubSubAnyWaitsOnceForTheFirstConsumer(t *testing.T) {
	s := startPubSub(t)
	s.declare("$durable/a/t")
	s.declare("$durable-exclusive/b/+")
	s.connect("kept", keptSession).subscribe("$glob/t*", 1).leave()
	s.publishEach("t", "1 2 3 4 5 6", toAny)
	s.WaitMetric(6, storeBacklog)
	s.Kill()
	s.reopen(3)
	first := s.join("first", "$durable/a/t")
	wantWords(t, "the messages", first.takeSome(6), "1 2 3 4 5 6")
	s.expectNoMore(first, s.connect("kept", keptSession))
}

func TestPubSubUnacknowledgedAnyPassesToAnotherMatch(t *testing.T) {
	t.Parallel()
	forms := map[string]groupForm{"clean": {}, "kept": {kept: true}, "group": volatileGroup, "durable group": durableGroup, "named": namedGroup}
	for name, from := range forms {
		t.Run(name, func(t *testing.T) {
			s := startPubSub(t)
			for _, to := range []groupForm{{}, {kept: true}, namedGroup} {
				first := from.join(s, "first", "t")
				s.publishEach("t", "1 2 3", toAny)
				s.publish("t", "plain")
				first.take("1")
				first.hold("2 3")
				plain := first.hold("plain")
				second := to.join(s, "second", "$glob/t*")
				second.quiet()
				first.ack(plain...)
				first.leave()
				second.take("2 3")
				back := from.connect(s, "first")
				s.expectNoMore(second, back)
				back.leave()
				second.unsubscribe(to.prefix + "$glob/t*")
			}
			wantEqual(t, "drops", s.Metric(metricDropped), 0)
		})
	}
}

func TestPubSubAnyThatPassedToANonDurableSurvivesACrash(t *testing.T) {
	s := startPubSub(t)
	s.declare(namedShared)
	s.publishEach("t", "1 2 3", toAny)
	clean := s.join("clean", "t")
	clean.take("1")
	clean.hold("2 3")
	clean.quiet()
	s.Settle()                                                                                 // the durable subscription may be on another loop
	clean.PubWith(&paho.Publish{Topic: "barrier", QoS: 1, Retain: true, Payload: []byte("x")}) // syncs the acknowledgement
	s.Kill()
	s.reopen(2)
	c := s.join("c", namedShared)
	c.take("2 3")
	s.expectNoMore(c)
}

func TestPubSubAnyStaysInAGroupThatStillHasAConsumer(t *testing.T) {
	s := startPubSub(t)
	leaves := s.join("leaves", "$share/g/t")
	s.publish("t", "1", toAny)
	leaves.hold("1")
	stays, outsider := s.join("stays", "$share/g/t"), s.join("outsider", "t")
	leaves.leave()
	stays.take("1")
	s.expectNoMore(outsider)
}

func TestPubSubAnyGoesToQoS0OnlyIfNothingElseMatches(t *testing.T) {
	s := startPubSub(t)
	careless := s.connect("careless").subscribe("t", 0)
	s.publish("t", "alone", toAny)
	careless.take("alone")

	s.declare(namedShared)
	s.publishEach("t", "1 2", toAny)
	s.publisher.PubWith(pahoMessage("t", 2, "3", toAny))
	s.publisher.PubWith(pahoMessage("t", 0, "cheap", toAny))
	careless.take("cheap")
	careful := s.join("careful", namedShared)
	careful.take("1 2 3")
	s.publishEach("t", "4 5", toAny)
	careful.hold("4 5")
	careful.leave()
	careless.quiet()
	s.join("careful", namedShared).take("4 5")
	s.expectNoMore(careless)
}

func TestPubSubAllReachesEveryConnectedMember(t *testing.T) {
	s := startPubSub(t)
	members := []*pahoMember{s.join("exact", "t"), s.join("glob", "$glob/t*"), s.join("exclusive", "$durable-exclusive/x/t")}
	for _, filter := range []string{"$share/g/t", "$SharedSubscription/g/t", "$durable/n/$glob/?"} {
		for qos := range byte(3) {
			members = append(members, s.connect(fmt.Sprint(filter, qos)).subscribe(filter, qos))
		}
	}
	members = append(members, s.join("keyed1", "$share/k/t", byTopic), s.join("keyed2", "$share/k/t"))
	s.connect("offline", keptSession).subscribe("$share/g/t", 1).leave()
	jms := dialAMQP(t, s.Broker, "jms")
	receiver := jms.receiver("t", amqp.ReceiverOptions{Name: "g|global-volatile1", SourceCapabilities: []string{"topic", "shared", "global"}})

	for qos := range byte(3) {
		payload := fmt.Sprint("qos", qos)
		s.publisher.PubWith(pahoMessage("t", qos, payload, toAll))
		jms.take(receiver, payload)
		for _, m := range members {
			m.take(payload)
		}
	}
	s.expectNoMore(append(members, s.connect("offline", keptSession))...)
}

func TestPubSubAllKeepsOneCopyInAnUnattendedDurable(t *testing.T) {
	s := startPubSub(t)
	for _, id := range []string{"a", "b"} {
		durableGroup.join(s, id, "t").leave()
	}
	s.publishEach("t", "1 2", toAll)
	s.WaitMetric(2, storeBacklog)
	s.Kill()
	s.reopen(2)
	a := durableGroup.connect(s, "a", roomFor(1))
	held := a.hold("1")
	b := durableGroup.connect(s, "b")
	b.take("2")
	a.ack(held...)
	s.expectNoMore(a, b)
}

func TestPubSubAllRequeuesACopyOnlyIfNoMemberRemains(t *testing.T) {
	onGroupForms(t, func(_ *testing.T, s *pubSub, form groupForm) {
		a, b, c := form.join(s, "a", "t"), form.join(s, "b", "t"), form.join(s, "c", "t")
		s.publish("t", "1", toAll)
		a.hold("1")
		b.take("1")
		c.take("1")
		a.leave()
		s.expectNoMore(b, c)
		if !form.durable {
			return
		}

		s.publish("t", "2", toAll)
		b.hold("2")
		c.hold("2")
		b.leave()
		c.quiet()
		c.leave()
		d := form.join(s, "d", "t")
		d.take("2")
		s.expectNoMore(d, form.join(s, "b", "t"))
	})
}
