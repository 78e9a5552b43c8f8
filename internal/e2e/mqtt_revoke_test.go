package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

var (
	annKeeps    = grantTopic("ann", "kept/*", "Subscribe")
	annReads    = grantTopic("ann", "t/*", "Subscribe")
	annReceives = grantName("ann", "*", "Control,Receive")
)

// expectOnlyKept shows that nothing but its one other subscription reaches c.
func expectOnlyKept(root, c *rig.Raw, name string) {
	root.Publish(rig.Message("kept/"+name, 1, "still allowed"))
	takeInOrder(c, "still allowed")
	c.Quiet()
}

func TestMQTTRevokedRightStopsLiveSubscriptions(t *testing.T) {
	t.Parallel()
	for right, remaining := range map[string]string{"Subscribe": annReceives, "Receive": annReads} {
		t.Run(right, func(t *testing.T) {
			g := startGated(t, annKeeps+annReads+annReceives)
			root := g.login("root")
			type member struct {
				*rig.Raw
				gatedKind
				id string
			}
			var members []member
			for i, k := range gatedKinds {
				for _, v := range mqttVersions {
					id := fmt.Sprintf("n%dv%d", i, v)
					c := g.Connect(asUser("ann", k.connect(v, id)))
					c.Subscribe("kept/"+id, 1)
					c.Subscribe(k.filter(id, "t/"+id), 1)
					members = append(members, member{c, k, id})
				}
			}

			g.setPolicies(annKeeps + remaining)
			var durable []member
			for _, m := range members {
				root.Publish(rig.Message("t/"+m.id, 1, "meanwhile"))
				if right == "Receive" && !m.global {
					takeInOrder(m.Raw, "meanwhile")
					continue
				}
				m.ExpectClose(mqttNotAuthorized)
				m.Raw = connectPresent(t, g.Broker, asUser("ann", m.connect(m.Version, m.id)), m.persistent)
				g.expectDenied(m.Raw, m.filter(m.id, "t/"+m.id), right)
				if m.persistent {
					expectOnlyKept(root, m.Raw, m.id)
				}
				if m.persistent || m.global {
					durable = append(durable, m)
				}
			}

			// A reload that changes nothing leaves them connected, and one that mends the mistake finds the backlog.
			g.setPolicies(annKeeps + remaining)
			g.setPolicies(annKeeps + annReads + annReceives)
			for _, m := range durable {
				if !m.persistent {
					m.Subscribe(m.filter(m.id, "t/"+m.id), 1)
				}
				takeInOrder(m.Raw, "meanwhile")
			}
		})
	}
}

func TestMQTTRevokedRightWithholdsBacklogAndResends(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		filter, remaining string
		qos               byte
	}{{"t/x", annReceives, 1}, {"t/x", annReceives, 2}, {"$share/g/t/x", annReceives, 2}, {"$durable/n/t/x", annReads, 2}} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(c.filter, " QoS ", c.qos, " restart ", restarts), func(t *testing.T) {
				g := startGated(t, annKeeps+annReads+annReceives)
				session := asUser("ann", rig.Persistent(rig.V5, "ann"))
				session.Props.ReceiveMaximum = new(uint16(2))
				ann := g.Connect(session)
				ann.Subscribe("kept/x", 1)
				ann.Subscribe(c.filter, c.qos)
				g.login("root").Publish(rig.Message("t/x", c.qos, "1"), rig.Message("t/x", c.qos, "2"), rig.Message("t/x", c.qos, "3"))
				sent := []rig.Packet{ann.ExpectMessage("1"), ann.ExpectMessage("2")}
				ann.Drop()

				if g.setPolicies(annKeeps + c.remaining); restarts {
					g.Restart()
				}
				for range 2 {
					ann = connectPresent(t, g.Broker, session, true)
					expectOnlyKept(g.login("root"), ann, "x")
				}

				g.setPolicies(annKeeps + annReads + annReceives)
				for _, first := range sent {
					if again := ann.ExpectMessage(string(first.Payload)); again.ID != first.ID || !again.Dup {
						t.Fatalf("%v came again as %v", first, again)
					}
				}
				ann.Quiet() // its window is as narrow as before
				ann.Ack(sent[0])
				ann.ExpectMessage("3")
			})
		}
	}
}

