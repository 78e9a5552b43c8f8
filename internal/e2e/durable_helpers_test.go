package e2e

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const storeBacklog = "rota_store_backlog_messages"

// startDurable shortens the stop, which would wait for raw clients to hang up.
func startDurable(t *testing.T, flags ...string) *rig.Broker {
	t.Helper()
	return rig.StartWith(t, rig.Options{Flags: flags, Env: []string{"ROTA_SHUTDOWN_TIMEOUT=200ms"}})
}

// A restartable is a broker that a test ends with one of the two signals.
type restartable struct {
	*rig.Broker
	end    func()
	flags  []string
	starts int
}

func acrossSignals(t *testing.T, test func(*testing.T, *restartable), flags ...string) {
	t.Parallel()
	for _, signal := range []string{"SIGTERM", "SIGKILL"} {
		t.Run(signal, func(t *testing.T) {
			t.Parallel()
			b := &restartable{Broker: startDurable(t, flags...), flags: flags}
			if b.end = b.Stop; signal == "SIGKILL" {
				b.end = b.Kill
			}
			test(t, b)
		})
	}
}

// start changes the number of loops, so that clients and groups change owners.
func (b *restartable) start() {
	b.Flags = append(slices.Clone(b.flags), "--loops", []string{"3", "1", "4"}[b.starts%3])
	b.starts++
	b.Restart()
}

func (b *restartable) restart() {
	b.end()
	b.start()
}

// awaitDisk returns once all that c has sent or received is synced, even what
// the broker logs without waiting.
func awaitDisk(c *rig.Raw) {
	c.Ping()
	c.Broker.Settle() // a group's acknowledgements are logged by its own loop
	c.Publish(retainedMessage("barrier", 1, "x"))
}

func sessionFor(id string, seconds uint32) rig.Connect {
	return rig.Connect{Version: rig.V5, ID: id, Resume: true, Props: packets.Properties{SessionExpiryInterval: &seconds}}
}

// parkSession leaves an offline session with these subscriptions.
func parkSession(b *rig.Broker, connect rig.Connect, qos byte, filters ...string) {
	c := b.Connect(connect)
	for _, filter := range filters {
		c.Subscribe(filter, qos)
	}
	c.Disconnect()
}

func connectPresent(t *testing.T, b *rig.Broker, connect rig.Connect, present bool) *rig.Raw {
	t.Helper()
	c := b.Connect(connect)
	if c.Connack.SessionPresent != present && c.Version != rig.V31 { // which has no such flag
		t.Fatalf("%s: Session Present is %t", connect.ID, !present)
	}
	return c
}

// takeInOrder wants these messages next, and acknowledges them.
func takeInOrder(c *rig.Raw, payloads ...string) {
	var all []rig.Packet
	for _, payload := range payloads {
		all = append(all, c.ExpectMessage(payload))
	}
	for _, p := range all {
		c.Ack(p)
	}
}

// A series is numbered QoS 1 messages of one size, which take turns on topics.
type series struct {
	topics       []string
	size         int
	compressible bool
}

var seriesNoise = sync.OnceValue(func() []byte {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	return noise
})

func seriesOn(topic string, size int) series { return series{topics: []string{topic}, size: size} }

func (s series) message(n int) rig.Packet {
	payload := binary.BigEndian.AppendUint64(nil, uint64(n))
	if s.compressible {
		payload = append(payload, bytes.Repeat(payload, s.size/8-1)...)
	} else {
		payload = append(payload, seriesNoise()[n*257%(1<<20):][:s.size-8]...)
	}
	// Runs of uneven length, so that taking turns is not the right order.
	return rig.Packet{Type: packets.PUBLISH, Topic: s.topics[(n*n/7+n/100)%len(s.topics)], QoS: 1, Payload: payload}
}

// publish has the messages from first up to end acknowledged.
func (s series) publish(t *testing.T, c *rig.Raw, first, end int) {
	t.Helper()
	for first < end {
		var batch []rig.Packet
		for ; first < end && len(batch) < min(500, 1+(1<<20)/s.size); first++ {
			batch = append(batch, s.message(first))
		}
		c.Send(batch...)
		for range batch {
			if ack := c.Expect(packets.PUBACK); ack.Reason != 0 {
				t.Fatalf("a message before number %d got %v", first, ack)
			}
		}
	}
}

// take wants the messages from first up to end, and acknowledges them.
func (s series) take(t *testing.T, c *rig.Raw, first, end int) {
	t.Helper()
	for n := first; n < end; n++ {
		p, err := c.Read()
		if want := s.message(n); err != nil || p.Topic != want.Topic || p.QoS != 1 || !bytes.Equal(p.Payload, want.Payload) {
			t.Fatalf("want message %d on %q, got number %#.8x: %v (error: %v)", n, want.Topic, p.Payload, p, err)
		}
		c.Ack(p)
	}
}

// directoryBytes passes over files that go while it looks.
func directoryBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
