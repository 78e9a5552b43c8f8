package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// durable is a named durable of the tenant's.
func (x *tenant) durable(name, filter string) string {
	return "$durable/" + x.name + "-" + name + "/" + x.own(filter)
}

// deadLetters joins a durable subscription to the notices of the tenant's topics.
func (x *tenant) deadLetters(node int) *pahoMember {
	return x.mqtt(node, "undertaker").subscribe("$durable/"+x.name+"-dead/$SYS/failed/"+x.own("#"), 1)
}

// devices is enough publishers to reach every partition.
const devices = 24

// fromDevices sends the numbers below count from many client IDs on all nodes,
// each device on a topic of its own, and returns once all are acknowledged.
func (x *tenant) fromDevices(count int, properties ...string) {
	x.t.Helper()
	for device := range min(devices, count) {
		c := x.raw(device%len(x.Nodes), fmt.Sprint("device", device))
		var messages []rig.Packet
		for n := device; n < count; n += devices {
			messages = append(messages, numberedOn(x.own("t/", device), 1, 16).withProperties(properties...)(n))
		}
		c.Send(messages...)
		for range messages {
			if ack := c.Next(); ack.Reason != 0 {
				x.t.Fatalf("device %d got %v", device, ack)
			}
		}
		c.Disconnect()
	}
}

func TestReplicatedDispatch(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	c.AwaitSettled() // a change of leader may repeat a message
	runTenants(t, c, map[string]func(*testing.T, *tenant){
		"backlog":      loneMemberDrainsEveryPartition,
		"local":        everyNodeDispatchesABusyGroup,
		"keyed":        durableKeysStayWithOneMember,
		"all":          durableMessageForAllReachesEveryNodesMembers,
		"any":          durableMessageForAnyMovesToAConsumer,
		"expiry":       expiryGivesOneNotice,
		"deletion":     deletionGivesOneNoticeAndReachesEveryNode,
		"poison":       deliveriesAreCountedAcrossNodes,
		"idle":         idleExpiryWaitsForEveryNodesConsumers,
		"conversion":   groupBecomesDurableUnderLoadInOrder,
		"founded-once": workersThatStartAtOnceShareOneSubscription,
	})
}

func loneMemberDrainsEveryPartition(_ *testing.T, x *tenant) {
	x.mqtt(0, "founder").subscribe(x.durable("g", "t/+"), 1).leave()
	x.fromDevices(2400)
	crew := x.crew()
	crew.addMQTT(2, "late", x.durable("g", "t/+"), 1)
	crew.awaitShared(2400)
}

// Under local-first a member gets what its own node's partitions hold, so none can be left out.
func everyNodeDispatchesABusyGroup(t *testing.T, x *tenant) {
	crew := x.crew()
	for node := range x.Nodes {
		crew.addMQTT(node, fmt.Sprint("worker", node), x.durable("g", "t/+"), 1)
	}
	before := x.received(0) + x.received(1) + x.received(2)
	x.fromDevices(480)
	requireSame(t, "the workers with messages", len(crew.awaitShared(480)), 3)
	requireSame(t, "the messages lent to other nodes", x.received(0)+x.received(1)+x.received(2)-before, 0)
}

func durableKeysStayWithOneMember(t *testing.T, x *tenant) {
	crew := x.crew()
	for node := range x.Nodes {
		crew.addMQTT(node, fmt.Sprint("worker", node), x.durable("g", "t/+"), 1, byTopic)
	}
	x.fromDevices(960)
	owners, next := map[int]string{}, map[int]int{}
	got := crew.awaitShared(960)
	for worker, numbers := range got {
		for _, n := range numbers {
			device := n % devices
			if owner, known := owners[device]; known && owner != worker || n/devices != next[device] {
				t.Fatalf("%s got message %d of device %d, whose message %d was due at %q", worker, n/devices, device, next[device], owner)
			}
			owners[device] = worker
			next[device]++
		}
	}
	requireSame(t, "the workers with keys", len(got), 3)
}

