package e2e

import (
	"bytes"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func requireSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.200v, want %.200v", what, got, want)
	}
}

func (c *amqpClient) acceptNext(receiver *amqp.Receiver) *amqp.Message {
	c.t.Helper()
	m, err := receiver.Receive(c.ctx, nil)
	amqpMust(c.t, err)
	amqpMust(c.t, receiver.AcceptMessage(c.ctx, m))
	return m
}

func TestInteropMQTTToJMS(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := dialAMQP(t, b, "jms")
		receiver := c.receiver("site/+", amqp.ReceiverOptions{})
		before := time.Now()
		b.Paho5("device").PubWith(&paho.Publish{Topic: "site/1", QoS: 2, Payload: []byte(`{"t":"é"}`), Properties: &paho.PublishProperties{
			ContentType: "application/json", MessageExpiry: new(uint32(3600)), User: paho.UserProperties{{Key: "unit", Value: "K"}, {Key: "unit", Value: "C"}},
		}})
		m := c.acceptNext(receiver)
		requireSame(t, "message", []any{m.Value, m.Header.Durable, *m.Properties.To, *m.Properties.ContentType}, []any{`{"t":"é"}`, true, "site/1", "application/json"})
		requireSame(t, "annotations", m.Annotations, amqp.Annotations{"x-opt-jms-msg-type": int8(5), "x-opt-jms-dest": int8(1)})
		requireSame(t, "properties", m.ApplicationProperties, map[string]any{"unit": "K"})
		if sent := m.Properties.AbsoluteExpiryTime.Add(-time.Hour); sent.Before(before.Add(-rig.Patience)) || sent.After(time.Now()) {
			t.Errorf("it expires at %v", m.Properties.AbsoluteExpiryTime)
		}

		old := b.Paho3(rig.V311, "old")
		for _, payload := range []string{"\xff\x00", strings.Repeat("large", 100_000)} {
			old.Pub("site/2", 0, payload)
			m = c.acceptNext(receiver)
			requireSame(t, "bytes", []any{string(m.GetData()), m.Header != nil && m.Header.Durable}, []any{payload, false})
		}
	})
}

func TestInteropJMSToMQTT(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		v5, v3 := b.Paho5("v5"), b.Paho3(rig.V311, "v3")
		v5.Sub("orders/#", 2)
		v3.Sub("orders/#", 1)
		c := dialAMQP(t, b, "jms")
		sender := c.sender("orders/eu", "topic")
		amqpMust(t, sender.Send(c.ctx, &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, TTL: time.Hour}, Value: "é",
			Properties: &amqp.MessageProperties{Subject: new("order")}, ApplicationProperties: map[string]any{"total": 1.5, "bad": "\x00"},
		}, nil))
		m := v5.ExpectMessage("é")
		requireSame(t, "message", []any{m.Topic, m.QoS, *m.Properties.PayloadFormat}, []any{"orders/eu", byte(1), byte(1)})
		requireSame(t, "properties", m.Properties.User, paho.UserProperties{{Key: "JMSType", Value: "order"}, {Key: "total", Value: "1.5"}})
		if left := *m.Properties.MessageExpiry; left < 3500 || left > 3600 {
			t.Errorf("it expires in %d s", left)
		}
		v3.ExpectMessage("é")

		// Large payloads are sent from the engine's memory, if they lie at its end.
		large := strings.Repeat("0123456789", 20_000)
		for payload, message := range map[string]*amqp.Message{
			"a" + large:         {Data: [][]byte{[]byte("a" + large)}},
			"b" + large:         {Data: [][]byte{[]byte("b" + large)}, Footer: amqp.Annotations{"x-sum": 1}},
			"c" + large:         {Data: [][]byte{[]byte("c"), []byte(large)}},
			`["` + large + `"]`: {Sequence: [][]any{{large}}},
		} {
			amqpMust(t, sender.Send(c.ctx, message, nil))
			requireSame(t, "QoS", v5.ExpectMessage(payload).QoS, 0)
			v3.ExpectMessage(payload)
		}
	})
}

func TestInteropJMSMessageIsResentToAnMQTTSessionAfterARestart(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	device := b.Connect(rig.Persistent(rig.V5, "device"))
	device.Subscribe("t", 1)
	c := dialAMQP(t, b, "jms")
	bodies := []string{"small", strings.Repeat("large", 20_000)}
	c.send(c.sender("t"), bodies...)
	for _, body := range bodies {
		device.ExpectMessage(body)
	}
	b.Restart()
	device = b.Connect(rig.Persistent(rig.V5, "device"))
	for _, body := range bodies {
		requireSame(t, "DUP", device.ExpectMessage(body).Dup, true)
	}
}

