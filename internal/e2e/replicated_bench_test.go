package e2e

import (
	"encoding/json"
	"math"
	"os/exec"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestBenchMeasuresThreeReplicas(t *testing.T) {
	t.Parallel()
	args, brokers := "bench durable --nodes 3 --json --timeout 30s --messages 2048 --publishers 6 --runs 1 --cores 0", 1
	if _, err := exec.LookPath("nats-server"); err == nil {
		args, brokers = args+" --compare", 2
	}
	output := outputOf(t, rig.Command(t, rig.Binary(t), strings.Fields(args)...))
	checkBench(t, output)
	var report struct {
		Scenarios []struct {
			Load struct {
				Spread   bool
				Replicas int
			}
			Brokers []struct {
				Runs []struct {
					Delivered int
					CPU       float64   `json:"cpu_ns_per_delivery"`
					ByNode    []float64 `json:"cpu_ns_per_delivery_by_node"`
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatal(err)
	}
	durable := report.Scenarios[0]
	if !durable.Load.Spread || durable.Load.Replicas != 3 || len(durable.Brokers) != brokers {
		t.Fatalf("want %d brokers with a spread load and 3 replicas:\n%s", brokers, output)
	}
	for _, b := range durable.Brokers {
		run := b.Runs[0]
		if run.Delivered != 2048 || len(run.ByNode) != 3 || math.Abs(run.ByNode[0]+run.ByNode[1]+run.ByNode[2]-run.CPU) > 1 {
			t.Errorf("want 2048 deliveries, and CPU times of 3 nodes that add up: %+v", run)
		}
	}
}
