package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// An amqpClient is a connection of Azure's client, with one session.
type amqpClient struct {
	t       *testing.T
	ctx     context.Context
	conn    *amqp.Conn
	session *amqp.Session
}

func dialAMQP(t *testing.T, b *rig.Broker, id string) *amqpClient {
	t.Helper()
	return dialAMQPWith(t, b, &amqp.ConnOptions{ContainerID: id, SASLType: amqp.SASLTypeAnonymous()})
}

func dialAMQPWith(t *testing.T, b *rig.Broker, options *amqp.ConnOptions) *amqpClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	conn, err := amqp.Dial(ctx, "amqp://"+b.AMQP, options)
	amqpMust(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	amqpMust(t, err)
	return &amqpClient{t, ctx, conn, session}
}

func amqpMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func amqpRefused(t *testing.T, err error, condition amqp.ErrCond, cause string) {
	t.Helper()
	var refusal *amqp.Error
	if !errors.As(err, &refusal) || refusal.Condition != condition || !strings.Contains(refusal.Description, cause) {
		t.Fatalf("got %v, want %s about %q", err, condition, cause)
	}
}

func (c *amqpClient) sender(address string, capabilities ...string) *amqp.Sender {
	c.t.Helper()
	sender, err := c.session.NewSender(c.ctx, address, &amqp.SenderOptions{TargetCapabilities: capabilities})
	amqpMust(c.t, err)
	return sender
}

func (c *amqpClient) tryReceiver(address string, options amqp.ReceiverOptions) (*amqp.Receiver, error) {
	if options.Credit == 0 {
		options.Credit = 100
	}
	return c.session.NewReceiver(c.ctx, address, &options)
}

func (c *amqpClient) receiver(address string, options amqp.ReceiverOptions) *amqp.Receiver {
	c.t.Helper()
	receiver, err := c.tryReceiver(address, options)
	amqpMust(c.t, err)
	return receiver
}

func amqpQueue() amqp.ReceiverOptions {
	return amqp.ReceiverOptions{SourceCapabilities: []string{"queue"}}
}

func amqpDurable(name string, capabilities ...string) amqp.ReceiverOptions {
	return amqp.ReceiverOptions{
		Name: name, SourceCapabilities: append(capabilities, "topic"),
		SourceDurability: amqp.DurabilityUnsettledState, SourceExpiryPolicy: amqp.ExpiryPolicyNever,
	}
}

func amqpPersistent(body string) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{[]byte(body)}}
}

func (c *amqpClient) send(sender *amqp.Sender, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		amqpMust(c.t, sender.Send(c.ctx, amqpPersistent(body), nil))
	}
}

// expect leaves the message unsettled.
func (c *amqpClient) expect(receiver *amqp.Receiver, body string, deliveryCount uint32) *amqp.Message {
	c.t.Helper()
	m, err := receiver.Receive(c.ctx, nil)
	amqpMust(c.t, err)
	var count uint32
	if m.Header != nil {
		count = m.Header.DeliveryCount
	}
	if string(m.GetData()) != body || count != deliveryCount {
		c.t.Fatalf("got %.40q with delivery-count %d, want %.40q with %d", m.GetData(), count, body, deliveryCount)
	}
	return m
}

func (c *amqpClient) take(receiver *amqp.Receiver, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		amqpMust(c.t, receiver.AcceptMessage(c.ctx, c.expect(receiver, body, 0)))
	}
}

func amqpBodies(n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprint("m", i)
	}
	return bodies
}
