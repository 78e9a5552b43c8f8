package e2e

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// Subscriptions fill at once, and no eviction can come to the rescue.
var tightQueues = []string{"--max-queued-messages", "16", "--stall-timeout", "1h"}

func onBothKinds(t *testing.T, test func(t *testing.T, b *rig.Broker, prefix string)) {
	t.Parallel()
	for kind, prefix := range map[string]string{"unshared": "", "shared": "$share/g/"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
				test(t, b, prefix)
				wantEqual(t, "drops", b.Metric(metricDropped), 0)
			}, tightQueues...)
		})
	}
}

// The client's acknowledgements queue up behind megabytes of its own publishes.
func TestPipeliningToOneselfDoesNotDeadlock(t *testing.T) {
	const size, count = 4096, 1500
	onBothKinds(t, func(t *testing.T, b *rig.Broker, prefix string) {
		c := b.Connect(rig.Connect{Version: rig.V311, ID: "c"})
		c.Subscribe(prefix+"t", 1)
		acks, written := make(chan rig.Packet, count), make(chan error, 1)
		defer close(acks)
		data := c.Encode(numberedOn("t", 1, size).span(0, count)...)
		go func() {
			err := c.Write(data)
			written <- err
			for ack := range acks {
				_ = c.Write(ack.Encode(c.Version)) // the reader will tell
			}
		}()
		for confirmed, received := 0, 0; confirmed < count || received < count; {
			switch p := c.Next(); {
			case p.Type == packets.PUBACK:
				confirmed++
			case numberIn(p.Payload) == received:
				received++
				acks <- rig.Packet{Type: packets.PUBACK, ID: p.ID}
			default:
				t.Fatalf("want message %d, got %v", received, p)
			}
		}
		if err := <-written; err != nil {
			t.Error(err)
		}
	})
}

func TestStockClientPipeliningToItselfDoesNotDeadlock(t *testing.T) {
	const size, count = 4096, 1500
	onBothKinds(t, func(t *testing.T, b *rig.Broker, prefix string) {
		c := b.Paho3(rig.V311, "c")
		c.Sub(prefix+"t", 1)
		go func() { // Publish blocks while the socket is full
			for n := 0; n < count && c.IsConnected(); n++ {
				c.Publish("t", 1, false, numberedOn("t", 1, size)(n).Payload)
			}
		}()
		for n := range count {
			if got := numberIn(c.Next().Payload()); got != n {
				t.Fatalf("want message %d, got %d", n, got)
			}
		}
	})
}

// relay passes each message on, and waits for that to be acknowledged before it
// acknowledges the original. A payload is the number of hops left, and each
// message with none left goes to arrived.
func relay(t *testing.T, b *rig.Broker, id, filter, to string, arrived chan<- error) {
	b.Paho5(id, func(connect *paho.Connect, config *paho.ClientConfig) {
		connect.Properties.ReceiveMaximum = new(uint16(4))
		config.OnPublishReceived = []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			hops := numberIn(r.Packet.Payload)
			var err error
			if hops > 0 {
				_, err = r.Client.Publish(t.Context(), &paho.Publish{Topic: to, QoS: 1, Payload: fmt.Append(nil, hops-1)})
			}
			if hops == 0 || err != nil {
				arrived <- err
			}
			return true, nil
		}}
	}).Sub(filter, 1)
}

// flood starts messages on their hops from each topic, and waits for all of them.
func flood(t *testing.T, b *rig.Broker, arrived <-chan error, each int, topics ...string) {
	t.Helper()
	var pumps []*pump
	for _, topic := range topics {
		pumps = append(pumps, startPump(b.Raw("to "+topic), func(int) rig.Packet { return rig.Message(topic, 1, "3") }, each, 50))
	}
	for range each * len(topics) {
		if err := rig.Receive(t, "a message to end its hops", arrived); err != nil {
			t.Fatal(err)
		}
	}
	for _, p := range pumps {
		p.finish(t)
	}
}

func TestPublishingBeforeAcknowledgingDoesNotDeadlock(t *testing.T) {
	onBothKinds(t, func(t *testing.T, b *rig.Broker, prefix string) {
		arrived := make(chan error, 200)
		relay(t, b, "c", prefix+"t", "t", arrived)
		flood(t, b, arrived, 200, "t")
	})
}

func TestTwoClientsInACycleDoNotDeadlock(t *testing.T) {
	onBothKinds(t, func(t *testing.T, b *rig.Broker, prefix string) {
		arrived := make(chan error, 400)
		relay(t, b, "a", prefix+"a", "b", arrived)
		relay(t, b, "b", prefix+"b", "a", arrived)
		flood(t, b, arrived, 200, "a", "b")
	})
}
