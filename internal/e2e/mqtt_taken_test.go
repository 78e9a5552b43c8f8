package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const takenLetters = "$durable/letters/$SYS/failed/#"

// expectLetters wants these notices, and no other, in the dead-letter queue.
func expectLetters(t *testing.T, b *rig.Broker, reason string, payloads ...string) {
	t.Helper()
	c := b.Raw("letters")
	c.Subscribe(takenLetters, 1)
	for _, payload := range payloads {
		p := c.ExpectMessage(payload)
		if !slices.Contains(p.Props.User, packets.User{Key: "rota_reason", Value: reason}) {
			t.Fatalf("want the reason %s in %v", reason, p.Props.User)
		}
		c.Ack(p)
	}
	c.Publish(notifying("nowhere", 1, "last"))
	takeInOrder(c, "last")
	c.Disconnect()
}

func TestTakenMessageThatIsLostGetsOneNotice(t *testing.T) {
	t.Parallel()
	session, payload := rig.Persistent(rig.V5, "taker"), strings.Repeat("x", 300)
	reject := func(c *rig.Raw, p rig.Packet) {
		c.Send(rig.Packet{Type: packets.PUBREC, ID: p.ID, Reason: 0x80}, rig.Packet{Type: packets.PUBREC, ID: p.ID, Reason: 0x80})
		c.Quiet()
	}
	for _, loss := range []struct {
		name, reason string
		cause        func(*rig.Broker)
	}{
		{"rejected after a resume", "rejected", func(b *rig.Broker) {
			c := b.Connect(session)
			reject(c, c.ExpectMessage(payload))
		}},
		{"too large after a resume", "rejected", func(b *rig.Broker) {
			narrow := session
			narrow.Props.MaximumPacketSize = new(uint32(200))
			b.Connect(narrow)
		}},
		{"clean start", "deleted", func(b *rig.Broker) { b.Raw(session.ID) }},
		{"expiry", "deleted", func(b *rig.Broker) { b.Connect(sessionFor(session.ID, 0)).Drop() }},
	} {
		t.Run(loss.name, func(t *testing.T) {
			t.Parallel()
			b := startDurable(t)
			parkSession(b, rig.Connect{ID: "letters"}, 1, takenLetters)
			for i, filter := range []string{"t", "$share/g/t", "$durable/n/t"} {
				c := b.Connect(session)
				c.Subscribe(filter, 2)
				b.Raw("publisher").Publish(notifying("t", 2, payload))
				c.ExpectMessage(payload)
				c.Unsubscribe(filter)
				if c.Drop(); i == 1 {
					b.Restart()
				}
				loss.cause(b)
				b.WaitMetric(1, storeBacklog)
				expectLetters(t, b, loss.reason, payload)
				b.WaitMetric(0, storeBacklog)
			}
			b.Restart()
			b.Connect(session).Quiet()
			expectLetters(t, b, "")
		})
	}
}

func TestQoS2AnswersDecideTheNotice(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	parkSession(b, rig.Connect{ID: "letters"}, 1, takenLetters)
	for _, connect := range []rig.Connect{rig.Persistent(rig.V5, "persistent"), {ID: "clean"}} {
		c := b.Connect(connect)
		c.Subscribe("$durable/n/t", 2)
		b.Raw("publisher").Publish(notifying("t", 2, "received"), notifying("t", 2, "refused"))
		received, refused := c.ExpectMessage("received"), c.ExpectMessage("refused")
		c.Send(rig.Packet{Type: packets.PUBREC, ID: received.ID}, rig.Packet{Type: packets.PUBREC, ID: refused.ID, Reason: 0x80})
		c.Expect(packets.PUBREL)
		b.Raw(connect.ID) // ends the session before its PUBCOMP
		b.WaitMetric(1, storeBacklog)
		expectLetters(t, b, "rejected", "refused")
		b.WaitMetric(0, storeBacklog)
	}
}

// The messages are more than is read back at a time, and the broker dies while it is at that.
func TestEndedSessionsNoticesSurviveACrash(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	parkSession(b, rig.Connect{ID: "letters"}, 1, takenLetters)
	c := b.Connect(rig.Persistent(rig.V5, "taker"))
	c.Subscribe("t", 2)
	const count = 24
	publisher := b.Raw("publisher")
	for n := range count {
		payload := fmt.Sprintf("%02d%s", n, strings.Repeat("x", 600<<10))
		publisher.Publish(notifying("t", 2, payload))
		c.ExpectMessage(payload)
	}
	b.Raw("taker")
	b.Kill()
	b.Restart()
	b.WaitMetric(count, storeBacklog)
	letters, seen := b.Raw("letters"), map[string]bool{}
	letters.Subscribe(takenLetters, 1)
	for range count {
		p := letters.Expect(packets.PUBLISH)
		seen[string(p.Payload[:2])] = true
		letters.Ack(p)
	}
	if len(seen) != count {
		t.Errorf("only these came: %v", seen)
	}
}

func TestQoS2KeyMovesOnlyAtPubrecOrWhenItsMemberLeaves(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	byTopic := packets.Properties{User: []packets.User{{Key: "rota_dispatch", Value: "by-topic"}}}
	const topics = 32
	publishAll := func(round string) {
		c := b.Raw("publisher")
		for n := range topics {
			c.Publish(rig.Message(fmt.Sprint("t/", n), 2, round))
		}
	}
	session := rig.Persistent(rig.V5, "first")
	session.Props.ReceiveMaximum = new(uint16(topics))
	first, second := b.Connect(session), b.Connect(rig.Persistent(rig.V5, "second"))
	first.TrySubscribe(byTopic, 2, "$share/g/t/+")
	publishAll("old")
	var held []rig.Packet
	for range topics {
		held = append(held, first.ExpectMessage("old"))
	}
	second.Subscribe("$share/g/t/+", 2)
	publishAll("new")
	second.Quiet()

	// PUBREC frees most of the keys, but no room at the first member.
	freed := map[string]bool{}
	for _, p := range held[:topics-4] {
		freed[p.Topic] = true
		first.Send(rig.Packet{Type: packets.PUBREC, ID: p.ID})
	}
	if p := second.ExpectMessage("new"); !freed[p.Topic] {
		t.Fatalf("%s moved while it was in flight", p.Topic)
	}
	first.Drop()
	for range topics - 1 {
		second.ExpectMessage("new")
	}
	first = b.Connect(session)
	for _, p := range held[topics-4:] {
		if again := first.Await(packets.PUBLISH); again.ID != p.ID || !again.Dup {
			t.Fatalf("%v came again as %v", p, again)
		}
	}
}
