package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func amqpNotifying(body string) *amqp.Message { return amqpWith(body, "rota_notify", "true") }

func TestAMQPNoticeReasons(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpPolicy("", "short", "Subscribe", "MaxMessages = 1", "MaxMessagesBehavior = 'DiscardOldMessages'")+
		amqpPolicy("", "*", "Publish,Subscribe"))
	c := dialAMQP(t, b, "c")
	notices := c.receiver("$glob/$SYS/failed/*", amqpDurable("dead-letters"))
	withoutCredit := func(name string) *amqp.Receiver {
		options := amqpDurable(name)
		options.Credit = -1
		return c.receiver(name, options)
	}

	c.sendTo("nowhere", amqpPersistent("unasked"))
	c.sendTo("nowhere", amqpWith("unheard", "rota_notify", "true", "rota_reason", "made up"))
	c.takeNotice(notices, "unheard", "nowhere no-subscriber /")

	brief := amqpNotifying("late")
	brief.Header.TTL = 20 * time.Millisecond
	c.sendTo("jobs", brief, "queue")
	if m := c.takeNotice(notices, "late", "$queue/jobs expired __Queue/jobs"); m.Header.TTL != 0 {
		t.Errorf("the notice has %v to live", m.Header.TTL)
	}

	picky := c.receiver("picky", amqpDurable("picky"))
	c.sendTo("picky", amqpNotifying("refused"))
	amqpMust(t, picky.RejectMessage(c.ctx, c.expect(picky, "refused", 0), nil))
	letter := c.takeNotice(notices, "refused", "picky rejected c/picky")
	c.sendTo("picky", letter) // a dead letter can be sent on, and then gets a notice of its own
	amqpMust(t, picky.RejectMessage(c.ctx, c.expect(picky, "refused", 0), nil))
	c.takeNotice(notices, "refused", "picky rejected c/picky")

	doomed := withoutCredit("doomed")
	c.sendTo("doomed", amqpNotifying("orphan"))
	amqpMust(t, doomed.Close(c.ctx))
	c.takeNotice(notices, "orphan", "doomed deleted c/doomed")

	withoutCredit("short")
	c.sendTo("short", amqpNotifying("oldest"))
	c.sendTo("short", amqpPersistent("newest"))
	c.takeNotice(notices, "oldest", "short evicted c/short")

	// A notice causes no notice.
	c.sendTo("nowhere", amqpNotifying("once"))
	amqpMust(t, notices.RejectMessage(c.ctx, c.expect(notices, "once", 0), nil))
	b.WaitMetric(3, "rota_messages_dropped_total", `reason="rejected"`)
	c.sendTo("nowhere", amqpNotifying("end"))
	amqpSame(t, "further notices", c.untilEnd(notices))

	_, err := c.tryReceiver("$SYS/failed/#", amqpQueue())
	amqpRefused(t, err, amqp.ErrCondNotFound, "cannot start a queue")
}

func TestAMQPNoticesReachEveryTypeAndCrossProtocols(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c, overMQTT := dialAMQP(t, b, "c"), b.Paho5("mqtt")
	var receivers []*amqp.Receiver
	for _, k := range jmsTypes {
		receivers = append(receivers, k.join(c, "$SYS/failed/t/+", 1))
	}
	overMQTT.Sub("$SYS/failed/t/jms", 1)
	c.sendTo("t/jms", amqpNotifying("a"))
	if p := overMQTT.ExpectMessage("a"); p.Topic != "$SYS/failed/t/jms" || p.Properties.User.Get("rota_reason") != "no-subscriber" {
		t.Errorf("MQTT got %v", p)
	}
	overMQTT.PubWith(&paho.Publish{Topic: "t/mqtt", QoS: 1, Payload: []byte("b"), Properties: &paho.PublishProperties{
		User: paho.UserProperties{{Key: "rota_notify", Value: "true"}},
	}})
	for _, receiver := range receivers {
		c.takeNotice(receiver, "a", "t/jms no-subscriber /")
		c.takeNotice(receiver, "b", "t/mqtt no-subscriber /")
	}
}

func TestAMQPMaxDeliveries(t *testing.T) {
	t.Parallel()
	const twice = "rota_max_deliveries = 2"
	b := rig.StartConfig(t, "[[DurableNamespaceAdminSub]]\nName = 'declared'\nTopicFilter = 'declared'\n"+twice+"\n"+
		amqpPolicy("", "declared", "Receive")+amqpPolicy("", "*", "Control,Receive", twice)+
		amqpPolicy("", "t/*", "Subscribe", twice)+amqpPolicy("", "$queue/*", "Subscribe", twice)+amqpPolicy("", "*", "Publish,Subscribe"))
	c := dialAMQP(t, b, "c")
	notices := c.receiver("$SYS/failed/#", amqp.ReceiverOptions{})
	poison := func(receiver *amqp.Receiver, address, name string, capabilities ...string) {
		t.Helper()
		c.sendTo(address, amqpPersistent(name), capabilities...)
		amqpMust(t, receiver.ReleaseMessage(c.ctx, c.expect(receiver, name, 0))) // which is no attempt
		for attempt := range uint32(2) {
			amqpMust(t, receiver.ModifyMessage(c.ctx, c.expect(receiver, name, attempt), &amqp.ModifyMessageOptions{DeliveryFailed: true}))
		}
		p := c.expect(notices, name, 0).ApplicationProperties
		if p["rota_reason"] != "redelivery-limit" || !strings.Contains(p["rota_subscription"].(string), name) {
			t.Errorf("%s: the notice has %v", name, p)
		}
		c.sendTo(address, amqpEnd(), capabilities...)
		amqpSame(t, name, c.untilEnd(receiver))
	}
	for _, k := range jmsTypes {
		poison(k.join(c, "t/"+k.name, 1), "t/"+k.name, k.name)
	}
	poison(c.receiver("jobs", amqpQueue()), "jobs", "jobs", "queue")
	poison(c.receiver("declared", amqpDurable("declared", "shared", "global")), "declared", "declared")
}
