package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// liveHeap is the broker's heap after a collection. Resident memory is too
// coarse under the race detector.
func liveHeap(t *testing.T, b *rig.Broker) (size int64) {
	t.Helper()
	b.Get("/debug/pprof/heap?gc=1") // pools last for two collections
	_, profile := b.Get("/debug/pprof/heap?gc=1&debug=1")
	_, stats, _ := strings.Cut(profile, "# HeapAlloc = ")
	if _, err := fmt.Sscan(stats, &size); err != nil {
		t.Fatal(err)
	}
	return size
}

func TestStalledSubscriberCostsAQoS0NeighbourNothing(t *testing.T) {
	t.Parallel()
	const size, batch, half = 16 << 10, 32, 1024 // 16 MiB each half
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		stalled, neighbour, publisher := b.Raw("stalled"), b.Raw("neighbour"), b.Raw("publisher")
		stalled.Subscribe("t", 0)
		neighbour.Subscribe("t", 0)
		send := func(from, to int) {
			for n := from; n < to; n += batch {
				publisher.Send(numberedOn("t", 0, size).span(n, n+batch)...)
				holdNumbers(t, neighbour, n, n+batch)
			}
		}
		send(0, half)
		heap, resident := liveHeap(t, b), b.Resident()
		send(half, 2*half)
		if grown := liveHeap(t, b) - heap; grown > 4<<20 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		if grown := b.Resident() - resident; grown > 12<<20 && !rig.Race() {
			t.Errorf("resident memory grew by %d bytes", grown)
		}
		wantEqual(t, "pauses", b.Metric("rota_publisher_pauses_total"), 0)

		// Each message is either counted as dropped or still to be had.
		stalled.Ping()
		for last, left := -1, 2*half-int(b.Metric(metricDropped)); left > 0; left-- {
			p := stalled.Expect(packets.PUBLISH)
			if numberIn(p.Payload) <= last {
				t.Fatalf("%v follows %d", p, last)
			}
			last = numberIn(p.Payload)
		}
		stalled.Quiet()
		dropped := b.Metric("rota_subscription_dropped_total", `owner="stalled"`, `name="t"`, `reason="queue-full"`)
		if dropped < half || dropped != b.Metric(metricDropped) {
			t.Errorf("the stalled subscription lost %v messages of %v", dropped, b.Metric(metricDropped))
		}
	}, "--max-queued-bytes", "2MiB")
}

// fill pauses a publisher of count messages on a consumer that acknowledges nothing,
// and whose subscription has room for so many. The pump sends the rest. It starts
// when none is in transit, as a publisher on another loop can outrun the news of a full subscription.
func fill(t *testing.T, b *rig.Broker, filter string, size, room, count int) (consumer *rig.Raw, _ *pump) {
	t.Helper()
	consumer = b.Connect(withWindow(rig.Connect{ID: "consumer"}, 1))
	consumer.Subscribe(filter, 1)
	publisher, numbered := b.Raw("publisher"), numberedOn("t", 1, size)
	publisher.Publish(numbered.span(0, room)...)
	b.WaitMetric(room, "rota_messages_queued")
	p := startPump(publisher, func(n int) rig.Packet { return numbered(room + n) }, count-room, 1)
	rig.Eventually(t, "a pause", func() bool { return b.Metric("rota_publisher_pauses_total") > 0 })
	return consumer, p
}

func TestFullSubscriptionPausesItsPublishers(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"messages": "20", "bytes": "200KB"} {
		for kind, filter := range map[string]string{"unshared": "t", "shared": "$share/g/t"} {
			t.Run(name+","+kind, func(t *testing.T) {
				t.Parallel()
				rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
					consumer, p := fill(t, b, filter, 10_000, 20, 150)
					b.WaitMetric(1, metricPaused)

					bystander := b.Paho5("bystander")
					bystander.Sub("other", 1)
					bystander.Pub("other", 1, "not paused")
					bystander.Pub("t", 0, "dropped")
					bystander.ExpectMessage("not paused")
					b.WaitMetric(1, metricDropped, `reason="queue-full"`)
					wantEqual(t, "the messages admitted to a full subscription", p.confirmed.Load(), 0)

					takeNumbers(t, consumer, 0, 150)
					p.finish(t)
					b.WaitMetric(0, metricPaused)
					wantEqual(t, "drops", b.Metric(metricDropped), 1)
				}, "--max-queued-"+name, limit, "--stall-timeout", "1h")
			})
		}
	}
}

