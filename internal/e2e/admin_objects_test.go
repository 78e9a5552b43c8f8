package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	postObjects  = "POST /ima/v1/configuration "
	deleteObject = "DELETE /ima/v1/configuration/"

	openTopicsFile = "[[TopicPolicy]]\nName = 'open'\nClientID = '*'\nTopic = '*'\nActionList = 'Publish,Subscribe'\n"
	openGroupsFile = "[[SubscriptionPolicy]]\nName = 'groups'\nClientID = '*'\nSubscription = '*'\nActionList = 'Receive,Control'\n"
	workersFile    = "[[AdminSubscription]]\nName = '/workers/jobs/#'\n"
)

func topicPolicyJSON(topic string) string {
	return fmt.Sprintf(`{"ClientID": "*", "Topic": %q, "ActionList": "Publish,Subscribe"}`, topic)
}

// expectObjects wants "name:source" for each object, in the reply's order.
func (o operator) expectObjects(want string) {
	o.t.Helper()
	var reply json.RawMessage
	o.get("/ima/v1/configuration", &reply)
	var got []string
	for _, match := range regexp.MustCompile(`"([^"]*)":\{"Source":"(\w+)"`).FindAllStringSubmatch(string(reply), -1) {
		got = append(got, match[1]+":"+match[2])
	}
	if strings.Join(got, " ") != want {
		o.t.Fatalf("got the objects %q, want %q", got, want)
	}
}

func (o operator) mayPublish(topic string) bool {
	o.t.Helper()
	c := o.Raw("trial")
	defer c.Drop()
	return c.Offer(rig.Message(topic, 1, "trial")) < 0x80
}

func TestAdminPoliciesTakeEffectAndSurvive(t *testing.T) {
	o := operate(t, "")
	o.change(postObjects+`{"TopicPolicy": {"z": `+topicPolicyJSON("z")+`, "a": `+topicPolicyJSON("a")+`}}`, "only what a policy grants")
	o.change(postObjects + `{"TopicPolicy": {"m": ` + topicPolicyJSON("m") + `, "z": {"Topic": "y", "MaxMessages": 5, "Description": "d"}}}`)
	o.change(postObjects + "\ufeff" + `{"TopicPolicy": {"z": {"Description": null}}}`)
	o.change(deleteObject + "TopicPolicy/a")
	for range 2 {
		o.expectObjects("z:api m:api")
		for topic, want := range map[string]bool{"y": true, "m": true, "z": false, "a": false} {
			if o.mayPublish(topic) != want {
				t.Errorf("publishing to %s: want %v", topic, want)
			}
		}
		o.crash()
	}
	var one json.RawMessage
	o.get("/ima/v1/configuration/TopicPolicy/z", &one)
	const want = `{"Version":"v1","TopicPolicy":{"z":{"Source":"api","ActionList":"Publish,Subscribe","ClientID":"*","MaxMessages":5,"Topic":"y"}}}`
	if string(one) != want {
		t.Errorf("got %s", one)
	}
	o.change(postObjects + want)
	o.get("/ima/v1/configuration/SubscriptionPolicy", &one)
	o.expect("GET /ima/v1/configuration/TopicPolicy/a", 404, "CWLNA0113")
	o.expect("GET /ima/v1/configuration/Endpoint", 400, "CWLNA0137", "TopicPolicy")
	o.expect(deleteObject+"TopicPolicy/a", 404, "CWLNA0113")
}

