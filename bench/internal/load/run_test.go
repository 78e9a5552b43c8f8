package load

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patient   = 20 * time.Second // for brokers that behave
	impatient = time.Second      // for those that must be given up on
)

// pair is one publisher sending 200 messages to one subscriber.
func pair(qos int) Spec {
	return Spec{Publishers: 1, Subscribers: 1, Topics: 1, QoS: qos, Payload: 64, Batch: 4, Messages: 200}
}

func target(t *testing.T, broker *fake.Broker, newDriver func(client.Config) client.Driver, timeout time.Duration) Target {
	t.Helper()
	return Target{Drivers: []client.Driver{newDriver(client.Config{Addr: broker.Start(t), Timeout: patient})}, Timeout: timeout}
}

func apply(ctx context.Context, t *testing.T, spec Spec, target Target) (Result, error) {
	t.Helper()
	spec, err := spec.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return Run(ctx, spec, target)
}

func mustApply(t *testing.T, spec Spec, target Target) Result {
	t.Helper()
	result, err := apply(t.Context(), t, spec, target)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryShapeOnEveryProtocol(t *testing.T) {
	shapes := map[string]struct {
		spec       Spec
		deliveries int64
	}{
		"pairs":         {Spec{Publishers: 3, Subscribers: 3, Topics: 3}, 301},
		"all to all":    {Spec{Publishers: 2, Subscribers: 5, Topics: 1}, 5 * 301},
		"uneven lanes":  {Spec{Publishers: 3, Subscribers: 3, Topics: 2}, 2*201 + 100},
		"two groups":    {Spec{Publishers: 4, Subscribers: 6, Group: 3, Topics: 1}, 2 * 301},
		"wildcards":     {Spec{Publishers: 2, Subscribers: 2, Topics: 101, IdleFilters: 250}, 301},
		"one at a time": {Spec{Publishers: 1, Subscribers: 1, Topics: 1, Window: 1}, 301},
	}
	for protocol, p := range map[string]struct {
		newDriver func(client.Config) client.Driver
		qos       int
	}{
		"5/0": {client.NewMQTT5, 0}, "5/1": {client.NewMQTT5, 1}, "5/2": {client.NewMQTT5, 2},
		"3.1.1/0": {client.NewMQTT311, 0}, "3.1.1/2": {client.NewMQTT311, 2}, "NATS": {client.NewNATS(), 0},
	} {
		for name, shape := range shapes {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				t.Parallel()
				spec, broker := shape.spec, &fake.Broker{NATS: protocol == "NATS"}
				spec.QoS, spec.Payload, spec.Batch, spec.Messages = p.qos, 64, 7, 301
				got := mustApply(t, spec, target(t, broker, p.newDriver, patient))
				if got.Sent != 301 || got.Delivered != shape.deliveries || got.Lost+got.Duplicates+got.Reordered != 0 {
					t.Errorf("got %+v, want %d clean deliveries", got, shape.deliveries)
				}
				want := fake.Stats{Published: 301, Topics: spec.Topics, Subscriptions: spec.subscriptions() + spec.IdleFilters}
				if got := broker.Stats(); got != want {
					t.Errorf("the broker saw %+v, want %+v", got, want)
				}
			})
		}
	}
}

func TestLargePayloads(t *testing.T) {
	spec := pair(1)
	spec.Payload, spec.Messages = 3<<20, 6
	if got := mustApply(t, spec, target(t, &fake.Broker{}, client.NewMQTT5, patient)); got.Delivered != 6 {
		t.Errorf("got %+v", got)
	}
}

// copies delivers the given messages that often, and all others once.
func copies(exceptions map[int]int) func(int) int {
	return func(n int) int {
		if count, ok := exceptions[n]; ok {
			return count
		}
		return 1
	}
}

// slowToStart returns a broker that takes a while over the load's first message.
func slowToStart(pause time.Duration) *fake.Broker {
	return &fake.Broker{Copies: func(n int) int {
		if n == 0 {
			time.Sleep(pause)
		}
		return 1
	}}
}

func TestFaultsAreCounted(t *testing.T) {
	group := pair(1)
	group.Subscribers, group.Group = 4, 4
	keyed, twoKeys := pair(1), pair(1)
	keyed.Group, keyed.Dispatch, keyed.Keys = 1, byKey, 1
	twoKeys.Group, twoKeys.Dispatch, twoKeys.Keys = 1, byKey, 2
	narrow := pair(0)
	narrow.Window = 4
	for name, test := range map[string]struct {
		spec      Spec
		broker    *fake.Broker
		want      [3]int64 // lost, duplicates, reordered
		violation bool
	}{
		"QoS 0 loss of a whole window": {narrow, &fake.Broker{Copies: copies(map[int]int{8: 0, 9: 0, 10: 0, 11: 0})}, [3]int64{4, 0, 0}, false},
		"QoS 1 loss of the last":       {pair(1), &fake.Broker{Copies: copies(map[int]int{199: 0})}, [3]int64{1, 0, 0}, true},
		"QoS 1 duplicate":              {pair(1), &fake.Broker{Copies: copies(map[int]int{5: 3})}, [3]int64{0, 2, 0}, false},
		"QoS 2 duplicate of the last":  {pair(2), &fake.Broker{Copies: copies(map[int]int{199: 2})}, [3]int64{0, 1, 0}, true},
		"a duplicate hides no loss":    {group, &fake.Broker{Copies: copies(map[int]int{5: 0, 6: 2})}, [3]int64{1, 1, 0}, true},
		"reordering in a key":          {keyed, &fake.Broker{Late: func(n int) bool { return n == 50 }}, [3]int64{0, 0, 1}, true},
		"reordering between keys":      {twoKeys, &fake.Broker{Late: func(n int) bool { return n == 50 }}, [3]int64{}, false},
		"reordering":                   {pair(1), &fake.Broker{Late: func(n int) bool { return n == 50 }}, [3]int64{0, 0, 1}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := mustApply(t, test.spec, target(t, test.broker, client.NewMQTT5, impatient))
			if got := [3]int64{result.Lost, result.Duplicates, result.Reordered}; got != test.want {
				t.Errorf("lost, duplicates, reordered = %v, want %v", got, test.want)
			}
			if err := result.Violation(test.spec); (err != nil) != test.violation {
				t.Errorf("Violation() = %v", err)
			}
		})
	}
}

