package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// floodInTurn publishes messages one after another, and yields how it ended.
func floodInTurn(c *rig.Raw, s series, first, end int) <-chan error {
	done := make(chan error, 1)
	go func() {
		for n := first; n < end; n++ {
			err := c.Write(c.Encode(s.message(n)))
			var ack rig.Packet
			if err == nil {
				ack, err = c.Read()
			}
			if err != nil || ack.Type != packets.PUBACK || ack.Reason != 0 {
				done <- fmt.Errorf("message %d got %v (error: %w)", n, ack, err)
				return
			}
		}
		done <- nil
	}()
	return done
}

func TestDurableMemoryBudget(t *testing.T) {
	t.Parallel()
	const count = 128 // 32 MiB: over the budget, and under a subscription's limit
	b := startDurable(t, "--memory", "32MiB", "--stall-timeout", "1h")
	owner, bulk, notes := rig.Persistent(rig.V5, "owner"), seriesOn("bulk", 256<<10), seriesOn("notes", 64)
	parkSession(b, owner, 1, "bulk")
	small, publisher := b.Raw("small"), b.Raw("p")
	small.Subscribe("notes", 1)
	notes.publish(t, publisher, 0, 100)

	// The broker frees itself within a second, which a busy machine may miss.
	rounds := 0
	for refused, paused := false, false; !refused || !paused; rounds++ {
		if rounds == 5 {
			t.Fatalf("saw a connection refused: %t, and a publisher paused: %t", refused, paused)
		}
		id := fmt.Sprint("large", rounds)
		b.Raw(id).Subscribe("bulk", 1)
		done := floodInTurn(publisher, bulk, rounds*count, (rounds+1)*count)
		for len(done) == 0 {
			c := b.Try(rig.Connect{ID: "newcomer"})
			if c.Connack.Reason == codeQuota {
				refused, paused = true, paused || b.Metric("rota_publishers_paused") == 1
			} else if c.Connack.Reason != 0 {
				t.Fatalf("a newcomer got %v", c.Connack)
			}
			_ = c.Conn.Close() // it may be closed already
			time.Sleep(20 * time.Millisecond)
		}
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		b.WaitLog("disconnected a client", "client="+id, "memory budget")
	}
	b.WaitMetric(rounds, "rota_consumers_evicted_total")
	notes.take(t, small, 0, 100)
	expectTrafficInMemory(b)

	b.Kill()
	b.Restart()
	bulk.take(t, b.Connect(owner), 0, rounds*count)
}

func TestDurableBacklogOutgrowsMemory(t *testing.T) {
	t.Parallel()
	const count = 1280 // 40 MiB
	b := startDurable(t, "--memory", "32MiB", "--max-queued-messages", "100", "--max-queued-bytes", "1MiB")
	c, jobs := b.Connect(rig.Persistent(rig.V5, "stalled")), seriesOn("jobs", 32<<10)
	c.Subscribe("jobs", 1)
	jobs.publish(t, b.Raw("p"), 0, count)
	expectTrafficInMemory(b)
	jobs.take(t, c, 0, count)
	b.WaitMetric(0, "rota_consumers_evicted_total")
}

func TestDurableSessionsStopAtHalfOfTheBudget(t *testing.T) {
	t.Parallel()
	const memory, idBytes = 32 << 20, 60_000
	b := startDurable(t, "--memory", "32MiB", "--sync", "1s")
	device := func(n int) rig.Connect { return rig.Persistent(rig.V5, fmt.Sprint(n, strings.Repeat("x", idBytes))) }
	admitted := 0
	for c := b.Try(device(0)); c.Connack.Reason == 0 && admitted < memory/idBytes; c = b.Try(device(admitted)) {
		c.Disconnect()
		admitted++
	}
	if size := admitted * idBytes; size < memory/5 || size > memory/2+idBytes {
		t.Fatalf("%d sessions were admitted", admitted)
	}
	for range 2 {
		if p := b.Try(device(admitted)).Connack; p.Reason != codeQuota {
			t.Errorf("a new session got %v", p)
		}
		connectPresent(t, b, device(0), true).Disconnect()
		b.Raw("clean").Disconnect()
		b.Restart()
	}
	for n := range 3 {
		b.Raw(device(n).ID).Disconnect() // which ends its session
	}
	connectPresent(t, b, device(admitted), false)
}

// A backlog from before its group became durable stays in memory, with nobody to evict.
func TestDurableHeldBacklogLocksNobodyOut(t *testing.T) {
	t.Parallel()
	const count, filter = 200, "$share/pool/jobs" // 25 MiB
	b, worker := startDurable(t, "--memory", "128MiB"), withWindow(rig.Persistent(rig.V5, "worker"), 1)
	clean, jobs := b.Connect(withWindow(rig.Connect{ID: "clean"}, 1)), seriesOn("jobs", 128<<10)
	clean.Subscribe(filter, 1)
	jobs.publish(t, b.Raw("p"), 0, count)
	parkSession(b, rig.Persistent(rig.V5, "idle"), 1)
	c := b.Connect(worker)
	c.Subscribe(filter, 1)
	c.Drop()
	clean.Drop()

	b.Flags = []string{"--memory", "32MiB"}
	b.Restart()
	rig.Eventually(t, "a new client to be refused", func() bool {
		c := b.Try(rig.Connect{ID: "probe"})
		_ = c.Conn.Close() // it may be closed already
		return c.Connack.Reason == codeQuota
	})
	connectPresent(t, b, rig.Persistent(rig.V5, "idle"), true)
	rig.Eventually(t, "a new client to be let in", func() bool {
		c = b.Try(rig.Connect{ID: "newcomer"})
		return c.Connack.Reason == 0
	})
	c.Subscribe(filter, 1)
	jobs.take(t, c, 0, count)
}
