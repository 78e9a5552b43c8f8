package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestTopicDepthLimit(t *testing.T) {
	t.Parallel()
	for depth, flags := range map[int][]string{64: nil, 3: {"--max-topic-depth", "3"}} {
		b := rig.Start(t, flags...)
		deepest := strings.Repeat("a/", depth-1) + "a"
		c := b.Raw("c")
		c.Subscribe("$share/g/"+deepest, 0) // the prefix does not count
		c.Publish(rig.Message(deepest, 1, "x"))
		c.ExpectMessage("x")
		wantEqual(t, "the code for a deep filter", c.TrySubscribe(packets.Properties{}, 0, deepest+"/#")[0], codeBadFilter)
		c.Send(rig.Message(deepest+"/", 0, "x"))
		c.ExpectClose(codeBadTopic)
		wantEqual(t, "the code for a deep will", b.Try(rig.Connect{ID: "c", Will: new(rig.Message(deepest+"/", 0, ""))}).Connack.Reason, codeBadTopic)
	}
}

func TestLongestTopicAndClientID(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	longest := strings.Repeat("x", 65535)
	c := b.Connect(rig.Persistent(rig.V5, longest))
	c.Subscribe(longest, 1)
	c.Publish(retainedMessage(longest, 1, "x"))
	wantEqual(t, "the topic's length", len(c.ExpectMessage("x").Topic), len(longest))
}

func TestSubscriptionLimit(t *testing.T) {
	t.Parallel()
	for limit, flags := range map[int][]string{10_000: nil, 2: {"--max-subscriptions", "2"}} {
		b := rig.Start(t, flags...)
		var filters []string
		for n := range limit + 1 {
			filters = append(filters, fmt.Sprint("t/", n))
		}
		for v, refusal := range map[rig.Version]byte{rig.V5: codeQuota, rig.V311: 0x80} {
			c := b.Connect(rig.Connect{Version: v, ID: v.String()})
			if codes := c.TrySubscribe(packets.Properties{}, 0, filters...); string(codes) != string(append(make([]byte, limit), refusal)) {
				t.Errorf("with a limit of %d, the last codes are [% x]", limit, codes[max(0, len(codes)-3):])
			}
			c.Subscribe("t/0", 1) // a replacement takes no more room
			c.Unsubscribe("t/1")
			c.Subscribe("other", 0)
		}
	}
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-connections", "2")
	first, second := b.Raw("first"), b.Raw("second")
	for v, refusal := range map[rig.Version]byte{rig.V5: codeQuota, rig.V311: 3} {
		c := b.Try(rig.Connect{Version: v, ID: "third"})
		wantEqual(t, "the refusal in MQTT "+v.String(), c.Connack.Reason, refusal)
		c.ExpectClose()
	}
	b.WaitMetric(2, "rota_connections_refused_total")
	first.Quiet()
	second.Disconnect()
	b.WaitMetric(1, "rota_connections")
	b.Raw("third").Quiet()
}

func TestConnectTimeout(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--connect-timeout", "2s")
	punctual, start := b.Raw("punctual"), time.Now()
	silent, trickling := b.Dial(rig.V5), b.Dial(rig.V5)
	go func() { // every byte is in time for the one before it
		for _, next := range (rig.Connect{ID: strings.Repeat("x", 1000)}).Encode() {
			if time.Sleep(50 * time.Millisecond); trickling.Write([]byte{next}) != nil {
				return
			}
		}
	}()
	silent.ExpectClose()
	if elapsed := time.Since(start); elapsed < 1900*time.Millisecond {
		t.Errorf("closed after %v, want 2 s", elapsed)
	}
	trickling.ExpectClose()
	b.WaitLog("connect timeout")
	punctual.Quiet()
}

func TestMemoryFollowsBytesReceivedNotClaimed(t *testing.T) {
	t.Parallel()
	const clients = 100
	b := rig.Start(t, "--connect-timeout", "1h", "--stall-timeout", "1h")
	heap := liveHeap(t, b)
	for n := range clients {
		b.Dial(rig.V5).SendBytes(append(binary.AppendUvarint([]byte{0x10}, 500_000), "\x00\x04MQTT\x05"...))
		c := b.Raw(fmt.Sprint(n))
		// The answer to the ping shows that the claim behind it was read.
		c.SendBytes(append(binary.AppendUvarint(wire(0xc0, ""), 0x30), append(binary.AppendUvarint(nil, 16_000_000), "\x00\x01t"...)...))
		c.Expect(packets.PINGRESP)
	}
	b.WaitMetric(2*clients, "rota_connections")
	if grown := liveHeap(t, b) - heap; grown > 2*clients*32<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func withDescriptors(limit int, flags ...string) rig.Options {
	return rig.Options{Flags: flags, Wrapper: []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}}
}

func TestDefaultConnectionLimitLeavesDescriptorsOver(t *testing.T) {
	t.Parallel()
	b := rig.StartWith(t, withDescriptors(128))
	limit := int(b.Metric("rota_connections_limit"))
	if limit < 32 || limit >= 128 {
		t.Fatalf("128 descriptors allow %d connections", limit)
	}
	for n := range limit {
		b.Raw(fmt.Sprint(n))
	}
	wantEqual(t, "the refusal", b.Try(rig.Connect{ID: "extra"}).Connack.Reason, codeQuota)
	b.WaitMetric(limit, "rota_clients")
}

func TestRunningOutOfDescriptorsRefusesOnlyNewcomers(t *testing.T) {
	t.Parallel()
	b := rig.StartWith(t, withDescriptors(96, "--max-connections", "10000", "--connect-timeout", "1h"))
	keeper := b.Connect(rig.Persistent(rig.V5, "keeper"))
	keeper.Subscribe("t", 1)
	var admitted []*rig.Raw
	admit := func() bool {
		c := b.Dial(rig.V5)
		_ = c.Write(rig.Connect{}.Encode()) // it may be closed already
		p, err := c.Read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a newcomer was left hanging")
		}
		if err != nil || p.Reason != 0 {
			c.Conn.Close()
			return false
		}
		admitted = append(admitted, c)
		return true
	}
	for refused := 0; refused < 20; {
		if !admit() {
			refused++
		}
		if len(admitted) > 96 {
			t.Fatal("the descriptor limit is not in force")
		}
	}
	// Admitting takes a second descriptor for a moment. Silent sockets take that one too.
	for range 8 {
		b.Dial(rig.V5)
	}
	if admit() {
		t.Fatal("a descriptor was left")
	}
	b.WaitLog("too many open files")
	for _, c := range admitted {
		c.Publish(rig.Message("t", 1, "still here"))
		keeper.Ack(keeper.ExpectMessage("still here"))
	}
	for _, c := range admitted[:20] {
		c.Disconnect()
		c.Conn.Close()
	}
	rig.Eventually(t, "a newcomer to be let in", admit)
	if refused := b.Metric("rota_connections_refused_total"); refused < 20 {
		t.Errorf("%v of 20 refusals were counted", refused)
	}
}

func TestRepeatedFiltersCountAgainstTheLimitOfOneSubscribe(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--max-subscriptions", "3").Raw("c")
	codes := c.TrySubscribe(packets.Properties{}, 0, "a", "a", "a", "a", "b")
	wantEqual(t, "the codes", fmt.Sprintf("% x", codes), "00 00 00 97 97")
	wantEqual(t, "the code for leaving a refused filter", c.Unsubscribe("b")[0], codeNoSubscription)
}