func TestMQTTSuspendedSubscriptionCanBeLeft(t *testing.T) {
	g := startGated(t, annReads+annReceives)
	session := asUser("ann", rig.Persistent(rig.V5, "ann"))
	parkSession(g.Broker, session, 1, "t/own", "$durable/n/t/named")
	g.setPolicies(annReceives)
	ann := g.Connect(session)
	g.WaitLog("suspended a subscription", "t/own")
	ack := askFor(ann, packets.UNSUBSCRIBE, rig.Text("t/own"), rig.Text("$durable/n/t/named"))
	if string(ack.Reasons) != "\x00\x00" || !strings.Contains(ack.Props.ReasonString, "no policy grants Subscribe") {
		t.Fatalf("got %v, %q", ack, ack.Props.ReasonString)
	}
	g.WaitMetric(1, "rota_subscriptions")
}

func TestMQTTHeldPublishesAreCheckedWhenTheyGo(t *testing.T) {
	g := startGated(t, grantTopic("ann", "t", "Publish"), "--max-queued-messages", "1", "--loops", "1", "--stall-timeout", "5m")
	root, ann, leaver := g.login("root"), g.login("ann"), g.login("ann")
	root.Subscribe("t", 1)
	ann.Publish(rig.Message("t", 1, "first"))
	first := root.ExpectMessage("first")
	ann.Send(rig.Message("t", 1, "held"))
	leaver.Send(rig.Message("t", 1, "held"), rig.Message("t", 0, "held"))
	leaver.Ping()
	g.WaitMetric(2, "rota_publishers_paused")

	g.setPolicies("")
	leaver.Drop()
	g.WaitLog("dropped a message of a client that has left", "no policy grants Publish")
	root.Ack(first)
	if ack := ann.Expect(packets.PUBACK); ack.Reason != mqttNotAuthorized {
		t.Errorf("got %v", ack)
	}
	root.Quiet()
}

func TestMQTTWillIsCheckedAgainWhenDue(t *testing.T) {
	t.Parallel()
	byGroup := "[[TopicPolicy]]\nName = 'staff'\nGroupID = 'staff'\nClientAddress = '127.0.0.1'\nTopic = 'will/staff'\nActionList = 'Publish'\n"
	kept := grantTopic("ann", "will/kept", "Publish") + grantTopic("bob", "will/bob", "Publish") + byGroup
	for _, cause := range []string{"a lost connection", "a restart"} {
		t.Run(cause, func(t *testing.T) {
			g := startGated(t, kept+grantTopic("ann", "will/revoked", "Publish"))
			leaving := func(topic string) rig.Connect {
				return rig.Connect{ID: topic, Will: new(retainedMessage(topic, 1, topic))}
			}
			clients := []*rig.Raw{
				g.Connect(asUser("ann", leaving("will/kept"))), g.Connect(asUser("ann", leaving("will/revoked"))),
				g.Connect(asUser("bob", leaving("will/bob"))), g.Connect(g.withToken("eve", time.Hour, leaving("will/staff"), "staff")),
			}
			g.setUsers("root", "ann")
			if cause == "a restart" {
				g.Stop()
				rig.WriteFile(t, g.Config, g.config(kept))
				g.Restart()
			} else {
				g.setPolicies(kept)
				for _, c := range clients {
					c.Drop()
				}
			}
			g.WaitLog("dropped a message", "will/revoked")
			g.WaitLog("dropped a message", "will/bob")
			g.WaitMetric(2, "rota_retained_messages")
			root := g.login("root")
			for _, topic := range []string{"will/kept", "will/staff"} {
				root.Subscribe(topic, 1)
				takeInOrder(root, topic)
			}
		})
	}
}
