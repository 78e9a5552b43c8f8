package golden

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A round is one of each thing that a broker stores, with its name in all of theirs.
type round struct {
	t *testing.T
	*rig.Broker
	name string
}

func (r round) write() {
	r.writeNamedDurable()
	r.writeSession()
	r.writeAdministered()
	r.writeJMS()
	r.publish("publisher", retained(r.named("status/%"), "on"))
	r.declare(r.named("$durable/wills-%/wills/%"))
}

func (r round) expect() {
	r.expectNamedDurable()
	r.expectSession()
	r.expectAdministered()
	r.expectJMS()
	c := r.join(r.named("status/%"))
	if m := c.ExpectMessage("on"); !m.Retain {
		r.t.Errorf("the retained message is %v", m)
	}
	r.join(r.named("$durable/wills-%/wills/%")).ExpectMessage("gone")
}

func (r round) named(pattern string) string { return strings.ReplaceAll(pattern, "%", r.name) }

func (r round) join(filter string) *rig.Raw {
	c := r.Raw("")
	c.Subscribe(filter, 1)
	return c
}

func (r round) declare(filter string, options ...string) {
	c := r.Raw("")
	if codes := c.TrySubscribe(properties(options...), 1, filter); codes[0] != 1 {
		r.t.Fatalf("subscribing to %s gave %x", filter, codes)
	}
	c.Disconnect()
}

func (r round) publish(clientID string, messages ...rig.Packet) {
	c := r.Raw(clientID)
	c.Publish(messages...)
	c.Disconnect()
}

func properties(pairs ...string) (p packets.Properties) {
	for pair := range slices.Chunk(pairs, 2) {
		p.User = append(p.User, packets.User{Key: pair[0], Value: pair[1]})
	}
	return p
}

func message(topic, payload string, pairs ...string) rig.Packet {
	m := rig.Message(topic, 1, payload)
	m.Props = properties(pairs...)
	return m
}

func retained(topic, payload string) rig.Packet {
	m := rig.Message(topic, 1, payload)
	m.Retain = true
	return m
}

func (r round) leaveWill() {
	r.Connect(rig.Connect{ID: r.named("mortal-%"), Will: new(rig.Message(r.named("wills/%"), 1, "gone"))})
}

// publishers reach every partition.
const publishers = 8

func (r round) publishJobs(step string) {
	for n := range publishers {
		job := message(r.named("jobs/%"), fmt.Sprint(n, " ", step), "size", "large")
		job.Props.MessageExpiry, job.Props.ContentType = new(uint32(math.MaxUint32)), "text/plain"
		r.publish(fmt.Sprint("publisher-", n), message(job.Topic, "unwanted", "size", "small"), job)
	}
}

func (r round) writeNamedDurable() {
	filter := r.named("$durable/jobs-%/jobs/%")
	r.declare(filter, "rota_selector", "size = 'large'", "rota_dispatch", "by-client")
	r.publish("publisher", message(r.named("jobs/%"), "done", "size", "large"))
	c := r.join(filter)
	c.Ack(c.ExpectMessage("done"))
	c.Disconnect()
	r.publishJobs("stored")
}

func (r round) expectNamedDurable() {
	r.publishJobs("new")
	c, steps := r.join(r.named("$durable/jobs-%/jobs/%")), map[string]string{}
	for range 2 * publishers {
		m := c.Expect(packets.PUBLISH)
		if m.Props.MessageExpiry == nil || m.Props.ContentType != "text/plain" || !slices.Equal(m.Props.User, properties("size", "large").User) {
			r.t.Errorf("%v has the properties %+v", m, m.Props)
		}
		publisher, step, _ := strings.Cut(string(m.Payload), " ")
		steps[publisher] += step + ";"
	}
	for n := range publishers {
		if steps[fmt.Sprint(n)] != "stored;new;" {
			r.t.Fatalf("the publishers' jobs came as %v", steps)
		}
	}
}

func (r round) resume(clientID string) *rig.Raw {
	return r.Connect(rig.Connect{ID: r.named(clientID), Resume: true, Props: packets.Properties{SessionExpiryInterval: new(uint32(math.MaxUint32))}})
}

const subscriptionID = 42

// unreleased is a publish whose sender has yet to send its PUBREL.
func (r round) unreleased() rig.Packet {
	m := rig.Message(r.named("device/%"), 2, "once")
	m.ID = 77
	return m
}

