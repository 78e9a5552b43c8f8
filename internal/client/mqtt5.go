package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	pahosession "github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"
)

// client5 speaks MQTT 5.
type client5 struct {
	paho          *paho.Client
	state         *sessionState
	link          *link
	target        *target
	maxPacketSize int64 // the broker's; 0 if it states none
}

// sessionState takes two things over from Paho. Its manual acknowledgements go
// out on a timer, so the last would be lost at exit; and it hides the answer to
// a publish that it does not wait for.
type sessionState struct {
	*state.State
	lastAnswer <-chan packets.ControlPacket // the requesting goroutine only
}

func (*sessionState) Ack(*packets.Publish) error { return nil }

func (s *sessionState) AddToSession(ctx context.Context, p pahosession.Packet) (<-chan packets.ControlPacket, error) {
	answer, err := s.State.AddToSession(ctx, p)
	s.lastAnswer = answer
	return answer, err
}

func connect5(ctx context.Context, t *target, l *link, handle handler) (protocol, error) {
	c := &client5{state: &sessionState{State: state.NewInMemory()}, link: l, target: t}
	c.paho = paho.NewClient(paho.ClientConfig{
		Conn:          l,
		Session:       c.state,
		PacketTimeout: math.MaxInt64, // a broker may hold a publisher up; keep-alive finds a dead one
		OnClientError: l.lose,
		OnServerDisconnect: func(d *paho.Disconnect) {
			l.end(refusal("disconnected by the broker", d.ReasonCode, d.Properties.ReasonString))
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			p := r.Packet.Packet()
			m := &message{p.Topic, p.Payload, p.QoS, p.Retain, p.PacketID, *p.Properties}
			handle(m, func() {
				if p.QoS > 0 {
					_ = c.state.State.Ack(p) // the link reports failed writes
				}
			})
			return true, nil
		}},
	})

	connack, err := c.paho.Connect(ctx, connectPacket(t))
	if connack != nil && connack.ReasonCode >= firstFailureCode {
		return nil, refusal("refused", connack.ReasonCode, connack.Properties.ReasonString)
	}
	if err != nil {
		return nil, err
	}
	if limit := connack.Properties.MaximumPacketSize; limit != nil {
		c.maxPacketSize = int64(*limit)
	}
	return c, nil
}

func connectPacket(t *target) *paho.Connect {
	p := &paho.Connect{
		ClientID: t.ID, CleanStart: !t.KeepSession, KeepAlive: uint16(t.KeepAlive),
		Username: t.Username, UsernameFlag: t.Username != "",
		Password: []byte(t.Password), PasswordFlag: t.Password != "",
	}
	p.InitProperties(t.properties["connect"])
	if t.WillTopic != "" {
		p.WillMessage = &paho.WillMessage{
			Topic: t.WillTopic, Payload: []byte(t.WillPayload), QoS: byte(t.WillQoS), Retain: t.WillRetain,
		}
		p.InitWillProperties(t.properties["will"])
	}
	return p
}

func (c *client5) publish(ctx context.Context, m *message) (receipt, error) {
	p := &paho.Publish{Topic: m.topic, Payload: m.payload, QoS: m.qos, Retain: m.retain}
	p.InitProperties(&m.properties)
	if c.maxPacketSize > 0 {
		if size, _ := p.Packet().WriteTo(io.Discard); size > c.maxPacketSize {
			return nil, refusal("cannot publish", packets.DisconnectPacketTooLarge,
				fmt.Sprintf("it has %d bytes, and the broker takes at most %d", size, c.maxPacketSize))
		}
	}
	if _, err := c.paho.PublishWithOptions(ctx, p, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}); err != nil {
		return nil, c.explain(ctx, err)
	}
	if m.qos == 0 {
		return func(context.Context) error { return nil }, nil
	}
	answer := c.state.lastAnswer
	return func(ctx context.Context) error { return c.awaitReceipt(ctx, m.topic, answer) }, nil
}

func (c *client5) awaitReceipt(ctx context.Context, topic string, answers <-chan packets.ControlPacket) error {
	var answer packets.ControlPacket
	select {
	case answer = <-answers:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.link.alive.Done():
		if len(answers) > 0 {
			answer = <-answers
		}
	}
	var code byte
	var reason string
	switch a := answer.Content.(type) {
	case *packets.Puback:
		code, reason = a.ReasonCode, a.Properties.ReasonString
	case *packets.Pubrec:
		code, reason = a.ReasonCode, a.Properties.ReasonString
	case *packets.Pubcomp:
		code, reason = a.ReasonCode, a.Properties.ReasonString
	default:
		return c.link.explain(ctx, paho.ErrConnectionLost)
	}
	if code >= firstFailureCode {
		return refusal(fmt.Sprintf("publish to %q refused", topic), code, reason)
	}
	return nil
}

func (c *client5) subscribe(ctx context.Context, requests []request, retainAsPublished bool) error {
	p := &paho.Subscribe{}
	p.InitProperties(c.target.properties["subscribe"])
	var filters []string
	for _, r := range requests {
		filters = append(filters, r.filter)
		p.Subscriptions = append(p.Subscriptions,
			paho.SubscribeOptions{Topic: r.filter, QoS: r.qos, RetainAsPublished: retainAsPublished})
	}
	suback, err := c.paho.Subscribe(ctx, p)
	if suback == nil {
		return c.explain(ctx, err)
	}
	return firstRefusal("subscribe to", filters, suback.Reasons, suback.Properties.ReasonString)
}

func (c *client5) unsubscribe(ctx context.Context, filters []string) (string, error) {
	user := paho.UserPropertiesFromPacketUser(c.target.properties["unsubscribe"].User)
	unsuback, err := c.paho.Unsubscribe(ctx,
		&paho.Unsubscribe{Topics: filters, Properties: &paho.UnsubscribeProperties{User: user}})
	if unsuback == nil {
		return "", c.explain(ctx, err)
	}
	reason := unsuback.Properties.ReasonString
	return reason, firstRefusal("unsubscribe from", filters, unsuback.Reasons, reason)
}

func firstRefusal(verb string, filters []string, codes []byte, reason string) error {
	if len(codes) != len(filters) {
		return fmt.Errorf("the broker answered %d filters with %d reason codes", len(filters), len(codes))
	}
	for i, code := range codes {
		if code >= firstFailureCode {
			return refusal(fmt.Sprintf("%s %q refused", verb, filters[i]), code, reason)
		}
	}
	return nil
}

func (c *client5) explain(ctx context.Context, err error) error {
	if errors.Is(err, paho.ErrInvalidArguments) {
		return err
	}
	return c.link.explain(ctx, err)
}

func (c *client5) disconnect() {
	var packet bytes.Buffer
	// The properties were checked when they were parsed, and a buffer takes every write.
	_, _ = (&packets.Disconnect{Properties: c.target.properties["disconnect"]}).WriteTo(&packet)
	c.link.leave(packet.Bytes())
}
