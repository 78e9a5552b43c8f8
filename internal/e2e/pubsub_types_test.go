package e2e

import (
	"slices"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// awaitListing wants the admin API to list these subscriptions, each as "OWNER NAME", with " durable" if it is.
func (s *pubSub) awaitListing(want ...string) {
	s.t.Helper()
	s.awaitSubscriptions(len(want))
	var got []string
	for _, sub := range (operator{s.Broker, s.t}).list("").Subscriptions {
		got = append(got, sub.Owner+" "+sub.Name+map[bool]string{true: " durable"}[sub.Durable])
	}
	requireSame(s.t, "the subscriptions", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestPubSubMQTTTypesHaveTheirOwnersAndEnds(t *testing.T) {
	t.Parallel()
	for _, v := range []rig.Version{rig.V311, rig.V5} {
		t.Run(v.String(), func(t *testing.T) {
			s := startPubSub(t)
			visit := func(id string, kept bool, filters ...string) (leave func()) {
				if v == rig.V311 {
					c := s.Paho3(v, id, func(o *mqtt.ClientOptions) { o.SetCleanSession(!kept) })
					for _, filter := range filters {
						c.Sub(filter, 1)
					}
					return func() { c.Disconnect(1000) }
				}
				// The expiry alone decides, so Clean Start says the opposite.
				c := s.connect(id, func(c *paho.Connect, _ *paho.ClientConfig) {
					if c.CleanStart = kept; kept {
						c.Properties.SessionExpiryInterval = new(uint32(3600))
					}
				})
				for _, filter := range filters {
					c.subscribe(filter, 1)
				}
				return c.leave
			}
			named := []string{"__Named /n/t/+ durable", "__Named /x/t/+ durable"}
			leave := visit("clean", false, "t/+", "$SharedSubscription/g/t/+", "$share/g/t/+", "$durable/n/t/+", "$durable-exclusive/x/t/+")
			s.awaitListing(append(named, "clean t/+", "__SharedND g", "__SharedM /g/t/+")...)

			visit("kept", true, "t/+", "$SharedSubscription/g/t/+", "$share/g/t/+", "$durable/n/t/+")()
			leave()
			s.awaitListing(append(named, "kept t/+ durable", "__Shared g durable", "__SharedM /g/t/+ durable")...)

			s.connect("kept") // ends the session
			s.awaitListing(named...)
		})
	}
}

func TestPubSubJMSTypesHaveTheirOwnersAndEnds(t *testing.T) {
	s := startPubSub(t)
	c := dialAMQP(t, s.Broker, "app")
	for _, options := range []amqp.ReceiverOptions{
		{Name: "S|volatile1", SourceCapabilities: []string{"topic", "shared"}},
		{Name: "S|global-volatile1", SourceCapabilities: []string{"topic", "shared", "global"}},
		amqpDurable("U"), amqpDurable("S", "shared"), amqpDurable("S|global", "shared", "global"),
	} {
		c.receiver("t", options)
	}
	durable := []string{"app U durable", "app S durable", "__Shared S durable"}
	s.awaitListing(append(durable, "app _S", "__SharedND S")...)
	amqpMust(t, c.conn.Close())
	s.awaitListing(durable...)
}

func TestPubSubJMSConsumerIsNamedByItsTopic(t *testing.T) {
	s := startPubSub(t)
	c := dialAMQP(t, s.Broker, "app")
	options := amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}}
	first := c.receiver("t", options)
	s.awaitListing("app t")
	c.receiver("t", options)
	c.receiver("_S", options)
	c.receiver("t", amqp.ReceiverOptions{Name: "S|volatile1", SourceCapabilities: []string{"topic", "shared"}})
	c.receiver("t", amqpDurable("t"))
	others := []string{"app t|1", "app _S|2", "app _S", "app t durable"}
	s.awaitListing(append(others, "app t")...)
	amqpMust(t, first.Close(c.ctx))
	s.awaitListing(others...)
}