func (r round) writeSession() {
	topic, c := r.named("device/%"), r.resume("device-%")
	c.TrySubscribe(packets.Properties{SubscriptionIdentifier: new(subscriptionID)}, 2, topic)
	c.Subscribe(r.named("$share/crew-%/shifts/%"), 1)
	r.publish("publisher", rig.Message(topic, 2, "received"), message(topic, "in flight"))
	received := c.ExpectMessage("received")
	c.ExpectMessage("in flight")
	c.Send(rig.Packet{Type: packets.PUBREC, ID: received.ID})
	c.Expect(packets.PUBREL)
	c.Disconnect()

	sender := r.resume("sender-%")
	sender.Send(r.unreleased())
	sender.Expect(packets.PUBREC)
	sender.Disconnect()
	r.publish("publisher", message(r.named("shifts/%"), "shared"))
}

func (r round) expectSession() {
	sender, again := r.resume("sender-%"), r.unreleased()
	again.Dup = true
	sender.Send(again)
	sender.Expect(packets.PUBREC)
	sender.Publish(message(again.Topic, "last"))
	sharer := r.join(r.named("$share/crew-%/shifts/%"))
	sharer.Ack(sharer.ExpectMessage("shared"))

	c := r.resume("device-%")
	c.Expect(packets.PUBREL)
	if m := c.ExpectMessage("in flight"); !m.Dup || m.Props.SubscriptionIdentifier == nil || *m.Props.SubscriptionIdentifier != subscriptionID {
		r.t.Errorf("the message in flight is %v, with %+v", m, m.Props)
	}
	c.ExpectMessage("once")
	c.ExpectMessage("last")
}

func (r round) writeAdministered() {
	r.MustAPI("POST", "/ima/v1/configuration", r.named(`{"NamedDurableAdminSub": {"/few-%/few/%": {"MaxMessages": 1}}}`), nil)
	r.publish("publisher", message(r.named("few/%"), "owed a notice", "rota_notify", "true", "rota_delivery", "any"))
}

func (r round) expectAdministered() {
	notices := r.join(r.named("$SYS/failed/few/%"))
	if reason := notices.Offer(message(r.named("few/%"), "one too many")); reason < 0x80 {
		r.t.Errorf("a message beyond MaxMessages got %#x", reason)
	}
	r.MustAPI("DELETE", r.named("/ima/v1/configuration/NamedDurableAdminSub//few-%/few/%"), "", nil)
	notices.ExpectMessage("owed a notice")
}

// jms calls use for a queue and for a durable subscription to a topic.
func (r round) jms(use func(context.Context, *amqp.Sender, *amqp.Receiver)) {
	ctx, cancel := context.WithTimeout(r.t.Context(), rig.Patience)
	defer cancel()
	conn, err := amqp.Dial(ctx, "amqp://"+r.AMQP, &amqp.ConnOptions{ContainerID: r.named("billing-%"), SASLType: amqp.SASLTypeAnonymous()})
	must(r.t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	must(r.t, err)
	for _, kind := range []string{"queue", "topic"} {
		address, options := r.named(kind+"-%"), &amqp.ReceiverOptions{Name: kind, SourceCapabilities: []string{kind}, Credit: -1}
		if kind == "topic" {
			options.SourceDurability, options.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
		}
		receiver, err := session.NewReceiver(ctx, address, options)
		must(r.t, err)
		sender, err := session.NewSender(ctx, address, &amqp.SenderOptions{TargetCapabilities: []string{kind}})
		must(r.t, err)
		use(ctx, sender, receiver)
	}
}

func (r round) writeJMS() {
	r.jms(func(ctx context.Context, sender *amqp.Sender, _ *amqp.Receiver) {
		must(r.t, sender.Send(ctx, &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, Priority: 4}, ApplicationProperties: map[string]any{"amount": int32(12)}, Value: "invoice",
		}, nil))
	})
}

func (r round) expectJMS() {
	r.jms(func(ctx context.Context, _ *amqp.Sender, receiver *amqp.Receiver) {
		must(r.t, receiver.IssueCredit(1))
		m, err := receiver.Receive(ctx, nil)
		must(r.t, err)
		if m.Value != "invoice" || m.ApplicationProperties["amount"] != int32(12) || !m.Header.Durable {
			r.t.Errorf("%s has %+v", receiver.Address(), m)
		}
	})
}
