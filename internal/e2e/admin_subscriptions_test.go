package e2e

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

const amlenDelete = "DELETE /ima/v1/service/Subscription/"

func TestAdminDeletesEachKindOnlyWhenIdle(t *testing.T) {
	o := operate(t, "")
	for _, c := range []struct{ filter, topic, path string }{
		{"a//+/100%/#", "a//x/100%", "c%2F1/a//+/100%25/%23"},
		{"$share/g/b//../#", "b//../x", "__SharedM//g/b//../%23"},
		{"$SharedSubscription/why?/c", "c", "__Shared/why%3F"},
		{"$durable/n/d/+", "d/x", "__Named//n/d/+"},
	} {
		member := o.Connect(rig.Persistent(rig.V5, "c/1"))
		member.Subscribe(c.filter, 1)
		o.expect(amlenDelete+c.path, 400, "CWLNA0018")
		member.Disconnect()
		o.awaitClients(0)
		o.publish(c.topic, "lost with it")
		o.change(amlenDelete + c.path)
		o.expect(amlenDelete+c.path, 404, "CWLNA0113")
	}
	o.WaitMetric(4, "rota_messages_dropped_total", `reason="deleted"`)
	o.crash()
	o.expectNames("", "")
	member := connectPresent(t, o.Broker, rig.Persistent(rig.V5, "c/1"), true)
	o.publish("c", "unheard")
	member.Quiet()
	o.expectNames("", "")
}

func TestAdminDeletedSubscriptionCanBeMadeAgain(t *testing.T) {
	o := operate(t, "")
	o.park("c", "own", "$share/g/shared")
	o.awaitClients(0)
	o.change(amlenDelete + "c/own")
	o.change(amlenDelete + "__SharedM//g/shared")
	c := connectPresent(t, o.Broker, rig.Persistent(rig.V5, "c"), true)
	for topic, filter := range map[string]string{"own": "own", "shared": "$share/g/shared"} {
		c.Subscribe(filter, 1)
		o.publish(topic, "again")
		takeInOrder(c, "again")
	}
}

func TestAdminDeletesAJMSDurable(t *testing.T) {
	o := operate(t, "")
	c := dialAMQP(t, o.Broker, "app")
	c.receiver("news", amqpDurable("feed"))
	o.expect(amlenDelete+"app/feed", 400, "CWLNA0018")
	o.change("DELETE /api/v1/connection?ClientID=app")
	o.awaitClients(0)
	o.change(amlenDelete + "app/feed")
	o.expectNames("", "")
}

func TestAdminPurgesAQueueButCannotDeleteIt(t *testing.T) {
	o := operate(t, "")
	c := dialAMQP(t, o.Broker, "app")
	c.send(c.sender("orders", "queue"), "1", "2")
	o.expect(amlenDelete+"__Queue/orders", 400, "CWLNA0372", "purged")
	o.change("DELETE "+o.pathOf("orders")+"/messages", "purged: 2")
}

func TestAdminDeleteNeverHitsAShorterName(t *testing.T) {
	o := operate(t, "")
	o.park("c", "a", "a?", "a?b")
	o.awaitClients(0)
	o.expect(amlenDelete+"c/a?b", 400, "CWLNA0111", "%3F")
	o.expect(amlenDelete+"c/a?", 400, "CWLNA0137", "%3F")
	o.expect(amlenDelete+"c/a/", 404, "CWLNA0113")
	o.expectNames("", "a a? a?b")
}

func TestAdminListsSubscriptions(t *testing.T) {
	o := operate(t, "")
	o.park("Ann", "x/1", "x/2", "$share/g/x/#")
	o.Raw("bob").Subscribe("y", 1)
	o.publish("x/2", "one", "two")
	o.publish("x/3", "three")
	for query, want := range map[string]string{
		"":                             "/g/x/# x/1 x/2 y",
		"Order=desc&Offset=1&Limit=2":  "x/2 x/1",
		"Offset=9":                     "",
		"Sort=backlog&Order=desc":      "/g/x/# x/2 x/1 y",
		"Sort=Consumers&Order=desc":    "y /g/x/# x/1 x/2",
		"Search=aNN":                   "x/1 x/2",
		"Search=%23":                   "/g/x/#",
		"Owner=Ann&Only=backlogged":    "x/2",
		"Only=non-durable":             "y",
		"Only=shared&Sort=Published":   "/g/x/#",
		"Only=durable&Sort=Owner":      "x/1 x/2 /g/x/#",
		"Only=administrative&Limit=10": "",
	} {
		o.expectNames(query, want)
	}
	if page := o.list("Limit=1"); page.Total != 4 {
		t.Errorf("Total is %d", page.Total)
	}
	for _, query := range []string{"Limit=0", "Limit=10001", "Offset=-1", "Offset=x", "Sort=Size", "Order=up", "Only=mine"} {
		name, _, _ := strings.Cut(query, "=")
		o.expect("GET /api/v1/subscriptions?"+query, 400, "CWLNA0112", name, "want")
	}
	o.expect("GET /api/v1/subscriptions?search=a", 400, "CWLNA0111", "Search")
}