func TestDurableSubscriptionHasNoLimitOfItsOwn(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-queued-messages", "10")
	c := b.Connect(withWindow(rig.Persistent(rig.V5, "c"), 5))
	c.Subscribe("t", 1)
	startPump(b.Raw("publisher"), numberedOn("t", 1, 0), 500, 20).finish(t)
	takeNumbers(t, c, 0, 500)
}

func TestPausedPublisherIsStillHeard(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		consumer, _ := fill(t, b, "t", 0, 10, 100)
		c := b.Connect(withWindow(rig.Connect{ID: "c"}, 1))
		c.Subscribe("inbox", 1)
		c.Send(rig.Message("t", 1, "held"), rig.Message("nowhere", 1, "behind it"))
		b.WaitMetric(2, metricPaused)
		b.Raw("other").Publish(numberedOn("inbox", 1, 0).span(0, 3)...)
		takeNumbers(t, c, 0, 3)
		c.Quiet()

		consumer.Disconnect()
		wantEqual(t, "the first PUBACK's ID", c.Expect(packets.PUBACK).ID+1, c.Expect(packets.PUBACK).ID)
	}, "--max-queued-messages", "10", "--stall-timeout", "1h")
}

func TestReadingAndKeepAliveStopPastAMebibyte(t *testing.T) {
	t.Parallel()
	const size, count = 64 << 10, 256 // 16 MiB
	b := rig.Start(t, "--max-queued-messages", "4", "--stall-timeout", "1h")
	consumer, filler := fill(t, b, "t", 0, 4, 10)
	data := consumer.Encode(append([]rig.Packet{rig.Message("t", 1, "held")}, numberedOn("nowhere", 1, size).span(0, count)...)...)
	heap := liveHeap(t, b)

	c := b.Connect(rig.Connect{ID: "c", KeepAlive: 2})
	written := make(chan error, 1)
	go func() { written <- c.Write(data) }()
	b.Connect(rig.Connect{ID: "clock", KeepAlive: 3}).ExpectClose(codeKeepAlive)
	if grown := liveHeap(t, b) - heap; grown > 5<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	consumer.Disconnect()
	for range 1 + count {
		c.Expect(packets.PUBACK)
	}
	if err := <-written; err != nil {
		t.Error(err)
	}
	filler.finish(t)
}

// Otherwise the DISCONNECT would release them all at once, past every limit.
func TestHeldPublishesCountTheTopicsOfTheirAliases(t *testing.T) {
	t.Parallel()
	const count = 40 // 2.4 MB of topics
	topic := "long/" + strings.Repeat("a", 60_000)
	aliased := func(topic string, n int) rig.Packet {
		m := rig.Message(topic, 0, fmt.Sprint(n))
		m.Props.TopicAlias = new(uint16(1))
		return m
	}
	for name, setBeforePause := range map[string]bool{"set before the pause": true, "set by a held publish": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.Start(t, "--loops", "1", "--max-queued-messages", "100", "--stall-timeout", "1h")
			consumer, filler := fill(t, b, "t", 0, 100, 200)
			watcher, c := b.Raw("watcher"), b.Raw("c")
			watcher.Subscribe("long/#", 0)
			sent, next := []rig.Packet{rig.Message("t", 1, "held"), aliased(topic, 0)}, 0
			if setBeforePause {
				c.Send(sent[1])
				watcher.ExpectMessage("0")
				sent, next = sent[:1], 1
			}
			for n := 1; n < count; n++ {
				sent = append(sent, aliased("", n))
			}
			c.SendBytes(append(c.Encode(sent...), packets.DISCONNECT<<4, 0))
			b.WaitMetric(2, metricPaused)
			watcher.Quiet()

			consumer.Disconnect()
			for ; next < count; next++ {
				watcher.ExpectMessage(fmt.Sprint(next))
			}
			filler.finish(t)
		})
	}
}

