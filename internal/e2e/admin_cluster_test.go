package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// operateCluster starts n0, n1 and n2, each with an empty configuration file of its own.
func operateCluster(t *testing.T, flags ...string) (nodes []operator) {
	t.Helper()
	t.Parallel()
	c := rig.NewCluster(t, 3, rig.Options{Flags: append([]string{"--shutdown-timeout", "1s"}, flags...)})
	for _, n := range c.Nodes {
		n.Config = rig.WriteFile(t, filepath.Join(t.TempDir(), "rota.toml"), "")
		nodes = append(nodes, operator{n.Broker, t})
	}
	c.Start()
	return nodes
}

func (o operator) survey() (cluster api.Cluster) {
	o.t.Helper()
	o.get("/api/v1/cluster", &cluster)
	return cluster
}

func (o operator) expectText(what string, got any, want string) {
	o.t.Helper()
	if fmt.Sprint(got) != want {
		o.t.Fatalf("%s: got %v, want %s", what, got, want)
	}
}

// slowMember takes one message of a group, and never acknowledges it.
func (o operator) slowMember(id, filter string) *rig.Raw {
	o.t.Helper()
	c := o.Connect(rig.Connect{ID: id, Props: packets.Properties{ReceiveMaximum: new(uint16(1))}})
	c.Subscribe(filter, 1)
	return c
}

func TestAdminClusterStatus(t *testing.T) {
	n := operateCluster(t)
	rig.Eventually(t, "every node to report its role", func() bool {
		for _, node := range n[1].survey().Nodes {
			if node.Report == nil || node.Report.Role == "joining" {
				return false
			}
		}
		return true
	})
	subscriber := n[2].Raw("subscriber")
	subscriber.Subscribe("t", 1)
	n[0].publish("t", "1", "2", "3")
	for _, payload := range []string{"1", "2", "3"} {
		subscriber.Ack(subscriber.ExpectMessage(payload))
	}

	cluster := n[1].survey()
	var rows, roles []string
	for _, node := range cluster.Nodes {
		r := node.Report
		rows = append(rows, fmt.Sprintf("%s %s %t %t %d %d %t", node.Name, node.Status, node.Self, r.Lease, r.Figures.Clients, len(r.Links), r.PublishRate > 0))
		roles = append(roles, r.Role)
	}
	n[1].expectText("nodes", rows, "[n0 up false true 0 2 true n1 up true true 0 2 false n2 up false true 1 2 false]")
	slices.Sort(roles)
	n[1].expectText("roles", roles, "[leader voter voter]")
	n[1].expectText("address", cluster.Nodes[2].Addresses.MQTT, n[2].Addr)

	var amlen struct {
		Cluster []struct {
			ServerName, Status, Health string
			ReadMsg                    int
		}
	}
	n[2].get("/ima/v1/monitor/Cluster", &amlen)
	n[2].expectText("monitor", amlen.Cluster, "[{n0 Active Green 3} {n1 Active Green 0}]")
	var status struct{ Cluster api.ClusterStatus }
	n[2].get("/ima/v1/service/status", &status)
	n[2].expectText("status", status.Cluster, "{Active true "+cluster.Name+" 2 0}")

	n[0].WaitMetric(3, "rota_cluster_link_messages_total", `peer="n2"`, `direction="sent"`)
	n[2].WaitMetric(3, "rota_cluster_link_messages_total", `peer="n0"`, `direction="received"`)
	n[1].WaitMetric(1, "rota_cluster_lease")
	n[1].WaitMetric(0, "rota_clients")
	n[1].rota("cluster status", 0, "NODE STATUS ROLE LEASE", "n2 up", "n0 n2 yes")
	n[1].rota("status", 0, "Totals of n0, n1, n2", "Clients 1", "Published 3", "Delivered 3")
	amqpMust(t, json.Unmarshal([]byte(n[0].rota("cluster status --json", 0)), &cluster))
	n[0].expectText("self", cluster.Nodes[0].Self, "true")

	n[2].Stop()
	rig.Eventually(t, "n2 to have left", func() bool { return n[0].survey().Nodes[2].Status == api.Left })
	n[0].rota("cluster", 0, "n2 left")
	n[0].WaitMetric(0, "rota_cluster_peer_up", `peer="n2"`)
}

func TestAdminClusterStatusOfASingleBroker(t *testing.T) {
	o := operate(t, "")
	o.rota("cluster status", 0, "not in a cluster")
	var amlen struct{ Cluster []any }
	o.get("/ima/v1/monitor/Cluster", &amlen)
	o.expectText("cluster", []any{o.survey().Enabled, amlen.Cluster}, "[false []]")
}

