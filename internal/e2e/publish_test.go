package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A stockClient is the Paho client of any version.
type stockClient struct {
	sub  func(filter string, qos byte)
	pub  func(topic string, qos byte, payload string)
	next func() rig.Packet
}

func connectStock(b *rig.Broker, v rig.Version, id string) stockClient {
	if v == rig.V5 {
		c := b.Paho5(id)
		return stockClient{c.Sub, c.Pub, func() rig.Packet {
			m := c.Next()
			return rig.Packet{Type: packets.PUBLISH, Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, Dup: m.Duplicate()}
		}}
	}
	c := b.Paho3(v, id)
	return stockClient{c.Sub, c.Pub, func() rig.Packet {
		m := c.Next()
		return rig.Packet{Type: packets.PUBLISH, Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained(), Dup: m.Duplicate()}
	}}
}

func TestEveryQoSBetweenEveryVersion(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		var subscribers []stockClient // QoS 0, 1 and 2 of each version
		for i := range 3 * len(rig.Versions) {
			c := connectStock(b, rig.Versions[i/3], fmt.Sprint("sub", i))
			c.sub("t/+", byte(i%3))
			subscribers = append(subscribers, c)
		}
		for _, v := range rig.Versions {
			publisher := connectStock(b, v, "pub"+v.String())
			for qos := range byte(3) {
				for _, payload := range []string{"", fmt.Sprint("from ", v, " at ", qos)} {
					publisher.pub("t/é", qos, payload)
					for i, c := range subscribers {
						wantEqual(t, fmt.Sprint("the message to subscriber ", i), c.next().String(), rig.Message("t/é", min(qos, byte(i%3)), payload).String())
					}
				}
			}
		}
	})
}

