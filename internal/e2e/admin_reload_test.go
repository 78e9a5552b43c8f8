package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func (o operator) reload(file string, warnings ...string) api.Outcome {
	o.t.Helper()
	rig.WriteFile(o.t, o.Config, file)
	return o.change("POST /api/v1/reload", warnings...)
}

func (o operator) refuseReload(file string, parts ...string) {
	o.t.Helper()
	rig.WriteFile(o.t, o.Config, file)
	o.expect("POST /api/v1/reload", 400, "CWLNA0112", parts...)
}

func onlyTopicFile(topic string) string {
	return strings.Replace(openTopicsFile, "Topic = '*'", "Topic = '"+topic+"'", 1)
}

func TestAdminReloadsOnSIGHUP(t *testing.T) {
	o := operate(t, onlyTopicFile("old"))
	rig.WriteFile(t, o.Config, onlyTopicFile("new")+"Colour = 1\n")
	o.Signal(syscall.SIGHUP)
	o.WaitLog("ERROR", "reload", "rota.toml:6", "Colour")
	if !o.mayPublish("old") || o.mayPublish("new") || !strings.Contains(o.warnings(), "Colour") || o.Metric("rota_reload_failed") != 1 {
		t.Errorf("after a bad file the warnings are %q", o.warnings())
	}
	rig.WriteFile(t, o.Config, "\ufeff"+strings.ReplaceAll(onlyTopicFile("new"), "\n", "\r\n"))
	o.Signal(syscall.SIGHUP)
	o.WaitLog("INFO", "reloaded")
	if o.mayPublish("old") || !o.mayPublish("new") || o.warnings() != "" || o.Metric("rota_reload_failed") != 0 {
		t.Errorf("after a good file the warnings are %q", o.warnings())
	}
}

func TestAdminReloadIsAllOrNothing(t *testing.T) {
	const subscription = "[[DurableNamespaceAdminSub]]\nName = 'n'\nTopicFilter = "
	o := operate(t, onlyTopicFile("old")+subscription+"'old'")
	o.publish("old", "kept")
	next := onlyTopicFile("new") + workersFile + "[[topic]]\nfilter = 'old'\ntime_to_live = '1h'\n"
	o.refuseReload(next+subscription+"'new'", `"n"`, "filter")
	o.refuseReload("password_file = 'absent'\n"+next, "absent")
	o.refuseReload(next+"[[", "rota.toml:11")
	o.expectObjects("open:file n:file")
	o.expectNames("", "n")
	o.publish("old", "kept too")
	var peeked api.Messages
	if o.get(o.pathOf("n")+"/messages", &peeked); len(peeked.Messages) != 2 || !peeked.Messages[1].Expires.IsZero() {
		t.Errorf("got %+v", peeked)
	}
}

func TestAdminReloadReachesWhatIsLive(t *testing.T) {
	o := operate(t, openTopicsFile)
	c := o.Raw("c")
	c.Subscribe("t", 1)
	o.reload(openTopicsFile + "MaxMessages = 9\n[[topic]]\nfilter = 't'\ntime_to_live = '1h'\n")
	o.publish("t", "x")
	if p := c.Expect(packets.PUBLISH); p.Props.MessageExpiry == nil || o.detail("t").Options.MaxMessages != 9 {
		t.Errorf("got %v and %+v", p, o.detail("t"))
	}
}

func TestAdminReloadKeepsTheLastPolicyUnlessToldOtherwise(t *testing.T) {
	o := operate(t, onlyTopicFile("open"))
	rig.WriteFile(t, o.Config, "")
	o.Signal(syscall.SIGHUP)
	o.WaitLog("ERROR", "reload", "no policy", "AllowEveryone")
	o.expect("POST /api/v1/reload", 400, "CWLNA0372", "no policy")
	if o.mayPublish("closed") {
		t.Error("an emptied file opened the broker")
	}
	if o.change("POST /api/v1/reload?AllowEveryone=true", "every client may"); !o.mayPublish("closed") {
		t.Error("the policy is still in force")
	}
}

