package perf

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/freeport"
)

// linkAllocationsMax is per message, in both nodes together.
const linkAllocationsMax = 0.05

var linkLoads = []string{"mqtt/qos0", "mqtt/qos1", "mqtt/shared-qos0", "mqtt/shared-qos1", "mqtt/by-key-qos1", "amqp/selector"}

func TestLinkDoesNotAllocate(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector allocates, and empties pools at random")
	}
	near := newLinkedRig(t, 3)
	// Gossip and Raft allocate by the clock, so a slow machine would charge more to each message.
	began := time.Now()
	idleRate := float64(mallocs(1, func() { time.Sleep(time.Second) })) / time.Since(began).Seconds()
	for _, name := range linkLoads {
		l := loads()[slices.IndexFunc(loads(), func(l load) bool { return l.name == name })]
		t.Run(name, func(t *testing.T) {
			r, far := *near, *near.far
			r.TB, far.TB, r.far = t, t, &far
			gate(t, l.connect(&r), linkAllocationsMax, idleRate)
		})
		near.await("the subscriptions to end", func() bool { return near.far.metric("rota_subscriptions") == 0 })
	}
}

// newLinkedRig returns the publishers' node of a cluster of two.
func newLinkedRig(tb testing.TB, loops int) *rig {
	var held freeport.Reservation
	settings := config.Default()
	settings.Join = []string{freeport.Addr(held.Pair(tb.Context())), freeport.Addr(held.Pair(tb.Context()))}
	if err := held.Release(); err != nil {
		tb.Fatal(err)
	}
	settings.Expect, settings.ClusterKeyFile = 2, filepath.Join(tb.TempDir(), "key")
	if err := os.WriteFile(settings.ClusterKeyFile, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		tb.Fatal(err)
	}
	var nodes []*rig
	for i, addr := range settings.Join {
		settings.Node, settings.Cluster = fmt.Sprint("node", i), addr
		nodes = append(nodes, startRig(tb, settings, loops, 0))
	}
	near := nodes[0]
	near.far = nodes[1]
	near.awaitLink()
	return near
}

func (r *rig) awaitLink() {
	listener, prober := dialMQTT(r.far, "listener", false), dialMQTT(r, "prober", false)
	listener.subscribe(r, "probe", 0)
	r.await("the link", func() bool {
		ack, ok := prober.ask(r, &packets.Publish{Topic: "probe", QoS: 1, PacketID: 1, Properties: &packets.Properties{}}).(*packets.Puback)
		return ok && ack.ReasonCode == packets.PubackSuccess
	})
	_ = listener.socket.Close()
}

func (r *rig) await(what string, condition func() bool) {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting for ", what)
		}
	}
}
