package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A gatedKind is a type of subscription, as MQTT makes it.
type gatedKind struct {
	name, prefix string // NAME in the prefix stands for a subscription's own
	persistent   bool
	global       bool // it takes a subscription policy
}

var gatedKinds = []gatedKind{
	{"unshared", "", false, false},
	{"unshared durable", "", true, false},
	{"global-shared", "$SharedSubscription/NAME/", false, false},
	{"global-shared durable", "$SharedSubscription/NAME/", true, true},
	{"group", "$share/NAME/", false, false},
	{"durable group", "$share/NAME/", true, true},
	{"named", "$durable/NAME/", false, true},
	{"named in a session", "$durable/NAME/", true, true},
	{"exclusive", "$durable-exclusive/NAME/", false, true},
	{"exclusive in a session", "$durable-exclusive/NAME/", true, true},
}

func (k gatedKind) filter(name, filter string) string {
	return strings.Replace(k.prefix, "NAME", name, 1) + filter
}

func (k gatedKind) connect(v rig.Version, id string) rig.Connect {
	if k.persistent {
		return rig.Persistent(v, id)
	}
	return rig.Connect{Version: v, ID: id}
}

// eachKind runs a subtest for each type and version, with a name of its own.
func eachKind(g gated, test func(g gated, k gatedKind, v rig.Version, name string)) {
	for i, k := range gatedKinds {
		for _, v := range mqttVersions {
			g.t.Run(fmt.Sprint(k.name, "/", v), func(t *testing.T) { test(g.within(t), k, v, fmt.Sprintf("n%dv%d", i, v)) })
		}
	}
}

func TestMQTTSubscriptionTypesAgainstMissingRights(t *testing.T) {
	g := startGated(t, grantTopic("no-subscribe", "t/*", "Publish")+grantName("no-subscribe", "*", "Control,Receive")+
		grantTopic("no-control", "t/*", "Subscribe")+grantName("no-control", "*", "Receive")+
		grantTopic("no-receive", "t/*", "Subscribe")+grantName("no-receive", "*", "Control")+
		grantTopic("all", "t/*", "Subscribe")+grantName("all", "*", "Control,Receive"))
	root := g.login("root")
	eachKind(g, func(g gated, k gatedKind, v rig.Version, name string) {
		for form, topicFilter := range []string{"t/%s/+", "$glob/t/%s/*"} {
			name := fmt.Sprint(name, "f", form)
			filter := k.filter(name, fmt.Sprintf(topicFilter, name))
			try := func(user string, creates bool) {
				c := g.Connect(g.withToken(user, time.Hour, k.connect(v, name+user)))
				before := g.Metric("rota_subscriptions")
				switch {
				case user == "no-subscribe":
					g.expectDenied(c, filter, "no policy grants Subscribe")
				case user == "no-control" && k.global && creates:
					g.expectDenied(c, filter, "no policy grants Control")
				case user == "no-receive" && k.global:
					g.expectDenied(c, filter, "no policy grants Receive")
				default:
					c.Subscribe(filter, 1)
					root.Publish(rig.Message("t/"+name+"/x", 1, user))
					takeInOrder(c, user)
					if !k.global {
						c.Unsubscribe(filter)
					}
					c.Disconnect()
					return
				}
				if after := g.Metric("rota_subscriptions"); after != before {
					g.t.Fatalf("refusing %s left %v subscriptions of %v", user, after, before)
				}
				c.Disconnect()
			}
			for _, user := range []string{"no-subscribe", "no-control", "no-receive", "all"} {
				try(user, true)
			}
			for _, user := range []string{"no-subscribe", "no-control", "no-receive"} {
				try(user, false)
			}
		}
	})
}

func TestMQTTGroupNeedsItsPolicyOnceDurable(t *testing.T) {
	g := startGated(t, grantTopic("*", "t", "Subscribe")+grantName("ann", "g/*", "Receive"))
	g.login("ann").Subscribe("$share/g/t", 1)
	g.expectDenied(g.Connect(asUser("ann", rig.Persistent(rig.V5, "ann"))), "$share/g/t", "Control")
	parkSession(g.Broker, asUser("root", rig.Persistent(rig.V5, "root")), 1, "$share/g/t")
	g.expectDenied(g.login("bob"), "$share/g/t", "Receive")
	g.login("ann").Subscribe("$share/g/t", 1)
}

func TestMQTTDeletingANamedDurableTakesControl(t *testing.T) {
	g := startGated(t, grantTopic("ann", "t/*", "Subscribe")+grantName("ann", "*", "Receive"))
	eachKind(g, func(g gated, k gatedKind, v rig.Version, name string) {
		if !strings.HasPrefix(k.prefix, "$durable") {
			return
		}
		filter := k.filter(name, "t/"+name)
		parkSession(g.Broker, asUser("root", rig.Connect{}), 1, filter)
		ann := g.Connect(asUser("ann", k.connect(v, name)))
		ann.Subscribe(filter, 1)
		ack := askFor(ann, packets.UNSUBSCRIBE, rig.Text(filter))
		if v == rig.V5 && (ack.Reasons[0] != 0 || !strings.Contains(ack.Props.ReasonString, "no policy grants Control")) {
			g.t.Fatalf("got %v, %q", ack, ack.Props.ReasonString)
		}
		root := g.login("root")
		root.Publish(rig.Message("t/"+name, 1, "kept"))
		root.Subscribe(filter, 1)
		takeInOrder(root, "kept")
		if ack := askFor(root, packets.UNSUBSCRIBE, rig.Text(filter)); ack.Props.ReasonString != "" {
			g.t.Fatal(ack.Props.ReasonString)
		}
		g.WaitMetric(0, "rota_subscriptions")
	})
}