func TestAdminLogsWhatIsUnwise(t *testing.T) {
	o := operate(t, grantTopic("ann", "first", "Publish"))
	o.WaitLog("WARN", "first", "grants nothing")
	o.reload(grantTopic("ann", "second", "Publish"))
	o.WaitLog("WARN", "second", "grants nothing")
}

func TestAdminSubscriptionThatIsNewAtAStartGetsItsWills(t *testing.T) {
	o := operate(t, "")
	o.Connect(rig.Connect{ID: "device", Will: new(rig.Message("jobs/gone", 1, "will"))})
	o.park("synced", "other")
	o.Kill()
	rig.WriteFile(t, o.Config, workersFile)
	o.Restart()
	o.awaitBacklog("/workers/jobs/#", 1)
}

func TestAdminReloadNamesWhatNeedsARestart(t *testing.T) {
	o := operate(t, "")
	o.reload("max_inflight = 7\n", "restart", "max_inflight")
	if !strings.Contains(o.warnings(), "max_inflight") {
		t.Errorf("the warnings are %q", o.warnings())
	}
	if outcome := o.reload(""); outcome.Warnings != nil {
		t.Errorf("got %+v", outcome)
	}
}

func TestAdminStartWithoutTheFileLosesNothing(t *testing.T) {
	o := operate(t, openTopicsFile+openGroupsFile+"MaxMessages = 100\n"+workersFile+"SubscriptionPolicy = 'groups'\n"+
		"[[NamedDurableAdminSub]]\nName = '/empty/late'\n")
	o.publish("jobs/1", "before")
	file := o.Config
	o.Config = ""
	o.Restart()
	o.WaitLog("WARN", "/workers/jobs/#", "no longer in the configuration file")
	o.change("POST /api/v1/reload")
	o.expectObjects("/workers/jobs/#:undeclared /empty/late:undeclared")
	o.publish("jobs/1", "during")
	o.publish("late", "late")
	if o.Metric("rota_undeclared_subscriptions") != 2 {
		t.Error("the metric misses some")
	}
	o.Config = file
	o.crash()
	o.expectObjects("open:file groups:file /workers/jobs/#:file /empty/late:file")
	c := o.Raw("worker")
	c.Subscribe("$share/workers/jobs/#", 1)
	takeInOrder(c, "before", "during")
	if o.detail("/empty/late").Backlog != 1 || o.warnings() != "" {
		t.Errorf("got %+v and the warnings %q", o.detail("/empty/late"), o.warnings())
	}
}

func TestAdminReloadEndsOnlyEmptySubscriptions(t *testing.T) {
	o := operate(t, workersFile+"[[AdminSubscription]]\nName = '/empty/none'\n[[NonpersistentAdminSub]]\nName = 'memory'\nTopicFilter = 'jobs/#'\n")
	o.publish("jobs/1", "kept")
	o.awaitBacklog("memory", 1)
	o.reload("", "/workers/jobs/#", "memory", "no longer in the configuration file")
	o.expectObjects("/workers/jobs/#:undeclared memory:undeclared")
	o.crash()
	o.expectNames("", "/workers/jobs/#")
	o.awaitBacklog("/workers/jobs/#", 1)
	o.change(deleteObject + "AdminSubscription//workers/jobs/%23")
	o.WaitLog("ended with a backlog")
	o.crash()
	o.expectObjects("")
	o.expectNames("", "")
}

func TestAdminFileTakesOverAnObjectOfTheAPI(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"reload", "restart"} {
		t.Run(how, func(t *testing.T) {
			o := operate(t, "")
			o.change(postObjects + `{"TopicPolicy": {"open": ` + topicPolicyJSON("*") + `, "other": ` + topicPolicyJSON("other") + `},
				"AdminSubscription": {"/workers/jobs/#": {}}}`)
			o.publish("jobs/1", "kept")
			if file := onlyTopicFile("file") + workersFile; how == "reload" {
				o.reload(file, `TopicPolicy "open"`, "replaces")
			} else {
				rig.WriteFile(t, o.Config, file)
				o.Restart()
			}
			o.WaitLog("WARN", "open", "replaces")
			o.expectObjects("open:file other:api /workers/jobs/#:file")
			o.awaitBacklog("/workers/jobs/#", 1)

			// The wider policy of the API must not come back.
			rig.WriteFile(t, o.Config, workersFile)
			o.crash()
			o.expectObjects("other:api /workers/jobs/#:file")
		})
	}
}

