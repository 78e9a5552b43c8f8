package rig

import (
	"context"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// inboxSize is how many messages a Paho client takes before a test reads them.
const inboxSize = 4096

// Paho5 is a connected MQTT 5 client.
type Paho5 struct {
	*paho.Client
	Connack     *paho.Connack
	Messages    chan *paho.Publish    // unless configure set a handler
	Disconnects chan *paho.Disconnect // the broker's DISCONNECT

	t testing.TB
}

// Paho5 connects a clean session, or what configure makes of it.
func (b *Broker) Paho5(id string, configure ...func(*paho.Connect, *paho.ClientConfig)) *Paho5 {
	b.t.Helper()
	c := &Paho5{Messages: make(chan *paho.Publish, inboxSize), Disconnects: make(chan *paho.Disconnect, 1), t: b.t}
	ctx := b.t.Context()
	connect := &paho.Connect{ClientID: id, CleanStart: true, Properties: &paho.ConnectProperties{RequestProblemInfo: true}}
	config := paho.ClientConfig{
		Conn:               b.dial(),
		PacketTimeout:      Patience,
		OnServerDisconnect: func(d *paho.Disconnect) { c.Disconnects <- d },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			select {
			case c.Messages <- r.Packet:
			case <-ctx.Done():
			}
			return true, nil
		}},
	}
	for _, change := range configure {
		change(connect, &config)
	}
	c.Client = paho.NewClient(config)
	var err error
	if c.Connack, err = c.Connect(context.Background(), connect); err != nil {
		b.t.Fatalf("connecting %q: %v", id, err)
	}
	return c
}

// Sub subscribes, and requires the QoS to be granted.
func (c *Paho5) Sub(filter string, qos byte) {
	c.t.Helper()
	c.SubWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, nil)
}

// SubWith is Sub with options and properties.
func (c *Paho5) SubWith(options paho.SubscribeOptions, props *paho.SubscribeProperties) {
	c.t.Helper()
	ack, err := c.Subscribe(c.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}, Properties: props})
	if err != nil || len(ack.Reasons) != 1 || ack.Reasons[0] != options.QoS {
		c.t.Fatalf("subscribing to %q: %+v, %v", options.Topic, ack, err)
	}
}

// Pub publishes, and requires success.
func (c *Paho5) Pub(topic string, qos byte, payload string) {
	c.t.Helper()
	c.PubWith(&paho.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)})
}

// PubWith is Pub for any message.
func (c *Paho5) PubWith(p *paho.Publish) {
	c.t.Helper()
	if ack, err := c.Publish(c.t.Context(), p); err != nil || ack != nil && ack.ReasonCode >= 0x80 {
		c.t.Fatalf("publishing to %q: %+v, %v", p.Topic, ack, err)
	}
}

// Next waits for a message.
func (c *Paho5) Next() *paho.Publish {
	c.t.Helper()
	return Receive(c.t, "a message", c.Messages)
}

// ExpectMessage requires the next message to have this payload.
func (c *Paho5) ExpectMessage(payload string) *paho.Publish {
	c.t.Helper()
	p := c.Next()
	if string(p.Payload) != payload {
		c.t.Fatalf("want the message %.40q, got %.40q on %q", payload, p.Payload, p.Topic)
	}
	return p
}

// Paho3 is a connected MQTT 3.1 or 3.1.1 client that does not reconnect.
type Paho3 struct {
	mqtt.Client
	SessionPresent bool
	Messages       chan mqtt.Message // unless configure set a handler
	Lost           chan error

	t testing.TB
}

// Paho3 connects a clean session, or what configure makes of it.
func (b *Broker) Paho3(v Version, id string, configure ...func(*mqtt.ClientOptions)) *Paho3 {
	b.t.Helper()
	c := &Paho3{Messages: make(chan mqtt.Message, inboxSize), Lost: make(chan error, 1), t: b.t}
	ctx := b.t.Context()
	options := mqtt.NewClientOptions().AddBroker("tcp://" + b.Addr).SetClientID(id).SetProtocolVersion(uint(v)).
		SetAutoReconnect(false).SetKeepAlive(time.Hour).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.Lost <- err }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			select {
			case c.Messages <- m:
			case <-ctx.Done():
			}
		})
	for _, change := range configure {
		change(options)
	}
	c.Client = mqtt.NewClient(options)
	token := c.Connect()
	c.Wait("connecting "+id, token)
	b.t.Cleanup(func() { c.Disconnect(100) })
	c.SessionPresent = token.(*mqtt.ConnectToken).SessionPresent()
	return c
}

// Wait requires an operation, which what describes, to succeed.
func (c *Paho3) Wait(what string, token mqtt.Token) {
	c.t.Helper()
	if !token.WaitTimeout(Patience) || token.Error() != nil {
		c.t.Fatalf("%s did not complete (error: %v)", what, token.Error())
	}
}

// Sub subscribes, and requires the QoS to be granted.
func (c *Paho3) Sub(filter string, qos byte) {
	c.t.Helper()
	token := c.Subscribe(filter, qos, nil)
	c.Wait("subscribing to "+filter, token)
	for _, granted := range token.(*mqtt.SubscribeToken).Result() {
		if granted != qos {
			c.t.Fatalf("subscribing to %q at QoS %d got %#x", filter, qos, granted)
		}
	}
}

// Pub publishes, and requires success.
func (c *Paho3) Pub(topic string, qos byte, payload string) {
	c.t.Helper()
	c.Wait("publishing to "+topic, c.Publish(topic, qos, false, payload))
}

// Next waits for a message.
func (c *Paho3) Next() mqtt.Message {
	c.t.Helper()
	return Receive(c.t, "a message", c.Messages)
}

// ExpectMessage requires the next message to have this payload.
func (c *Paho3) ExpectMessage(payload string) mqtt.Message {
	c.t.Helper()
	m := c.Next()
	if string(m.Payload()) != payload {
		c.t.Fatalf("want the message %.40q, got %.40q on %q", payload, m.Payload(), m.Topic())
	}
	return m
}
