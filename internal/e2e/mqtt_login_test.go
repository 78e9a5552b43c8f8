package e2e

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMQTTLoginCodes(t *testing.T) {
	g := startGated(t, "", "--log-level", "debug")
	for _, v := range rig.Versions {
		g.expectRefusal(rig.Connect{Version: v, ID: "c"}, mqttNotAuthorized, "a login is required")
		g.expectRefusal(rig.Connect{Version: v, ID: "c", User: "ann"}, mqttBadLogin, "bad user name or password")
		g.expectRefusal(rig.Connect{Version: v, ID: "c", User: "ann", Password: passwordOf("bob")}, mqttBadLogin, "bad user name or password")
		g.expectRefusal(asUser("nobody", rig.Connect{Version: v, ID: "c"}), mqttBadLogin, "bad user name or password")
		g.expectRefusal(g.withToken("ann", -time.Hour, rig.Connect{Version: v, ID: "c"}), mqttBadLogin, "expired")
		g.Connect(g.withToken("ann", time.Hour, rig.Connect{Version: v, ID: "c"})).Disconnect()
	}
	c := g.Paho3(rig.V311, "paho", func(o *mqtt.ClientOptions) { o.SetUsername("root").SetPassword(passwordOf("root")) })
	c.Sub("t", 1)
	c.Pub("t", 1, "in")
	c.ExpectMessage("in")
	g.Stop()
	if log := g.Log(); strings.Contains(log, "sesame") || strings.Contains(log, "eyJ") {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

func TestMQTTLoginByCertificate(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenClientCA + grantTopic("*", "of/${CommonName}", "Publish,Subscribe")})
	options := mqtt.NewClientOptions().AddBroker(r.urls[0].String()).SetClientID("c").SetAutoReconnect(false)
	connect := func(config *tls.Config) (mqtt.Client, error) {
		c := mqtt.NewClient(options.SetTLSConfig(config))
		t.Cleanup(func() { c.Disconnect(0) })
		token := c.Connect()
		rig.Receive(t, "CONNACK", token.Done())
		return c, token.Error()
	}
	c, err := connect(r.authority.Client(r.authority.Issue("sensor")))
	r.must(err)
	token := c.SubscribeMultiple(map[string]byte{"of/sensor": 1, "of/other": 1}, nil).(*mqtt.SubscribeToken)
	rig.Receive(t, "SUBACK", token.Done())
	if got := token.Result(); got["of/sensor"] != 1 || got["of/other"] != 0x80 {
		t.Errorf("got %v", got)
	}
	if _, err := connect(r.authority.Client(r.authority.Issue("other"))); err == nil {
		t.Error("another certificate took the client ID over")
	}
}

func TestMQTTTokenExpiryEndsTheConnection(t *testing.T) {
	g := startGated(t, grantTopic("ann", "t", "Publish,Subscribe"))
	watcher := g.login("root")
	watcher.Subscribe("t", 1)
	connects := []rig.Connect{rig.Persistent(rig.V311, "old"), rig.Persistent(rig.V5, "new")}
	connects[1].KeepAlive = 600
	var clients []*rig.Raw
	var ends time.Time
	for _, connect := range connects {
		connect.Will = new(rig.Message("t", 1, "gone"))
		// A slow machine may need a longer life to get in at all.
		for life := 2 * time.Second; ; life *= 2 {
			ends = time.Now().Add(life).Truncate(time.Second)
			if c := g.Try(g.withToken("ann", life, connect)); c.Connack.Reason == 0 {
				clients = append(clients, c)
				break
			} else if time.Now().Before(ends) {
				t.Fatalf("got %v", c.Connack)
			}
		}
	}
	for _, c := range clients {
		c.ExpectClose(mqttNotAuthorized)
		watcher.ExpectMessage("gone")
	}
	if early := time.Until(ends); early > 0 {
		t.Errorf("the connection ended %v early", early)
	}
	g.WaitLog("the token has expired")
	connectPresent(t, g.Broker, g.withToken("ann", time.Hour, connects[1]), true)
}

func TestMQTTClientIDBelongsToItsUser(t *testing.T) {
	g := startGated(t, grantTopic("*", "t", "Subscribe"))
	intrude := func(id string) {
		for _, v := range mqttVersions {
			g.expectRefusal(asUser("bob", rig.Persistent(v, id)), mqttNotAuthorized, "another user")
			g.expectRefusal(asUser("bob", rig.Connect{Version: v, ID: id}), mqttNotAuthorized, "another user")
		}
	}
	clean := g.Connect(asUser("ann", rig.Connect{ID: "clean"}))
	intrude("clean")
	clean.Quiet()
	g.Connect(asUser("ann", rig.Connect{ID: "clean"})).Disconnect()
	clean.ExpectClose(0x8E)
	g.Connect(asUser("bob", rig.Connect{ID: "clean"}))

	session := asUser("ann", rig.Persistent(rig.V311, "kept"))
	parkSession(g.Broker, session, 1, "t")
	g.login("root").Publish(rig.Message("t", 1, "for ann"))
	intrude("kept")
	g.Kill()
	g.Restart()
	intrude("kept")
	connectPresent(t, g.Broker, session, true).ExpectMessage("for ann")
}

func TestMQTTRemovedUserIsDisconnectedAndKeepsTheSession(t *testing.T) {
	policies := grantTopic("*", "t", "Publish,Subscribe")
	g := startGated(t, policies)
	session := asUser("ann", rig.Persistent(rig.V5, "ann"))
	session.Will = new(rig.Message("t", 1, "will"))
	ann, bob := g.Connect(session), g.login("bob")
	ann.Subscribe("t", 1)
	bob.Subscribe("t", 1)

	g.setUsers("root", "bob")
	g.setPolicies(policies)
	ann.ExpectClose(mqttNotAuthorized)
	g.expectRefusal(session, mqttBadLogin, "")
	g.login("root").Publish(rig.Message("t", 1, "meanwhile"))
	bob.ExpectMessage("meanwhile")

	g.setUsers("root", "ann", "bob")
	g.setPolicies(policies)
	connectPresent(t, g.Broker, session, true).ExpectMessage("meanwhile")
}

func TestMQTTClientIDsOfSharedOwnersAreRefused(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	for _, id := range []string{"__Shared", "__SharedM", "__SharedND", "__Named", "__Queue"} {
		for v, want := range map[rig.Version]byte{rig.V311: 2, rig.V5: 0x85} {
			if got := b.Try(rig.Persistent(v, id)).Connack; got.Reason != want {
				t.Errorf("%s in %v: got %v", id, v, got)
			}
		}
	}
	b.Raw("__Sharer")
}