func TestAdminSubscriptionOutlivesItsPolicy(t *testing.T) {
	const policy = openGroupsFile + "rota_selector = \"kind = 'a'\"\n"
	o := operate(t, openTopicsFile+policy)
	o.change(postObjects + `{"AdminSubscription": {"/g/t": {"SubscriptionPolicy": "groups"}}}`)
	wanted := rig.Message("t", 1, "a")
	wanted.Props.User = []packets.User{{Key: "kind", Value: "a"}}
	o.reload(openTopicsFile, `"/g/t"`, `"groups"`, "does not exist")
	o.Raw("p").Publish(wanted)
	o.crash()
	o.Raw("p").Publish(wanted, rig.Message("t", 1, "not selected"))
	o.change(postObjects + `{"AdminSubscription": {"/unrelated/u": {}}}`)
	if o.detail("/g/t").Backlog != 2 || !strings.Contains(o.warnings(), "does not exist") {
		t.Errorf("got %+v and the warnings %q", o.detail("/g/t"), o.warnings())
	}
	if o.reload(openTopicsFile + policy); o.warnings() != "" {
		t.Errorf("the warnings are %q", o.warnings())
	}
}

func TestAdminStartRefusesToReplaceABacklog(t *testing.T) {
	const subscription = "[[DurableNamespaceAdminSub]]\nName = 'n'\nTopicFilter = "
	o := operate(t, subscription+"'old'")
	o.publish("old", "kept")
	o.Stop()
	rig.WriteFile(t, o.Config, subscription+"'new'")
	expectRota(t, append(serveArgsFor(o.Dir), "--config", o.Config), 1, `"n"`, "filter", `"old"`)
	rig.WriteFile(t, o.Config, subscription+"'old'")
	o.Restart()
	o.awaitBacklog("n", 1)
}

func TestAdminFreesAFullStore(t *testing.T) {
	o := operate(t, workersFile, "--store-limit", "16MiB")
	publisher, large := o.Raw("p"), seriesOn("jobs/large", 256<<10)
	for stored := 0; publisher.Offer(large.message(0)) == 0; stored += large.size {
		if stored > 16<<20 {
			t.Fatal("the store never filled")
		}
	}
	o.Flags = append(o.Flags, "--store-limit", "8MiB")

	// A start must not fail for want of the room that only a running broker can make.
	rig.WriteFile(t, o.Config, workersFile+"[[AdminSubscription]]\nName = '/file/t'")
	o.Restart()
	if !strings.Contains(o.warnings(), `"/file/t" is not in force`) {
		t.Fatalf("the warnings are %q", o.warnings())
	}
	o.expect(postObjects+`{"AdminSubscription": {"/api/t": {}}}`, 503, "CWLNA0167", "store is full")
	o.change("DELETE " + o.pathOf("/workers/jobs/#") + "/messages")
	o.WaitMetric(0, "rota_store_full")
	o.change("POST /api/v1/reload")
	if o.expectNames("", "/file/t /workers/jobs/#"); o.warnings() != "" {
		t.Errorf("the warnings are %q", o.warnings())
	}
}

func TestSubscriptionFollowsARenamedPolicy(t *testing.T) {
	policy := func(name string, limit int) string {
		return fmt.Sprintf("[[TopicPolicy]]\nName = %q\nClientID = \"*\"\nTopic = \"*\"\nActionList = \"Publish,Subscribe\"\nMaxMessages = %d\n", name, limit)
	}
	b := rig.StartConfig(t, policy("old", 2))
	b.Raw("worker").Subscribe("t", 1)
	b.Reload(policy("new", 3))
	var reply struct {
		Subscription []struct {
			MessagingPolicy string
			MaxMessages     int
		}
	}
	b.MustAPI("GET", "/ima/v1/monitor/Subscription", "", &reply)
	if got := fmt.Sprint(reply.Subscription); got != "[{new 3}]" {
		t.Errorf("the subscription has %s", got)
	}
}
