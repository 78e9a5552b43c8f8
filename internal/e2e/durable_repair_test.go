package e2e

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// spoilLast flips a bit of the last copy of text in the first segment.
func spoilLast(t *testing.T, dir string, text []byte) {
	t.Helper()
	const name = "0000000001.log"
	data := storeFiles(t, dir)[name]
	at := bytes.LastIndex(data, text)
	if at < 0 {
		t.Fatalf("%s does not have %q", name, text)
	}
	data[at] ^= 1
	rig.WriteFile(t, filepath.Join(dir, name), string(data))
}

func TestDurableRepairKeepsAnUndamagedBacklog(t *testing.T) {
	t.Parallel()
	for name, filter := range map[string]string{"shared": "$share/pool/jobs", "unshared": "jobs"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 200
			b, owner, jobs := startDurable(t), rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 128)
			// The will marks each version of the session's record. DISCONNECT
			// would clear it, and its delay outlasts the test.
			will := rig.Message("wills", 0, "only in the session's record")
			will.Props = packets.Properties{WillDelayInterval: new(uint32(3600))}
			marked := owner
			marked.Will = &will
			c := b.Connect(marked)
			c.Subscribe(filter, 1)
			c.Drop()
			awaitDisk(b.Raw("p"))
			jobs.publish(t, b.Raw("p"), 0, count)
			b.Stop()
			spoilLast(t, b.Dir, will.Payload)
			expectRota(t, storeArgs("repair", b.Dir), 0, `lost: object "s`, "kept: subscriptions", "queued messages: 200")

			for range 2 { // the backlog waits through any number of starts
				b.Restart()
				b.WaitMetric(count, storeBacklog)
			}
			c = connectPresent(t, b, owner, name == "unshared")
			if name == "shared" {
				c.Subscribe(filter, 1)
			}
			jobs.take(t, c, 0, count)
			b.Restart()
			b.Stop()
			if contents := expectRota(t, storeArgs("inspect", b.Dir), 0); strings.Contains(contents, `key="!"`) {
				t.Errorf("the mark outlived its use:\n%s", contents)
			}
		})
	}
}

func TestDurableStartAfterRepairLostAHeldMessage(t *testing.T) {
	t.Parallel()
	const filter = "$share/pool/jobs"
	b, worker := startDurable(t), rig.Persistent(rig.V5, "worker")
	clean, publisher := b.Connect(withWindow(rig.Connect{ID: "clean"}, 1)), b.Raw("p")
	clean.Subscribe(filter, 1)
	held := rig.Message("jobs", 1, "from before the group was durable")
	publisher.Publish(rig.Message("jobs", 1, "first"), held)
	clean.ExpectMessage("first")
	c := b.Connect(withWindow(worker, 1))
	c.Subscribe(filter, 1)
	c.Drop()
	awaitDisk(publisher) // so that the next is in a batch of its own
	publisher.Publish(rig.Message("jobs", 1, "later"))
	b.Stop()
	spoilMessage(t, b.Dir, held)
	expectRota(t, storeArgs("repair", b.Dir), 0, "lost: messages in flight")

	b.Restart()
	c = b.Connect(worker)
	c.Subscribe(filter, 1)
	takeInOrder(c, "later")
}
