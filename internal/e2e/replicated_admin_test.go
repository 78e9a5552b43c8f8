package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// operateNodes starts n0, n1 and n2 with these files.
func operateNodes(t *testing.T, files ...string) (c *rig.Cluster, nodes []operator) {
	t.Helper()
	t.Parallel()
	c = rig.NewCluster(t, 3, rig.Options{Flags: []string{"--shutdown-timeout", "2s"}})
	for i, n := range c.Nodes {
		n.Config = rig.WriteFile(t, filepath.Join(t.TempDir(), "rota.toml"), append(files, "", "", "")[i])
		nodes = append(nodes, operator{n.Broker, t})
	}
	return c.Start(), nodes
}

func postGrant(name, topic string) string {
	return fmt.Sprintf(`POST /ima/v1/configuration {"TopicPolicy":{%q:{"ClientID":"*","Topic":%q,"ActionList":"Publish,Subscribe"}}}`, name, topic)
}

// expectGranted wants the node to allow just one of the topics a and b.
func (o operator) expectGranted(topic string) {
	o.t.Helper()
	c := o.Raw("")
	defer c.Disconnect()
	o.expectText("SUBACK", c.TrySubscribe(packets.Properties{}, 0, "a", "b"), map[string]string{"a": "[0 135]", "b": "[135 0]"}[topic])
}

// sources gives the source of each object of a type, by name.
func (o operator) sources(objectType string) map[string]string {
	o.t.Helper()
	var reply map[string]json.RawMessage
	var objects map[string]struct{ Source string }
	o.get("/ima/v1/configuration/"+objectType, &reply)
	if err := json.Unmarshal(reply[objectType], &objects); err != nil {
		o.t.Fatal(err)
	}
	sources := map[string]string{}
	for name, object := range objects {
		sources[name] = object.Source
	}
	return sources
}

func TestReplicatedPoliciesAreInForceOnEveryNode(t *testing.T) {
	c, n := operateNodes(t)
	listener := n[2].Raw("listener")
	listener.Subscribe("b", 0)
	n[0].change(postGrant("p", "a"), "these are the first policies")
	for _, o := range n {
		o.expectGranted("a")
	}
	listener.ExpectClose(0x87)
	n[1].expect("DELETE /ima/v1/configuration/TopicPolicy/p", http.StatusBadRequest, api.NotAllowed, "last policy")

	// A node that was down, and one that is new, have it for their first client.
	n[2].Stop()
	n[1].change(postGrant("p", "b"))
	n[2].Restart()
	n[2].expectGranted("b")
	newcomer := operator{c.Add("--partitions", "9").Broker, t}
	c.Await(c.Nodes...)
	newcomer.expectGranted("b")
	newcomer.expectText("sources", newcomer.sources("TopicPolicy"), "map[p:api]")

	for _, node := range c.Nodes {
		node.Kill()
	}
	n[0].Restart()
	n[0].expectGranted("b")
	n[0].expect(postGrant("p", "a"), http.StatusServiceUnavailable, api.Unavailable, "majority", "nothing is changed")
	n[0].expectGranted("b")

	// With its directory a node has lost the policies, so it lets nobody in.
	n[0].Kill()
	if err := os.RemoveAll(n[0].Dir); err != nil {
		t.Fatal(err)
	}
	n[0].Restart()
	n[0].WaitLog("admitting no client until this node has its cluster's policies")
	if p, err := n[0].Dial(rig.V5).Read(); err == nil || os.IsTimeout(err) {
		t.Errorf("want a hang-up, got %v, %v", p, err)
	}
}

