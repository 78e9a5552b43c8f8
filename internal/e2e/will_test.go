package e2e

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestWillFollowsEveryEndButAGoodbye(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		watcher := b.Paho5("watcher")
		watcher.Sub("will", 2)
		for _, v := range rig.Versions {
			connect := func(will string, qos byte) *rig.Raw {
				return b.Connect(rig.Connect{Version: v, ID: "c", Will: new(rig.Message("will", qos, will))})
			}
			for qos := range byte(3) {
				connect("goodbye", qos).Disconnect()
				connect("dropped", qos).Drop()
				wantEqual(t, "the will's QoS", watcher.ExpectMessage("dropped").QoS, qos)
			}
			connect("malformed", 1).SendBytes([]byte{0, 0})
			watcher.ExpectMessage("malformed")

			reset := connect("reset", 1)
			_ = reset.Conn.SetLinger(0)
			reset.Conn.Close()
			watcher.ExpectMessage("reset")

			connect("taken over", 1)
			successor := connect("asked for", 1)
			watcher.ExpectMessage("taken over")
			successor.Send(rig.Packet{Type: packets.DISCONNECT, Reason: 0x04})
			successor.Rest()
			if v == rig.V5 {
				watcher.ExpectMessage("asked for")
			}
		}
	})
}

func TestWillKeepsItsPropertiesAndIsRetained(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	// Paho's Go client does not send these properties with a will.
	will := retainedMessage("will", 1, "gone")
	will.Props = packets.Properties{
		WillDelayInterval: new(uint32(0)), MessageExpiry: new(uint32(1000)), ContentType: "text/plain",
		ResponseTopic: "reply", CorrelationData: []byte("7"), User: []packets.User{{Key: "k", Value: "v"}},
	}
	b.Connect(rig.Connect{ID: "c", Will: &will}).Drop()
	b.WaitMetric(1, "rota_retained_messages")
	late := b.Paho5("late")
	late.Sub("will", 1)
	m := late.ExpectMessage("gone")
	if p := m.Properties; !m.Retain || p.ContentType != "text/plain" || p.ResponseTopic != "reply" ||
		string(p.CorrelationData) != "7" || p.User.Get("k") != "v" || valueOf(p.MessageExpiry) < 900 {
		t.Errorf("got %v", m)
	}
}

func TestWillDelay(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	watcher := b.Paho5("watcher")
	watcher.Sub("will", 1)
	connect := func(id string, delay, sessionExpiry uint32) *rig.Raw {
		will := rig.Message("will", 1, id)
		will.Props.WillDelayInterval = &delay
		return b.Connect(rig.Connect{ID: id, Will: &will, Props: packets.Properties{SessionExpiryInterval: &sessionExpiry}})
	}
	expectAfter := func(id string, c *rig.Raw, least time.Duration) {
		t.Helper()
		start := time.Now()
		c.Drop()
		watcher.ExpectMessage(id)
		if elapsed := time.Since(start); elapsed < least-100*time.Millisecond {
			t.Errorf("%s: the will came after %v, want %v", id, elapsed, least)
		}
	}
	expectAfter("no session", connect("no session", 3600, 0), 0)
	expectAfter("session ends first", connect("session ends first", 3600, 1), time.Second)

	connect("clean start", 3600, 3600).Drop()
	b.Raw("clean start")
	watcher.ExpectMessage("clean start")

	// The wills of these two would come before the last one.
	connect("taken over", 3, 3600)
	b.Connect(rig.Persistent(rig.V5, "taken over"))
	connect("returns", 3, 3600).Drop()
	b.Connect(rig.Persistent(rig.V5, "returns"))
	expectAfter("stays away", connect("stays away", 4, 3600), 4*time.Second)
	wantEqual(t, "Session Present after the will", b.Connect(rig.Persistent(rig.V5, "stays away")).Connack.SessionPresent, true)
}