func TestMQTTNoFilterReachesPastItsGrant(t *testing.T) {
	g := startGated(t, grantTopic("ann", "open/*", "Subscribe")+grantName("ann", "*", "Control,Receive"))
	g.login("root").Publish(retainedMessage("closed/x", 1, "secret"))
	eachKind(g, func(g gated, k gatedKind, v rig.Version, name string) {
		c := g.Connect(asUser("ann", k.connect(v, name)))
		for _, filter := range []string{"#", "+/x", "closed/x", "$SYS/#", "$glob/*", "$glob/open*", "$glob/[oc]*/x", "$glob/????/x"} {
			g.expectDenied(c, k.filter("open", filter), "Subscribe")
		}
		c.Quiet()
	})
}

func TestMQTTVariablesMatchOnlyPlainNames(t *testing.T) {
	g := startGated(t, grantTopic("*", "c/${ClientID}/*", "Publish,Subscribe")+grantTopic("*", "u/${UserID}/*", "Publish,Subscribe"))
	for _, name := range []string{"plain", "a/b", "+", "#", "*"} {
		c := g.Connect(g.withToken(name, time.Hour, rig.Connect{ID: name}))
		for _, root := range []string{"c/", "u/"} {
			g.expectDenied(c, root+"other/x", "Subscribe")
			switch name {
			case "plain":
				c.Subscribe(root+name+"/#", 1)
				c.Publish(rig.Message(root+name+"/x", 1, "mine"))
				takeInOrder(c, "mine")
			case "#":
				g.expectDenied(c, root+name, "Subscribe")
			default:
				g.expectDenied(c, root+name+"/x", "Subscribe")
				if got := c.Offer(rig.Message(root+"a/b/x", 1, "x")); got != mqttNotAuthorized {
					t.Errorf("%s publishing under %s got %#x", name, root, got)
				}
			}
		}
	}
}

func TestMQTTPublishTakesItsRight(t *testing.T) {
	g := startGated(t, grantTopic("ann", "open", "Publish")+grantTopic("ann", "closed", "Subscribe"))
	root := g.login("root")
	root.Publish(retainedMessage("closed", 1, "root's"))
	root.Subscribe("#", 1|rig.NoRetained)
	for _, v := range mqttVersions {
		for qos := range byte(3) {
			for _, p := range []rig.Packet{rig.Message("closed", qos, "x"), retainedMessage("closed", qos, "x"), retainedMessage("closed", qos, "")} {
				c := g.Connect(asUser("ann", rig.Connect{Version: v, ID: "ann"}))
				if c.Send(p); v != rig.V5 || qos == 0 {
					c.ExpectClose(mqttNotAuthorized)
					continue
				}
				if ack := c.Next(); ack.Reason != mqttNotAuthorized || !strings.Contains(ack.Props.ReasonString, `Publish on "closed"`) {
					t.Fatalf("got %v, %q", ack, ack.Props.ReasonString)
				}
				c.Publish(rig.Message("open", qos, "allowed"))
				takeInOrder(root, "allowed")
			}
		}
	}
	late := g.login("root")
	late.Subscribe("closed", 1)
	late.ExpectMessage("root's")
	root.Quiet()
}

func TestMQTTAliasTakesTheRightToItsTopic(t *testing.T) {
	g := startGated(t, grantTopic("ann", "open", "Publish"))
	ann := g.login("ann")
	offer := func(topic string, alias uint16, want byte) {
		t.Helper()
		p := rig.Message(topic, 1, "x")
		if p.Props.TopicAlias = &alias; ann.Offer(p) != want {
			t.Fatalf("topic %q with alias %d did not get %#x", topic, alias, want)
		}
	}
	const unheard = 0x10
	offer("open", 1, unheard)
	offer("open", 2, unheard)
	offer("", 1, unheard)
	offer("closed", 1, mqttNotAuthorized)
	offer("", 1, mqttNotAuthorized)
	offer("", 2, unheard)
	g.setPolicies("")
	offer("", 2, mqttNotAuthorized)
}

func TestMQTTWillTakesItsRightAtConnect(t *testing.T) {
	g := startGated(t, grantTopic("ann", "open", "Publish"))
	for _, v := range mqttVersions {
		connect := asUser("ann", rig.Connect{Version: v, ID: "ann"})
		first := g.Connect(connect)
		connect.Will = new(rig.Message("closed", 1, "x"))
		g.expectRefusal(connect, mqttNotAuthorized, `will: not authorized: no policy grants Publish on "closed"`)
		first.Quiet()
	}
}

