package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAcrossNodes(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	t.Run("one-copy", func(t *testing.T) { messageCrossesOnceAndOnlyIfWanted(t, newTenant(t, c)) }) // while the links are idle
	runTenants(t, c, map[string]func(*testing.T, *tenant){
		"pairs":        everyPairOfNodesKeepsOrder,
		"suback":       subackMeansInForceEverywhere,
		"selectors":    selectorsChooseAcrossNodes,
		"large":        largeMessagesCrossWhole,
		"local-first":  othersGetWhatLocalMembersHaveNoRoomFor,
		"no-waiting":   nothingWaitsWithoutAConsumer,
		"keyed":        keysStayInOrderAsClientsComeAndGo,
		"any":          anyReachesOneSubscriptionInTheCluster,
		"any-handover": anyPassesToAnotherNode,
		"all":          allReachesEveryMemberInTheCluster,
		"notices":      noticesCrossNodes,
		"bench":        benchSpreadsItsLoad,
	})
	t.Run("late", func(t *testing.T) { lateNodeLearnsEverySubscription(t, newTenant(t, c)) })
}

func everyPairOfNodesKeepsOrder(t *testing.T, x *tenant) {
	const count = 40
	crew := x.crew()
	for node := range x.Nodes {
		crew.addMQTT(node, fmt.Sprint("mqtt", node), x.own("#"), 2)
		crew.addJMS(node, fmt.Sprint("jms", node), x.own("t"), amqp.ReceiverOptions{})
	}
	for node := range x.Nodes {
		listener := x.node((node + 1) % 3).Paho5(x.own("listener", node))
		listener.Sub(x.own("t"), 2)
		publisher := x.raw(node, "publisher")
		for qos := range byte(3) {
			publisher.Publish(numberedOn(x.own("t"), qos, 0).span(0, count)...)
			crew.awaitCopies(6, count)
			for n := range count {
				wantEqual(t, "the QoS", listener.ExpectMessage(strconv.Itoa(n)).QoS, qos)
			}
		}
		jms := x.jms(node, "publisher")
		sender := jms.sender(x.own("t"), "topic")
		for _, persistent := range []bool{false, true} {
			for n := range count {
				m := amqpWith(strconv.Itoa(n), "unit", "kelvin")
				m.Header.Durable = persistent
				amqpMust(t, sender.Send(jms.ctx, m, nil))
			}
			crew.awaitCopies(6, count)
		}
		wantEqual(t, "a property from JMS", listener.ExpectMessage("0").Properties.User.Get("unit"), "kelvin")
	}
}

func messageCrossesOnceAndOnlyIfWanted(t *testing.T, x *tenant) {
	const count, subscribers, groups = 20, 100, 4
	crew, filters := x.crew(), []string{x.own("a/b"), x.own("+/b"), x.own("#"), "$glob/" + x.own("?/*")}
	for n := range subscribers {
		filter := filters[n%4]
		if n%5 == 0 { // twenty members, in a group for each filter
			filter = fmt.Sprint("$share/g", n%groups, "/", filter)
		}
		crew.addMQTT(1, fmt.Sprint("s", n), filter, 1)
	}
	x.mqtt(2, "other").subscribe(x.name+"-not/#", 1)
	publisher := x.raw(0, "publisher")
	wantEqual(t, "the reason for an unwanted message", publisher.Offer(rig.Message("unwanted", 1, "")), codeNoSubscribers)
	for qos := range byte(2) {
		publisher.Publish(numberedOn(x.own("a/b"), qos, 1000).span(0, count)...)
		crew.await(count * (subscribers*4/5 + groups))
	}
	wantEqual(t, "the messages that came to each node", [3]int{x.received(0), x.received(1), x.received(2)}, [3]int{0, 2 * count, 0})
}

func subackMeansInForceEverywhere(t *testing.T, x *tenant) {
	var publishers []*rig.Raw
	for node := range x.Nodes {
		publishers = append(publishers, x.raw(node, "publisher"))
	}
	for node := range x.Nodes {
		subscriber, jms := x.mqtt(node, "subscriber"), x.jms(node, "jms")
		for n := range 24 {
			topic, publisher := x.own(node, "/", n), publishers[(node+1+n%2)%3]
			if n%8 < 6 {
				subscriber.subscribe([]string{"", "$glob/", "$share/g/"}[n%8/2]+topic, 1)
				wantEqual(t, "the reason", publisher.Offer(rig.Message(topic, 1, topic)), 0)
				subscriber.take(topic)
			} else {
				receiver := jms.receiver(topic, amqp.ReceiverOptions{})
				wantEqual(t, "the reason", publisher.Offer(rig.Message(topic, 1, topic)), 0)
				jms.take(receiver, topic)
			}
		}
		subscriber.leave()
		rig.Eventually(t, "the interest to end", func() bool {
			return publishers[(node+1)%3].Offer(rig.Message(x.own(node, "/", 0), 1, "")) == codeNoSubscribers
		})
	}
}