func TestAKeyAtTwoMembersIsAnError(t *testing.T) {
	for _, dispatch := range []string{byTopic, byClient, byKey} {
		spec := pair(1)
		spec.Subscribers, spec.Group, spec.Dispatch, spec.Keys = 2, 2, dispatch, 3
		_, err := apply(t.Context(), t, spec, target(t, &fake.Broker{}, client.NewMQTT5, patient))
		if err == nil || !strings.Contains(err.Error(), "another member has") {
			t.Errorf("round-robin passed for %s: %v", dispatch, err)
		}
	}
}

func TestBrokenBrokersGiveAnError(t *testing.T) {
	for name, test := range map[string]struct {
		qos   int
		spoil func(*testing.T, *fake.Broker)
	}{
		"stalled": {0, func(t *testing.T, b *fake.Broker) {
			b.Copies = func(int) int { <-t.Context().Done(); return 1 }
		}},
		"closed the connection": {1, func(_ *testing.T, b *fake.Broker) {
			b.Ack = func(int) int { go b.Close(); return -1 }
		}},
		"delivered nothing": {0, func(_ *testing.T, b *fake.Broker) { b.Copies = func(int) int { return 0 } }},
		"quota exceeded":    {1, func(_ *testing.T, b *fake.Broker) { b.Ack = func(int) int { return 0x97 } }},
		"bad user name":     {0, func(_ *testing.T, b *fake.Broker) { b.Password = "secret" }},
		// With no acknowledgements, a client sends the Receive Maximum and no more.
		"left 3 messages unacknowledged": {1, func(_ *testing.T, b *fake.Broker) {
			b.ReceiveMaximum, b.Ack = 3, func(int) int { return -1 }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := &fake.Broker{}
			test.spoil(t, broker)
			_, err := apply(t.Context(), t, pair(test.qos), target(t, broker, client.NewMQTT5, impatient))
			if err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// The window holds one message, so only one is in the broker during its stall.
// Timing from the actual send would show the stall in that one alone.
func TestLatencyCountsTheWaitToSend(t *testing.T) {
	const stall = 500 * time.Millisecond
	spec := pair(0)
	spec.Window, spec.Rate = 1, 1000
	got := mustApply(t, spec, target(t, slowToStart(stall), client.NewMQTT5, patient))
	// Message n is due at n ms and cannot arrive before the stall ends.
	if got.Delivered != 200 || got.Latency.P50 < stall-101*time.Millisecond {
		t.Errorf("%d delivered, with latency %+v", got.Delivered, got.Latency)
	}
}

func TestFixedRateIsNotExceeded(t *testing.T) {
	spec := Spec{Publishers: 3, Subscribers: 1, Topics: 1, Payload: 64, Batch: 16, Rate: 1000, Duration: 200 * time.Millisecond}
	start := time.Now()
	got := mustApply(t, spec, target(t, &fake.Broker{}, client.NewMQTT5, patient))
	if got.Sent != 200 || got.Unsent != 0 || time.Since(start) < spec.Duration {
		t.Errorf("got %+v in %v", got, time.Since(start))
	}
}

func TestPersistentSessionsAreRemoved(t *testing.T) {
	for _, interrupt := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		spec, broker := pair(1), &fake.Broker{}
		spec.Subscribers, spec.Persistent = 3, true
		to, during := target(t, broker, client.NewMQTT5, patient), 0
		to.Progress = func(stage string, _ int64) {
			if during = broker.Stats().PersistentSessions; interrupt && stage == "measuring" {
				cancel()
			}
		}
		if _, err := apply(ctx, t, spec, to); errors.Is(err, context.Canceled) != interrupt {
			t.Errorf("interrupt %v: %v", interrupt, err)
		}
		cancel()
		if after := broker.Stats().PersistentSessions; during != 3 || after != 0 {
			t.Errorf("interrupt %v: %d sessions during the run, %d after", interrupt, during, after)
		}
	}
}

func TestProcessFiguresNeedAPID(t *testing.T) {
	idle := Spec{Subscribers: 20, Topics: 20, Payload: 64, Batch: 1, Duration: time.Millisecond}
	for _, pid := range []int{0, os.Getpid()} {
		to := target(t, &fake.Broker{}, client.NewMQTT5, patient)
		if pid != 0 {
			to.PIDs = []int{pid}
		}
		cpu, memory := mustApply(t, pair(0), to).CPUPerDelivery, mustApply(t, idle, to).BytesPerConnection
		if (cpu != nil) != (pid != 0) || (memory != nil) != (pid != 0) {
			t.Errorf("PID %d: CPU %v, memory %v", pid, cpu, memory)
		}
	}
}
