package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
)

// A jmsType is a type of subscription, as Qpid JMS asks for it.
type jmsType struct {
	name            string
	prefix          string // of the topic
	capabilities    []string
	durable, shared bool
	needsControl    bool
}

var jmsTypes = []jmsType{
	{name: "unshared"},
	{name: "unshared-durable", durable: true},
	{name: "private", capabilities: []string{"shared"}, shared: true},
	{name: "private-durable", capabilities: []string{"shared"}, shared: true, durable: true},
	{name: "global", capabilities: []string{"shared", "global"}, shared: true},
	{name: "global-durable", capabilities: []string{"shared", "global"}, shared: true, durable: true, needsControl: true},
	{name: "named", prefix: "$durable/named/", shared: true, needsControl: true},
	{name: "exclusive", prefix: "$durable-exclusive/exclusive/", needsControl: true},
}

func (k jmsType) keepsBacklog() bool { return k.durable || k.prefix != "" }

// try adds a consumer. Those of one session need different numbers.
func (k jmsType) try(c *amqpClient, filter string, number int) (*amqp.Receiver, error) {
	options := amqp.ReceiverOptions{Name: fmt.Sprint(k.name, "|", number), SourceCapabilities: k.capabilities}
	if k.durable {
		options = amqpDurable(options.Name, slices.Clone(k.capabilities)...)
	}
	return c.tryReceiver(k.prefix+filter, options)
}

func (k jmsType) join(c *amqpClient, filter string, number int) *amqp.Receiver {
	c.t.Helper()
	receiver, err := k.try(c, filter, number)
	amqpMust(c.t, err)
	return receiver
}

// amqpWith is a persistent message with properties, given as names and values in turn.
func amqpWith(body string, properties ...string) *amqp.Message {
	m := amqpPersistent(body)
	m.ApplicationProperties = map[string]any{}
	for pair := range slices.Chunk(properties, 2) {
		m.ApplicationProperties[pair[0]] = pair[1]
	}
	return m
}

func (c *amqpClient) trySend(address string, m *amqp.Message, capabilities ...string) error {
	sender, err := c.session.NewSender(c.ctx, address, &amqp.SenderOptions{TargetCapabilities: capabilities})
	if err != nil {
		return err
	}
	return sender.Send(c.ctx, m, nil)
}

func (c *amqpClient) sendTo(address string, m *amqp.Message, capabilities ...string) {
	c.t.Helper()
	amqpMust(c.t, c.trySend(address, m, capabilities...))
}

// amqpEnd reaches every consumer, and so shows that nothing else is coming.
func amqpEnd() *amqp.Message { return amqpWith("end", "rota_delivery", "all") }

// untilEnd accepts what comes, and returns the bodies before amqpEnd's.
func (c *amqpClient) untilEnd(receiver *amqp.Receiver) (bodies []string) {
	c.t.Helper()
	for {
		m, err := receiver.Receive(c.ctx, nil)
		amqpMust(c.t, err)
		if amqpMust(c.t, receiver.AcceptMessage(c.ctx, m)); string(m.GetData()) == "end" {
			return bodies
		}
		bodies = append(bodies, string(m.GetData()))
	}
}

// takeNotice wants a failure notice, written as "TOPIC REASON OWNER/SUBSCRIPTION".
func (c *amqpClient) takeNotice(receiver *amqp.Receiver, body, want string) *amqp.Message {
	c.t.Helper()
	m := c.expect(receiver, body, 0)
	amqpMust(c.t, receiver.AcceptMessage(c.ctx, m))
	p := m.ApplicationProperties
	if got := fmt.Sprint(*m.Properties.To, " ", p["rota_reason"], " ", p["rota_owner"], "/", p["rota_subscription"]); got != "$SYS/failed/"+want {
		c.t.Fatalf("got the notice %q, want $SYS/failed/%s", got, want)
	}
	return m
}

func amqpSame(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// amqpPolicy is a table of the configuration file: a topic policy, or with Control or Receive a subscription policy.
func amqpPolicy(user, subject, actions string, more ...string) string {
	kind, criterion := "Topic", fmt.Sprintf("UserID = %q", user)
	if actions[0] == 'C' || actions[0] == 'R' {
		kind = "Subscription"
	}
	if user == "" {
		criterion = `ClientID = "*"`
	}
	table := fmt.Sprintf("[[%sPolicy]]\nName = %q\n%s\n%[1]s = %[4]q\nActionList = %q\n", kind, fmt.Sprint("p", user, subject, actions), criterion, subject, actions)
	return table + strings.Join(more, "\n") + "\n"
}
