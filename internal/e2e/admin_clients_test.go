package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAdminListsClients(t *testing.T) {
	o := operate(t, "")
	began := time.Now().Add(-time.Second)
	o.park("away", "a", "b")
	here := o.Raw("here")
	dialAMQP(t, o.Broker, "jms")
	o.awaitClients(2)
	var page api.ClientPage
	for query, want := range map[string]string{
		"": "away here jms", "Only=offline": "away", "Only=connected&Order=desc": "jms here", "Search=ER": "here",
		"ClientID=her": "", "Sort=Subscriptions&Offset=2": "away",
	} {
		o.get("/api/v1/clients?"+query, &page)
		var ids []string
		for _, c := range page.Clients {
			ids = append(ids, c.ClientID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	o.get("/api/v1/clients?ClientID=here", &page)
	if c := page.Clients[0]; c.Address != here.Conn.LocalAddr().String() || c.Persistent || c.Since.Before(began) {
		t.Errorf("got %+v", c)
	}

	for query, want := range map[string]string{"": "[{away false}]", "ConnectionState=All&ClientID=*e*": "[{here true}]", "ClientID=x": "[]"} {
		var reply struct {
			MQTTClient []struct {
				ClientID    string
				IsConnected bool
			}
		}
		if o.get("/ima/v1/monitor/MQTTClient?"+query, &reply); fmt.Sprint(reply.MQTTClient) != want {
			t.Errorf("%s: got %v, want %s", query, reply.MQTTClient, want)
		}
	}
}

func TestAdminListsManyClientsOnceEachWhileOthersComeAndGo(t *testing.T) {
	o := operate(t, "", "--loops", "1", "--sync", "1s")
	const offline = 1100
	for i := range offline {
		o.park(fmt.Sprint("offline-", i))
	}
	o.Restart()
	for range 5 {
		for i := range 40 {
			o.Dial(rig.V5).SendBytes(append(rig.Connect{ID: fmt.Sprint("passing-", i)}.Encode(), 0xe0, 0))
		}
		var page api.ClientPage
		o.get("/api/v1/clients?Search=offline&Limit=1", &page)
		if since := page.Clients[0].Since; page.Total != offline || time.Since(since) > time.Hour {
			t.Fatalf("got %+v", page)
		}
	}
}

func TestAdminWorksWithoutAnMQTTPort(t *testing.T) {
	o := operate(t, "", "--mqtt", "")
	dialAMQP(t, o.Broker, "jms")
	o.awaitClients(1)
}

func TestAdminDisconnectsAndDeletesSessions(t *testing.T) {
	o := operate(t, "")
	o.park("..", "t")
	c := o.Connect(rig.Persistent(rig.V5, "a/b"))
	c.Subscribe("t", 1)
	const session = "DELETE /ima/v1/service/MQTTClient/a/b"
	o.expect(session, 400, "CWLNA0213")
	o.change("DELETE /api/v1/connection?ClientID=a%2Fb")
	c.ExpectClose(0x98)
	o.awaitClients(0)
	o.expect("DELETE /api/v1/connection?ClientID=a%2Fb", 404, "CWLNA0113")
	o.expect("DELETE /api/v1/connection", 400, "CWLNA0134")
	o.expectNames("", "t t")

	o.change(session)
	o.change("DELETE /api/v1/session?ClientID=..")
	o.expect(session, 404, "CWLNA0113")
	o.crash()
	o.expectNames("", "")
	connectPresent(t, o.Broker, rig.Persistent(rig.V5, "a/b"), false)
}

func TestAdminStatusAndFigures(t *testing.T) {
	o := operate(t, "[[NonpersistentAdminSub]]\nName = 'n'\nTopicFilter = 't'", "--memory", "64MiB")
	o.park("away", "t")
	worker := o.Connect(rig.Persistent(rig.V5, "worker"))
	worker.Subscribe("t", 1)
	o.publish("t", "1", "2")
	worker.ExpectMessage("1")
	worker.ExpectMessage("2")
	o.awaitClients(1)
	o.awaitBacklog("n", 2)
	awaitDisk(worker) // what a persistent session was sent leaves its subscription
	var f api.Figures
	o.get("/api/v1/figures", &f)
	if f.Published != 3 || f.Delivered != 2 || f.Backlog != 4 || f.Clients != 1 || f.Sessions != 2 || f.Subscriptions != 3 ||
		f.MemoryLimit != 64<<20 || f.MemoryBytes < 1<<20 || f.StoreBytes == 0 || !f.Time.After(f.Started) {
		t.Errorf("got %+v", f)
	}

	for path, components := range map[string]int{"": 6, "/Server": 1, "/Cluster": 1} {
		var status map[string]any
		if o.get("/ima/v1/service/status"+path, &status); len(status) != components+1 {
			t.Errorf("status%s: %v", path, status)
		}
	}
	o.expect("GET /ima/v1/service/status/Other", 400, "CWLNA0137")
	for _, request := range [][2]string{{"GET", "/ima/v1/other"}, {"PUT", "/ima/v1/configuration"}, {"DELETE", "/ima/v1/service/Subscription/c"}} {
		if status, reply := o.API(request[0], request[1], ""); status != http.StatusBadRequest || !strings.Contains(reply, "CWLNA0137") {
			t.Errorf("%s: %d %s", request, status, reply)
		}
	}
}
