package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const metricState = "rota_memory_state_bytes"

// stalledOn subscribes a client whose socket takes little of a large message.
func stalledOn(t *testing.T, b *rig.Broker, connect rig.Connect, filter string, qos byte) *rig.Raw {
	t.Helper()
	c := b.Connect(connect)
	if err := c.Conn.SetReadBuffer(128 << 10); err != nil {
		t.Fatal(err)
	}
	c.Subscribe(filter, qos)
	return c
}

// writeUntilStuck returns what is left of data when the broker stops taking it.
func writeUntilStuck(t *testing.T, c *rig.Raw, data []byte) []byte {
	t.Helper()
	for len(data) > 0 {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(500 * time.Millisecond)) // the write reports a closed socket
		n, err := c.Conn.Write(data)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		if data = data[n:]; n == 0 {
			break
		}
	}
	return data
}

// Each SUBACK waits for the disk, and so do the answers behind it.
func TestPersistentClientThatNeverReadsIsNotReadEither(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--loops", "1")
	c := stalledOn(t, b, rig.Persistent(rig.V311, "c"), "t", 0)
	b.Raw("publisher").Publish(numberedOn("t", 1, 6<<20)(0))
	b.WaitMetric(1, "rota_messages_delivered_total")

	subscribe := rig.Frame(0x82, rig.Uint16(1), rig.Text("t"), []byte{0})
	round := slices.Concat(subscribe, bytes.Repeat(wire(0xc0, ""), 8000))
	filler := c.Encode(numberedOn("nowhere", 0, 32<<10)(0))
	rest := writeUntilStuck(t, c, slices.Concat(bytes.Repeat(round, 160), bytes.Repeat(filler, 1024)))
	if len(rest) == 0 {
		t.Fatal("everything was read, with 2 MiB of answers unread")
	}

	_ = c.Conn.SetReadDeadline(time.Time{})            // the write reports a closed socket
	go func() { _, _ = io.Copy(io.Discard, c.Conn) }() // until the test closes it
	c.SendBytes(rest)
	b.WaitMetric(1+1024, "rota_messages_published_total")
}

func TestStalledSocketsThatPinLargeMessagesAreEvicted(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB", "--stall-timeout", "1h")
	publisher := b.Raw("publisher")
	for _, id := range []string{"a", "b", "c"} {
		stalledOn(t, b, rig.Connect{ID: id}, id, 0)
	}
	for _, id := range []string{"a", "b", "c"} {
		publisher.Publish(numberedOn(id, 0, 9<<20)(0))
	}
	b.WaitLog("disconnected a client", "memory budget")
	publisher.Publish(rig.Message("other", 1, "x"))
	rig.Eventually(t, "a newcomer to be let in", func() bool { return b.Try(rig.Connect{ID: "newcomer"}).Connack.Reason == 0 })
}

func TestLargeQoS2MessageIsNotCopiedForEachSubscriber(t *testing.T) {
	t.Parallel()
	const size, count = 6 << 20, 12
	b := rig.Start(t, "--loops", "1")
	var c *rig.Raw
	for n := range count {
		c = stalledOn(t, b, rig.Persistent(rig.V5, fmt.Sprint(n)), "t", 2)
	}
	heap, publisher, large := liveHeap(t, b), b.Raw("publisher"), numberedOn("t", 2, size)(0)
	publisher.Publish(large)
	b.WaitMetric(count, "rota_messages_delivered_total")
	if grown := liveHeap(t, b) - heap; grown > size*count/2 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	publisher.Publish(rig.Message("t", 2, "behind it"))
	c.ExpectMessage(string(large.Payload))
	c.ExpectMessage("behind it")
}

func TestAliasesSetByHeldPublishesAreRefunded(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--loops", "1", "--max-queued-messages", "1", "--stall-timeout", "1h")
	consumer, publisher := b.Raw("consumer"), b.Raw("publisher")
	consumer.Subscribe("t", 1)
	aliased := rig.Message(strings.Repeat("a", 1000), 0, "")
	aliased.Props.TopicAlias = new(uint16(1))
	publisher.Send(rig.Message("t", 1, "fills it"), rig.Message("t", 1, "held"), aliased)
	b.WaitMetric(1, metricPaused)
	publisher.Disconnect()
	consumer.Disconnect()
	b.WaitMetric(0, metricState)
}

func TestPacketIDsOfAnOfflineSessionCount(t *testing.T) {
	t.Parallel()
	const count = 1000
	b := rig.Start(t)
	c := b.Connect(rig.Persistent(rig.V311, "c"))
	c.Send(numberedOn("t", 2, 0).span(0, count)...)
	for range count {
		c.Expect(packets.PUBREC)
	}
	c.Drop()
	if got := b.Metric(metricState); got < 16*count {
		t.Errorf("a session with %d unreleased packet IDs counts for %v bytes", count, got)
	}
	b.Raw("c").Disconnect()
	b.WaitMetric(0, metricState)
}

func TestSlowLargePacketIsToldWhyItIsCutOff(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--loops", "1", "--memory", "32MiB", "--stall-timeout", "1s")
	slow, waiting := b.Raw("slow"), b.Raw("waiting")
	slow.SendBytes(slow.Encode(numberedOn("t", 0, 8<<20)(0))[:7<<20])
	// Nobody waits until the broker has read past its limit of 4 MiB.
	rig.Eventually(t, "a log line", func() bool {
		waiting.Publish(numberedOn("t", 1, 256<<10)(0))
		return len(b.LogLines("client=slow", "large packet too slowly")) > 0
	})
	slow.ExpectClose(codeQuota)
}
