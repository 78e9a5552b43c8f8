package e2e

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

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
