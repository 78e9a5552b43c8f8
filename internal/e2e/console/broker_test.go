package console

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// start runs a broker for a parallel test, unless that is skipped.
func start(t *testing.T, config string) *rig.Broker {
	t.Helper()
	needChromium(t)
	t.Parallel()
	return rig.StartConfig(t, config)
}

func persistent(connect *paho.Connect, _ *paho.ClientConfig) {
	connect.CleanStart, connect.Properties.SessionExpiryInterval = false, new(uint32(3600))
}

// leaveDurable makes durable subscriptions whose client has gone.
func leaveDurable(b *rig.Broker, id string, filters ...string) {
	c := b.Connect(rig.Persistent(rig.V5, id))
	for _, filter := range filters {
		c.Subscribe(filter, 1)
	}
	c.Disconnect()
}

func publish(b *rig.Broker, topic string, n int) {
	c := b.Raw("publisher")
	for i := range n {
		c.Publish(rig.Message(topic, 1, fmt.Sprint("message ", i)))
	}
	c.Disconnect()
}

func listed(b *rig.Broker) []api.Subscription {
	var page api.SubscriptionPage
	b.MustAPI(http.MethodGet, "/api/v1/subscriptions", "", &page)
	return page.Subscriptions
}