func TestAdminEveryFieldComesBackAfterARestart(t *testing.T) {
	o := operate(t, "")
	const options = `"Source": "api", "Description": "<d>", "MaxMessages": 5, "MaxMessagesBehavior": "DiscardOldMessages",
		"rota_dispatch": "by-key", "rota_expiry": "unlimited", "rota_max_deliveries": 3`
	const criteria = `"ClientID": "c*", "UserID": "u", "GroupID": "g", "CommonNames": "n", "ClientAddress": "127.0.0.1", "Protocol": "MQTT,JMS"`
	const objects = `{"Version": "v1",
		"TopicPolicy": {"t": {` + options + `, ` + criteria + `, "ActionList": "Publish", "Topic": "a/${UserID}", "MaxMessageTimeToLive": "60"}},
		"SubscriptionPolicy": {"s": {` + criteria + `, "Source": "api", "ActionList": "Control", "Subscription": "*", "DefaultSelectionRule": "a = 1"}},
		"AdminSubscription": {}, "DurableNamespaceAdminSub": {},
		"NonpersistentAdminSub": {"n": {"Source": "api", "TopicFilter": "a/#", "TopicPolicy": "t", "MaxQualityOfService": 0, "AddRetainedMsgs": false}},
		"NamedDurableAdminSub": {"/n/a": {` + options + `, "rota_selector": "b = 2", "SubscriptionPolicy": "s", "Exclusive": true, "QualityOfServiceFilter": "QoS>0"}}}`
	o.change(postObjects + objects)
	o.crash()
	var got, want map[string]any
	amqpMust(t, json.Unmarshal([]byte(objects), &want))
	if o.get("/ima/v1/configuration", &got); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	o.expectNames("", "/n/a n")
}

func TestAdminLastPolicyNeedsConsent(t *testing.T) {
	o := operate(t, "")
	o.change(postObjects + `{"TopicPolicy": {"p": ` + topicPolicyJSON("a") + `}}`)
	o.expect(deleteObject+"TopicPolicy/p", 400, "CWLNA0372", "AllowEveryone=true")
	if o.mayPublish("b") {
		t.Error("the refused deletion opened the broker")
	}
	o.change(deleteObject+"TopicPolicy/p?AllowEveryone=true", "every client may")
	o.WaitLog("WARN", "every client may")
	if !o.mayPublish("b") {
		t.Error("the broker is still closed")
	}
}

func TestAdminBadObjectsChangeNothing(t *testing.T) {
	o := operate(t, openTopicsFile+workersFile)
	o.park("c", "t")
	good := `{"TopicPolicy": {"good": ` + topicPolicyJSON("a") + `}, `
	for _, c := range []struct {
		body string
		code api.Code
		part string
	}{
		{good + `"SubscriptionPolicy": {"s": {"ClientID": "*", "ActionList": "Receive"}}}`, "CWLNA0134", "Subscription"},
		{good + `"AdminSubscription": {"/n/t": {"MaxMesages": 1}}}`, "CWLNA0111", "MaxMessages"},
		{good + `"AdminSubscription": {"/n/t": {"MaxQualityOfService": 3}}}`, "CWLNA0112", "MaxQualityOfService"},
		{good + `"AdminSubscription": {"/n/t": {"SubscriptionPolicy": "none"}}}`, "CWLNA0112", "none"},
		{good + `"AdminSubscription": {"/workers/jobs/#": {"MaxMessages": 1}}}`, "CWLNA0372", "file"},
		{good + `"AdminSubscription": {"/n/t": null}}`, "CWLNA6001", "/n/t"},
		{good + `"DurableNamespaceAdminSub": {"..": {"TopicFilter": "t"}}}`, "CWLNA0112", "URL"},
		{good + `"Endpoint": {"e": {}}}`, "CWLNA0111", "Endpoint"},
		{good + `"TopicPolicy": {}}`, "CWLNA6001", "twice"},
		{good, "CWLNA6001", "JSON"},
		{`{}`, "CWLNA0134", "no object"},
	} {
		o.expect(postObjects+c.body, 400, c.code, c.part)
	}
	o.expect(postObjects+good+strings.Repeat(" ", 1<<20)+`"Version": "v1"}`, 413, "CWLNA0287", "1 MiB")
	o.expect(deleteObject+"TopicPolicy/open?AllowEveryone=true", 400, "CWLNA0372", "file")
	o.expectObjects("open:file /workers/jobs/#:file")
	o.expectNames("", "/workers/jobs/# t")
}

