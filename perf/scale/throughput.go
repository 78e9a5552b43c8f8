package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/server"
)

var scenarios = []string{"pairs", "shared", "durable"}

// saturated is the share of its cores from which the load may be what limits a rate.
const saturated = 0.9

// A layout gives the broker a core for each of its loops or nodes, and the load
// the rest. If none would be left, nothing is pinned and the lists are empty.
type layout struct {
	units        int
	broker, load []int
}

func newLayout(units int, cpus []int) layout {
	if units >= len(cpus) {
		return layout{units: units}
	}
	split := len(cpus) - units
	return layout{units, cpus[split:], cpus[:split]}
}

func (l layout) pinned() bool { return len(l.load) > 0 }

func (l layout) String() string {
	if l.pinned() {
		return fmt.Sprintf("%d + %d", len(l.broker), len(l.load))
	}
	return fmt.Sprintf("%d shared", runtime.NumCPU())
}

// loopCounts are the powers of two below cores, and cores.
func loopCounts(cores int) (counts []int) {
	for n := 1; n < cores; n *= 2 {
		counts = append(counts, n)
	}
	return append(counts, cores)
}

func byLoops(ctx context.Context) error {
	fmt.Println("Throughput by loops. Each loop adds one copy of the scenario.")
	return tabulate(ctx, "loops", loopCounts(runtime.NumCPU()), func(l layout) (server.Cluster, error) {
		n, err := server.Start(ctx, brokerOptions(l.units, l.broker))
		if err != nil {
			return nil, err
		}
		return server.Cluster{n}, nil
	})
}

func byNodes(ctx context.Context) error {
	fmt.Println("Throughput by nodes of one loop, on one disk. Each node adds one copy of the scenario, between")
	fmt.Println("itself and the next. From two nodes on, messages cross a link; durable ones have up to three replicas.")
	var counts []int
	for n := range *nodesMax {
		counts = append(counts, n+1)
	}
	return tabulate(ctx, "nodes", counts, func(l layout) (server.Cluster, error) {
		options := make([]server.Options, l.units)
		for i := range options {
			if options[i] = brokerOptions(1, nil); l.pinned() {
				options[i].CPUs = l.broker[i : i+1]
			}
		}
		return server.StartCluster(ctx, *patience, options)
	})
}

func brokerOptions(loops int, cpus []int) server.Options {
	return server.Options{Binary: *rota, Dir: *dir, CPUs: cpus, Quiet: true, Flags: []string{
		"--loops", strconv.Itoa(loops), "--memory", fmt.Sprint(512+128*loops, "MiB"),
	}}
}

// tabulate prints a row for each count and scenario.
func tabulate(ctx context.Context, unit string, counts []int, start func(layout) (server.Cluster, error)) error {
	const columns = "%5v  %-13v  %-8v  %12v  %7v  %11v  %9v  %v\n"
	fmt.Printf(columns, unit, "broker + load", "scenario", "deliveries/s", "times 1", "broker busy", "load busy", "")
	first, anyShared := map[string]float64{}, false
	for _, count := range counts {
		l := newLayout(count, host.CPUs())
		anyShared = anyShared || !l.pinned()
		c, err := start(l)
		for i := 0; i < len(scenarios) && err == nil; i++ {
			var r rate
			if r, err = measureRate(ctx, c, l, scenarios[i]); err != nil {
				break
			}
			if first[scenarios[i]] == 0 {
				first[scenarios[i]] = r.Deliveries
			}
			remark := ""
			if l.pinned() && r.LoadCores >= saturated*float64(len(l.load)) {
				remark = "the load is at its limit"
			}
			fmt.Printf(columns, count, l, scenarios[i], fmt.Sprintf("%.0f", r.Deliveries), fmt.Sprintf("%.2f", r.Deliveries/first[scenarios[i]]),
				fmt.Sprintf("%.2f", r.BrokerCores), fmt.Sprintf("%.2f", r.LoadCores), remark)
		}
		if err = errors.Join(err, c.Close()); err != nil {
			return fmt.Errorf("with %d: %w", count, err)
		}
	}
	if anyShared {
		fmt.Println("Where cores are shared, the broker and the load compete for them, and the row does not show how Rota scales.")
	}
	return nil
}
