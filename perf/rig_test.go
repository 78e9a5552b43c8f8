package perf

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotamq/rota/internal/broker"
	"github.com/rotamq/rota/internal/config"
)

const (
	// roundSize messages are published at once, and all arrive before the next.
	roundSize = 512
	patience  = 10 * time.Second
)

// A load is one pattern of traffic, in any protocol.
type load struct {
	name string
	// connect returns a function that publishes a round and sees it arrive. That
	// function must not allocate, since the gates count the whole process.
	connect func(*rig) (round func())
	// policies is how many topic policies the broker has.
	policies int
}

// loads lists the traffic of every protocol.
func loads() []load { return slices.Concat(mqttLoads(), amqpLoads()) }

// layouts are the numbers of loops. The publisher is on the first, and
// subscribers are dealt out to the others if there are any.
var layouts = []struct {
	name  string
	loops int
}{{"one-loop", 1}, {"across-loops", 3}}

// A rig is a broker in this process.
type rig struct {
	testing.TB
	broker *broker.Broker
	loops  int
	far    *rig // the node that has the subscribers, if it is another
}

func newRig(tb testing.TB, loops, policies int) *rig {
	return startRig(tb, config.Default(), loops, policies)
}

func startRig(tb testing.TB, settings config.Settings, loops, policies int) *rig {
	settings.MQTT, settings.AMQP, settings.Data, settings.Loops = "127.0.0.1:0", "127.0.0.1:0", tb.TempDir(), loops
	for n := policies - 1; n >= 0; n-- {
		p := &config.TopicPolicy{Topic: fmt.Sprintf("perf/other%d/*", n)}
		if p.Name, p.ClientID, p.ActionList = fmt.Sprint("policy", n), "*", "Publish,Subscribe"; n == 0 {
			p.Topic = "perf/*" // only the last grants the load
		}
		settings.Objects = append(settings.Objects, p)
	}
	log := slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	b, err := broker.Start(settings, log)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := b.Stop(ctx); err != nil {
			tb.Error(err)
		}
	})
	r := &rig{TB: tb, broker: b, loops: loops}
	if policies > 0 {
		requirePolicies(r)
	}
	return r
}

func (r *rig) subscribers() *rig { return cmp.Or(r.far, r) }

// clientOn returns a client ID that lives on that loop.
func (r *rig) clientOn(loop int, prefix string) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); xxhash.Sum64String(id)%uint64(r.loops) == uint64(loop) {
			return id
		}
	}
}

func (r *rig) publisherID() string { return r.clientOn(0, "publisher") }

func (r *rig) subscriberID(n int) string {
	loop := 0
	if r.loops > 1 {
		loop = 1 + n%(r.loops-1)
	}
	return r.clientOn(loop, fmt.Sprint("subscriber", n))
}

// metric sums the series of one of the broker's metrics.
func (r *rig) metric(name string) (total float64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.broker.Collector())
	families, err := registry.Gather()
	if err != nil {
		r.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			for _, series := range family.GetMetric() {
				total += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
			return total
		}
	}
	r.Fatalf("there is no metric %s", name)
	return 0
}

// requireStored keeps a durable gate from passing on the path through memory.
func (r *rig) requireStored(messages uint64) {
	if written := r.metric("rota_store_written_bytes_total"); written < float64(messages*payloadSize) {
		r.Errorf("the store wrote %v bytes for %d messages", written, messages)
	}
}

// A tally checks that each message of a round reaches each subscription once.
type tally struct {
	copies int // of each message
	done   chan error
	timer  *time.Timer

	mu      sync.Mutex
	first   uint64 // the round's first sequence number
	seen    [roundSize]int
	missing int
}

func newTally(copies int) *tally {
	return &tally{copies: copies, done: make(chan error, 1), timer: time.NewTimer(patience)}
}

func (t *tally) begin(first uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first, t.seen, t.missing = first, [roundSize]int{}, roundSize*t.copies
}

// arrived takes the sequence numbers of one read.
func (t *tally) arrived(sequences []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sequence := range sequences {
		i := sequence - t.first
		if i >= roundSize || t.seen[i] == t.copies {
			t.report(fmt.Errorf("message %d arrived once too often", sequence))
			return
		}
		t.seen[i]++
		t.missing--
	}
	// Only now, or a repeat behind a round's last message would find done taken.
	if len(sequences) > 0 && t.missing == 0 {
		t.report(nil)
	}
}

func (t *tally) report(err error) {
	select {
	case t.done <- err:
	default:
	}
}

func (t *tally) wait() error {
	t.timer.Reset(patience)
	select {
	case err := <-t.done:
		return err
	case <-t.timer.C:
		t.mu.Lock()
		defer t.mu.Unlock()
		return fmt.Errorf("%d deliveries of the round from %d never arrived", t.missing, t.first)
	}
}