func TestFilters(t *testing.T) {
	t.Parallel()
	topics := []string{"a", "a/", "a/b", "a/b/c", "/", "/a", "a//c", "A", "a b", "$x/b"}
	matches := map[string][]string{
		"#":     topics[:9],
		"a":     {"a"},
		"a/#":   {"a", "a/", "a/b", "a/b/c", "a//c"},
		"a/+":   {"a/", "a/b"},
		"+":     {"a", "A", "a b"},
		"+/+":   {"a/", "a/b", "/", "/a"},
		"/+":    {"/", "/a"},
		"/#":    {"/", "/a"},
		"a/+/c": {"a/b/c", "a//c"},
		"+/b/#": {"a/b", "a/b/c"},
		"$x/#":  {"$x/b"},
		"$x/+":  {"$x/b"},
	}
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	subscribe := func(id, filter string) *rig.Raw {
		c := b.Raw(id + filter)
		c.Subscribe(filter, 0)
		return c
	}
	live := map[string]*rig.Raw{}
	for filter := range matches {
		live[filter] = subscribe("live", filter)
		live[filter].Subscribe("$end", 0)
	}
	for _, topic := range topics {
		publisher.Publish(retainedMessage(topic, 1, topic))
	}
	publisher.Publish(rig.Message("$end", 1, "end"))
	for filter, want := range matches {
		for _, topic := range append(slices.Clone(want), "end") {
			live[filter].ExpectMessage(topic)
		}
		late := subscribe("late", filter)
		var got []string
		for range want {
			got = append(got, late.Expect(packets.PUBLISH).Topic)
		}
		late.Quiet()
		wantEqual(t, "what is retained for "+filter, fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
	}
}

func TestQoS2IsDeliveredOnce(t *testing.T) {
	t.Parallel()
	onVersions(t, func(t *testing.T, v rig.Version) {
		b := rig.Start(t)
		subscriber := b.Paho5("subscriber")
		subscriber.Sub("t", 2)
		c := b.Connect(rig.Persistent(v, "publisher"))
		p := rig.Message("t", 2, "once")
		p.ID = 7
		c.Send(p)
		c.Expect(packets.PUBREC)
		c.Drop()

		c = b.Connect(rig.Persistent(v, "publisher"))
		p.Dup = true
		c.Send(p, rig.Packet{Type: packets.PUBREL, ID: 7})
		wantEqual(t, "the PUBREC's ID", c.Expect(packets.PUBREC).ID, 7)
		wantEqual(t, "the PUBCOMP's reason", c.Expect(packets.PUBCOMP).Reason, 0)
		p.Payload = []byte("the ID is free again")
		c.Send(p)
		subscriber.ExpectMessage("once")
		wantEqual(t, "DUP, passed on", subscriber.ExpectMessage("the ID is free again").Duplicate(), false)
	})
}

func TestAcknowledgementsKeepTheOrderOfPublishes(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	away := b.Connect(rig.Persistent(rig.V5, "away"))
	away.Subscribe("stored", 1)
	away.Disconnect()
	c := b.Raw("publisher")
	// Only every other one waits for the disk.
	c.Send(sequence(func(n int) rig.Packet { return rig.Message([]string{"stored", "nowhere"}[n%2], 1, "x") }).span(0, 200)...)
	for n := range 200 {
		if ack := c.Expect(packets.PUBACK); int(ack.ID) != n+1 || ack.Reason != byte(n%2*codeNoSubscribers) {
			t.Fatalf("answer %d is %v", n+1, ack)
		}
	}
}

func TestReasonCodes(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := b.Raw("c")
	wantEqual(t, "QoS 1 to nobody", c.Offer(rig.Message("t", 1, "")), codeNoSubscribers)
	wantEqual(t, "QoS 2 to nobody", c.Offer(rig.Message("t", 2, "")), codeNoSubscribers)
	c.Send(rig.Packet{Type: packets.PUBREL, ID: 99})
	wantEqual(t, "PUBREL of an unknown ID", c.Expect(packets.PUBCOMP).Reason, codeIDNotFound)

	wantEqual(t, "SUBACK", string(c.TrySubscribe(packets.Properties{}, 2, "a", "$share/g", "b/#")), "\x02\x8f\x02")
	wantEqual(t, "UNSUBACK", string(c.Unsubscribe("a", "a", "b/+")), string([]byte{0, codeNoSubscription, codeNoSubscription}))
	old := b.Connect(rig.Connect{Version: rig.V311, ID: "old"})
	wantEqual(t, "SUBACK in 3.1.1", string(old.TrySubscribe(packets.Properties{}, 1, "a", "$share/g")), "\x01\x80")

	for _, topic := range []string{"$share/g/t", "$SharedSubscription/g/t", "$durable/n/t", "$durable-exclusive/n/t", "$glob/t", "$SYS/t"} {
		wantEqual(t, "publishing to "+topic, c.Offer(rig.Message(topic, 1, "")), codeBadTopic)
	}
	c.Quiet()
	old.Send(rig.Message("$share/g/t", 1, ""))
	old.ExpectClose()
}

func TestReasonStringsOnlyIfWanted(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for name, props := range map[string]packets.Properties{
		"default":  {},
		"declined": {RequestProblemInfo: new(byte(0))},
		"no room":  {MaximumPacketSize: new(uint32(30))},
	} {
		c := b.Connect(rig.Connect{ID: name, Props: props})
		c.Send(rig.Message("$share/g/t", 1, ""))
		wantEqual(t, name+": having a reason string", c.Expect(packets.PUBACK).Props.ReasonString != "", name == "default")
	}
}

func TestPropertiesTravelUnchanged(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		props := &paho.PublishProperties{
			ContentType: "text/plain", ResponseTopic: "reply/1", CorrelationData: []byte{0, 0xff}, PayloadFormat: new(byte(1)),
			User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: ""}, {Key: "z", Value: "ü"}},
		}
		check := func(c *paho.Publish) {
			t.Helper()
			if !reflect.DeepEqual(c.Properties, props) {
				t.Errorf("got %+v, want %+v", c.Properties, props)
			}
		}
		publisher, live, group, old := b.Paho5("publisher"), b.Paho5("live"), b.Paho5("group"), b.Paho3(rig.V311, "old")
		live.Sub("t", 2)
		group.Sub("$share/g/t", 2)
		old.Sub("t", 2)
		for qos := range byte(3) {
			publisher.PubWith(&paho.Publish{Topic: "t", QoS: qos, Retain: qos == 2, Payload: []byte("x"), Properties: props})
			check(live.ExpectMessage("x"))
			check(group.ExpectMessage("x"))
			old.ExpectMessage("x")
		}
		late := b.Paho5("late")
		late.Sub("t", 1)
		check(late.ExpectMessage("x"))
	})
}

func TestRequestAndResponse(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	server := b.Paho5("server")
	server.Sub("$share/servers/ask", 1)
	client := b.Paho5("client", func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.RequestResponseInfo = true })
	client.Sub("reply/client", 1)
	client.PubWith(&paho.Publish{Topic: "ask", QoS: 1, Payload: []byte("ping"),
		Properties: &paho.PublishProperties{ResponseTopic: "reply/client", CorrelationData: []byte("42")}})
	asked := server.ExpectMessage("ping").Properties
	server.PubWith(&paho.Publish{Topic: asked.ResponseTopic, QoS: 1, Payload: []byte("pong"),
		Properties: &paho.PublishProperties{CorrelationData: asked.CorrelationData}})
	wantEqual(t, "Correlation Data", string(client.ExpectMessage("pong").Properties.CorrelationData), "42")
}