func durableMessageForAllReachesEveryNodesMembers(t *testing.T, x *tenant) {
	filter := x.durable("g", "t/+")
	x.mqtt(0, "founder").subscribe(filter, 1).leave()
	x.mqtt(1, "early").send(x.own("t/0"), "kept", toAll)
	first := x.mqtt(2, "first").subscribe(filter, 1)
	first.take("kept")
	first.quiet()
	first.leave()

	crew := x.crew()
	for node := range x.Nodes {
		crew.addMQTT(node, fmt.Sprint("worker", node), filter, 1)
	}
	x.fromDevices(48, toAll)
	for worker, numbers := range crew.await(3 * 48) {
		wantCount(t, worker, slices.Sorted(slices.Values(numbers)), 48)
	}
}

func durableMessageForAnyMovesToAConsumer(_ *testing.T, x *tenant) {
	x.mqtt(0, "founder").subscribe(x.durable("a", "t/+"), 1).subscribe(x.durable("b", "t/#"), 1).leave()
	x.fromDevices(96, toAny)
	crew := x.crew()
	crew.addMQTT(1, "taker", x.durable("b", "t/#"), 1)
	crew.awaitShared(96)
	other := x.mqtt(2, "other").subscribe(x.durable("a", "t/+"), 1)
	other.quiet()
}

// takeNotices wants one for each number below count, and nothing more.
func (m *pahoMember) takeNotices(count int, reason string) {
	m.t.Helper()
	var numbers []int
	for range count {
		p := m.takeNext()
		requireSame(m.t, "the reason", p.Properties.User.Get("rota_reason"), reason)
		numbers = append(numbers, numberIn(p.Payload))
	}
	wantCount(m.t, "the notices", slices.Sorted(slices.Values(numbers)), count)
	m.quiet()
}

func expiryGivesOneNotice(_ *testing.T, x *tenant) {
	dead := x.deadLetters(1)
	x.mqtt(0, "founder").subscribe(x.durable("g", "t/+"), 1).leave()
	for device := range devices {
		p := pahoMessage(x.own("t/0"), 1, string(numberedOn("", 1, 16)(device).Payload), withNotice)
		p.Properties.MessageExpiry = new(uint32(1))
		x.mqtt(device%3, fmt.Sprint("device", device)).PubWith(p)
	}
	dead.takeNotices(devices, "expired")
}

func deletionGivesOneNoticeAndReachesEveryNode(t *testing.T, x *tenant) {
	dead, filter := x.deadLetters(0), x.durable("g", "t/+")
	x.mqtt(1, "founder").subscribe(filter, 1).leave()
	x.fromDevices(48, withNotice)
	last := x.mqtt(2, "last", roomFor(1)).subscribe(filter, 1)
	last.Next()
	last.leave()
	rig.Eventually(t, "the subscription to be idle, and deleted", func() bool {
		status, reply := x.node(0).API(http.MethodDelete, "/ima/v1/service/Subscription/__Named/"+strings.TrimPrefix(filter, "$durable"), "")
		if status != http.StatusOK && !strings.Contains(reply, string(api.InUse)) {
			t.Fatal(reply)
		}
		return status == http.StatusOK
	})
	dead.takeNotices(48, "deleted")
	for node := range x.Nodes {
		x.awaitUnmatched(node, "t/0")
	}
}

func (x *tenant) awaitUnmatched(node int, topic string) {
	x.t.Helper()
	c := x.raw(node, "prober")
	rig.Eventually(x.t, "nothing to match "+topic, func() bool { return c.Offer(rig.Message(x.own(topic), 1, "probe")) == 0x10 })
}