func selectorsChooseAcrossNodes(t *testing.T, x *tenant) {
	topic, jms := x.own("t"), x.jms(2, "blue")
	red := x.mqtt(1, "red").subscribe(topic, 1, "rota_selector=colour = 'red'")
	blue := jms.receiver(topic, amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("colour = 'blue' AND size > 2")}})
	green := x.mqtt(2, "green").subscribe(x.group("t"), 1, "rota_selector=colour = 'green'")
	publisher, producer := x.mqtt(0, "publisher"), x.jms(0, "producer")
	ack, err := publisher.Publish(t.Context(), pahoMessage(topic, 1, "grey", "colour=grey"))
	amqpMust(t, err)
	wantEqual(t, "the reason for a message that nobody selects", ack.ReasonCode, codeNoSubscribers)
	for size := range int32(2) {
		for _, colour := range []string{"green", "blue", "red"} {
			m := amqpWith(fmt.Sprint(colour, size+2), "colour", colour)
			m.ApplicationProperties["size"] = size + 2
			producer.sendTo(topic, m, "topic")
		}
	}
	red.take("red2 red3")
	green.take("green2 green3")
	jms.take(blue, "blue3")
	publisher.send(topic, "mqtt", "colour=red")
	red.take("mqtt")
}

func largeMessagesCrossWhole(t *testing.T, x *tenant) {
	noise := make([]byte, 6<<20) // more than a link's window
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	payloads := [][]byte{noise, []byte("between"), bytes.Repeat([]byte("compress"), 1<<17), noise[:256<<10], {}}
	consumers := []*pahoMember{x.mqtt(1, "own").subscribe(x.own("t"), 1), x.mqtt(2, "member").subscribe(x.group("t"), 1)}
	publisher := x.mqtt(0, "publisher")
	for _, payload := range payloads {
		publisher.PubWith(&paho.Publish{Topic: x.own("t"), QoS: 1, Payload: payload})
	}
	for _, m := range consumers {
		for _, want := range payloads {
			if got := m.takeNext().Payload; !bytes.Equal(got, want) {
				t.Fatalf("%s got %d bytes, which are not the %d that were sent", m.ClientID(), len(got), len(want))
			}
		}
	}
}

func lateNodeLearnsEverySubscription(t *testing.T, x *tenant) {
	const filters = 3000 // more than one turn's adverts
	many, crew := x.raw(1, "many"), x.crew()
	var all []string
	for n := range filters {
		all = append(all, x.own("many/", n))
	}
	many.TrySubscribe(rig.Packet{}.Props, 0, all...)
	crew.addMQTT(0, "glob", "$glob/"+x.own("t*"), 1)
	crew.addMQTT(1, "keyed", x.group("t"), 1, byTopic)
	crew.addJMS(2, "member", x.own("#"), amqp.ReceiverOptions{
		Name: "picky|global", SourceCapabilities: []string{"shared", "global"}, Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("kind = 't'")},
	})

	x.Add()
	x.Await(x.Nodes...)
	publisher, messages := x.raw(3, "publisher"), numberedOn(x.own("t"), 1, 0).withProperties("kind=t")
	publisher.Publish(sequence(func(n int) rig.Packet { return numberedOn(all[n], 0, 0)(n) }).span(0, filters)...)
	takeNumbers(t, many, 0, filters)
	publisher.Publish(messages.span(0, 20)...)
	crew.awaitCopies(3, 20)
	crew.addMQTT(3, "newcomer", x.own("t"), 1)
	x.raw(0, "publisher").Publish(messages.span(0, 20)...)
	crew.awaitCopies(4, 20)
}

func benchSpreadsItsLoad(t *testing.T, x *tenant) {
	addrs, pids := x.Nodes[0].Addr, strconv.Itoa(x.Nodes[0].PID())
	for _, n := range x.Nodes[1:] {
		addrs, pids = addrs+","+n.Addr, fmt.Sprint(pids, ",", n.PID())
	}
	before := x.received(1) + x.received(2)
	checkBench(t, outputOf(t, rig.Command(t, rig.Binary(t), "bench", "pairs", "--json", "--timeout", "30s",
		"--qos", "1", "--messages", "4096", "--addr", addrs, "--pid", pids, "--across", "25")))
	wantEqual(t, "the number of messages that crossed", x.received(1)+x.received(2)-before, 1024)
}
