package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestConnackStatesTheDefaults(t *testing.T) {
	t.Parallel()
	props := rig.Start(t).Paho5("c").Connack.Properties
	wantEqual(t, "Receive Maximum", valueOf(props.ReceiveMaximum), 1024)
	wantEqual(t, "Maximum Packet Size", valueOf(props.MaximumPacketSize), 16<<20)
	wantEqual(t, "Topic Alias Maximum", valueOf(props.TopicAliasMaximum), 64)
	wantEqual(t, "Maximum QoS", valueOf(props.MaximumQoS), -1)
	wantEqual(t, "Server Keep Alive", valueOf(props.ServerKeepAlive), -1)
	wantEqual(t, "Assigned Client Identifier", props.AssignedClientID, "")
	if !props.RetainAvailable || !props.WildcardSubAvailable || !props.SubIDAvailable || !props.SharedSubAvailable {
		t.Errorf("a feature is not available: %+v", props)
	}
}

func TestEmptyClientID(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	first, second := b.Connect(rig.Persistent(rig.V5, "")), b.Raw("")
	id := first.Connack.Props.AssignedClientID
	if id == "" || id == second.Connack.Props.AssignedClientID {
		t.Fatalf("assigned %q and %q", id, second.Connack.Props.AssignedClientID)
	}
	first.Disconnect()
	wantEqual(t, "Session Present under the assigned ID", b.Connect(rig.Persistent(rig.V5, id)).Connack.SessionPresent, true)

	one, two := b.Connect(rig.Connect{Version: rig.V311}), b.Connect(rig.Connect{Version: rig.V311})
	one.Quiet()
	two.Quiet()
	for _, connect := range []rig.Connect{{Version: rig.V311, Resume: true}, {Version: rig.V31}} {
		c := b.Try(connect)
		wantEqual(t, "the return code in MQTT "+connect.Version.String(), c.Connack.Reason, 2)
		c.ExpectClose()
	}
}

func TestAnyLoginIsLetIn(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	b.Paho3(rig.V311, "three", func(o *mqtt.ClientOptions) { o.SetUsername("u").SetPassword("p") }).Sub("t", 1)
	b.Paho5("five", func(c *paho.Connect, _ *paho.ClientConfig) { c.PasswordFlag, c.Password = true, []byte{0, 0xff} }).Sub("t", 1)
}

func TestPacketsMayBeSplitOrJoinedAnywhere(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	stream := slices.Concat(
		rig.Connect{ID: "c"}.Encode(),
		rig.Frame(0x82, rig.Uint16(1), []byte{0}, rig.Text("t"), []byte{0}),
		numberedOn("t", 0, 300)(7).Encode(rig.V5))
	for _, size := range []int{1, 3, 17, len(stream)} {
		c := b.Dial(rig.V5)
		for piece := range slices.Chunk(stream, size) {
			c.SendBytes(piece)
			time.Sleep(200 * time.Microsecond) // makes separate reads likely
		}
		c.Expect(packets.CONNACK)
		c.Expect(packets.SUBACK)
		holdNumbers(t, c, 7, 8)
		c.Disconnect()
	}
}

func TestSilenceEndsAConnectionAndPingsKeepIt(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	watcher := b.Paho5("watcher")
	watcher.Sub("will", 1)
	timeless := b.Raw("timeless")
	pinging := b.Connect(rig.Connect{ID: "pinging", KeepAlive: 2})
	start := time.Now()
	var silent []*rig.Raw
	for _, v := range rig.Versions {
		silent = append(silent, b.Connect(rig.Connect{Version: v, ID: "silent" + v.String(), KeepAlive: 3, Will: new(rig.Message("will", 1, "gone"))}))
	}
	rig.Eventually(t, "a will", func() bool {
		pinging.Quiet()
		return len(watcher.Messages) > 0
	})
	if elapsed := time.Since(start); elapsed < 4400*time.Millisecond {
		t.Errorf("a keep-alive of 3 s ran out after %v, want 4.5 s", elapsed)
	}
	pinging.Quiet()
	timeless.Quiet()
	for _, c := range silent {
		c.ExpectClose(codeKeepAlive)
		watcher.ExpectMessage("gone")
	}
}

func TestServerKeepAlive(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-keep-alive", "2s")
	old := b.Connect(rig.Connect{Version: rig.V311, ID: "old", KeepAlive: 600})
	wantEqual(t, "Server Keep Alive for 1", valueOf(b.Connect(rig.Connect{ID: "short", KeepAlive: 1}).Connack.Props.ServerKeepAlive), -1)
	for _, c := range []*rig.Raw{b.Raw("none"), b.Connect(rig.Connect{ID: "long", KeepAlive: 600})} {
		wantEqual(t, "Server Keep Alive", valueOf(c.Connack.Props.ServerKeepAlive), 2)
		c.ExpectClose(codeKeepAlive)
	}
	old.Quiet() // it could not be told
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		publisher := b.Raw("publisher")
		first := b.Paho5("c")
		first.Sub("old", 1)
		second := b.Paho3(rig.V311, "c", func(o *mqtt.ClientOptions) { o.SetCleanSession(false) })
		wantEqual(t, "the reason", rig.Receive(t, "DISCONNECT", first.Disconnects).ReasonCode, codeTakenOver)
		wantEqual(t, "Session Present after a clean session", second.SessionPresent, false)
		second.Sub("kept", 1)

		third := b.Connect(rig.Persistent(rig.V5, "c"))
		_ = rig.Receive(t, "the loss of the connection", second.Lost)
		wantEqual(t, "Session Present after a persistent session", third.Connack.SessionPresent, true)
		publisher.Publish(rig.Message("old", 1, "old"), rig.Message("kept", 1, "kept"))
		sent := third.ExpectMessage("kept")

		fourth := b.Connect(rig.Persistent(rig.V5, "c"))
		third.ExpectClose(codeTakenOver)
		if again := fourth.ExpectMessage("kept"); !again.Dup || again.ID != sent.ID {
			t.Errorf("%v came again as %v", sent, again)
		}
	})
}

func TestSimultaneousTakeoversLeaveOneConnection(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	var rivals []*rig.Raw
	for range 30 {
		rivals = append(rivals, b.Dial(rig.V5))
	}
	for _, c := range rivals {
		c.SendBytes(rig.Persistent(rig.V5, "c").Encode())
	}
	for _, c := range rivals {
		c.Expect(packets.CONNACK)
	}
	b.WaitMetric(1, "rota_connections")
	b.WaitMetric(1, "rota_sessions")
	alive := 0
	for _, c := range rivals {
		_ = c.Write(rig.Packet{Type: packets.PINGREQ}.Encode(rig.V5)) // most are closed
		if p := c.Next(); p.Type == packets.PINGRESP {
			alive++
		} else if p.Reason != codeTakenOver {
			t.Errorf("a loser got %v", p)
		}
	}
	wantEqual(t, "the number of survivors", alive, 1)
}