func TestReplicatedObjectsLoseNoConcurrentChange(t *testing.T) {
	_, n := operateNodes(t)
	const each = 5
	var all sync.WaitGroup
	for i, o := range n {
		all.Go(func() {
			for j := range each {
				body := strings.TrimPrefix(postGrant(fmt.Sprintf("p%d%d", i, j), "a"), "POST /ima/v1/configuration ")
				if status, reply := o.API(http.MethodPost, "/ima/v1/configuration", body); status != http.StatusOK {
					t.Errorf("got %d: %s", status, reply)
				}
			}
		})
	}
	all.Wait()
	_, first := n[0].Get("/ima/v1/configuration")
	for _, o := range n {
		o.expectText("policies", len(o.sources("TopicPolicy")), fmt.Sprint(len(n)*each))
		if _, own := o.Get("/ima/v1/configuration"); own != first {
			t.Errorf("the nodes differ:\n%s\n%s", first, own)
		}
	}

	// A file hides the API's policy on its own node only.
	rig.WriteFile(t, n[1].Config, "[[TopicPolicy]]\nName = 'p00'\nTopic = 'a'\nClientID = '*'\nActionList = 'Publish'")
	n[0].change("POST /api/v1/reload", `node n1: this node's file hides TopicPolicy "p00"`)
	n[0].expectText("sources", []string{n[0].sources("TopicPolicy")["p00"], n[1].sources("TopicPolicy")["p00"]}, "[api file]")
	n[1].change("DELETE /ima/v1/configuration/TopicPolicy/p00")
	n[0].expectText("sources", []string{n[0].sources("TopicPolicy")["p00"], n[1].sources("TopicPolicy")["p00"]}, "[ file]")
}

func TestReplicatedSubscriptionsOfTheAPI(t *testing.T) {
	c, n := operateNodes(t)
	const name, object = "/workers/jobs/#", "/ima/v1/configuration/AdminSubscription//workers/jobs/%23"
	n[0].change(`POST /ima/v1/configuration {"AdminSubscription":{"/workers/jobs/#":{}},"NonpersistentAdminSub":{"brief":{"TopicFilter":"jobs/#"}}}`)
	n[1].publish("jobs/a", "1")
	n[2].publish("jobs/a", "2")
	for _, o := range n {
		o.expectNames("Only=administrative", name+" brief")
		o.expectText("backlogs", []int64{o.detail(name).Backlog, o.detail("brief").Backlog}, "[2 2]")
	}
	n[2].change(`POST /ima/v1/configuration {"AdminSubscription":{"/workers/jobs/#":{"MaxMessages":50}}}`)
	n[1].expectText("limit", n[1].detail(name).Options.MaxMessages, "50")

	n[0].Stop()
	worker := n[1].Connect(sessionFor("worker", 3600))
	worker.Subscribe("$share"+name, 1)
	takeInOrder(worker, "1", "2")
	n[2].expect("DELETE "+object+"?DiscardSharers=true", http.StatusBadRequest, api.InUse)
	worker.Disconnect()
	rig.Eventually(t, "the worker to leave", func() bool { return n[2].detail(name).Consumers == 0 })
	n[2].change("DELETE " + object + "?DiscardSharers=true")
	n[2].change("DELETE /ima/v1/configuration/NonpersistentAdminSub/brief")
	n[1].expectNames("", "")
	n[0].Restart()
	c.Await(c.Nodes...)
	n[0].expectNames("", "")
}

func TestReplicatedSubscriptionsOfTheFiles(t *testing.T) {
	const file = "[[AdminSubscription]]\nName = '/kept/jobs'\n[[AdminSubscription]]\nName = '/idle/none'\n"
	const object = "/ima/v1/configuration/AdminSubscription//kept/jobs"
	c, n := operateNodes(t, file, file)
	n[2].publish("jobs", "1", "2")
	n[2].expect("DELETE "+object, http.StatusBadRequest, api.NotAllowed, "configuration file of", "n0", "n1")

	// One file still declares them, even while its node is away.
	n[1].Stop()
	rig.WriteFile(t, n[0].Config, "")
	n[0].change("POST /api/v1/reload")
	n[0].expectText("sources", n[0].sources("AdminSubscription"), "map[/idle/none:file /kept/jobs:file]")
	n[1].Restart()
	c.Await(c.Nodes...)
	n[0].expectNames("", "/idle/none /kept/jobs")

	// Once none does, only the one with a backlog stays.
	rig.WriteFile(t, n[1].Config, "")
	n[2].change("POST /api/v1/reload")
	n[2].expectText("sources", n[2].sources("AdminSubscription"), "map[/kept/jobs:undeclared]")
	n[0].expectNames("", "/kept/jobs")
	n[0].expectText("backlog", n[0].detail("/kept/jobs").Backlog, "2")
	expectPrinted(t, n[0].warnings(), "no longer in the configuration file")
	n[0].change("DELETE " + object)
	n[1].expectNames("", "")
}