func TestAdminListsManySubscriptionsOnceEach(t *testing.T) {
	o := operate(t, "")
	const clients, each = 6, 1000
	for i := range clients {
		filters := make([]string, each)
		for j := range filters {
			filters[j] = fmt.Sprintf("%04d/%d", j, i)
		}
		o.Raw(fmt.Sprint("c", i)).TrySubscribe(packets.Properties{}, 0, filters...)
	}
	o.expectNames("Offset=5998", "0999/4 0999/5")
	if page := o.list("Limit=1"); page.Total != clients*each {
		t.Errorf("Total is %d", page.Total)
	}
}

func TestAdminMonitorsSubscriptionsAsAmlenDoes(t *testing.T) {
	o := operate(t, "[[AdminSubscription]]\nName = '/g/x/#'\nMaxMessages = 8")
	o.park("ann", "x/1", "x/2")
	o.Raw("bob").Subscribe("y", 1)
	o.publish("x/2", "one", "two")
	o.publish("x/3", "three")
	monitor := func(query string) []map[string]any {
		var reply struct{ Subscription []map[string]any }
		o.get("/ima/v1/monitor/Subscription?"+query, &reply)
		return reply.Subscription
	}
	want := map[string]any{
		"SubName": "/g/x/#", "TopicString": "x/#", "ClientID": "__SharedM", "IsDurable": "True", "IsShared": "True",
		"BufferedMsgs": 3.0, "BufferedMsgsHWM": 3.0, "BufferedPercent": 37.5, "BufferedHWMPercent": 37.5, "MaxMessages": 8.0,
		"PublishedMsgs": 3.0, "RejectedMsgs": 0.0, "DiscardedMsgs": 0.0, "ExpiredMsgs": 0.0,
		"Consumers": 0.0, "MessagingPolicy": "", "ConfigType": "AdminSubscription",
	}
	if got := monitor("")[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	for query, want := range map[string]string{
		"ResultCount=2":                          "[/g/x/# x/2]",
		"StatType=BufferedMsgsLowest&ClientID=*": "[x/1 y x/2 /g/x/#]",
		"SubType=Nondurable":                     "[y]",
		"SubType=Admin":                          "[/g/x/#]",
		"ClientID=a*&TopicString=*1":             "[x/1]",
		"SubName=x":                              "[]",
	} {
		var names []any
		for _, s := range monitor(query) {
			names = append(names, s["SubName"])
		}
		if fmt.Sprint(names) != want {
			t.Errorf("%s: got %v, want %s", query, names, want)
		}
	}
	o.expect("GET /ima/v1/monitor/Subscription?ResultCount=101", 400, "CWLNA0112", "ResultCount")
}

func TestAdminShowsMembersAndWhatIsInFlight(t *testing.T) {
	o := operate(t, "")
	for _, id := range []string{"w1", "w2"} {
		connect := rig.Persistent(rig.V5, id)
		connect.Props.ReceiveMaximum = new(uint16(1))
		o.Connect(connect).Subscribe("$share/g/jobs", 1)
	}
	began := time.Now()
	o.publish("jobs", "1", "2", "3")
	rig.Eventually(t, "two in flight", func() bool { return o.detail("/g/jobs").InFlight == 2 })
	s := o.detail("/g/jobs")
	if !slices.Equal(s.Members, []string{"w1", "w2"}) || s.Consumers != 2 || s.Backlog != 3 || s.Published != 3 || s.Options.Dispatch != "round-robin" ||
		s.OldestSeconds <= 0 || s.OldestSeconds > time.Since(began).Seconds()+2 {
		t.Errorf("got %+v", s)
	}
}

func TestAdminPeeksAndPurges(t *testing.T) {
	o := operate(t, "")
	o.park("c", "t")
	first := rig.Message("t", 1, "<b>é</b>")
	first.Props = packets.Properties{ContentType: "text/html", User: []packets.User{{Key: "k", Value: "v"}}}
	o.Raw("p").Publish(first, rig.Message("t", 1, "\xff\x00"), rig.Message("t", 1, "x"+strings.Repeat("é", 3000)))
	jms := dialAMQP(t, o.Broker, "jms")
	amqpMust(t, jms.sender("t", "topic").Send(jms.ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Value: "from JMS"}, nil))

	none := []api.Property{}
	want := []api.Message{
		{Topic: "t", QoS: 1, Size: 9, Payload: "<b>é</b>", Encoding: "text", ContentType: "text/html", Properties: []api.Property{{Name: "k", Value: "v"}}},
		{Topic: "t", QoS: 1, Size: 2, Payload: "/wA=", Encoding: "base64", Properties: none},
		{Topic: "t", QoS: 1, Size: 6001, Payload: "x" + strings.Repeat("é", 2047), Encoding: "text", Truncated: true, Properties: none},
	}
	path := o.pathOf("t") + "/messages"
	var got api.Messages
	if o.get(path+"?Limit=3", &got); !reflect.DeepEqual(got.Messages, want) {
		t.Errorf("got %.300v", fmt.Sprint(got))
	}
	if o.get(path, &got); len(got.Messages) != 4 || got.Messages[3].Payload != "from JMS" {
		t.Errorf("the second peek got %.300v", fmt.Sprint(got))
	}
	o.expect("GET "+path+"?Limit=101", 400, "CWLNA0112")

	if purged := *o.change("DELETE " + path).Purged; purged != 4 {
		t.Errorf("purged %d", purged)
	}
	if s := o.detail("t"); s.Backlog != 0 || s.Dropped != 4 || len(s.Drops) != 1 {
		t.Errorf("after the purge: %+v", s)
	}
	o.crash()
	o.publish("t", "later")
	takeInOrder(o.Connect(rig.Persistent(rig.V5, "c")), "later")
}