func TestMQTTPoliciesSetOptionsAndCapLife(t *testing.T) {
	g := startGated(t, grantTopic("ann", "small", "Subscribe", "MaxMessages = 2", `rota_selector = "kind IS NULL"`)+
		grantTopic("ann", "named", "Subscribe")+grantName("ann", "n/*", "Control,Receive", "rota_dispatch = 'by-topic'")+
		grantTopic("bob", "brief", "Publish", "MaxMessageTimeToLive = '1000'"))
	root, ann := g.login("root"), g.Connect(asUser("ann", rig.Connect{Version: rig.V311, ID: "ann"}))
	ann.Subscribe("small", 1)
	passed := rig.Message("small", 1, "not selected")
	passed.Props.User = []packets.User{{Key: "kind", Value: "x"}}
	root.Publish(passed, rig.Message("small", 1, "1"), rig.Message("small", 1, "2"))
	ann.ExpectMessage("1")
	ann.ExpectMessage("2")
	if got := root.Offer(rig.Message("small", 1, "3")); got != 0x97 {
		t.Errorf("a third message got %#x", got)
	}

	ann.Subscribe("$durable/n/named", 1)
	for dispatch, want := range map[string]byte{"by-topic": 1, "by-key": 0x83} {
		props := packets.Properties{User: []packets.User{{Key: "rota_dispatch", Value: dispatch}}}
		if got := g.login("root").TrySubscribe(props, 1, "$durable/n/named"); !slices.Equal(got, []byte{want}) {
			t.Errorf("joining %s got %#x", dispatch, got)
		}
	}

	root.Subscribe("brief", 0)
	bob := g.login("bob")
	for _, c := range []struct {
		asked *uint32
		want  uint32
	}{{nil, 1000}, {new(uint32(5000)), 1000}, {new(uint32(500)), 500}} {
		p := rig.Message("brief", 0, "x")
		p.Props.MessageExpiry = c.asked
		bob.Publish(p)
		if got := root.ExpectMessage("x").Props.MessageExpiry; got == nil || *got > c.want || *got < c.want-60 {
			t.Errorf("want a life of %d, got %v", c.want, got)
		}
	}
}

func TestMQTTNoticesTakeTheRightToTheTopicOrItsPublisher(t *testing.T) {
	g := startGated(t, grantTopic("ann", "a/*", "Subscribe")+grantName("ann", "*", "Control,Receive")+
		grantTopic("ann", "own/*", "Publish")+grantTopic("bob", "own/*", "Publish"))
	root, bob, publisher := g.login("root"), g.login("bob"), g.login("ann")
	eachKind(g, func(g gated, k gatedKind, v rig.Version, name string) {
		connect := asUser("ann", k.connect(v, name))
		// A notice that is passed over must give its credit back.
		connect.Props.ReceiveMaximum = new(uint16(1))
		c := g.Connect(connect)
		c.Subscribe(k.filter(name, "$SYS/failed/+/"+name), 1)
		root.Publish(notifying("closed/"+name, 0, "secret"), notifying("closed/"+name, 1, "secret"))
		bob.Publish(notifying("own/"+name, 1, "bob's"))
		root.Publish(notifying("a/"+name, 1, "readable"))
		takeInOrder(c, "readable")
		publisher.Publish(notifying("own/"+name, 1, "ann's"))
		takeInOrder(c, "ann's")
		c.Quiet()
	})
}

func TestMQTTJoiningEarlyGivesNoRightToADurableGroup(t *testing.T) {
	g := startGated(t, grantTopic("*", "t/*", "Subscribe")+grantName("ann", "g/*", "Receive"), "--loops", "2")
	root := g.login("root")
	makers := map[string]func(topic string){
		"session": func(topic string) {
			parkSession(g.Broker, asUser("root", rig.Persistent(rig.V5, topic)), 1, "$share/g/"+topic)
		},
		"api": func(topic string) {
			g.MustAPI("POST", "/ima/v1/configuration", `{"AdminSubscription": {"/g/`+topic+`": {}}}`, nil)
		},
	}
	for name, makeDurable := range makers {
		for qos := range byte(3) {
			topic := fmt.Sprint("t/", name, qos)
			bob, ann := g.login("bob"), g.login("ann")
			bob.Subscribe("$share/g/"+topic, qos)
			ann.Subscribe("$share/g/"+topic, 1)
			makeDurable(topic)
			root.Publish(rig.Message(topic, qos, "a"), rig.Message(topic, qos, "b"))
			if p := bob.Next(); p.Type != packets.DISCONNECT || p.Reason != mqttNotAuthorized {
				t.Fatalf("%s: without Receive, bob got %v", topic, p)
			}
			first, second := ann.Expect(packets.PUBLISH), ann.Expect(packets.PUBLISH)
			if got := string(first.Payload) + string(second.Payload); got != "ab" && got != "ba" {
				t.Fatalf("%s: ann got %q", topic, got)
			}
		}
	}
}
