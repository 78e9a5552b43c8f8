package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// loneFounder prepares a node that founds a cluster by itself on a single node's directory.
func loneFounder(t *testing.T, single *rig.Broker) (*rig.Cluster, *rig.Node) {
	c := rig.NewCluster(t, 1, rig.Options{})
	c.Nodes[0].Dir = single.Dir
	return c, c.Nodes[0]
}

func TestAdoptedDirectoryIsServedThroughAnotherNode(t *testing.T) {
	t.Parallel()
	single := operator{rig.Start(t), t}
	single.change(`POST /ima/v1/configuration {"AdminSubscription":{"/workers/jobs":{}}}`)
	single.change(postGrant("all", "*"))
	single.change(`POST /ima/v1/configuration {"SubscriptionPolicy":{"any":{"ClientID":"*","Subscription":"*","ActionList":"Control,Receive"}}}`)
	jms := dialAMQP(t, single.Broker, "jms")
	jms.send(jms.sender("orders", "queue"), "o1", "o2")
	jms.receiver("news", amqpDurable("digest"))
	single.park("sharer", "$share/g/news")

	// The keeper has a delivery in flight, a QoS 2 publish without its PUBREL, and a backlog in two subscriptions.
	keeper := single.Connect(sessionFor("keeper", 3600))
	keeper.Subscribe("jobs", 2)
	keeper.Subscribe("news", 1)
	publisher := single.Raw("publisher")
	publisher.Publish(rig.Message("jobs", 2, "sent"), retainedMessage("state", 1, "retained"))
	inFlight := keeper.ExpectMessage("sent")
	unreleased := rig.Message("news", 2, "once")
	unreleased.ID = 77
	keeper.Disconnect()
	sender := single.Connect(sessionFor("sender", 3600))
	sender.Send(unreleased)
	sender.Expect(packets.PUBREC)
	sender.Disconnect()
	backlog := series{topics: []string{"jobs"}, size: 100}
	backlog.publish(t, publisher, 0, 5000)
	single.Stop()

	c, first := loneFounder(t, single.Broker)
	first.Restart()
	first.WaitLog("adopted a single node's data", "sessions=3")
	if files, _ := filepath.Glob(filepath.Join(first.Dir, "*")); len(files) != 1 {
		t.Errorf("want only the cluster's folder, got %q", files)
	}
	first.Kill()
	expectPrinted(t, single.Refused(), `belongs to the cluster "rota"`, "start it with --cluster")
	first.Restart()
	c.Add("--expect", "0")
	c.Await(c.Nodes...)
	o := operator{c.Nodes[1].Broker, t}

	backlogs := map[string]int64{}
	for _, row := range o.list("").Subscriptions {
		backlogs[row.Name] = row.Backlog
	}
	o.expectText("backlogs", backlogs, "map[/g/news:1 /workers/jobs:5001 digest:1 jobs:5000 news:1 orders:2]")
	o.expectText("policies", slices.Collect(maps.Keys(o.sources("TopicPolicy"))), "[all]")

	sender = connectPresent(t, o.Broker, sessionFor("sender", 3600), true)
	unreleased.Dup = true
	sender.Send(unreleased)
	sender.Expect(packets.PUBREC)
	o.expectText("copies of the repeated publish", o.detail("news").Backlog, "1")
	o.change("DELETE " + o.pathOf("news") + "/messages")

	keeper = connectPresent(t, o.Broker, sessionFor("keeper", 3600), true)
	expectResent(t, keeper, inFlight)
	backlog.take(t, keeper, 0, 5000)
	keeper.Subscribe("state", 0)
	keeper.ExpectMessage("retained")
	jms = dialAMQP(t, o.Broker, "jms")
	jms.take(jms.receiver("orders", amqpQueue()), "o1", "o2")
	jms.take(jms.receiver("news", amqpDurable("digest")), "once")

	// The group still ends with its last sharer.
	sharer := connectPresent(t, o.Broker, rig.Persistent(rig.V5, "sharer"), true)
	takeInOrder(sharer, "once")
	sharer.Unsubscribe("$share/g/news")
	rig.Eventually(t, "the group to end", func() bool { return o.list("Name=/g/news").Total == 0 })
}

func TestAdoptionRoutesALentMessageAnew(t *testing.T) {
	s := startPubSub(t)
	s.declare("$durable/a/t")
	s.publish("t", "lent", toAny)
	s.join("brief", "t").hold("lent")
	awaitDisk(s.Raw("barrier"))
	single := operator{s.Broker, t}
	single.expectText("backlog while it is lent", single.detail("/a/t").Backlog, "0")
	s.Kill()

	_, node := loneFounder(t, s.Broker)
	node.Restart()
	worker := node.Raw("worker")
	worker.Subscribe("$durable/a/t", 1)
	worker.ExpectMessage("lent")
}

func TestAdoptionSurvivesACrash(t *testing.T) {
	t.Parallel()
	single := rig.Start(t)
	parkSession(single, sessionFor("keeper", 3600), 1, "t")
	backlog := seriesOn("t", 4096)
	backlog.publish(t, single.Raw("publisher"), 0, 8000)
	single.Stop()
	expectBacklog := func(b *rig.Broker) {
		t.Helper()
		o := operator{b, t}
		o.expectText("backlog", o.detail("t").Backlog, "8000")
	}

	// The process is killed as soon as the copy has grown, or else it is done by then.
	_, node := loneFounder(t, single)
	crash := func() (finished bool) {
		node.Launch()
		rig.Eventually(t, "the copy to grow", func() bool {
			return node.LogLines("adopting a single") != nil && directoryBytes(filepath.Join(node.Dir, "cluster")) > 8<<20
		})
		node.Kill()
		_, err := os.Stat(filepath.Join(node.Dir, "cluster", "adopting"))
		return err != nil
	}
	if !crash() {
		single.Restart()
		expectBacklog(single)
		single.Stop()
		crash()
	}
	node.Restart()
	expectBacklog(node.Broker)
	backlog.take(t, connectPresent(t, node.Broker, sessionFor("keeper", 3600), true), 0, 8000)
}

func TestAdoptionIsRefusedToANodeThatWouldJoin(t *testing.T) {
	t.Parallel()
	single := rig.Start(t)
	parkSession(single, sessionFor("keeper", 3600), 1, "t")
	single.Raw("publisher").Publish(rig.Message("t", 1, "kept"))
	single.Stop()

	c := rig.StartCluster(t, 1)
	for _, expect := range []string{"0", "1", "3"} {
		node := c.Prepare("--expect", expect)
		node.Dir = single.Dir
		expectPrinted(t, node.Refused(), "durable state (subscriptions and queues: 1;", "with no --join", "Nothing is removed")
	}
	single.Restart()
	keeper := connectPresent(t, single, sessionFor("keeper", 3600), true)
	keeper.ExpectMessage("kept")

	// A store that holds nothing is no obstacle.
	keeper.Disconnect()
	single.Raw("keeper").Disconnect()
	single.Stop()
	node := c.Prepare()
	node.Dir = single.Dir
	node.Restart()
	expectCrossing(c.Nodes[0], node)
}