func TestAdminSubscriptionsOfEachKindCollect(t *testing.T) {
	o := operate(t, openTopicsFile+openGroupsFile)
	o.change(postObjects + `{
		"AdminSubscription": {"/a/t/#": {"SubscriptionPolicy": "groups"}},
		"DurableNamespaceAdminSub": {"b": {"TopicFilter": "t/#", "SubscriptionPolicy": "groups"}},
		"NonpersistentAdminSub": {"c": {"TopicFilter": "t/#", "TopicPolicy": "open"}},
		"NamedDurableAdminSub": {"/d/t/#": {}}}`)
	o.publish("t/1", "before")
	o.crash()
	o.publish("t/1", "after")
	for _, c := range []struct {
		connect      rig.Connect
		filter, path string
		want         []string
	}{
		{rig.Connect{ID: "a"}, "$share/a/t/#", "__SharedM//a/t/%23", []string{"before", "after"}},
		{rig.Persistent(rig.V5, "b"), "$SharedSubscription/b/t/#", "__Shared/b", []string{"before", "after"}},
		{rig.Connect{ID: "c"}, "$SharedSubscription/c/t/#", "__SharedND/c", []string{"after"}},
		{rig.Connect{ID: "d"}, "$durable/d/t/#", "__Named//d/t/%23", []string{"before", "after"}},
	} {
		o.expect(amlenDelete+c.path, 400, "CWLNA0227", "/ima/v1/configuration/")
		member := o.Connect(c.connect)
		member.Subscribe(c.filter, 1)
		takeInOrder(member, c.want...)
		member.Unsubscribe(c.filter)
	}
	o.expectNames("Only=administrative", "/a/t/# /d/t/# b c")
	o.expect("PATCH "+o.pathOf("b")+` {"MaxMessages": 1}`, 400, "CWLNA0227", "DurableNamespaceAdminSub")
	for _, path := range []string{"AdminSubscription//a/t/%23", "DurableNamespaceAdminSub/b", "NonpersistentAdminSub/c", "NamedDurableAdminSub//d/t/%23"} {
		o.change(deleteObject + path)
	}
	o.crash()
	o.expectNames("", "")
}

func TestAdminSubscriptionChangesKeepTheBacklog(t *testing.T) {
	o := operate(t, openTopicsFile)
	o.change(postObjects + `{"DurableNamespaceAdminSub": {"n": {"TopicFilter": "t", "SubscriptionPolicy": "s"}},
		"SubscriptionPolicy": {"s": {"ClientID": "*", "Subscription": "*", "ActionList": "Receive"}}}`)
	o.publish("t", "kept")
	o.change(postObjects + `{"DurableNamespaceAdminSub": {"n": {"rota_dispatch": "by-key"}}}`)
	o.change(postObjects + `{"SubscriptionPolicy": {"s": {"MaxMessages": 7}}}`)
	o.expect(postObjects+`{"DurableNamespaceAdminSub": {"other": {"TopicFilter": "t"}, "n": {"TopicFilter": "u"}}}`, 400, "CWLNA0112", `"n"`, "filter")
	o.expect(postObjects+`{"DurableNamespaceAdminSub": {"n": {"rota_selector": "a = 1"}}}`, 400, "CWLNA0112", "selector")
	o.expect(deleteObject+"SubscriptionPolicy/s", 400, "CWLNA0376", `"n"`)
	o.expectNames("", "n")
	if s := o.detail("n"); s.Backlog != 1 || s.Filter != "t" || s.Policy != "s" || s.Options.Dispatch != "by-key" || s.Options.MaxMessages != 7 {
		t.Errorf("got %+v", s)
	}
}

func TestAdminSubscriptionStaysForItsSharers(t *testing.T) {
	o := operate(t, "")
	const declare, path = postObjects + `{"AdminSubscription": {"/g/t": {}}}`, deleteObject + "AdminSubscription//g/t"
	o.park("sharer", "$share/g/t")
	o.publish("t", "kept")
	o.change(declare)
	o.change(path, "stays")
	if s := o.detail("/g/t"); s.Administrative || s.Backlog != 1 {
		t.Errorf("got %+v", s)
	}
	o.change(declare)
	sharer := o.Connect(rig.Persistent(rig.V5, "sharer"))
	sharer.Expect(packets.PUBLISH)
	o.expect(path+"?DiscardSharers=true", 400, "CWLNA0018")
	o.expectObjects("/g/t:api")
	sharer.Disconnect()
	rig.Eventually(t, "the sharer to go", func() bool { s := o.detail("/g/t"); return s.Consumers+s.InFlight == 0 })
	o.change(path + "?DiscardSharers=true")
	o.expectNames("", "")
}
