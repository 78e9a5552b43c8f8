package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// burst is runs of packets that differ only in their payloads, with a small
// change from one run to the next.
func burst(c *rig.Raw, topic string) (all []rig.Packet) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		p := rig.Packet{Type: packets.PUBLISH, Topic: topic + "/" + []string{"a", "b", "ab"}[random.IntN(3)], QoS: byte(random.IntN(4) / 3)}
		p.Props.ContentType = []string{"", "", "x", "y"}[random.IntN(4)]
		for range 1 + random.IntN(8) {
			if p.QoS > 0 {
				p.ID = c.NextID()
			}
			p.Payload = fmt.Appendf(nil, "%d%s", len(all), strings.Repeat(".", []int{0, 0, 0, 150, 600, 17000}[random.IntN(6)]))
			all = append(all, p)
		}
	}
	return all
}

func TestRunsOfPublishesReachEachKindOfSubscriber(t *testing.T) {
	t.Parallel()
	const smallPacket = 500
	kinds := []struct {
		name    string
		connect rig.Connect
		filters []string
		props   packets.Properties
	}{
		{"plain", rig.Connect{Version: rig.V5}, []string{"%s/#"}, packets.Properties{}},
		{"older", rig.Connect{Version: rig.V311}, []string{"%s/#"}, packets.Properties{}},
		{"twice", rig.Connect{Version: rig.V5}, []string{"%s/#", "%s/+"}, packets.Properties{}},
		{"group", rig.Connect{Version: rig.V5}, []string{"$share/g/%s/#"}, packets.Properties{}},
		{"identified", rig.Connect{Version: rig.V5}, []string{"%s/#"}, packets.Properties{SubscriptionIdentifier: new(7)}},
		{"small", rig.Connect{Version: rig.V5, Props: packets.Properties{MaximumPacketSize: new(uint32(smallPacket))}}, []string{"%s/#"}, packets.Properties{}},
	}
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		published, delivered := 0, 0
		for _, kind := range kinds {
			witness, publisher := b.Raw("witness-"+kind.name), b.Raw("publisher-"+kind.name)
			witness.Subscribe(kind.name+"/#", 0)
			kind.connect.ID = kind.name
			c := b.Connect(kind.connect)
			for _, filter := range kind.filters {
				c.TrySubscribe(kind.props, 0, fmt.Sprintf(filter, kind.name))
			}
			sent := burst(publisher, kind.name)
			publisher.Send(sent...)
			for _, want := range sent {
				if want.QoS > 0 && publisher.Expect(packets.PUBACK).ID != want.ID {
					t.Fatalf("%s: %v is not acknowledged in its turn", kind.name, want)
				}
				receivers := []*rig.Raw{witness}
				if kind.name != "small" || len(want.Payload) < smallPacket {
					receivers = append(receivers, slices.Repeat([]*rig.Raw{c}, len(kind.filters))...)
				}
				for _, r := range receivers {
					got := r.Expect(packets.PUBLISH)
					if got.Topic != want.Topic || !bytes.Equal(got.Payload, want.Payload) || got.QoS != 0 ||
						r.Version == rig.V5 && got.Props.ContentType != want.Props.ContentType ||
						(got.Props.SubscriptionIdentifier != nil) != (r == c && kind.name == "identified") {
						t.Fatalf("%s: got %v, want %v", kind.name, got, want)
					}
				}
			}
			c.Quiet()
			published, delivered = published+len(sent), delivered+len(sent)*(1+len(kind.filters))
		}
		b.WaitMetric(published, "rota_messages_published_total")
		b.WaitMetric(delivered, "rota_messages_delivered_total")
	})
}

func TestNoLocalHoldsForARunOfPublishes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--loops", "1").Raw("echo")
	c.Subscribe("t", rig.NoLocal)
	c.Send(slices.Repeat([]rig.Packet{rig.Message("t", 0, "own")}, 5)...)
	c.Quiet()
}

func TestARunOfPublishesEndsAtOneTooLarge(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--loops", "1", "--max-packet-size", "1KiB")
	watcher := b.Raw("watcher")
	watcher.Subscribe("t", 0)
	var run []rig.Packet
	for _, payload := range []string{"1", "2", "3", strings.Repeat("x", 2000), "5"} {
		run = append(run, rig.Message("t", 0, payload))
	}
	sender := b.Raw("sender")
	sender.Send(run...)
	sender.ExpectClose(packets.DisconnectPacketTooLarge)
	for _, payload := range []string{"1", "2", "3"} {
		watcher.ExpectMessage(payload)
	}
	watcher.Quiet()
}
