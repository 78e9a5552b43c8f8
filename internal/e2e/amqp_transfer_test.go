package e2e

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPLogins(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for _, sasl := range []amqp.SASLType{nil, amqp.SASLTypeAnonymous(), amqp.SASLTypePlain("any", "thing")} {
		c := dialAMQPWith(t, b, &amqp.ConnOptions{SASLType: sasl})
		receiver := c.receiver("a/+", amqp.ReceiverOptions{})
		c.send(c.sender("a/b"), "hello")
		c.take(receiver, "hello")
		b.WaitMetric(1, "rota_clients")
		amqpMust(t, c.conn.Close())
		b.WaitMetric(0, "rota_subscriptions")
	}
}

func TestAMQPSettlementModes(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		in, out := dialAMQP(t, b, "in"), dialAMQP(t, b, "out")
		for _, mode := range []struct {
			topic    string
			count    int
			sender   amqp.SenderSettleMode
			receiver amqp.ReceiverSettleMode
		}{
			{"first", 150, amqp.SenderSettleModeUnsettled, amqp.ReceiverSettleModeFirst},
			{"second", 150, amqp.SenderSettleModeUnsettled, amqp.ReceiverSettleModeSecond},
			{"settled", 2500, amqp.SenderSettleModeSettled, amqp.ReceiverSettleModeFirst}, // more than one grant of credit
		} {
			receiver := out.receiver(mode.topic, amqp.ReceiverOptions{RequestedSenderSettleMode: &mode.sender, SettlementMode: &mode.receiver})
			sender, err := in.session.NewSender(in.ctx, mode.topic, &amqp.SenderOptions{SettlementMode: &mode.sender})
			amqpMust(t, err)
			bodies := amqpBodies(mode.count)
			in.send(sender, bodies...)
			out.take(receiver, bodies...)
			b.WaitMetric(0, "rota_messages_queued")
		}
	})
}

func TestAMQPLargeMessages(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		body := strings.Join(amqpBodies(150_000), ",")
		in := dialAMQP(t, b, "in")
		for _, frameSize := range []uint32{1024, 100_000, 4 << 20} {
			out := dialAMQPWith(t, b, &amqp.ConnOptions{MaxFrameSize: frameSize})
			receiver := out.receiver("big", amqp.ReceiverOptions{})
			in.send(in.sender("big"), body, "small", body)
			out.take(receiver, body, "small", body)
		}
	})
}

func TestAMQPOutcomes(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := dialAMQP(t, b, "c")
		sender, receiver := c.sender("q", "queue"), c.receiver("q", amqpQueue())
		c.send(sender, "a")
		amqpMust(t, receiver.ReleaseMessage(c.ctx, c.expect(receiver, "a", 0)))
		amqpMust(t, receiver.ModifyMessage(c.ctx, c.expect(receiver, "a", 0), &amqp.ModifyMessageOptions{DeliveryFailed: true}))
		amqpMust(t, receiver.ModifyMessage(c.ctx, c.expect(receiver, "a", 1), &amqp.ModifyMessageOptions{DeliveryFailed: true, UndeliverableHere: true}))
		c.send(sender, "b")
		amqpMust(t, receiver.RejectMessage(c.ctx, c.expect(receiver, "b", 0), nil))
		b.WaitMetric(1, "rota_messages_dropped_total", `reason="rejected"`)

		// With no outcome it fails, whether the link or the connection goes.
		other := dialAMQP(t, b, "other")
		second := other.receiver("q", amqpQueue())
		other.expect(second, "a", 2)
		amqpMust(t, second.Close(other.ctx))
		other.expect(other.receiver("q", amqpQueue()), "a", 3)
		amqpMust(t, other.conn.Close())
		last := c.receiver("q", amqpQueue())
		amqpMust(t, last.AcceptMessage(c.ctx, c.expect(last, "a", 4)))
		b.WaitMetric(0, "rota_store_backlog_messages")
	})
}

