package load

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
)

// churning goes with slowToStart, so that some churn comes due on the fastest machine.
func churning(pace int) Spec {
	return Spec{Publishers: 2, Subscribers: 2, Topics: 2, Payload: 64, Batch: 1, Window: 1, Messages: 20, Churn: pace}
}

// No fake keeps the highest pace. A filter that matched a message would fail the run.
func TestChurnReplacesFiltersAndTellsOfALag(t *testing.T) {
	for name, test := range map[string]struct {
		newDriver func(client.Config) client.Driver
		topics    int
	}{"5": {client.NewMQTT5, 2}, "3.1.1": {client.NewMQTT311, 3}, "NATS": {client.NewNATS(), 10}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec, broker := churning(maxChurn), slowToStart(4*churnLagTime)
			spec.Topics, broker.NATS = test.topics, name == "NATS"
			got := mustApply(t, spec, target(t, broker, test.newDriver, patient))
			if !got.ChurnLagged || *got.ChurnPerSecond >= maxChurn || got.Delivered != 20 {
				t.Errorf("got %+v", got)
			}
			if held := broker.Stats().Subscriptions; held != 2+churnerCount*churnHeld {
				t.Errorf("the broker is left with %d subscriptions", held)
			}
			dropped := broker.Unsubscribed()
			all := strings.Join(dropped, " ")
			if len(dropped) <= churnHeld || !strings.Contains(all, "/+/") || !strings.Contains(all, "/#") {
				t.Fatalf("dropped only %s", all)
			}
			if slices.Sort(dropped); len(slices.Compact(slices.Clone(dropped))) != len(dropped) {
				t.Error("a filter came twice")
			}
		})
	}
}

func TestChurnDoesNotExceedItsPace(t *testing.T) {
	t.Parallel()
	broker, start := slowToStart(100*time.Millisecond), time.Now()
	mustApply(t, churning(100), target(t, broker, client.NewMQTT5, patient))
	if got, most := len(broker.Unsubscribed()), int(100*time.Since(start).Seconds()); got > most {
		t.Errorf("%d replacements, where %d were due", got, most)
	}
}

func TestChurnNeedsItsAnswers(t *testing.T) {
	for want, code := range map[string]int{"no subscription existed": 0x11, "unsubscribes unanswered": -1} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			broker := slowToStart(200 * time.Millisecond)
			broker.Unsuback = code
			_, err := apply(t.Context(), t, churning(1000), target(t, broker, client.NewMQTT5, impatient))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWhenThePaceCountsAsKept(t *testing.T) {
	for _, test := range []struct {
		outcome churnOutcome
		pace    int
		kept    bool
	}{
		{churnOutcome{2 * time.Second, 19_000}, 10_000, true},
		{churnOutcome{2 * time.Second, 18_990}, 10_000, false},
		{churnOutcome{200 * time.Millisecond, 1500}, 10_000, true},
		{churnOutcome{200 * time.Millisecond, 1490}, 10_000, false},
		{churnOutcome{1900 * time.Millisecond, 1}, 1, true},
	} {
		if test.outcome.kept(test.pace) != test.kept {
			t.Errorf("not so: %+v", test)
		}
	}
}