func TestConsumerWithoutProgressIsDisconnected(t *testing.T) {
	t.Parallel()
	for kind, filter := range map[string]string{"unshared": "t", "shared": "$share/g/t"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
				start := time.Now()
				consumer, p := fill(t, b, filter, 0, 10, 100)
				holdNumbers(t, consumer, 0, 1)
				consumer.ExpectClose(codeQuota)
				if elapsed := time.Since(start); elapsed < 800*time.Millisecond {
					t.Errorf("disconnected after %v, want 1 s", elapsed)
				}
				p.finish(t)
				b.WaitLog("client=consumer", "slow consumer")
				wantEqual(t, "evictions", b.Metric(metricEvicted), 1)
				rig.Eventually(t, "the backlog to count as dropped", func() bool { return b.Metric(metricDropped) >= 10 })
			}, "--max-queued-messages", "10", "--stall-timeout", "1s")
		})
	}
}

func TestStalledConsumerThatHoldsNobodyUpStays(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-queued-messages", "10", "--stall-timeout", "200ms")
	c, publisher := b.Connect(withWindow(rig.Connect{ID: "c"}, 1)), b.Raw("publisher")
	c.Subscribe("t", 1)
	publisher.Publish(numberedOn("t", 1, 0).span(0, 5)...)
	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(10 * time.Millisecond) {
		publisher.Publish(rig.Message("t", 0, "filler"))
	}
	takeNumbers(t, c, 0, 5)
	wantEqual(t, "evictions", b.Metric(metricEvicted), 0)
}

func TestSlowConsumerIsDisconnectedUnlessItShares(t *testing.T) {
	t.Parallel()
	const timeout, count = 2 * time.Second, 700
	for kind, filter := range map[string]string{"unshared": "t", "shared": "$share/g/t"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := rig.Start(t, "--max-queued-messages", "10", "--stall-timeout", timeout.String())
			consumer, p := fill(t, b, filter, 0, 10, count)
			n := 0
			for start := time.Now(); kind == "unshared" || time.Since(start) < 2*timeout; n++ {
				m := consumer.Next()
				if m.Type == packets.DISCONNECT && kind == "unshared" {
					wantEqual(t, "the reason", m.Reason, codeQuota)
					p.finish(t)
					return
				}
				if numberIn(m.Payload) != n || time.Since(start) > rig.Patience {
					t.Fatalf("message %d is %v, after %v", n, m, time.Since(start))
				}
				time.Sleep(50 * time.Millisecond)
				_ = consumer.Write(consumer.Encode(rig.Packet{Type: packets.PUBACK, ID: m.ID})) // the next read tells
			}
			takeNumbers(t, consumer, n, count)
			p.finish(t)
		})
	}
}

func TestMemoryBudgetDisconnectsTheLargestStalledConsumer(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		small, large := b.Connect(withWindow(rig.Connect{ID: "small"}, 1)), b.Connect(withWindow(rig.Connect{ID: "large"}, 1))
		small.Subscribe("small", 1)
		large.Subscribe("large", 1)
		publisher := b.Raw("publisher")
		publisher.Publish(numberedOn("small", 1, 1000).span(0, 10)...)
		startPump(publisher, numberedOn("large", 1, 60_000), 600, 4).finish(t)

		holdNumbers(t, large, 0, 1)
		large.ExpectClose(codeQuota)
		takeNumbers(t, small, 0, 10)
		if b.Metric("rota_publisher_pauses_total") == 0 {
			t.Error("the publisher was never paused")
		}
		b.WaitMetric(0, "rota_messages_queued")
		b.Raw("newcomer").Quiet()
	}, "--memory", "32MiB", "--stall-timeout", "1h")
}

func TestMemoryBudgetRefusesNewConnections(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB")
	will := numberedOn("will", 0, 60_000)(0)
	var admitted []*rig.Raw
	for {
		c := b.Try(rig.Connect{ID: fmt.Sprint(len(admitted)), Will: &will})
		if c.Connack.Reason != 0 {
			wantEqual(t, "the reason", c.Connack.Reason, codeQuota)
			break
		}
		if admitted = append(admitted, c); len(admitted)*len(will.Payload) > 32<<20 {
			t.Fatal("wills took more than the budget")
		}
	}
	for _, c := range admitted[:10] {
		c.Quiet()
		c.Disconnect()
	}
	b.Raw("newcomer").Quiet()
}