func TestReplicatedBacklogIsManagedFromAnyNode(t *testing.T) {
	_, n := operateNodes(t)
	const group = "/g/jobs"
	n[0].park("keeper", "jobs")
	n[1].park("sharer", "$share"+group)
	// Their client IDs spread these over the partitions.
	for i := range 12 {
		publisher := n[i%3].Raw(fmt.Sprint("p", i))
		publisher.Publish(rig.Message("jobs", 1, fmt.Sprint(i)))
		publisher.Disconnect()
	}
	for _, o := range n {
		o.expectNames("Only=backlogged", group+" jobs")
		for _, row := range o.list("").Subscriptions {
			o.expectText(row.Name, []any{row.Durable, row.Spans, row.Shared, row.Backlog, row.Published, row.Consumers},
				fmt.Sprint([]any{true, true, row.Name == group, 12, 12, 0}))
		}
		var figures api.Figures
		o.get("/api/v1/figures", &figures)
		o.expectText("figures", []int64{figures.Subscriptions, figures.Backlog, figures.Sessions}, "[2 24 2]")
		var offline api.ClientPage
		o.get("/api/v1/clients?Only=offline", &offline)
		o.expectText("offline sessions", offline.Total, "2")
		var peeked api.Messages
		o.get(o.pathOf("jobs")+"/messages?Limit=100", &peeked)
		o.expectText("peeked", len(peeked.Messages), "12")
	}
	n[2].rota("subscriptions show keeper jobs", 0, "Backlog 12")
	var exported float64
	for _, o := range n {
		exported += o.Metric("rota_group_backlog_messages")
	}
	n[0].expectText("sum of the nodes' metrics", exported, "12")

	n[2].change("PATCH " + n[2].pathOf(group) + ` {"MaxDeliveries":4}`)
	member := n[0].slowMember("member", "$share"+group)
	member.Expect(packets.PUBLISH)
	rig.Eventually(t, "only the member's message to be in flight", func() bool { return n[1].detail(group).InFlight == 1 })
	detail := n[1].detail(group)
	n[1].expectText("detail", []any{detail.Consumers, detail.Members, detail.Backlog, detail.Options.MaxDeliveries}, "[1 [member] 12 4]")
	n[2].expect("DELETE "+n[2].pathOf(group), http.StatusBadRequest, api.InUse)
	member.Disconnect()
	rig.Eventually(t, "the member to leave", func() bool { d := n[1].detail(group); return d.Consumers+d.InFlight == 0 })

	// The keeper's node is gone for good.
	path := n[1].pathOf("jobs")
	n[0].Kill()
	rig.Eventually(t, "the others to take over", func() bool {
		var offline api.ClientPage
		n[1].get("/api/v1/clients?Only=offline", &offline)
		status, _ := n[1].Get("/readyz")
		return offline.Total == 2 && status == http.StatusOK
	})
	n[1].expectText("purged", *n[1].change("DELETE " + path + "/messages").Purged, "12")
	n[2].expectText("purged", *n[2].change("DELETE " + n[2].pathOf(group) + "/messages").Purged, "12")
	n[2].expectNames("Only=backlogged", "")
	n[2].change("DELETE /ima/v1/service/Subscription/__SharedM/" + group)
	n[1].expectNames("", "jobs")
	n[2].change("DELETE /api/v1/session?ClientID=keeper")
	n[1].expectNames("", "")
	n[1].expect("GET "+path, http.StatusNotFound, api.NotFound)
}

func TestReplicatedNodeStopsWithoutAMajority(t *testing.T) {
	_, n := operateNodes(t)
	n[0].park("keeper", "t")
	publisher := n[0].Connect(sessionFor("publisher", 3600))
	n[1].Kill()
	n[2].Kill()
	unanswered := rig.Message("t", 1, "in doubt")
	unanswered.ID = 1
	publisher.Send(unanswered)
	n[0].Stop()
	for _, p := range publisher.Rest() {
		if p.Type == packets.PUBACK && p.Reason < 0x80 {
			t.Errorf("a minority acknowledged the message: %v", p)
		}
	}
}
