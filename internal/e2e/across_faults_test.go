package e2e

import (
	"cmp"
	"fmt"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// linkGivesUp is when a session without a connection ends by itself. A stall
// that is shorter was ended by failure detection.
const linkGivesUp = 15 * time.Second

func TestAcrossABadNetwork(t *testing.T) {
	t.Parallel()
	c := rig.NewRelayedCluster(t, 3, rig.Options{}).Start()
	t.Run("severed", func(t *testing.T) { severedLinksLoseAndRepeatNothing(t, newTenant(t, c)) })
	t.Run("partition", func(t *testing.T) { partitionHealsByItself(t, newTenant(t, c)) })
}

func severedLinksLoseAndRepeatNothing(t *testing.T, x *tenant) {
	const cuts, perCut = 10, 60
	crew := x.crew()
	var publishers []*rig.Raw
	for qos := byte(1); qos <= 2; qos++ {
		topic := fmt.Sprint("t", qos)
		crew.addMQTT(2, "own"+topic, x.own(topic), qos)
		crew.addMQTT(2-int(qos), "member"+topic, "$share/g/"+x.own(topic), qos)
		publishers = append(publishers, x.raw(int(qos)-1, "publisher"))
	}
	for cut := range cuts {
		messages := func(qos byte) []rig.Packet {
			return numberedOn(x.own("t", qos), qos, 2000).span(cut*perCut, (cut+1)*perCut)
		}
		first, second := messages(1), messages(2)
		publishers[1].Publish(second[:perCut/2]...)
		load := startPump(publishers[0], func(n int) rig.Packet { return first[n] }, perCut, 5)
		rig.Eventually(t, "the link to carry the load", func() bool { return len(crew.had("ownt1")) > cut*perCut })
		x.Sever()
		publishers[1].Publish(second[perCut/2:]...)
		load.finish(t)
	}
	crew.awaitCopies(4, cuts*perCut)
	for _, n := range x.Nodes {
		wantEqual(t, "the sessions that ended on "+n.Name, len(n.LogLines("cluster link down")), 0)
	}
}

func partitionHealsByItself(t *testing.T, x *tenant) {
	const count = 50
	copies, members := x.crew(), x.crew()
	var publishers []*rig.Raw
	for node := range x.Nodes {
		copies.addMQTT(node, fmt.Sprint("own", node), x.own("t"), 1)
		publishers = append(publishers, x.raw(node, "publisher"))
	}
	// At QoS 1 a message would rightly come again if the partition caught its acknowledgement.
	members.addMQTT(1, "member1", x.group("t"), 0)
	members.addMQTT(2, "member2", x.group("t"), 0)
	meanwhile, leaver := x.mqtt(2, "meanwhile"), x.mqtt(2, "leaver").subscribe(x.own("left"), 1)
	publish := func(node, reached int) {
		t.Helper()
		publishers[node].Publish(numberedOn(x.own("t"), 1, 0).span(0, count)...)
		copies.awaitCopies(reached, count)
		members.awaitShared(count)
	}
	publish(0, 3)

	x.Partition(x.Nodes[2])
	x.AwaitLinks(x.Nodes[0], x.Nodes[1])
	x.AwaitLinks(x.Nodes[2])
	publish(0, 2)
	publish(2, 1)
	meanwhile.subscribe(x.own("new"), 1)
	leaver.leave()

	x.Heal()
	x.Await(x.Nodes...)
	for _, n := range []int{0, 1, 2} { // once one SUBACK has passed, all earlier interest has
		x.mqtt(n, "barrier").subscribe(x.own("barrier", n), 0)
	}
	for node := range x.Nodes {
		publish(node, 3)
	}
	publishers[0].Publish(rig.Message(x.own("new"), 1, "healed"))
	meanwhile.take("healed")
	wantEqual(t, "the reason for a subscription that ended meanwhile", publishers[0].Offer(rig.Message(x.own("left"), 1, "")), codeNoSubscribers)
}

func TestAcrossAKilledNodesMessagesGoToTheOthers(t *testing.T) {
	t.Parallel()
	x := newTenant(t, rig.StartCluster(t, 3))
	finish := holdWorkOnNode2(t, x)
	x.Nodes[2].Kill()
	finish()

	x.Nodes[2].Restart()
	x.Await(x.Nodes...)
	t.Run("graceful", func(t *testing.T) { stoppingNodePassesOnWhatItAcknowledged(t, newTenant(t, x.Cluster)) })
}

func stoppingNodePassesOnWhatItAcknowledged(t *testing.T, x *tenant) {
	const count = 500
	crew := x.crew()
	crew.addMQTT(2, "own", x.own("t"), 1)
	crew.addMQTT(2, "member", x.group("t"), 1)
	crew.addMQTT(0, "keyed", "$share/keyed/"+x.own("t"), 1, byTopic)
	x.pump(1, "t", count, 8000).finish(t)
	x.Nodes[1].Stop()
	crew.awaitCopies(3, count)
}

// The oldest node dispatches for every keyed group.
func TestAcrossKeyedGroupsOutliveTheOldestNode(t *testing.T) {
	t.Parallel()
	const keys, rounds = 20, 10
	c := rig.StartCluster(t, 1)
	c.Add()
	c.Add()
	c.Await(c.Nodes...)
	x := newTenant(t, c)
	crew, publishers := x.crew(), []*rig.Raw{x.raw(1, "publisher"), x.raw(2, "publisher")}
	// At QoS 0, since the kill could catch acknowledgements.
	crew.addMQTT(1, "a", x.group("+"), 0, byTopic)
	crew.addMQTT(2, "b", x.group("+"), 0)
	homes := map[int]string{}
	check := func() {
		t.Helper()
		for _, publisher := range publishers {
			publisher.Publish(sequence(func(n int) rig.Packet { return numberedOn(x.own(n%keys), 1, 0)(n) }).span(0, keys*rounds)...)
			for member, had := range crew.awaitShared(keys * rounds) {
				next := map[int]int{}
				for _, n := range had {
					key := n % keys
					if homes[key] = cmp.Or(homes[key], member); homes[key] != member || n/keys != next[key] {
						t.Fatalf("%s got message %d of key %d, which is %s's and at %d", member, n/keys, key, homes[key], next[key])
					}
					next[key]++
				}
			}
		}
	}
	check()
	c.Nodes[0].Kill()
	c.AwaitLinks(c.Nodes[1:]...)
	clear(homes)
	check()
}

func TestAcrossAStoppedNodeStallsNobodyForLong(t *testing.T) {
	t.Parallel()
	x := newTenant(t, rig.StartCluster(t, 3))
	finish := holdWorkOnNode2(t, x)
	x.mqtt(1, "first").subscribe(x.own("known"), 1)
	second, third := x.mqtt(1, "second"), x.mqtt(1, "third")
	x.Nodes[2].Signal(syscall.SIGSTOP)
	defer x.Nodes[2].Kill()

	answered := make(chan error, 1)
	go func() {
		_, err := third.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: x.own("new")}}})
		answered <- err
	}()
	second.subscribe(x.own("known"), 1)
	select {
	case <-answered:
		t.Fatal("interest that was in force was confirmed no sooner than interest that a live node lacked")
	case <-time.After(200 * time.Millisecond):
	}
	finish()
	amqpMust(t, rig.Receive(t, "the SUBACK", answered))
}

