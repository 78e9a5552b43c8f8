package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPCreditAndDrain(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		in := openRawAMQP(t, b, "in")
		queue, bodies := in.link(linkTo("q", "queue")), amqpBodies(10)
		// Of several clients, some are on another loop than the queue.
		for _, id := range []string{"a", "b", "c", "d"} {
			c := openRawAMQP(t, b, id)
			consumer := c.link(linkFrom("any", "q", "queue"))
			c.has(consumer, 0)
			c.grant(consumer, 100, false)
			c.grant(consumer, 3, false)
			c.roundTrip(codec.KindTransfer)
			in.send(queue, nil, bodies...)
			var first []rawDelivery
			for range 3 {
				first = append(first, c.delivery(c.await(codec.KindTransfer)))
			}
			if n := c.roundTrip(codec.KindTransfer); n != 0 {
				t.Fatalf("%d messages came past the credit", n)
			}
			if first = append(first, c.drain(consumer, 2)...); len(first) != 5 {
				t.Fatalf("credit for 5 brought %v", first)
			}
			c.takes(consumer, bodies[5:]...)

			// As Qpid JMS does with its prefetch.
			c.write((&codec.Detach{Handle: consumer, Closed: true}).Append(nil, 0))
			c.settle(first, codec.KindReleased, nil)
			c.takes(c.link(linkFrom("next", "q", "queue")), bodies[:5]...)
			c.close()
		}
	})
}

func TestAMQPSessionWindow(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		in := openRawAMQP(t, b, "in")
		queue, bodies := in.link(linkTo("q", "queue")), []string{"a", strings.Repeat("b", 2000), "c", "d"}
		for _, id := range []string{"a", "b", "c", "d"} {
			in.send(queue, nil, bodies...)
			c, _ := tryRawAMQP(t, b, codec.Open{ContainerID: []byte(id), MaxFrameSize: codec.Some[uint32](512)})
			c.window = 2
			c.begin()
			// The window shuts in the middle of the second message.
			stall := func() uint32 {
				consumer := c.link(linkFrom("any", "q", "queue"))
				c.grant(consumer, 10, false)
				rig.Eventually(t, "two frames", func() bool { return c.roundTrip(codec.KindTransfer) >= 2 })
				if n := c.roundTrip(codec.KindTransfer); n != 2 {
					t.Fatalf("%d frames came through a window of 2", n)
				}
				return consumer
			}
			consumer := stall()
			first := c.delivery(c.await(codec.KindTransfer))
			c.await(codec.KindTransfer)
			c.put(&codec.Detach{Handle: consumer})
			c.settle([]rawDelivery{first}, codec.KindReleased, nil)
			b.WaitMetric(4, "rota_store_backlog_messages")

			consumer = stall()
			if i := slices.IndexFunc(c.skipped, func(f codec.Frame) bool { return len(f.Bytes) > 512 }); i >= 0 {
				t.Fatalf("a frame has %d bytes", len(c.skipped[i].Bytes))
			}
			c.window = 100
			c.takes(consumer, bodies...)
			c.close()
		}
	})
}

func TestAMQPShutWindowCountsAsMemory(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c, _ := tryRawAMQP(t, b, codec.Open{MaxFrameSize: codec.Some[uint32](60_000)})
	c.window = 1
	c.begin()
	consumer, large := c.link(linkFrom("any", "t")), strings.Repeat("x", 2<<20)
	c.grant(consumer, 10, false)
	c.send(c.link(linkTo("t")), nil, large, "next")
	rig.Eventually(t, "the rest of the message to be counted", func() bool { return b.Metric("rota_memory_state_bytes") > 1<<20 })
	c.roundTrip(codec.KindNone)
	c.window = 1000
	c.takes(consumer, large, "next")
	c.close()
	b.WaitMetric(0, "rota_memory_state_bytes")
}

func TestAMQPFullSocketTakesNoMore(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		deaf, in := openRawAMQP(t, b, "deaf"), openRawAMQP(t, b, "in")
		// Pre-settled, so that only the socket can stop the deliveries.
		request := linkFrom("any", "q", "queue")
		request.SenderSettleMode = codec.SendSettled
		slow := deaf.link(request)
		deaf.grant(slow, 1000, false)
		deaf.roundTrip(codec.KindNone)
		const count = 400
		in.send(in.link(linkTo("q", "queue")), nil, slices.Repeat([]string{strings.Repeat("x", 50_000)}, count)...)
		others := len(in.drain(in.link(linkFrom("any", "q", "queue")), 50))
		if others != 50 {
			t.Fatalf("a client that does not read left %d of %d messages to another", others, count)
		}
		for range count - others {
			deaf.delivery(deaf.await(codec.KindTransfer))
		}
		deaf.has(slow, 0)
	})
}

