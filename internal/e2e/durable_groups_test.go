package e2e

import (
	"fmt"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestDurableGroupQoS2EndsWithACleanMember(t *testing.T) {
	t.Parallel()
	const filter = "$share/pool/jobs"
	b, worker := startDurable(t), rig.Persistent(rig.V5, "worker")
	parkSession(b, worker, 2, filter)
	clean := b.Raw("clean")
	clean.Subscribe(filter, 2)
	b.Raw("p").Publish(rig.Message("jobs", 2, "once"))
	clean.ExpectMessage("once")
	b.Kill()
	b.Restart()
	b.WaitMetric(1, "rota_messages_dropped_total")
	b.Raw("p").Publish(rig.Message("jobs", 2, "next"))
	takeInOrder(b.Connect(worker), "next")
}

func TestDurableGroupIgnoresALatePuback(t *testing.T) {
	t.Parallel()
	const filter = "$share/pool/jobs"
	for _, earlier := range []int{0, 1, 9} { // where the packet IDs stand
		t.Run(fmt.Sprint(earlier), func(t *testing.T) {
			t.Parallel()
			b, worker := startDurable(t), withWindow(rig.Persistent(rig.V5, "worker"), 1)
			c, publisher := b.Connect(worker), b.Raw("p")
			c.Subscribe(filter, 1)
			for range earlier {
				publisher.Publish(rig.Message("jobs", 1, "done"))
				takeInOrder(c, "done")
			}
			publisher.Publish(rig.Message("jobs", 1, "old"))
			old := c.ExpectMessage("old")
			c.Drop()
			other := b.Connect(rig.Persistent(rig.V5, "other"))
			other.Subscribe(filter, 1)
			takeInOrder(other, "old")
			other.Disconnect()
			b.WaitMetric(0, storeBacklog)

			c = b.Connect(worker)
			publisher.Publish(rig.Message("jobs", 1, "new"))
			c.ExpectMessage("new")
			c.Ack(old)
			c.Ping()
			c.Drop()
			takeInOrder(b.Connect(rig.Persistent(rig.V5, "other")), "new")
		})
	}
}