func TestAMQPForwardsAllButDeliveryAnnotations(t *testing.T) {
	t.Parallel()
	c := dialAMQP(t, rig.Start(t), "c")
	receiver := c.receiver("t", amqp.ReceiverOptions{})
	sent := &amqp.Message{
		Header:                &amqp.MessageHeader{Priority: 7},
		DeliveryAnnotations:   amqp.Annotations{"x-hop": "one"},
		Annotations:           amqp.Annotations{"x-kept": int64(1)},
		Properties:            &amqp.MessageProperties{MessageID: uint64(9), Subject: new("subject")},
		ApplicationProperties: map[string]any{"n": int32(3)},
		Value:                 []any{"a", int64(2)},
		Footer:                amqp.Annotations{"x-sum": "42"},
	}
	amqpMust(t, c.sender("t").Send(c.ctx, sent, nil))
	got, err := receiver.Receive(c.ctx, nil)
	amqpMust(t, err)
	sections := func(m *amqp.Message) []any {
		return []any{*m.Header, m.DeliveryAnnotations, m.Annotations, *m.Properties, m.ApplicationProperties, m.Value, m.Footer}
	}
	if sent.DeliveryAnnotations = nil; !reflect.DeepEqual(sections(got), sections(sent)) {
		t.Errorf("got  %+v\nwant %+v", sections(got), sections(sent))
	}
}

func TestAMQPExpiryAndDelay(t *testing.T) {
	t.Parallel()
	c := dialAMQP(t, rig.Start(t), "c")
	sender := c.sender("q", "queue")
	due := time.Now().Add(time.Second).Truncate(time.Millisecond)
	byTTL, byTime, lasting, delayed := amqpPersistent("ttl"), amqpPersistent("time"), amqpPersistent("lasting"), amqpPersistent("delayed")
	byTTL.Header.TTL, byTime.Header.TTL, lasting.Header.TTL = time.Millisecond, time.Hour, time.Hour
	byTime.Properties = &amqp.MessageProperties{AbsoluteExpiryTime: new(time.Now())}
	delayed.Annotations = amqp.Annotations{"x-opt-delivery-time": due.UnixMilli()}
	for _, m := range []*amqp.Message{byTTL, byTime, lasting, delayed} {
		amqpMust(t, sender.Send(c.ctx, m, nil))
	}
	time.Sleep(50 * time.Millisecond)
	receiver := c.receiver("q", amqpQueue())
	if ttl := c.expect(receiver, "lasting", 0).Header.TTL; ttl > time.Hour-40*time.Millisecond || ttl < 50*time.Minute {
		t.Errorf("the time to live is %v after 50 ms of an hour", ttl)
	}
	if c.take(receiver, "delayed"); time.Now().Before(due) {
		t.Errorf("the delayed message came %v early", time.Until(due))
	}
}

func TestAMQPAnonymousRelay(t *testing.T) {
	t.Parallel()
	c := dialAMQP(t, rig.Start(t), "c")
	relay, topic := c.sender(""), c.receiver("x", amqp.ReceiverOptions{})
	send := func(to string, kind any) error {
		m := amqpPersistent("to " + to)
		if m.Properties = (&amqp.MessageProperties{To: &to}); kind != nil {
			m.Annotations, m.Data = amqp.Annotations{"x-opt-jms-dest": kind}, [][]byte{[]byte("annotated")}
		}
		return relay.Send(c.ctx, m, nil)
	}
	amqpMust(t, send("x", int8(0)))
	for to, cause := range map[string]string{
		"": "empty", "a/#": "wildcard", "$SYS/x": "$SYS/", "$queue/x": "reserved", "$temp-queue/x": "does not exist",
		strings.Repeat("x", 1025): "limit of 1024", strings.Repeat("/", 64): "64 levels",
	} {
		amqpRefused(t, send(to, nil), amqp.ErrCondNotFound, cause)
	}
	amqpMust(t, send("x", nil))
	c.take(topic, "to x")
	c.take(c.receiver("x", amqpQueue()), "annotated")
}

func TestAMQPFullStoreRejects(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--store-limit", "32MiB")
	c := dialAMQP(t, b, "c")
	sender, body := c.sender("q", "queue"), strings.Repeat("x", 1<<20)
	accepted := 0
	for ; ; accepted++ {
		if err := sender.Send(c.ctx, amqpPersistent(body), nil); err != nil || accepted > 100 {
			amqpRefused(t, err, amqp.ErrCondResourceLimitExceeded, "store is full")
			break
		}
	}
	b.WaitMetric(accepted, "rota_store_backlog_messages")
}