// holdWorkOnNode2 leaves a group's messages unacknowledged there. finish, for
// when that node is silent, wants them at the others, along with a load that
// more than fills the link to it.
func holdWorkOnNode2(t *testing.T, x *tenant) (finish func()) {
	const held, size, count = 10, 32 << 10, 300
	victim, members, copies := x.mqtt(2, "victim").subscribe(x.group("work"), 1), x.crew(), x.crew()
	x.pump(0, "work", held, 0).finish(t)
	victim.hold("0 1 2 3 4 5 6 7 8 9")
	members.addMQTT(1, "heir", x.group("work"), 1)
	victim.subscribe(x.own("load"), 1)
	copies.addMQTT(1, "survivor", x.own("load"), 1)
	publisher := x.raw(0, "publisher")
	return func() {
		t.Helper()
		began := time.Now()
		load := startPump(publisher, numberedOn(x.own("load"), 1, size), count, 10)
		x.AwaitLinks(x.Nodes[0], x.Nodes[1])
		if stall := time.Since(began); stall >= linkGivesUp {
			t.Errorf("the others gave the node up only after %v", stall)
		}
		load.finish(t)
		copies.awaitCopies(1, count)
		members.awaitCopies(1, held)
		wantEqual(t, "counting the messages that never reached the node", x.node(0).Metric(metricDropped) > 0, true)
	}
}

// The oldest node stops under load, and neither the publisher nor the member is its client.
func TestAcrossAKeyedGroupLosesNothingWhenItsHomeStops(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 1, "--shutdown-timeout", "30s")
	c.Add()
	c.Add()
	c.Await(c.Nodes...)
	x := newTenant(t, c)
	crew, publisher := x.crew(), x.raw(1, "publisher")
	crew.addMQTT(2, "member", x.group("t"), 1, byTopic)
	p := startPump(publisher, numberedOn(x.own("t"), 1, 0), math.MaxInt32, 50)
	goOn := func() int {
		goal := p.confirmed.Load() + 200
		rig.Eventually(t, "the publisher to go on", func() bool { return p.confirmed.Load() >= goal })
		return int(goal)
	}
	goOn()
	c.Nodes[0].Stop()
	count := goOn()
	wantCount(t, "the member", crew.await(count)["member"][:count], count)
	publisher.Drop()
}
