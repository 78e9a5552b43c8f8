// Idle prints the share of a core that a broker takes while nothing is published:
// without clients, and with many connections that each have a subscription.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/client"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

var (
	rota        = harness.Binary()
	loops       = flag.Int("loops", 0, "the broker's --loops")
	nodes       = flag.Int("nodes", 0, "measure the busiest node of a cluster of this many")
	connections = flag.Int("connections", 10_000, "connections; every other one has a persistent session")
	duration    = flag.Duration("duration", 10*time.Second, "length of each measurement")
)

const (
	// settleTime lets the broker finish what its start or the connections left it to do.
	settleTime = 5 * time.Second
	// setupPatience is the limit on all but the measurements.
	setupPatience = 2 * time.Minute
	// visitors connect at a time, and so share a sync.
	visitors = 256
)

func main() { harness.Main("idle", run) }

func run(ctx context.Context) (err error) {
	if *connections < 1 || *duration <= 0 || *nodes < 0 {
		return errors.New("-connections and -duration must be positive, and -nodes 0 or more")
	}
	ctx, cancel := harness.Within(ctx, setupPatience+2**duration)
	defer cancel()
	c, err := start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := measure(ctx, c, "No clients"); err != nil {
		return err
	}
	conns := make([]*client.Conn, *connections)
	err = harness.InParallel(visitors, len(conns), func(i int) (err error) {
		// A keep-alive gives each connection a timer, though none falls due.
		o := client.Options{ID: fmt.Sprint("device", i), Persistent: i%2 == 1, KeepAlive: math.MaxUint16}
		if conns[i], err = client.Connect(ctx, c[i%len(c)].MQTT, o); err != nil {
			return err
		}
		return conns[i].Subscribe(client.Subscription{Filters: []string{fmt.Sprint("commands/", i, "/#")}, QoS: 1})
	})
	if err != nil {
		return err
	}
	if err := measure(ctx, c, fmt.Sprint(len(conns), " connections with a subscription each")); err != nil {
		return err
	}
	// The figure would mean nothing if the broker had dropped them.
	return harness.InParallel(visitors, len(conns), func(i int) error { return conns[i].Ping() })
}

func start(ctx context.Context) (server.Cluster, error) {
	options := server.Options{Binary: *rota, Flags: []string{"--loops", strconv.Itoa(*loops)}, Quiet: *nodes > 0}
	if *nodes == 0 {
		n, err := server.Start(ctx, options)
		if err != nil {
			return nil, err
		}
		return server.Cluster{n}, nil
	}
	return server.StartCluster(ctx, setupPatience, slices.Repeat([]server.Options{options}, *nodes))
}

func measure(ctx context.Context, c server.Cluster, name string) error {
	harness.Sleep(ctx, settleTime)
	began := time.Now()
	before, err := cpuTimes(c)
	if err != nil {
		return err
	}
	if !harness.Sleep(ctx, *duration) {
		return context.Cause(ctx)
	}
	used, err := cpuTimes(c)
	if err != nil {
		return err
	}
	for i := range used {
		used[i] -= before[i]
	}
	fmt.Printf("%-46s %.2f%% of a core\n", name, 100*slices.Max(used).Seconds()/time.Since(began).Seconds())
	return nil
}

func cpuTimes(c server.Cluster) (times []time.Duration, err error) {
	times = make([]time.Duration, len(c))
	for i := 0; i < len(c) && err == nil; i++ {
		times[i], err = host.CPUTime(c[i].PID())
	}
	return times, err
}
