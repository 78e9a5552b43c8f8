package e2e

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func expectResent(t *testing.T, c *rig.Raw, first rig.Packet) {
	t.Helper()
	p := c.ExpectMessage(string(first.Payload))
	if first.Dup = true; p.String() != first.String() || p.Props.String() != first.Props.String() {
		t.Fatalf("want %v with %v, got %v with %v", first, &first.Props, p, &p.Props)
	}
}

func expectAnswer(t *testing.T, c *rig.Raw, kind byte, id uint16) rig.Packet {
	t.Helper()
	p := c.Expect(kind)
	if p.ID != id {
		t.Fatalf("want packet ID %d, got %v", id, p)
	}
	return p
}

func TestDurableOutboundQoS1KeepsPacketIDs(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		for _, v := range []rig.Version{rig.V311, rig.V5} {
			owner := rig.Persistent(v, v.String())
			c := b.Connect(owner)
			c.TrySubscribe(packets.Properties{SubscriptionIdentifier: new(7)}, 1, owner.ID)
			var flights []rig.Packet
			for n := range 5 {
				b.Raw(fmt.Sprint("p", n)).Publish(rig.Message(owner.ID, 1, fmt.Sprint(n)))
				flights = append(flights, c.ExpectMessage(fmt.Sprint(n)))
			}
			c.Ack(flights[0])
			c.Ack(flights[3])
			awaitDisk(c)
			b.restart()
			b.Raw("p").Publish(rig.Message(owner.ID, 1, "newer"))
			c = b.Connect(owner)
			for _, n := range []int{1, 2, 4} {
				expectResent(t, c, flights[n])
			}
			if p := c.ExpectMessage("newer"); p.Dup || p.ID == flights[1].ID || p.ID == flights[2].ID || p.ID == flights[4].ID {
				t.Errorf("got %v beside %v", p, flights)
			}
		}
	})
}

// No step waits for the disk but by the protocol's own packets.
func TestDurableOutboundQoS2AtEveryStep(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		var owners []rig.Connect
		var clients []*rig.Raw
		for i, prefix := range durablePrefixes {
			owners = append(owners, rig.Persistent([]rig.Version{rig.V5, rig.V311}[i%2], fmt.Sprint("owner", i)))
			clients = append(clients, b.Connect(owners[i]))
			clients[i].Subscribe(prefix+"t", 2)
		}
		b.Raw("p").Publish(rig.Message("t", 2, "once"))
		var flights []rig.Packet
		for _, c := range clients {
			flights = append(flights, c.ExpectMessage("once"))
		}

		b.restart()
		other := b.Connect(rig.Persistent(rig.V5, "other"))
		for _, prefix := range durablePrefixes[1:] {
			other.Subscribe(prefix+"t", 2)
		}
		for i, owner := range owners {
			c := b.Connect(owner)
			expectResent(t, c, flights[i])
			c.Send(rig.Packet{Type: packets.PUBREC, ID: flights[i].ID})
			expectAnswer(t, c, packets.PUBREL, flights[i].ID)
		}
		other.Quiet()

		b.restart()
		for i, owner := range owners {
			c := b.Connect(owner)
			expectAnswer(t, c, packets.PUBREL, flights[i].ID)
			c.Send(rig.Packet{Type: packets.PUBCOMP, ID: flights[i].ID})
			awaitDisk(c)
		}

		b.restart()
		b.Raw("p").Publish(rig.Message("t", 2, "next"))
		for _, owner := range owners {
			takeInOrder(b.Connect(owner), "next")
		}
	})
}

func TestDurableInboundQoS2AtEveryStep(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const id = 40_000
		owner := rig.Persistent(rig.V5, "owner")
		parkSession(b.Broker, owner, 2, "t")
		publishers := []rig.Connect{rig.Persistent(rig.V311, "three"), rig.Persistent(rig.V5, "five")}
		step := func(send rig.Packet, answer byte) {
			t.Helper()
			for _, publisher := range publishers {
				c := b.Connect(publisher)
				send.ID = id
				c.Send(send)
				if p := expectAnswer(t, c, answer, id); p.Reason != 0 {
					t.Fatalf("%v got %v", send, p)
				}
			}
			b.restart()
		}
		first := rig.Message("t", 2, "first")
		step(first, packets.PUBREC)
		first.Dup = true
		step(first, packets.PUBREC)
		step(rig.Packet{Type: packets.PUBREL}, packets.PUBCOMP)
		step(rig.Message("t", 2, "second"), packets.PUBREC)

		// A clean start forgets the packet ID.
		publishers[1].Resume = false
		publishers = publishers[1:]
		step(rig.Message("t", 2, "third"), packets.PUBREC)
		b.Raw("p").Publish(rig.Message("t", 2, "end"))
		takeInOrder(b.Connect(owner), "first", "first", "second", "second", "third", "end")
	})
}

func TestDurableGroupQoS1InFlightGoesToAnyMember(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const filter = "$share/pool/jobs"
		c := b.Connect(rig.Persistent(rig.V5, "gone"))
		c.Subscribe(filter, 1)
		b.Raw("p").Publish(rig.Message("jobs", 1, "a"), rig.Message("jobs", 1, "b"))
		c.ExpectMessage("a")
		c.ExpectMessage("b")
		b.restart()
		b.Raw("p").Publish(rig.Message("jobs", 1, "c"))
		c = b.Raw("newcomer")
		c.Subscribe(filter, 1)
		takeInOrder(c, "a", "b", "c")
	})
}