func TestAdminClusterListsAndManagesEveryNode(t *testing.T) {
	n := operateCluster(t)
	var clients []*rig.Raw
	for i := range 9 {
		clients = append(clients, n[i%3].Raw(fmt.Sprint("c", i)))
		clients[i].Subscribe(fmt.Sprint("s", i), 1)
	}
	for _, o := range n {
		o.expectNames("Offset=2&Limit=3", "s2 s3 s4")
		o.expectNames("Order=desc&Limit=2", "s8 s7")
		o.expectNames("Sort=Node&Offset=2&Limit=3", "s6 s1 s4")
		o.expectNames("Search=C5", "s5")
		o.expectText("total", o.list("Limit=1").Total, "9")
		var page api.ClientPage
		o.get("/api/v1/clients?Offset=4&Limit=1", &page)
		o.expectText("clients", []any{page.Total, page.Clients[0].ClientID, page.Clients[0].Node}, "[9 c4 n1]")
	}
	var amlen struct {
		Subscription []struct{ SubName, Node string }
		MQTTClient   []struct{ ClientID, Node string }
	}
	n[0].get("/ima/v1/monitor/Subscription?SubName=*5", &amlen)
	n[0].get("/ima/v1/monitor/MQTTClient?ConnectionState=All&ResultCount=2&StatType=AllUnsorted", &amlen)
	n[0].expectText("rankings", amlen, "{[{s5 n2}] [{c0 n0} {c1 n1}]}")
	n[0].rota("clients --search c5", 0, "SUBSCRIPTIONS NODE", " 1 n2")

	n[0].publish("s5", "held")
	n[0].awaitBacklog("s5", 1)
	n[0].rota("subscriptions peek c5 s5", 0, "held")
	n[1].rota("subscriptions set c5 s5 -o MaxMessages=7", 0)
	n[0].rota("subscriptions show c5 s5", 0, "Node n2", "MaxMessages 7")
	n[0].expect("PATCH "+n[0].pathOf("s5")+` {"Size":1}`, http.StatusBadRequest, api.BadName, "Size")
	n[0].expect("DELETE "+n[0].pathOf("s5"), http.StatusBadRequest, api.InUse)
	n[0].expect("DELETE /ima/v1/service/Subscription/c5/s5", http.StatusBadRequest, api.InUse)
	n[0].expect("DELETE /ima/v1/service/MQTTClient/c5", http.StatusBadRequest, api.Connected)
	n[0].expect("DELETE /api/v1/connection?ClientID=nobody", http.StatusNotFound, api.NotFound)
	n[0].expect("DELETE /api/v1/connection", http.StatusBadRequest, api.Required)
	n[0].expect("GET /api/v1/clients?Limit=0", http.StatusBadRequest, api.BadValue)
	for _, id := range []string{"x", "group.", "group.!", "group.YS9i", n[0].survey().Nodes[1].ID + ".x"} {
		n[0].expect("GET /api/v1/subscriptions/"+id, http.StatusNotFound, api.NotFound)
	}
	n[0].expectText("nodes", n[0].change("DELETE /api/v1/connection?ClientID=c4").Nodes, "[n1]")
	clients[4].ExpectClose(packets.DisconnectAdministrativeAction)
}

func TestAdminClusterShowsAGroupAsOne(t *testing.T) {
	// The members that get a message: n0's has none of its own node's.
	for routing, holders := range map[string]int64{"round-robin": 3, "local": 2} {
		t.Run(routing, func(t *testing.T) {
			n := operateCluster(t, "--group-routing", routing)
			const name = "/g/jobs/#"
			for i, o := range n {
				o.slowMember(fmt.Sprint("w", i), "$share"+name)
			}
			n[1].publish("jobs/a", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "a8")
			n[2].publish("jobs/b", "b1", "b2", "b3", "b4", "b5", "b6", "b7", "b8", "b9")
			o := n[0]
			// Each node lends to each member, and a purge would miss what a full member has yet to give back.
			rig.Eventually(t, "only what the members hold to be in flight", func() bool {
				d := o.detail(name)
				return d.Backlog == 17 && d.InFlight == holders
			})
			o.expectNames("Only=backlogged", name)
			row, detail := o.list("").Subscriptions[0], o.detail(name)
			o.expectText("row", []any{row.Spans, row.Consumers, row.Backlog, row.Published}, "[true 3 17 17]")
			o.expectText("detail", []any{detail.Consumers, detail.Backlog, detail.Members}, "[3 17 [w0 w1 w2]]")
			o.rota("subscriptions show __SharedM "+name, 0, "On n0 members 1, backlog 0", "On n2 members 1, backlog 9")
			o.rota("status", 0, "Subscriptions 1 ", "Backlog 17")
			var peeked api.Messages
			o.get(o.pathOf(name)+"/messages?Limit=3", &peeked)
			var got []string
			for _, m := range peeked.Messages {
				got = append(got, m.Node+":"+m.Payload)
			}
			o.expectText("peek", got, "[n1:a1 n2:b1 n1:a2]")

			o.expectText("changed on", o.change("PATCH "+o.pathOf(name)+` {"MaxDeliveries":4}`).Nodes, "[n0 n1 n2]")
			o.expect("PATCH "+o.pathOf(name)+` {"Dispatch":"by-key"}`, http.StatusBadRequest, api.NotAllowed, "rota_dispatch")
			o.expect("DELETE "+o.pathOf(name), http.StatusBadRequest, api.InUse)
			purged := *o.change("DELETE " + o.pathOf(name) + "/messages").Purged
			after := n[2].detail(name)
			if purged != 17-holders || after.Backlog != holders || after.InFlight != holders || after.Drops["deleted"] != purged || after.Options.MaxDeliveries != 4 {
				t.Errorf("purged %d, and left %+v", purged, after)
			}
		})
	}
}