func TestInteropMQTTAnswersAJMSRequest(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		device := b.Paho5("device")
		device.Sub("ask", 1)
		c := dialAMQP(t, b, "jms")
		ask := c.sender("ask", "topic")
		for code, kind := range []string{"queue", "topic", "temporary-queue", "temporary-topic"} {
			address := "replies"
			if kind == "queue" {
				address = "replies+50%"
			} else if kind != "topic" {
				node, err := c.session.NewSender(c.ctx, "", &amqp.SenderOptions{DynamicAddress: true, TargetCapabilities: []string{kind}})
				amqpMust(t, err)
				address = node.Address()
			}
			replies := c.receiver(address, amqp.ReceiverOptions{SourceCapabilities: []string{kind}})
			id := amqp.UUID{byte(code), 0xff}
			amqpMust(t, ask.Send(c.ctx, &amqp.Message{
				Annotations: amqp.Annotations{"x-opt-jms-reply-to": int8(code)},
				Properties:  &amqp.MessageProperties{MessageID: id, ReplyTo: &address}, Value: kind,
			}, nil))
			request := device.ExpectMessage(kind).Properties
			device.PubWith(&paho.Publish{
				Topic: request.ResponseTopic, QoS: 1, Payload: []byte("done"), Properties: &paho.PublishProperties{CorrelationData: request.CorrelationData},
			})
			m := c.acceptNext(replies)
			requireSame(t, kind,
				[]any{string(m.GetData()), m.Properties.CorrelationID, *m.Properties.To, m.Annotations["x-opt-jms-dest"]},
				[]any{"done", id, address, int8(code)})
		}
	})
}

func TestInteropJMSAnswersAnMQTTRequest(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := dialAMQP(t, b, "jms")
		requests := c.receiver("jobs", amqpQueue())
		device := b.Paho5("device")
		device.Sub("device/replies", 1)
		for _, correlation := range []string{"17", "\xff\x00"} {
			device.PubWith(&paho.Publish{Topic: "$queue/jobs", QoS: 1, Properties: &paho.PublishProperties{
				ResponseTopic: "device/replies", CorrelationData: []byte(correlation),
			}})
			request := c.acceptNext(requests)
			requireSame[any](t, "kind of reply address", request.Annotations["x-opt-jms-reply-to"], int8(1))
			amqpMust(t, c.sender(*request.Properties.ReplyTo, "topic").Send(c.ctx, &amqp.Message{
				Properties: &amqp.MessageProperties{CorrelationID: request.Properties.CorrelationID}, Value: "done",
			}, nil))
			requireSame(t, "correlation", string(device.ExpectMessage("done").Properties.CorrelationData), correlation)
		}
	})
}

func TestInteropMQTTCannotSubscribeToAQueue(t *testing.T) {
	t.Parallel()
	codes := rig.Start(t).Raw("device").TrySubscribe(packets.Properties{}, 1,
		"$queue/jobs", "$queue/#", "$temp-queue/+", "$share/g/$queue/jobs", "$SharedSubscription/g/$temp-queue/#", "$queued")
	requireSame(t, "SUBACK", codes, []byte{0x8f, 0x8f, 0x8f, 0x8f, 0x8f, 1})
}

func TestInteropSelectorsSeeMQTTMessages(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := dialAMQP(t, b, "jms")
		var receivers []*amqp.Receiver
		for _, options := range []amqp.ReceiverOptions{{}, amqpDurable("north"), amqpQueue()} {
			options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter("area = 'north' AND JMSDeliveryMode = 'PERSISTENT'")}
			receivers = append(receivers, c.receiver("t", options))
		}
		device := b.Raw("device")
		for _, topic := range []string{"t", "$queue/t"} {
			from := func(area string, qos byte, payload string) rig.Packet {
				m := rig.Message(topic, qos, payload)
				m.Props.User = []packets.User{{Key: "area", Value: area}}
				return m
			}
			device.Publish(from("north", 1, "first"), from("south", 1, "no"), from("north", 0, "no"), rig.Message(topic, 1, "no"), from("north", 2, "last"))
		}
		for _, receiver := range receivers {
			c.take(receiver, "first", "last")
		}
	})
}

func TestInteropWorkersShareOneGroup(t *testing.T) {
	t.Parallel()
	for _, durable := range []bool{false, true} {
		t.Run(fmt.Sprint("durable=", durable), func(t *testing.T) {
			t.Parallel()
			rig.OnLoops(t, func(t *testing.T, b *rig.Broker) { shareOneGroup(t, b, durable) })
		})
	}
}

