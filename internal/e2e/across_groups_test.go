package e2e

import (
	"fmt"
	"math"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAcrossRoundRobinGivesEqualShares(t *testing.T) {
	t.Parallel()
	const count, members = 1200, 8
	x := newTenant(t, rig.StartCluster(t, 3, "--group-routing", "round-robin"))
	crew := x.crew()
	for n, node := range [members]int{0, 1, 1, 2, 2, 2, 2, 2} {
		if name := fmt.Sprint("m", n, "@", node); n%3 == 2 {
			crew.addJMS(node, name, x.own("t"), x.jmsGroup())
		} else {
			crew.addMQTT(node, name, x.group("t"), 1)
		}
	}
	for node := range x.Nodes {
		x.pump(node, "t", count, 0).finish(t)
		shares := crew.awaitShared(count)
		wantEqual(t, "the number of members at work", len(shares), members)
		for member, had := range shares {
			if math.Abs(float64(len(had))/(count/members)-1) > 0.1 {
				t.Errorf("of %d messages from node %d, %s had %d", count, node, member, len(had))
			}
		}
	}
}

func TestAcrossLocalRoutingKeepsGroupsToTheirNodes(t *testing.T) {
	t.Parallel()
	const count = 60
	x := newTenant(t, rig.StartCluster(t, 3, "--group-routing", "local"))
	slow, crew := x.mqtt(0, "slow", roomFor(1)).subscribe(x.group("t"), 1), x.crew()
	crew.addMQTT(1, "member", x.group("t"), 1)
	x.pump(0, "t", count, 0).finish(t)
	x.pump(1, "t", count, 0).finish(t)
	crew.awaitCopies(1, count)
	for n := range count {
		slow.take(fmt.Sprint(n))
	}
	wantEqual(t, "the reason on a node without a member", x.raw(2, "publisher").Offer(rig.Message(x.own("t"), 1, "")), codeNoSubscribers)

	// Keyed groups and a client's own subscriptions span the cluster all the same.
	crew.addMQTT(1, "keyed", "$share/keyed/"+x.own("k"), 1, byTopic)
	crew.addMQTT(0, "own", x.own("k"), 1)
	x.pump(2, "k", count, 0).finish(t)
	crew.awaitCopies(2, count)
}

func othersGetWhatLocalMembersHaveNoRoomFor(_ *testing.T, x *tenant) {
	local := x.mqtt(0, "member", roomFor(4)).subscribe(x.group("t"), 1)
	remote := x.mqtt(1, "member").subscribe(x.group("t"), 1)
	publisher := x.mqtt(0, "publisher")
	for _, payload := range amqpBodies(10) {
		publisher.send(x.own("t"), payload)
		local.take(payload)
		local.quiet() // its acknowledgement has arrived
	}
	publisher.send(x.own("t"), "1 2 3 4 5 6 7")
	local.hold("1 2 3 4")
	remote.take("5 6 7")
}

func nothingWaitsWithoutAConsumer(t *testing.T, x *tenant) {
	// The backlog forms on two nodes, and the only member is on one of them.
	first := x.mqtt(0, "first", roomFor(2)).subscribe(x.group("t"), 1)
	x.mqtt(0, "publisher").send(x.own("t"), "a b c d e")
	first.hold("a b")
	x.mqtt(1, "publisher").send(x.own("t"), "f g h i j")
	second := x.mqtt(2, "second", roomFor(2)).subscribe(x.group("t"), 1)
	first.leave()
	wantWords(t, "the messages", second.takeSome(10), "a b c d e f g h i j")
	second.quiet()
}

func anyReachesOneSubscriptionInTheCluster(t *testing.T, x *tenant) {
	const count = 120
	crew := x.crew()
	crew.addMQTT(0, "exact", x.own("t"), 1)
	crew.addMQTT(1, "wildcard", x.own("+"), 1)
	crew.addMQTT(1, "glob", "$glob/"+x.own("*"), 1)
	crew.addMQTT(2, "member", x.group("t"), 1)
	crew.addJMS(2, "jms", x.own("t"), amqp.ReceiverOptions{})
	crew.addMQTT(2, "qos0", x.own("t"), 0)
	for node := range x.Nodes {
		startPump(x.raw(node, "publisher"), numberedOn(x.own("t"), 1, 0).withProperties(toAny), count, 40).finish(t)
		shares := crew.awaitShared(count)
		for _, name := range []string{"exact", "wildcard", "glob", "member", "jms"} {
			if had := len(shares[name]); had < count/10 {
				t.Errorf("of %d messages from node %d, %s had %d", count, node, name, had)
			}
		}
		wantEqual(t, "what a QoS 0 subscription had", len(shares["qos0"]), 0)
	}
}

func anyPassesToAnotherNode(_ *testing.T, x *tenant) {
	first := x.mqtt(1, "first").subscribe(x.own("t"), 1)
	x.mqtt(0, "publisher").send(x.own("t"), "a b", toAny)
	first.hold("a b")
	second := x.mqtt(2, "second").subscribe(x.own("+"), 1)
	first.leave()
	second.take("a b")
}

func allReachesEveryMemberInTheCluster(t *testing.T, x *tenant) {
	const count = 30
	crew := x.crew()
	for node := range x.Nodes {
		crew.addMQTT(node, fmt.Sprint("mqtt", node), x.group("t"), 1)
		crew.addJMS(node, fmt.Sprint("jms", node), x.own("t"), x.jmsGroup())
		crew.addMQTT(node, fmt.Sprint("keyed", node), "$share/keyed/"+x.own("t"), 1, byTopic)
	}
	crew.addMQTT(1, "own", x.own("t"), 1)
	for node := range x.Nodes {
		startPump(x.raw(node, "publisher"), numberedOn(x.own("t"), 1, 0).withProperties(toAll), count, count).finish(t)
		crew.awaitCopies(10, count)
	}
}

func noticesCrossNodes(t *testing.T, x *tenant) {
	dead, publisher := x.mqtt(2, "dead").subscribe("$SYS/failed/"+x.own("#"), 1), x.mqtt(0, "publisher")
	publisher.send(x.own("unheard"), "x", withNotice)
	dead.takeNotice(x.own("unheard"), "x", "no-subscriber", "")

	wantNotice := func(payload, reason string) {
		t.Helper()
		p := dead.takeNext()
		wantEqual(t, "the notice", string(p.Payload)+" "+p.Properties.User.Get("rota_reason"), payload+" "+reason)
	}
	for n, filter := range []string{x.own("t0"), x.group("t1")} {
		topic, m := x.own("t", n), x.mqtt(1, fmt.Sprint("m", n), roomFor(1)).subscribe(filter, 1)
		publisher.send(topic, "delivered refused held", withNotice)
		m.take("delivered")
		m.reject(m.ExpectMessage("refused"))
		wantNotice("refused", "rejected")
		m.hold("held")
		brief := pahoMessage(topic, 1, "brief", withNotice)
		brief.Properties.MessageExpiry = new(uint32(1))
		publisher.PubWith(brief)
		wantNotice("brief", "expired")
		m.leave()
		wantNotice("held", "deleted")
	}
	dead.quiet()
}
