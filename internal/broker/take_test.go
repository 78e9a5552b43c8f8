package broker

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/store"
)

const serverUnavailable = 0x88

// Two nodes dispatch one message only for a moment, while a partition's leader changes.
// Here the test plays the other node, and takes a message that this one has in its cache.
func TestMQTTClientIsNotSentAMessageThatAnotherNodeTook(t *testing.T) {
	b := startLoneNode(t)
	for _, scene := range []struct {
		name, prefix string
		persistent   bool
	}{
		{"unshared", "", true},
		{"persistent-member", "$durable/n/", true},
		{"clean-member", "$durable/n/", false},
	} {
		t.Run(scene.name, func(t *testing.T) {
			node, topic := (&rig.Broker{Addr: b.MQTTAddr().String()}).For(t), scene.name
			connect := rig.Connect{ID: scene.name}
			if scene.persistent {
				connect = rig.Persistent(rig.V5, scene.name)
			}
			connect.Props.ReceiveMaximum = new(uint16(1))
			c, publisher := node.Connect(connect), node.Raw("publisher")
			c.Subscribe(scene.prefix+topic, 2)
			publisher.Publish(rig.Message(topic, 2, "first"))
			first := c.ExpectMessage("first")
			cached := b.queued(t)
			publisher.Publish(rig.Message(topic, 2, "taken"), rig.Message(topic, 2, "last"))
			rig.Eventually(t, "two more to be cached", func() bool { return b.queued(t) == cached+2 })
			b.takeNextElsewhere(t, connect.ID, topic)

			c.Ack(first)
			if p := c.Expect(packets.DISCONNECT); p.Reason != serverUnavailable || !strings.Contains(p.Props.ReasonString, "the same message") {
				t.Fatalf("got %v, for the cause %q", p, p.Props.ReasonString)
			}
			c.ExpectClose()

			rig.Eventually(t, "the client to be let in again", func() bool {
				c = node.Try(connect)
				return c.Connack.Reason != serverUnavailable
			})
			if c.Connack.Reason != 0 || c.Connack.SessionPresent != scene.persistent {
				t.Fatalf("got %v with Session Present %t", c.Connack, c.Connack.SessionPresent)
			}
			if !scene.persistent {
				c.Subscribe(scene.prefix+topic, 2)
			}
			c.Ack(c.ExpectMessage("last"))
			publisher.Publish(rig.Message(topic, 2, "end"))
			c.Ack(c.ExpectMessage("end"))
			c.Quiet()
		})
	}
}

// startLoneNode runs a cluster of one, with one loop and one partition.
func startLoneNode(t *testing.T) *Broker {
	settings := config.Default()
	settings.MQTT, settings.AMQP, settings.Data, settings.Loops = "127.0.0.1:0", "127.0.0.1:0", t.TempDir(), 1
	settings.Node, settings.Cluster, settings.Expect, settings.Partitions = "lone", rig.FreePair(t).String(), 1, 1
	settings.ClusterKeyFile = filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(settings.ClusterKeyFile, []byte(rig.ClusterKey), 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := Start(settings, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
		defer cancel()
		if err := b.Stop(ctx); err != nil {
			t.Error(err)
		}
	})
	rig.Eventually(t, "the lease", func() bool {
		leased := false
		return b.onEveryLoop(func(i int) { leased = b.engine.Loop(i).Leased() }) == nil && leased
	})
	return b
}

// queued counts the messages that the engine has in memory.
func (b *Broker) queued(t *testing.T) (n int64) {
	if err := b.onEveryLoop(func(i int) { n += b.engine.Loop(i).Stats().Queued }); err != nil {
		t.Fatal(err)
	}
	return n
}

// takeNextElsewhere removes from a filter's queue the message after the one
// that the client has in flight, and does not tell the engine.
func (b *Broker) takeNextElsewhere(t *testing.T, clientID, filter string) {
	var queue uint64
	err := b.eachInfo(t.Context(), func(info *engine.Info) {
		if info.Filter == filter {
			queue = info.Queue
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	session, _ := b.cluster.Catalog().Session(clientID)
	holds, err := b.cluster.Shards().ListHolds(t.Context(), session.Owner)
	if err != nil || len(holds) != 1 {
		t.Fatalf("the session has the holds %v (error: %v)", holds, err)
	}
	next := holds[0].Message>>8 + 1 // the low byte is the partition
	var records store.Proposal
	taker := b.cluster.Shards().NewID()
	records.Take(queue, next, taker, 1, 0)
	if err := b.cluster.Shards().Write(t.Context(), holds[0].Partition, &records); err != nil {
		t.Fatal(err)
	}
	if taken, err := b.cluster.Shards().ListHolds(t.Context(), taker); len(taken) != 1 || err != nil {
		t.Fatalf("message %d is not in queue %d (error: %v)", next, queue, err)
	}
}
