package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// retainedOn returns the payload that a new subscriber gets, or "".
func retainedOn(n *rig.Node, topic string) string {
	c := n.Raw("")
	defer c.Conn.Close()
	c.Subscribe(topic, 0)
	c.Subscribe("end/"+c.Connack.Props.AssignedClientID, 0)
	c.Send(rig.Message("end/"+c.Connack.Props.AssignedClientID, 0, ""))
	return string(c.Expect(packets.PUBLISH).Payload)
}

func expectRetainedOn(t *testing.T, topic, payload string, nodes ...*rig.Node) {
	t.Helper()
	for _, n := range nodes {
		rig.Eventually(t, fmt.Sprintf("%s to retain %q on %s", n.Name, payload, topic), func() bool { return retainedOn(n, topic) == payload })
	}
}

func TestClusterRetainedReachALateNodeAndSurviveACrashOfAll(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	publishers := []*rig.Raw{c.Nodes[0].Raw(""), c.Nodes[1].Raw(""), c.Nodes[2].Raw("")}
	for i := range 9 {
		publishers[i%3].Publish(retainedMessage("turns", byte(1+i%2), fmt.Sprint(i)), retainedMessage("cleared", 1, "x"))
	}
	publishers[0].Publish(retainedMessage("cleared", 1, ""))
	// More than may wait for Raft, and than its log may grow by.
	bulk := 200
	if rig.Race() {
		bulk = 20 // the detector makes large copies too slow for a lease on a busy machine
	}
	for i := range bulk {
		publishers[1].Send(retainedMessage(fmt.Sprint("bulk/", i), 0, strings.Repeat("x", 100<<10)))
	}
	publishers[1].Publish(retainedMessage("last", 1, "acknowledged"))
	check := func(nodes ...*rig.Node) {
		t.Helper()
		for _, n := range nodes {
			for topic, want := range map[string]string{"turns": "8", "cleared": "", "last": "acknowledged"} {
				wantEqual(t, n.Name+"'s "+topic, retainedOn(n, topic), want)
			}
			n.WaitMetric(bulk+2, "rota_retained_messages")
		}
	}
	late := c.Add()
	c.Await(c.Nodes...)
	check(late)

	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range c.Nodes {
		n.Restart()
	}
	c.Await(c.Nodes...)
	check(c.Nodes...)
}

func TestClusterMinorityServesWhatItCannotLoseAndRejoins(t *testing.T) {
	t.Parallel()
	c := rig.NewRelayedCluster(t, 3, rig.Options{}).Start()
	major, minor := c.Nodes[0], c.Nodes[2]
	watcher := major.Raw("watcher")
	watcher.Subscribe("will", 0)
	watcher.Publish(retainedMessage("changed", 1, "before"), retainedMessage("cleared", 1, "before"))
	expectRetainedOn(t, "cleared", "before", minor)
	olderThere, olderJMSThere := minor.Connect(withLastWords("a", "cut off")), mustOpenSole(t, minor, "a")
	olderHere, olderJMSHere := major.Raw("b"), mustOpenSole(t, major, "b")
	stays, hopeful := minor.Raw("stays"), minor.Raw("hopeful")

	c.Partition(minor)
	hopeful.Send(retainedMessage("unacknowledged", 1, "x"))
	hopeful.ExpectClose(0x88)
	watcher.ExpectMessage("cut off")
	status, why := minor.Get("/readyz")
	if status != http.StatusServiceUnavailable || !strings.Contains(why, "majority") {
		t.Errorf("the minority's /readyz says %d %s", status, why)
	}
	c.Await(c.Nodes[:2]...)
	c.AwaitLinks(minor)

	stays.Send(retainedMessage("refused", 1, "x"))
	if ack := stays.Expect(packets.PUBACK); ack.Reason < 0x80 || !strings.Contains(ack.Props.ReasonString, "majority") {
		t.Errorf("a retained publish in the minority got %v", ack)
	}
	newerThere, newerJMSThere := minor.Raw("b"), mustOpenSole(t, minor, "b")
	newerThere.Subscribe("plain", 0)
	stays.Send(retainedMessage("changed", 0, "earlier"), retainedMessage("casual", 0, "kept"))
	stays.Publish(rig.Message("plain", 1, "still served"))
	newerThere.ExpectMessage("still served")
	newerHere, newerJMSHere := major.Raw("a"), mustOpenSole(t, major, "a")
	newerHere.Publish(retainedMessage("changed", 1, "later"), retainedMessage("cleared", 1, ""))

	c.Heal()
	c.Await(c.Nodes...)
	olderThere.ExpectClose(0x8E)
	olderHere.ExpectClose(0x8E)
	olderJMSThere.Refused(olderJMSThere.AwaitClose(), codec.ConnectionForced, "another connection")
	olderJMSHere.Refused(olderJMSHere.AwaitClose(), codec.ConnectionForced, "another connection")
	newerThere.Quiet()
	newerHere.Quiet()
	newerJMSThere.Begin()
	newerJMSHere.Begin()
	for topic, want := range map[string]string{"changed": "later", "cleared": "", "casual": "kept", "refused": "", "unacknowledged": "x"} {
		expectRetainedOn(t, topic, want, c.Nodes...)
	}
	// The will is not repeated now that its client is back, and the ID that stayed is held again.
	stays.Publish(rig.Message("will", 1, "end"))
	watcher.ExpectMessage("end")
	major.Raw("stays")
	stays.ExpectClose(0x8E)
}
