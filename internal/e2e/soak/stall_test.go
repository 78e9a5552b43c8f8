package soak

import (
	"bytes"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A flood is half as much again as a subscription that is not durable holds.
const (
	floodMessages = 48
	floodSize     = 256 << 10
	floodTopic    = "flood/of/bytes"
	// It matches the load too, whose publishers are therefore paused with the flood's.
	floodFilter = "+/+/+"
)

// A reader takes and acknowledges the next payload of a subscription to floodFilter.
type reader func() ([]byte, error)

var readerKinds = [...]struct {
	protocol  string
	subscribe func(testing.TB, *rig.Broker) reader
}{{"MQTT", mqttReader}, {"AMQP", amqpReader}}

// readerTurn spans the warm-up and the load, so that a brief run has each kind once.
var readerTurn int

// stallReaders lets readers stall until publishers are paused. They take turns at
// the protocols, and at going on and being evicted.
func (l *load) stallReaders() {
	for n := 0; n < l.readers && l.life.Err() == nil; n++ {
		kind, resumes := readerTurn/2%len(readerKinds), readerTurn%2 == 0
		readerTurn++
		l.attempt("a stalled reader", func(t testing.TB, b *rig.Broker) { l.stallReader(t, b, kind, resumes) })
	}
}

func (l *load) stallReader(t testing.TB, b *rig.Broker, kind int, resumes bool) {
	began, tally := time.Now(), &l.tally.readers[kind]
	pauses, evictions := b.Metric("rota_publisher_pauses_total"), int(b.Metric("rota_consumers_evicted_total"))
	read := readerKinds[kind].subscribe(t, b)
	flooded := make(chan bool, 1)
	go func() { flooded <- l.attempt("the flood", flood) }()
	rig.Eventually(t, "a publisher to be paused", func() bool { return b.Metric("rota_publisher_pauses_total") > pauses })
	if !resumes {
		b.WaitMetric(evictions+1, "rota_consumers_evicted_total")
	}
	var err error
	for next := 0; next < floodMessages && err == nil; {
		var payload []byte
		if payload, err = read(); len(payload) == floodSize {
			if !bytes.Equal(payload, floodPayload(next)) {
				t.Fatalf("got message %d of the flood, and not all of %d", payload[0], next)
			}
			next++
		}
	}
	switch {
	case err == nil && resumes:
		tally.resumed.Add(1)
	case err == nil:
		t.Fatal("an evicted reader was sent all of the flood")
	case time.Since(began) < l.stallTimeout:
		t.Fatalf("its connection ended before the stall timeout: %v", err)
	case resumes: // on a starved machine it may be too late
		b.WaitMetric(evictions+1, "rota_consumers_evicted_total")
		tally.late.Add(1)
	default:
		tally.evicted.Add(1)
	}
	rig.Receive(t, "the end of the flood", flooded)
}

func floodPayload(n int) []byte { return bytes.Repeat([]byte{byte(n)}, floodSize) }

func flood(_ testing.TB, b *rig.Broker) {
	c := b.Raw("flood")
	for n := range floodMessages {
		c.Publish(rig.Packet{Type: packets.PUBLISH, Topic: floodTopic, QoS: 1, Payload: floodPayload(n)})
	}
	c.Disconnect()
}

func mqttReader(_ testing.TB, b *rig.Broker) reader {
	c := b.Raw("stalled")
	c.Subscribe(floodFilter, 1)
	return func() ([]byte, error) {
		p, err := c.Read()
		if err == nil && p.QoS > 0 {
			err = c.Write(c.Encode(rig.Packet{Type: packets.PUBACK, ID: p.ID}))
		}
		return p.Payload, err
	}
}

func amqpReader(t testing.TB, b *rig.Broker) reader {
	receiver := dialAMQP(t, b, "stalled").receiver(floodFilter, 16, amqp.ReceiverOptions{})
	return func() ([]byte, error) {
		ctx, cancel := patience()
		defer cancel()
		m, err := receiver.Receive(ctx, nil)
		if err != nil {
			return nil, err
		}
		return m.GetData(), receiver.AcceptMessage(ctx, m)
	}
}