func TestOverlappingSubscriptionsEachGetACopy(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c, publisher := b.Paho5("c"), b.Paho5("publisher")
		subscribe := func(filter string, qos byte, id int) {
			c.SubWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, &paho.SubscribeProperties{SubscriptionIdentifier: &id})
		}
		expect := func(want map[int]byte) { // QoS by identifier
			t.Helper()
			publisher.Pub("a/b", 2, "x")
			got := map[int]byte{}
			for range want {
				m := c.ExpectMessage("x")
				wantEqual(t, "the topic", m.Topic, "a/b")
				got[valueOf(m.Properties.SubscriptionIdentifier)] = m.QoS
			}
			wantEqual(t, "QoS by subscription identifier", fmt.Sprint(got), fmt.Sprint(want))
		}
		subscribe("a/b", 0, 1)
		subscribe("a/+", 1, 268435455)
		subscribe("$share/g/a/#", 2, 3)
		subscribe("$SharedSubscription/g/+/b", 1, 4)
		expect(map[int]byte{1: 0, 268435455: 1, 3: 2, 4: 1})

		subscribe("a/b", 2, 5)
		c.Sub("$share/g/a/#", 1)
		if _, err := c.Unsubscribe(t.Context(), &paho.Unsubscribe{Topics: []string{"a/+"}}); err != nil {
			t.Fatal(err)
		}
		expect(map[int]byte{5: 2, -1: 1, 4: 1})
		c.Sub("end", 2)
		publisher.Pub("end", 2, "end")
		c.ExpectMessage("end")
	})
}

func TestNoLocal(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(_ *testing.T, b *rig.Broker) {
		c, other := b.Paho5("c"), b.Paho5("other")
		c.SubWith(paho.SubscribeOptions{Topic: "t", QoS: 2, NoLocal: true}, nil)
		other.Sub("t", 2)
		for qos := range byte(3) {
			c.Pub("t", qos, "own")
			other.ExpectMessage("own")
			other.Pub("t", qos, "foreign")
			other.ExpectMessage("foreign")
			c.ExpectMessage("foreign")
		}
	})
}

func TestOrderHoldsAcrossAClientsSubscriptions(t *testing.T) {
	t.Parallel()
	const publishers, each = 3, 600
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		for _, connect := range []rig.Connect{withWindow(rig.Connect{ID: "clean"}, 3), withWindow(rig.Persistent(rig.V5, "persistent"), 3)} {
			for qos := range byte(2) {
				c := b.Connect(connect)
				for n := range 7 {
					c.Subscribe(fmt.Sprint(connect.ID, "/", n, "/+"), qos)
				}
				var pumps []*pump
				for i := range publishers {
					pumps = append(pumps, startPump(b.Raw(strconv.Itoa(i)), func(n int) rig.Packet {
						return numberedOn(fmt.Sprint(connect.ID, "/", n*n%7, "/", i), qos, 0)(n)
					}, each, 50))
				}
				next := map[byte]int{}
				for range publishers * each {
					p := c.Expect(packets.PUBLISH)
					from := p.Topic[len(p.Topic)-1]
					if numberIn(p.Payload) != next[from] {
						t.Fatalf("want message %d of publisher %c, got %v", next[from], from, p)
					}
					next[from]++
					c.Ack(p)
				}
				for _, p := range pumps {
					p.finish(t)
				}
				c.Disconnect()
			}
		}
	})
}

func TestLargePayloads(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 16<<20-32)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		publisher, five, three := b.Paho5("publisher"), b.Paho5("five"), b.Paho3(rig.V311, "three")
		five.Sub("t", 2)
		three.Sub("$share/g/t", 1)
		// Around each step of the length's encoding, and near the default limit.
		for i, size := range []int{120, 125, 16376, 16381, 65536, 2<<20 - 8, 2 << 20, len(noise)} {
			payload := noise[len(noise)-size:]
			publisher.PubWith(&paho.Publish{Topic: "t", QoS: byte(i % 3), Payload: payload})
			if !bytes.Equal(five.Next().Payload, payload) || !bytes.Equal(three.Next().Payload(), payload) {
				t.Errorf("a payload of %d bytes changed", size)
			}
		}
	})
}

func TestPacketIDsWrapAroundOneInFlight(t *testing.T) {
	t.Parallel()
	const count, batch = 66_000, 500
	b := rig.Start(t)
	c, publisher := b.Connect(withWindow(rig.Connect{ID: "c"}, 2*batch)), b.Raw("publisher")
	c.Subscribe("t", 1)
	publisher.Publish(rig.Message("t", 1, "held"))
	held := c.ExpectMessage("held")
	p := startPump(publisher, numberedOn("t", 1, 0), count, batch)
	for n := 0; n < count; n += batch {
		var acks []rig.Packet
		for _, m := range holdNumbers(t, c, n, n+batch) {
			if m.ID == held.ID {
				t.Fatalf("%v has the ID of a message in flight", m)
			}
			acks = append(acks, rig.Packet{Type: packets.PUBACK, ID: m.ID})
		}
		c.Send(acks...)
	}
	p.finish(t)
}