func TestAMQPMessageTooLargeForAConsumer(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c, large := openRawAMQP(t, b, "c"), strings.Repeat("x", 200)
		c.send(c.link(linkTo("q", "queue")), nil, large, "small")
		modest := linkFrom("modest", "q", "queue")
		modest.MaxMessageSize = 100
		c.takes(c.link(modest), "small")
		c.has(c.link(linkFrom("any", "q", "queue")), 1, large)
	})
}

func TestAMQPDispositionsComeInRanges(t *testing.T) {
	t.Parallel()
	c := openRawAMQP(t, rig.Start(t), "c")
	transfer := codec.Transfer{Handle: c.link(linkTo("q", "queue")), Payload: encodePersistent("a")}
	var burst []byte
	for id := range uint32(20) {
		transfer.DeliveryID = codec.Some(id - 10) // they wrap around
		burst = transfer.Append(burst, 0)
	}
	c.write(burst)
	if d := c.awaitState(); int32(d.First) != -10 || d.Last.Value != 9 || d.State.Kind != codec.KindAccepted || !d.Settled {
		t.Errorf("got %+v", d)
	}
}

func TestAMQPPausedProducer(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		out, in := openRawAMQP(t, b, "out"), openRawAMQP(t, b, "in")
		consumer, producer, bodies := out.link(linkFrom("any", "t")), in.link(linkTo("t")), amqpBodies(2048)
		in.await(codec.KindFlow)
		in.send(producer, nil, bodies[:100]...)
		b.WaitMetric(100, "rota_messages_queued")
		for _, body := range bodies[100:] {
			in.post(codec.Transfer{Handle: producer}, encodePersistent(body))
		}
		if answers, grants := in.roundTrip(codec.KindDisposition), in.roundTrip(codec.KindFlow); answers+grants > 0 {
			t.Fatalf("a paused producer got %d dispositions and %d flows", answers, grants)
		}
		out.grant(consumer, 5000, false)
		for _, body := range bodies {
			d := out.delivery(out.await(codec.KindTransfer))
			if out.settle([]rawDelivery{d}, codec.KindAccepted, nil); d.body != body {
				t.Fatalf("got %q, want %q", d.body, body)
			}
		}
		in.must(in.awaitOutcome())
		in.await(codec.KindFlow)

		// Paused again, it has no credit to go on with.
		out.drain(consumer, 0)
		in.send(producer, nil, bodies[:100]...)
		b.WaitMetric(100, "rota_messages_queued")
		for range 2048 {
			in.post(codec.Transfer{Handle: producer}, encodePersistent("x"))
		}
		in.refused(in.awaitDetach(), codec.TransferLimitExceeded, "no credit")
	}, "--max-queued-messages", "100", "--stall-timeout", "1m")
}

func TestAMQPStalledConsumerIsDisconnected(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-queued-messages", "10", "--stall-timeout", "300ms", "--loops", "1")
	out, in := openRawAMQP(t, b, "out"), openRawAMQP(t, b, "in")
	out.link(linkFrom("any", "t"))
	in.send(in.link(linkTo("t")), nil, amqpBodies(20)...)
	out.refused(out.awaitClose(), codec.ResourceLimitExceeded, "slow consumer")
}

func TestAMQPHeartbeats(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-keep-alive", "1s")
	c, open := tryRawAMQP(t, b, codec.Open{IdleTimeoutMillis: 300})
	if open.IdleTimeoutMillis != 1000 {
		t.Fatalf("the idle timeout is %d ms", open.IdleTimeoutMillis)
	}
	// Heartbeats alone keep it open for longer than silence may last.
	for start := time.Now(); time.Since(start) < 2600*time.Millisecond; {
		c.await(codec.KindNone)
		c.write([]byte(codec.Heartbeat))
	}
	c.begin()
	c.refused(c.awaitClose(), codec.ResourceLimitExceeded, "nothing was heard for 2s")
}

func TestAMQPShutdownSaysWhy(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := openRawAMQP(t, b, "c")
	queue := c.link(linkFrom("any", "q", "queue"))
	c.send(c.link(linkTo("q", "queue")), nil, "a", "b")
	c.settle(c.has(queue, 0, "a", "b")[:1], codec.KindAccepted, nil)
	c.roundTrip(codec.KindNone)
	b.Signal(syscall.SIGTERM)
	c.refused(c.awaitClose(), codec.ConnectionForced, "shutting down")
	_ = c.socket.Close()
	b.Wait()

	b.Restart()
	c = openRawAMQP(t, b, "c")
	c.has(c.link(linkFrom("any", "q", "queue")), 0, "b")
}

func TestAMQPCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	if b := rig.Start(t, "--amqp", ""); b.AMQP != "" {
		t.Errorf("it listens on %s", b.AMQP)
	}
}
