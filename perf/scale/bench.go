package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

// A rate is a run of rota bench, as its JSON has it, or the sum of several.
type rate struct {
	Deliveries  float64 `json:"deliveries_per_second"`
	BrokerCores float64 `json:"broker_cores_busy"`
	LoadCores   float64 `json:"load_cores_busy"`
	Void        string  `json:"void"`
}

// measureRate runs one rota bench for each of the layout's units, all at once.
// A single one would publish only to a cluster's first node.
func measureRate(ctx context.Context, c server.Cluster, l layout, scenario string) (sum rate, err error) {
	rates := make([]rate, l.units)
	err = harness.InParallel(l.units, l.units, func(i int) (err error) {
		addrs := c[i%len(c)].MQTT
		if len(c) > 1 {
			addrs += "," + c[(i+1)%len(c)].MQTT
		}
		args := []string{"bench", scenario, "--json", "--duration", duration.String(), "--addr", addrs}
		if i == 0 { // so that the broker's time counts once
			for _, n := range c {
				args = append(args, "--pid", strconv.Itoa(n.PID()))
			}
		}
		rates[i], err = runBench(ctx, l, args)
		return err
	})
	if err != nil {
		return sum, fmt.Errorf("%s: %w", scenario, err)
	}
	for _, r := range rates {
		sum.Deliveries += r.Deliveries
		sum.BrokerCores += r.BrokerCores
		sum.LoadCores += r.LoadCores
	}
	return sum, nil
}

// runBench takes over its goroutine's thread, as host.StartChild does.
func runBench(ctx context.Context, l layout, args []string) (rate, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, *rota, args...)
	cores := cmp.Or(len(l.load), runtime.NumCPU())
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{fmt.Sprint("GOMAXPROCS=", (cores+l.units-1)/l.units)}, &stdout, &stderr
	err := host.StartChild(cmd, l.load)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return rate{}, fmt.Errorf("rota bench: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	var report struct {
		Scenarios [1]struct {
			Brokers [1]struct{ Runs [1]rate }
		}
	}
	if err := json.Unmarshal(stdout.Bytes(), &report); err != nil {
		return rate{}, fmt.Errorf("the report of rota bench: %w", err)
	}
	r := report.Scenarios[0].Brokers[0].Runs[0]
	if r.Void != "" || r.Deliveries == 0 {
		return r, fmt.Errorf("the run is void: %s", cmp.Or(r.Void, "it reports no deliveries"))
	}
	return r, nil
}
