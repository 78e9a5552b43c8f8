package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestWindowCoversAllOfAClientsSubscriptions(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		connect rig.Connect
		flags   []string
		window  int
	}{
		"stated":       {withWindow(rig.Connect{}, 5), nil, 5},
		"stated large": {withWindow(rig.Connect{}, 100), nil, 100},
		"one loop":     {withWindow(rig.Connect{}, 5), []string{"--loops", "1"}, 5},
		"default 5":    {rig.Connect{}, nil, 64},
		"default 3":    {rig.Connect{Version: rig.V311}, nil, 64},
		"configured":   {rig.Connect{Version: rig.V31}, []string{"--max-inflight", "7"}, 7},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 150
			b := rig.Start(t, test.flags...)
			test.connect.ID = "c"
			c := b.Connect(test.connect)
			for n, prefix := range []string{"", "", "$share/a/", "$share/b/", "$SharedSubscription/c/"} {
				c.Subscribe(fmt.Sprint(prefix, "t/", n), 1)
			}
			startPump(b.Raw("publisher"), func(n int) rig.Packet { return numberedOn(fmt.Sprint("t/", n%5), 1, 0)(n) }, count, 50).finish(t)
			var held []rig.Packet
			for range test.window {
				held = append(held, c.Expect(packets.PUBLISH))
			}
			c.Quiet()
			seen := map[int]bool{}
			for n := range count {
				seen[numberIn(held[n].Payload)] = true
				c.Ack(held[n])
				if len(held) < count {
					held = append(held, c.Expect(packets.PUBLISH))
				}
				c.Quiet()
			}
			wantEqual(t, "the number of different messages", len(seen), count)
		})
	}
}

func TestQoS2FillsTheWindowUntilPubcomp(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := b.Connect(withWindow(rig.Connect{ID: "c"}, 1))
	c.Subscribe("t", 2)
	b.Raw("publisher").Publish(numberedOn("t", 2, 0).span(0, 3)...)
	id := c.ExpectMessage("0").ID
	c.Send(rig.Packet{Type: packets.PUBREC, ID: id})
	c.Expect(packets.PUBREL)
	c.Quiet()
	c.Send(rig.Packet{Type: packets.PUBCOMP, ID: id})
	// A refusal ends the exchange at once, with no PUBREL.
	c.Send(rig.Packet{Type: packets.PUBREC, ID: c.ExpectMessage("1").ID, Reason: codeUnspecified})
	c.ExpectMessage("2")
	c.Quiet()
}

func TestBrokersReceiveMaximum(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--receive-maximum", "3")
	c := b.Raw("c")
	wantEqual(t, "Receive Maximum", valueOf(c.Connack.Props.ReceiveMaximum), 3)
	for range 5 { // finished and refused exchanges give their place back
		c.Publish(rig.Message("t", 1, ""), rig.Message("t", 2, ""))
		wantEqual(t, "the reason", c.Offer(rig.Message("$share/g/t", 2, "")), codeBadTopic)
	}
	old := b.Connect(rig.Connect{Version: rig.V311, ID: "old"})
	for range 3 {
		c.Send(rig.Message("t", 2, ""))
		c.Expect(packets.PUBREC)
		old.Send(rig.Message("t", 2, ""), rig.Message("t", 2, ""))
		old.Expect(packets.PUBREC)
		old.Expect(packets.PUBREC)
	}
	c.Send(rig.Message("t", 0, ""))
	c.Quiet()
	c.Send(rig.Message("t", 1, ""))
	c.ExpectClose(codeReceiveMaximum)
}

// messageOfSize is a PUBLISH to t of exactly size bytes, which is over 140.
func messageOfSize(v rig.Version, qos byte, size int) rig.Packet {
	p := rig.Message("t", qos, strings.Repeat("x", size))
	p.ID = uint16(qos)
	p.Payload, p.ID = p.Payload[len(p.Encode(v))-size:], 0
	return p
}

