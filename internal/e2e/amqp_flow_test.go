package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPCreditAndDrain(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		in := rawamqp.Open(t, b, "in")
		queue, bodies := in.Link(rawamqp.To("q", "queue")), amqpBodies(10)
		// Of several clients, some are on another loop than the queue.
		for _, id := range []string{"a", "b", "c", "d"} {
			c := rawamqp.Open(t, b, id)
			consumer := c.Link(rawamqp.From("any", "q", "queue"))
			c.Has(consumer, 0)
			c.Grant(consumer, 100, false)
			c.Grant(consumer, 3, false)
			c.RoundTrip(codec.KindTransfer)
			in.Send(queue, nil, bodies...)
			var first []rawamqp.Delivery
			for range 3 {
				first = append(first, c.Delivery(c.Await(codec.KindTransfer)))
			}
			if n := c.RoundTrip(codec.KindTransfer); n != 0 {
				t.Fatalf("%d messages came past the credit", n)
			}
			if first = append(first, c.Drain(consumer, 2)...); len(first) != 5 {
				t.Fatalf("credit for 5 brought %v", first)
			}
			c.Takes(consumer, bodies[5:]...)

			// As Qpid JMS does with its prefetch.
			c.Write((&codec.Detach{Handle: consumer, Closed: true}).Append(nil, 0))
			c.Settle(first, codec.KindReleased, nil)
			c.Takes(c.Link(rawamqp.From("next", "q", "queue")), bodies[:5]...)
			c.Close()
		}
	})
}

func TestAMQPSessionWindow(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		in := rawamqp.Open(t, b, "in")
		queue, bodies := in.Link(rawamqp.To("q", "queue")), []string{"a", strings.Repeat("b", 2000), "c", "d"}
		for _, id := range []string{"a", "b", "c", "d"} {
			in.Send(queue, nil, bodies...)
			c, _ := rawamqp.Try(t, b, codec.Open{ContainerID: []byte(id), MaxFrameSize: codec.Some[uint32](512)})
			c.Window = 2
			c.Begin()
			// The window shuts in the middle of the second message.
			stall := func() uint32 {
				consumer := c.Link(rawamqp.From("any", "q", "queue"))
				c.Grant(consumer, 10, false)
				rig.Eventually(t, "two frames", func() bool { return c.RoundTrip(codec.KindTransfer) >= 2 })
				if n := c.RoundTrip(codec.KindTransfer); n != 2 {
					t.Fatalf("%d frames came through a window of 2", n)
				}
				return consumer
			}
			consumer := stall()
			first := c.Delivery(c.Await(codec.KindTransfer))
			c.Await(codec.KindTransfer)
			c.Put(&codec.Detach{Handle: consumer})
			c.Settle([]rawamqp.Delivery{first}, codec.KindReleased, nil)
			b.WaitMetric(4, "rota_store_backlog_messages")

			consumer = stall()
			if i := slices.IndexFunc(c.Skipped, func(f codec.Frame) bool { return len(f.Bytes) > 512 }); i >= 0 {
				t.Fatalf("a frame has %d bytes", len(c.Skipped[i].Bytes))
			}
			c.Window = 100
			c.Takes(consumer, bodies...)
			c.Close()
		}
	})
}

func TestAMQPShutWindowCountsAsMemory(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c, _ := rawamqp.Try(t, b, codec.Open{MaxFrameSize: codec.Some[uint32](60_000)})
	c.Window = 1
	c.Begin()
	consumer, large := c.Link(rawamqp.From("any", "t")), strings.Repeat("x", 2<<20)
	c.Grant(consumer, 10, false)
	c.Send(c.Link(rawamqp.To("t")), nil, large, "next")
	rig.Eventually(t, "the rest of the message to be counted", func() bool { return b.Metric("rota_memory_state_bytes") > 1<<20 })
	c.RoundTrip(codec.KindNone)
	c.Window = 1000
	c.Takes(consumer, large, "next")
	c.Close()
	b.WaitMetric(0, "rota_memory_state_bytes")
}

func TestAMQPFullSocketTakesNoMore(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		deaf, in := rawamqp.Open(t, b, "deaf"), rawamqp.Open(t, b, "in")
		// Pre-settled, so that only the socket can stop the deliveries.
		request := rawamqp.From("any", "q", "queue")
		request.SenderSettleMode = codec.SendSettled
		slow := deaf.Link(request)
		deaf.Grant(slow, 1000, false)
		deaf.RoundTrip(codec.KindNone)
		const count = 400
		in.Send(in.Link(rawamqp.To("q", "queue")), nil, slices.Repeat([]string{strings.Repeat("x", 50_000)}, count)...)
		others := len(in.Drain(in.Link(rawamqp.From("any", "q", "queue")), 50))
		if others != 50 {
			t.Fatalf("a client that does not read left %d of %d messages to another", others, count)
		}
		for range count - others {
			deaf.Delivery(deaf.Await(codec.KindTransfer))
		}
		deaf.Has(slow, 0)
	})
}