func TestAdminStaleIDMatchesNothing(t *testing.T) {
	o := operate(t, "", "--loops", "1")
	o.park("c", "t")
	path := o.pathOf("t")
	o.Restart()
	for _, path := range []string{path, "/api/v1/subscriptions/junk", o.pathOf("t") + "ffff"} {
		for _, request := range []string{"GET %s", "DELETE %s", "PATCH %s {}", "GET %s/messages", "DELETE %s/messages"} {
			o.expect(fmt.Sprintf(request, path), 404, "CWLNA0113")
		}
	}
}

func TestAdminChangesOptionsAndKeepsTheBacklog(t *testing.T) {
	o := operate(t, "")
	o.park("c", "$share/g/t")
	o.publish("t", "1", "2")
	patch := "PATCH " + o.pathOf("/g/t") + " "
	o.change(patch + `{"Dispatch": "by-topic", "MaxDeliveries": 3, "IdleExpiry": 3600}`)
	o.change(patch + `{"MaxMessages": 2, "MaxDeliveries": null}`)
	for body, code := range map[string]api.Code{
		`{"Dispatch": "random"}`: "CWLNA0112", `{"MaxMessages": 0}`: "CWLNA0112", `{"MaxMessages": 1.5}`: "CWLNA0112", `{"IdleExpiry": -2}`: "CWLNA0112",
		`{"MaxMessagesBehavior": "Drop"}`: "CWLNA0112", `{"MaxMessages": 9, "Selector": "a=1"}`: "CWLNA0111", `[]`: "CWLNA6001", `{`: "CWLNA6001",
	} {
		o.expect(patch+body, 400, code)
	}
	o.crash()
	want := api.Options{Dispatch: "by-topic", IdleExpiry: 3600, MaxDeliveries: -1, MaxMessages: 2, MaxMessagesBehavior: "RejectNewMessages"}
	if s := o.detail("/g/t"); s.Options != want || s.Backlog != 2 {
		t.Errorf("got %+v", s)
	}
	if reason := o.Raw("p").Offer(rig.Message("t", 1, "3")); reason != 0x97 || o.detail("/g/t").Rejected != 1 {
		t.Errorf("a message past the limit got %#x", reason)
	}
}

func TestAdminRepliesWaitForTheDisk(t *testing.T) {
	o := operate(t, "[[AdminSubscription]]\nName = '/file/t'")
	o.park("c", "deleted", "purged", "changed")
	o.park("gone", "t")
	o.publish("purged", "x")
	o.change(`POST /ima/v1/configuration {"AdminSubscription": {"/old/t": {}}}`)
	o.awaitClients(0)
	for _, request := range []string{
		amlenDelete + "c/deleted",
		"DELETE " + o.pathOf("purged") + "/messages",
		"PATCH " + o.pathOf("changed") + ` {"MaxMessages": 5}`,
		"DELETE /ima/v1/service/MQTTClient/gone",
		`POST /ima/v1/configuration {"TopicPolicy": {"p": {"ClientID": "*", "Topic": "*", "ActionList": "Publish"}}}`,
		"DELETE /ima/v1/configuration/AdminSubscription//old/t",
	} {
		parts := append(strings.SplitN(request, " ", 3), "")
		sent, err := http.NewRequestWithContext(t.Context(), parts[0], "http://"+o.Admin+parts[1], strings.NewReader(parts[2]))
		amqpMust(t, err)
		held, answered := holdSyncs(t, o.Broker), make(chan string, 1)
		go func() {
			response, err := http.DefaultClient.Do(sent)
			if err != nil {
				answered <- err.Error()
				return
			}
			response.Body.Close()
			answered <- response.Status
		}()
		held.awaitSync(t)
		select {
		case status := <-answered:
			t.Fatalf("%s was answered before the sync: %s", request, status)
		case <-time.After(150 * time.Millisecond):
		}
		held.detach()
		if status := rig.Receive(t, "the reply", answered); status != "200 OK" {
			t.Errorf("%s: %s", request, status)
		}
	}
}
