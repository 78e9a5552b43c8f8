package mqtt

import (
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/alloctest"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

func TestCheckingAPublishDoesNotAllocate(t *testing.T) {
	policy, err := config.ParseObject(config.TopicPolicyKind, "own",
		[]byte(`{"ClientID": "*", "Topic": "of/${ClientID}/*", "ActionList": "Publish", "MaxMessageTimeToLive": "60"}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	gate := access.NewGate()
	gate.Update(new(access.Logins), config.Objects{policy})
	identity, err := gate.Login(time.Now(), access.Credentials{Protocol: config.MQTT})
	if err != nil {
		t.Fatal(err)
	}
	rights, p := identity.Rights("c"), &packet.Publish{Topic: []byte("of/c/x")}
	for name, value := range map[string]string{"rota_delivery": "all", "rota_notify": "true", "rota_key": "k", "rota_reason": "expired", "other": ""} {
		p.Properties = packet.AppendUserProperty(p.Properties, []byte(name), []byte(value))
	}
	allocations := alloctest.Count(func() {
		maxLife, allowed := rights.Publish(p.Topic)
		options, err := checkPublish(p, allowed)
		if err != nil || maxLife != time.Minute || options != (messageOptions{engine.All, engine.Yes}) {
			t.Fatalf("got %v, %v, %v", options, maxLife, err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
