package client

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/url"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

// client3 speaks MQTT 3.1 and 3.1.1.
type client3 struct {
	paho mqtt.Client
	link *link
}

func connect3(ctx context.Context, t *target, l *link, handle handler) (protocol, error) {
	keepAlive := time.Duration(t.KeepAlive) * time.Second
	options := mqtt.NewClientOptions().
		AddBroker("tcp://link"). // never dialled, but Paho wants one
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return l, nil }).
		SetProtocolVersion(t.level).
		SetClientID(t.ID).SetCleanSession(!t.KeepSession).
		SetUsername(t.Username).SetPassword(t.Password).
		SetKeepAlive(keepAlive).SetPingTimeout(keepAlive).
		SetWriteTimeout(math.MaxInt64). // a broker may hold a publisher up; keep-alive finds a dead one
		SetAutoReconnect(false).SetStore(noStore{}).SetAutoAckDisabled(true).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { l.lose(err) }).
		// The default handler gets every delivery; Paho's routes would miss those of a shared filter.
		SetDefaultPublishHandler(func(_ mqtt.Client, p mqtt.Message) {
			m := &message{topic: p.Topic(), payload: p.Payload(), qos: p.Qos(), retain: p.Retained(), id: p.MessageID()}
			handle(m, func() { acknowledge3(l, m) })
		})
	if t.WillTopic != "" {
		options.SetWill(t.WillTopic, t.WillPayload, byte(t.WillQoS), t.WillRetain)
	}

	c := &client3{paho: mqtt.NewClient(options), link: l}
	token := c.paho.Connect()
	select {
	case <-token.Done():
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	code := token.(*mqtt.ConnectToken).ReturnCode()
	if name, refused := returnCodeNames[code]; refused {
		return nil, fmt.Errorf("refused: %s (%d)", name, code)
	}
	if code != packets.Accepted && token.Error() == nil {
		return nil, fmt.Errorf("refused with return code %d", code)
	}
	return c, token.Error()
}

// acknowledge3 writes to the link itself: Paho queues acknowledgements, and the
// last could be overtaken by DISCONNECT.
func acknowledge3(l *link, m *message) {
	switch m.qos {
	case 1:
		l.send([]byte{packets.Puback << 4, 2, byte(m.id >> 8), byte(m.id)})
	case 2:
		l.send([]byte{packets.Pubrec << 4, 2, byte(m.id >> 8), byte(m.id)})
	}
}

func (c *client3) await(ctx context.Context, token mqtt.Token) error {
	select {
	case <-token.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.link.alive.Done():
		return context.Cause(c.link.alive)
	}
	if err := token.Error(); err != nil {
		return c.link.explain(ctx, err)
	}
	return nil
}

func (c *client3) publish(_ context.Context, m *message) (receipt, error) {
	token := c.paho.Publish(m.topic, m.qos, m.retain, m.payload)
	return func(ctx context.Context) error { return c.await(ctx, token) }, nil
}

func (c *client3) subscribe(ctx context.Context, requests []request, _ bool) error {
	filters := map[string]byte{}
	for _, r := range requests {
		filters[r.filter] = r.qos
	}
	token := c.paho.SubscribeMultiple(filters, nil)
	if err := c.await(ctx, token); err != nil {
		return err
	}
	granted := token.(*mqtt.SubscribeToken).Result()
	for _, r := range requests {
		if granted[r.filter] >= firstFailureCode {
			return fmt.Errorf("subscribe to %q refused: Failure (0x%02X)", r.filter, granted[r.filter])
		}
	}
	return nil
}

func (c *client3) unsubscribe(ctx context.Context, filters []string) (string, error) {
	return "", c.await(ctx, c.paho.Unsubscribe(filters...))
}

func (c *client3) disconnect() { c.link.leave([]byte{packets.Disconnect << 4, 0}) }

// noStore keeps nothing. These commands never reconnect, and Paho's own store
// would hold every delivery whose acknowledgement it does not see.
type noStore struct{}

func (noStore) Open()                             {}
func (noStore) Put(string, packets.ControlPacket) {}
func (noStore) Get(string) packets.ControlPacket  { return nil }
func (noStore) All() []string                     { return nil }
func (noStore) Del(string)                        {}
func (noStore) Close()                            {}
func (noStore) Reset()                            {}
