package e2e

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// Reason codes of MQTT 5.
const (
	codeNoSubscribers  = 0x10
	codeNoSubscription = 0x11
	codeUnspecified    = 0x80
	codeMalformed      = 0x81
	codeProtocolError  = 0x82
	codeBadVersion     = 0x84
	codeShuttingDown   = 0x8B
	codeBadAuthMethod  = 0x8C
	codeKeepAlive      = 0x8D
	codeTakenOver      = 0x8E
	codeBadFilter      = 0x8F
	codeBadTopic       = 0x90
	codeIDNotFound     = 0x92
	codeReceiveMaximum = 0x93
	codeBadAlias       = 0x94
	codeTooLarge       = 0x95
	codeQuota          = 0x97
)

const (
	metricDropped = "rota_messages_dropped_total"
	metricEvicted = "rota_consumers_evicted_total"
	metricPaused  = "rota_publishers_paused"
)

func onVersions(t *testing.T, test func(*testing.T, rig.Version)) {
	for _, v := range rig.Versions {
		t.Run("mqtt"+v.String(), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// valueOf is the value of an optional property, or -1.
func valueOf[T byte | uint16 | uint32 | int](p *T) int {
	if p == nil {
		return -1
	}
	return int(*p)
}

// letPass is for the broker's clocks that show nothing when they run out.
func letPass(d time.Duration, since time.Time) { time.Sleep(time.Until(since.Add(d))) }

func withWindow(c rig.Connect, receiveMaximum uint16) rig.Connect {
	c.Props.ReceiveMaximum = &receiveMaximum
	return c
}

func retainedMessage(topic string, qos byte, payload string) rig.Packet {
	p := rig.Message(topic, qos, payload)
	p.Retain = true
	return p
}

func expiring(p rig.Packet, seconds uint32) rig.Packet {
	p.Props.MessageExpiry = &seconds
	return p
}

// A sequence makes its nth message.
type sequence func(n int) rig.Packet

// numberedOn is a sequence whose payloads are their numbers, padded to size.
func numberedOn(topic string, qos byte, size int) sequence {
	return func(n int) rig.Packet {
		p := rig.Message(topic, qos, strconv.Itoa(n))
		p.Payload = append(p.Payload, bytes.Repeat([]byte{' '}, max(0, size-len(p.Payload)))...)
		return p
	}
}

func (s sequence) span(from, to int) (all []rig.Packet) {
	for n := from; n < to; n++ {
		all = append(all, s(n))
	}
	return all
}

// numberIn is -1 for a payload that is not from numberedOn.
func numberIn(payload []byte) int {
	digits, _, _ := bytes.Cut(payload, []byte{' '})
	n, err := strconv.Atoi(string(digits))
	if err != nil {
		return -1
	}
	return n
}

// holdNumbers reads these numbers in order, and does not acknowledge them.
func holdNumbers(t *testing.T, c *rig.Raw, from, to int) (held []rig.Packet) {
	t.Helper()
	for n := from; n < to; n++ {
		p := c.Expect(packets.PUBLISH)
		if numberIn(p.Payload) != n {
			t.Fatalf("want message %d, got %v", n, p)
		}
		held = append(held, p)
	}
	return held
}

// takeNumbers reads these numbers in order, and acknowledges each.
func takeNumbers(t *testing.T, c *rig.Raw, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		c.Ack(holdNumbers(t, c, n, n+1)[0])
	}
}

// A pump publishes in the background, and has its client to itself.
type pump struct {
	count     atomic.Int64
	confirmed atomic.Int64
	done      chan error
}

// startPump sends a sequence at QoS 0 or 1 in batches. It waits for each batch to
// be acknowledged, or at QoS 0 for a ping behind it to be answered.
func startPump(c *rig.Raw, s sequence, count, batch int) *pump {
	p := &pump{done: make(chan error, 1)}
	p.count.Store(int64(count))
	send := func(messages []rig.Packet) error {
		answers, kind := len(messages), packets.PUBACK
		if messages[0].QoS == 0 {
			messages, answers, kind = append(messages, rig.Packet{Type: packets.PINGREQ}), 1, packets.PINGRESP
		}
		if err := c.Write(c.Encode(messages...)); err != nil {
			return err
		}
		for range answers {
			if answer, err := c.Read(); err != nil {
				return err
			} else if answer.Type != kind || answer.Reason >= codeUnspecified {
				return fmt.Errorf("got %v", answer)
			}
		}
		return nil
	}
	go func() {
		var err error
		for n := 0; n < int(p.count.Load()) && err == nil; n += batch {
			end := min(n+batch, int(p.count.Load()))
			if err = send(s.span(n, end)); err == nil {
				p.confirmed.Store(int64(end))
			}
		}
		p.done <- err
	}()
	return p
}

// pumpUntilPaused publishes one at a time until b pauses it, which can take any
// number of messages if the subscription is on another loop or node. It returns
// how many were admitted, and leaves the pump so many more to send.
func pumpUntilPaused(b *rig.Broker, c *rig.Raw, s sequence, more int) (_ *pump, admitted int) {
	p := startPump(c, s, math.MaxInt32, 1)
	b.WaitMetric(1, metricPaused)
	admitted = int(p.confirmed.Load())
	p.count.Store(int64(admitted + more))
	return p, admitted
}

// finish has no time limit of its own, since each read and write has one.
func (p *pump) finish(t *testing.T) {
	t.Helper()
	if err := <-p.done; err != nil {
		t.Fatalf("the publisher failed after %d messages: %v", p.confirmed.Load(), err)
	}
}

func withWillAfter(connect rig.Connect, topic string, delay uint32) rig.Connect {
	connect.Will = new(rig.Message(topic, 1, connect.ID))
	connect.Will.Props.WillDelayInterval = &delay
	return connect
}

func numberFromEnv(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s=%q: want a number above 0", name, text)
	}
	return n
}