func shareOneGroup(t *testing.T, b *rig.Broker, durable bool) {
	connect := rig.Connect{Version: rig.V5, ID: "mqtt-worker"}
	options := amqp.ReceiverOptions{Name: "g|global-volatile1", SourceCapabilities: []string{"topic", "shared", "global"}}
	if durable {
		connect, options = rig.Persistent(rig.V5, connect.ID), amqpDurable("g|global", "shared", "global")
	}
	worker := b.Connect(connect)
	worker.Subscribe("$SharedSubscription/g/t", 1)
	c := dialAMQP(t, b, "jms-worker")
	receiver := c.receiver("t", options)
	sender, device := c.sender("t", "topic"), b.Raw("device") // its attach follows the receiver's credit

	// Two of each format at a time, so that each worker gets both.
	bodies := amqpBodies(40)
	for pair := range slices.Chunk(bodies, 4) {
		c.send(sender, pair[:2]...)
		device.Publish(rig.Message("t", 1, pair[2]), rig.Message("t", 1, pair[3]))
	}
	var got []string
	for range len(bodies) / 2 {
		m := worker.Expect(packets.PUBLISH)
		worker.Ack(m)
		got = append(got, string(m.Payload), string(c.acceptNext(receiver).GetData()))
	}
	requireSame(t, "messages", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(bodies)))

	// What one protocol's worker leaves unacknowledged goes to the other's.
	c.send(sender, "x", "x")
	worker.ExpectMessage("x")
	worker.Drop()
	for range 2 {
		requireSame(t, "after the MQTT worker left", string(c.acceptNext(receiver).GetData()), "x")
	}
	if !durable {
		return
	}
	amqpMust(t, c.conn.Close())
	device.Publish(rig.Message("t", 1, "kept"))
	b.Restart()
	c = dialAMQP(t, b, "another")
	c.take(c.receiver("t", options), "kept")
}

// A tap replaces a placeholder in what a client writes, and keeps what it reads.
type tap struct {
	net.Conn
	placeholder, replacement []byte
	read                     rig.Buffer
}

func (c *tap) Write(p []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(p, c.placeholder, c.replacement))
}

func (c *tap) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_, _ = c.read.Write(p[:n])
	return n, err
}

func TestInteropBareMessageIsUntouched(t *testing.T) {
	t.Parallel()
	// No encoder would write this again: wide forms, trailing nulls.
	bare := []byte("\x00\x80\x00\x00\x00\x00\x00\x00\x00\x73\xd0\x00\x00\x00\x0f\x00\x00\x00\x03\x80\x00\x00\x00\x00\x00\x00\x00\x07\x40\x40" +
		"\x00\x53\x74\xd1\x00\x00\x00\x14\x00\x00\x00\x04\xb1\x00\x00\x00\x01z\x56\x01\xa1\x01a\x70\x00\x00\x00\x01" +
		"\x00\x53\x75\xb0\x00\x00\x00\x01a\x00\x53\x75\xa0\x01b" + "\x00\x53\x78\xc1\x07\x02\xa3\x03x-s\x41")
	dataHead := []byte{0x00, 0x53, 0x75, 0xa0, byte(len(bare) - 5)}
	body := strings.Repeat("?", len(bare)-len(dataHead))

	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		socket, err := net.Dial("tcp", b.AMQP)
		amqpMust(t, err)
		tapped := &tap{Conn: socket, placeholder: slices.Concat(dataHead, []byte(body)), replacement: bare}
		c := dialAMQP(t, b, "other") // for its context
		c.conn, err = amqp.NewConn(c.ctx, tapped, &amqp.ConnOptions{ContainerID: "jms"})
		amqpMust(t, err)
		defer c.conn.Close()
		c.session, err = c.conn.NewSession(c.ctx, nil)
		amqpMust(t, err)

		device := b.Paho5("device")
		device.Sub("t", 1)
		plain, durable := c.receiver("t", amqp.ReceiverOptions{}), c.receiver("t", amqpDurable("d"))
		c.send(c.sender("t"), body)
		device.ExpectMessage("ab")
		c.take(plain, "a")
		amqpMust(t, durable.ModifyMessage(c.ctx, c.expect(durable, "a", 0), &amqp.ModifyMessageOptions{DeliveryFailed: true}))
		c.expect(durable, "a", 1)
		requireSame(t, "exact copies", strings.Count(tapped.read.String(), string(bare)), 3)
	})
}