func TestAMQPMessageTooLargeForAConsumer(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c, large := rawamqp.Open(t, b, "c"), strings.Repeat("x", 200)
		c.Send(c.Link(rawamqp.To("q", "queue")), nil, large, "small")
		modest := rawamqp.From("modest", "q", "queue")
		modest.MaxMessageSize = 100
		c.Takes(c.Link(modest), "small")
		c.Has(c.Link(rawamqp.From("any", "q", "queue")), 1, large)
	})
}

func TestAMQPDispositionsComeInRanges(t *testing.T) {
	t.Parallel()
	c := rawamqp.Open(t, rig.Start(t), "c")
	transfer := codec.Transfer{Handle: c.Link(rawamqp.To("q", "queue")), Payload: rawamqp.Persistent("a")}
	var burst []byte
	for id := range uint32(20) {
		transfer.DeliveryID = codec.Some(id - 10) // they wrap around
		burst = transfer.Append(burst, 0)
	}
	c.Write(burst)
	if d := c.AwaitState(); int32(d.First) != -10 || d.Last.Value != 9 || d.State.Kind != codec.KindAccepted || !d.Settled {
		t.Errorf("got %+v", d)
	}
}

func TestAMQPPausedProducer(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		out, in := rawamqp.Open(t, b, "out"), rawamqp.Open(t, b, "in")
		consumer, producer, bodies := out.Link(rawamqp.From("any", "t")), in.Link(rawamqp.To("t")), amqpBodies(2048)
		in.Await(codec.KindFlow)
		in.Send(producer, nil, bodies[:100]...)
		b.WaitMetric(100, "rota_messages_queued")
		for _, body := range bodies[100:] {
			in.Post(codec.Transfer{Handle: producer}, rawamqp.Persistent(body))
		}
		if answers, grants := in.RoundTrip(codec.KindDisposition), in.RoundTrip(codec.KindFlow); answers+grants > 0 {
			t.Fatalf("a paused producer got %d dispositions and %d flows", answers, grants)
		}
		out.Grant(consumer, 5000, false)
		for _, body := range bodies {
			d := out.Delivery(out.Await(codec.KindTransfer))
			if out.Settle([]rawamqp.Delivery{d}, codec.KindAccepted, nil); d.Body != body {
				t.Fatalf("got %q, want %q", d.Body, body)
			}
		}
		in.Must(in.AwaitOutcome())
		in.Await(codec.KindFlow)

		// Paused again, it has no credit to go on with.
		out.Drain(consumer, 0)
		in.Send(producer, nil, bodies[:100]...)
		b.WaitMetric(100, "rota_messages_queued")
		for range 2048 {
			in.Post(codec.Transfer{Handle: producer}, rawamqp.Persistent("x"))
		}
		in.Refused(in.AwaitDetach(), codec.TransferLimitExceeded, "no credit")
	}, "--max-queued-messages", "100", "--stall-timeout", "1m")
}

func TestAMQPStalledConsumerIsDisconnected(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-queued-messages", "10", "--stall-timeout", "300ms", "--loops", "1")
	out, in := rawamqp.Open(t, b, "out"), rawamqp.Open(t, b, "in")
	out.Link(rawamqp.From("any", "t"))
	in.Send(in.Link(rawamqp.To("t")), nil, amqpBodies(20)...)
	out.Refused(out.AwaitClose(), codec.ResourceLimitExceeded, "slow consumer")
}

func TestAMQPHeartbeats(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-keep-alive", "1s")
	c, open := rawamqp.Try(t, b, codec.Open{IdleTimeoutMillis: 300})
	if open.IdleTimeoutMillis != 1000 {
		t.Fatalf("the idle timeout is %d ms", open.IdleTimeoutMillis)
	}
	// Heartbeats alone keep it open for longer than silence may last.
	for start := time.Now(); time.Since(start) < 2600*time.Millisecond; {
		c.Await(codec.KindNone)
		c.Write([]byte(codec.Heartbeat))
	}
	c.Begin()
	c.Refused(c.AwaitClose(), codec.ResourceLimitExceeded, "nothing was heard for 2s")
}

func TestAMQPShutdownSaysWhy(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := rawamqp.Open(t, b, "c")
	queue := c.Link(rawamqp.From("any", "q", "queue"))
	c.Send(c.Link(rawamqp.To("q", "queue")), nil, "a", "b")
	c.Settle(c.Has(queue, 0, "a", "b")[:1], codec.KindAccepted, nil)
	c.RoundTrip(codec.KindNone)
	b.Signal(syscall.SIGTERM)
	c.Refused(c.AwaitClose(), codec.ConnectionForced, "shutting down")
	_ = c.Socket.Close()
	wantEqual(t, "the exit status", b.Wait(), 0)

	b.Restart()
	c = rawamqp.Open(t, b, "c")
	c.Has(c.Link(rawamqp.From("any", "q", "queue")), 0, "b")
}

func TestAMQPCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	if b := rig.Start(t, "--amqp", ""); b.AMQP != "" {
		t.Errorf("it listens on %s", b.AMQP)
	}
}