func TestClientsMaximumPacketSize(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		// A window of 1 shows if a skipped message keeps its place, and aliases
		// tempt the broker to add to a packet that only just fits.
		props := packets.Properties{MaximumPacketSize: new(uint32(200)), TopicAliasMaximum: new(uint16(5))}
		small, other, publisher := b.Connect(withWindow(rig.Connect{ID: "small", Props: props}, 1)), b.Raw("other"), b.Raw("publisher")
		small.Subscribe("t", 2)
		other.Subscribe("t", 2)
		for qos := range byte(3) {
			over, fits := messageOfSize(rig.V5, qos, 201), messageOfSize(rig.V5, qos, 200)
			publisher.Publish(over, fits)
			got := small.ExpectMessage(string(fits.Payload))
			wantEqual(t, "the packet's size", got.Size, 200)
			small.Ack(got)
			other.Ack(other.ExpectMessage(string(over.Payload)))
			other.Ack(other.ExpectMessage(string(fits.Payload)))
		}
		b.WaitMetric(3, metricDropped, `reason="too-large"`)
	})
}

func TestBrokersMaximumPacketSize(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-packet-size", "1000")
	for _, v := range rig.Versions {
		c := b.Connect(rig.Connect{Version: v, ID: "c"})
		if v == rig.V5 {
			wantEqual(t, "Maximum Packet Size", valueOf(c.Connack.Props.MaximumPacketSize), 1000)
		}
		c.Publish(messageOfSize(v, 1, 1000))
		c.SendBytes(messageOfSize(v, 0, 1001).Encode(v)[:10]) // the length is enough
		c.ExpectClose(codeTooLarge)
	}
	c := b.Try(rig.Connect{ID: "c", Will: new(messageOfSize(rig.V5, 0, 1000))})
	wantEqual(t, "the answer to a large CONNECT", c.Connack.Reason, codeTooLarge)
}

func TestAliasesFromAClient(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-topic-aliases", "2")
	subscriber := b.Paho5("subscriber")
	subscriber.Sub("#", 1)
	publisher := b.Paho5("publisher", func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.SessionExpiryInterval = new(uint32(60)) })
	wantEqual(t, "Topic Alias Maximum", valueOf(publisher.Connack.Properties.TopicAliasMaximum), 2)
	for i, step := range []struct {
		alias      uint16
		sent, want string
	}{{1, "a", "a"}, {2, "b", "b"}, {1, "", "a"}, {2, "", "b"}, {1, "longer", "longer"}, {1, "", "longer"}, {2, "", "b"}} {
		publisher.PubWith(&paho.Publish{Topic: step.sent, QoS: byte(i % 2), Properties: &paho.PublishProperties{TopicAlias: &step.alias}})
		m := subscriber.Next()
		wantEqual(t, "the topic", m.Topic, step.want)
		wantEqual(t, "the alias, passed on", valueOf(m.Properties.TopicAlias), -1)
	}

	resumed := b.Connect(rig.Persistent(rig.V5, "publisher"))
	resumed.Send(rig.Packet{Type: packets.PUBLISH, Props: packets.Properties{TopicAlias: new(uint16(1))}})
	resumed.ExpectClose(codeProtocolError)
}

func TestAliasesToAClient(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	stock := b.Paho5("stock", func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.TopicAliasMaximum = new(uint16(2)) })
	stock.Sub("#", 1)
	connect := rig.Persistent(rig.V5, "raw")
	connect.Props.TopicAliasMaximum = new(uint16(2))
	c := b.Connect(connect)
	c.Subscribe("#", 1)
	topics := strings.Fields("a b a c b a c d a")
	publisher := b.Raw("publisher")
	for _, topic := range topics {
		publisher.Publish(rig.Message(topic, 1, topic))
		wantEqual(t, "the topic that Paho resolves", stock.Next().Topic, topic)
	}
	// Nothing is acknowledged, so all comes again on a connection with no aliases yet.
	for range 2 {
		known, shortened := map[int]string{}, 0
		for _, topic := range topics {
			p := c.ExpectMessage(topic)
			switch alias := valueOf(p.Props.TopicAlias); {
			case alias == 0 || alias > 2:
				t.Fatalf("alias %d", alias)
			case p.Topic == "":
				p.Topic = known[alias]
				shortened++
			case alias > 0:
				known[alias] = p.Topic
			}
			wantEqual(t, "the topic", p.Topic, topic)
		}
		if shortened == 0 {
			t.Error("no alias was used")
		}
		c = b.Connect(connect)
	}
}