func TestAdminClusterReloadsEveryNode(t *testing.T) {
	n := operateCluster(t)
	const policy = "[[TopicPolicy]]\nName = 'p'\nTopic = 'open'\nClientID = '*'\nActionList = 'Publish,Subscribe'"
	rig.WriteFile(t, n[0].Config, policy)
	rig.WriteFile(t, n[1].Config, policy)
	rig.WriteFile(t, n[2].Config, "mistake = 1")
	n[0].expect("POST /api/v1/reload", http.StatusBadRequest, api.BadValue, "done only on the nodes n0, n1", "node n2:", "mistake")
	for _, want := range []string{"node n2: its policies", "node n2: the last reload was refused"} {
		if got := n[1].warnings(); !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
	rig.WriteFile(t, n[2].Config, policy)
	n[0].change("POST /api/v1/reload", "reloaded on the nodes n0, n1, n2", "node n2: these are the first policies")
	var warnings string
	rig.Eventually(t, "the new cluster's replicas to catch up", func() bool {
		warnings = n[1].warnings()
		return !strings.Contains(warnings, "lack a replica")
	})
	n[1].expectText("warnings", warnings, "")
	n[2].expectText("SUBACK", n[2].Raw("c").TrySubscribe(packets.Properties{}, 0, "open", "closed"), "[0 135]")
	n[1].expect("DELETE /ima/v1/configuration/TopicPolicy/p", http.StatusBadRequest, api.NotAllowed, "file")

	for _, o := range n {
		rig.WriteFile(t, o.Config, "")
	}
	n[1].expect("POST /api/v1/reload", http.StatusBadRequest, api.NotAllowed)
	n[1].change("POST /api/v1/reload?AllowEveryone=true", "n0, n1, n2")
}

func TestAdminClusterNamesTheNodeThatDoesNotAnswer(t *testing.T) {
	n := operateCluster(t)
	o := n[0]
	n[1].slowMember("near", "$share/g/t")
	n[2].Raw("far").Subscribe("own", 0)
	n[1].publish("t", "1", "2")
	group, own := o.pathOf("/g/t"), o.pathOf("own")

	n[2].Signal(syscall.SIGSTOP)
	defer n[2].Kill()
	page := o.list("")
	o.expectText("while frozen", []any{page.Total, page.Missing}, "[1 [n2]]")
	rig.Eventually(t, "n2 to be down", func() bool { return o.survey().Nodes[2].Status == api.Down })
	for _, path := range []string{
		"/api/v1/figures", "/api/v1/clients", "/api/v1/cluster", group, group + "/messages",
		"/ima/v1/monitor/Subscription", "/ima/v1/monitor/MQTTClient", "/ima/v1/monitor/Cluster",
	} {
		var gaps api.Gaps
		o.get(path, &gaps)
		o.expectText(path, gaps.Missing, "[n2]")
	}
	for _, request := range []string{"GET " + own, "DELETE " + own, "DELETE " + group + "/messages", "DELETE /api/v1/connection?ClientID=far", "POST /api/v1/reload"} {
		o.expect(request, http.StatusServiceUnavailable, api.Unavailable, "n2")
	}
	o.expectText("backlog", o.detail("/g/t").Backlog, "2")
	o.rota("cluster status", 1, "n2 down", "incomplete: no answer from n2")
	o.rota("clients", 1, "near", "incomplete: no answer from n2")
	o.rota("clients show far", 1, "incomplete")
	o.rota("status", 1, "node n2: it is down")
	o.rota("clients disconnect near", 0, "disconnected", "Warning: no answer from the node n2")

	n[1].Kill()
	o.WaitMetric(0, "rota_cluster_lease")
	o.expectText("lease", o.survey().Nodes[0].Report.Lease, "false")
}
