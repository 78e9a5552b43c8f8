package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAdminMetricsOfAGroup(t *testing.T) {
	o := operate(t, "[[AdminSubscription]]\nName = '/\"g\\/t'\nMaxMessages = 3")
	connect := rig.Connect{ID: "w", Props: packets.Properties{ReceiveMaximum: new(uint16(2))}}
	o.Connect(connect).Subscribe(`$share/"g\/t`, 1)
	o.publish("t", "1", "2", "3")
	o.Raw("p").Publish(rig.Message("t", 0, "too many"))
	const name = `name="/\"g\\/t"`
	o.WaitMetric(3, "rota_group_backlog_messages", name, `owner="__SharedM"`)
	o.WaitMetric(2, "rota_group_in_flight_messages", name)
	o.WaitMetric(1, "rota_group_members", name)
	o.WaitMetric(1, "rota_subscription_dropped_total", name, `reason="queue-full"`)
	if age := o.Metric("rota_group_oldest_seconds", name); age <= 0 {
		t.Errorf("the oldest message is %v s old", age)
	}
}

func TestAdminMetricsStayBoundedAndKeepWhatIsBehind(t *testing.T) {
	o := operate(t, "[[AdminSubscription]]\nName = '/zz/behind'")
	o.publish("behind", "x")
	filters := make([]string, 2100)
	for i := range filters {
		filters[i] = fmt.Sprintf("$share/%s/%d", strings.Repeat("n", 300), i)
	}
	o.Raw("c").TrySubscribe(packets.Properties{}, 0, filters...)
	_, text := o.Get("/metrics")
	if series := strings.Count(text, "\nrota_group_members{"); series != 500 || strings.Contains(text, strings.Repeat("n", 300)) {
		t.Errorf("%d series in %d bytes", series, len(text))
	}
	if o.Metric("rota_groups_omitted") != 1601 || o.Metric("rota_group_backlog_messages", "/zz/behind") != 1 {
		t.Error("the count of omitted groups, or the one with a backlog, is missing")
	}
}

func TestAdminManualNamesTheRealMetrics(t *testing.T) {
	o := operate(t, workersFile)
	o.publish("jobs/1", "x")
	o.change("DELETE " + o.pathOf("/workers/jobs/#") + "/messages")
	_, text := o.Get("/metrics")
	_, ofNode := rig.StartCluster(t, 2).Nodes[0].Get("/metrics")
	text += ofNode
	manual, err := os.ReadFile("../../docs/operations.md")
	amqpMust(t, err)
	for _, name := range regexp.MustCompile(`\b(rota|process|go)_[a-z_]+`).FindAllString(string(manual), -1) {
		if !strings.Contains(text, "# TYPE "+name+" ") {
			t.Errorf("the manual names %s, which is not served", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (rota_\w+)`).FindAllStringSubmatch(text, -1) {
		if !regexp.MustCompile("`" + match[1] + "[`{]").Match(manual) {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}

func TestAdminSystemTopics(t *testing.T) {
	o := operate(t, "[[AdminSubscription]]\nName = '/all/#'")
	o.park("offline", "$SYS/#")
	c := o.Raw("watcher")
	awaitDisk(c)
	written := o.Metric("rota_store_written_bytes_total")
	c.Subscribe("$SYS/broker/#", 0)
	values := map[string]string{}
	read := func() {
		p := c.Await(packets.PUBLISH)
		values[strings.TrimPrefix(p.Topic, "$SYS/broker/")] = string(p.Payload)
	}
	for len(values) < 11 {
		read()
	}
	if !strings.HasPrefix(values["version"], "rota ") || !strings.HasSuffix(values["uptime"], " seconds") {
		t.Errorf("got %q", values)
	}
	for values["clients/connected"] != "1" || values["subscriptions/count"] != "3" || values["publish/messages/received"] != "1" {
		read()
	}
	if published, retained := o.Metric("rota_messages_published_total"), o.Metric("rota_retained_messages"); published != 1 || retained != 1 {
		t.Errorf("%v messages count as published, and %v as retained", published, retained)
	}
	// The store follows its last sync with one small frame.
	if more := o.Metric("rota_store_written_bytes_total") - written; more > 200 || o.detail("$SYS/#").Backlog != 0 {
		t.Errorf("%v bytes were written, and the offline session has %+v", more, o.detail("$SYS/#"))
	}
}