func deliveriesAreCountedAcrossNodes(_ *testing.T, x *tenant) {
	dead, filter := x.deadLetters(0), x.durable("g", "t/+")
	x.mqtt(0, "founder").subscribe(filter, 1, "rota_max_deliveries=3").leave()
	x.fromDevices(1)
	for node := range x.Nodes {
		worker := x.mqtt(node, "worker").subscribe(filter, 1)
		worker.Next()
		worker.leave()
	}
	dead.takeNotices(1, "redelivery-limit")
}

func idleExpiryWaitsForEveryNodesConsumers(_ *testing.T, x *tenant) {
	filter := x.durable("g", "t/+")
	founder := x.mqtt(0, "founder").subscribe(filter, 1, "rota_expiry=1")
	stayer := x.mqtt(1, "stayer").subscribe(filter, 1)
	founder.leave()
	time.Sleep(1500 * time.Millisecond) // past the expiry, had the founder's node run the clock alone
	x.mqtt(2, "publisher").send(x.own("t/0"), "still")
	stayer.take("still")
	stayer.leave()
	for node := range x.Nodes {
		x.awaitUnmatched(node, "t/0")
	}
}

func groupBecomesDurableUnderLoadInOrder(t *testing.T, x *tenant) {
	const count = 3000
	filter := "$share/" + x.name + "/" + x.own("t")
	clean := x.mqtt(1, "clean", roomFor(1)).subscribe(filter, 1)
	load := x.pump(0, "t", count, 16)
	first := clean.Next()
	x.mqtt(2, "kept", keptSession, roomFor(1)).subscribe(filter, 1).leave()
	load.finish(t)
	clean.ack(first)
	clean.leave()

	// What the two held comes back at the end of the queue, if it was sent before there was one.
	crew := x.crew()
	crew.addMQTT(0, "drainer", filter, 1)
	numbers := slices.DeleteFunc(crew.await(count - 1)["drainer"], func(n int) bool { return n < 4 })
	for i, n := range numbers {
		if n != i+4 {
			t.Fatalf("message %d came in the place of %d", n, i+4)
		}
	}
}

func workersThatStartAtOnceShareOneSubscription(t *testing.T, x *tenant) {
	for round := range 5 {
		filter := x.durable(strconv.Itoa(round), fmt.Sprint(round))
		var workers []*pahoMember
		for node := range x.Nodes {
			workers = append(workers, x.mqtt(node, fmt.Sprint("worker", round), roomFor(1)))
		}
		var joining sync.WaitGroup
		for _, w := range workers {
			joining.Go(func() {
				if _, err := w.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}}); err != nil {
					t.Error(err)
				}
			})
		}
		joining.Wait()
		x.mqtt(0, fmt.Sprint("publisher", round)).send(x.own(round), "a b c")
		var got []string
		for _, w := range workers {
			got = append(got, string(w.Next().Payload))
		}
		wantWords(t, "what the workers hold", got, "a b c")
	}
}

func TestReplicatedRoundRobinGivesEqualShares(t *testing.T) {
	t.Parallel()
	x := newTenant(t, rig.StartCluster(t, 3, "--group-routing", "round-robin"))
	x.AwaitSettled()
	crew := x.crew()
	for worker, node := range []int{0, 0, 0, 1} {
		crew.addMQTT(node, fmt.Sprint("worker", worker), x.durable("g", "t/+"), 1)
	}
	x.fromDevices(1200)
	// Each node goes round the members by itself.
	for worker, numbers := range crew.awaitShared(1200) {
		if len(numbers) < 300-len(x.Nodes) || len(numbers) > 300+len(x.Nodes) {
			t.Errorf("%s got %d of 1,200", worker, len(numbers))
		}
	}
}

func TestReplicatedGroupsIgnoreLocalRouting(t *testing.T) {
	t.Parallel()
	x := newTenant(t, rig.StartCluster(t, 3, "--group-routing", "local"))
	x.AwaitSettled()
	loneMemberDrainsEveryPartition(t, x)
}
