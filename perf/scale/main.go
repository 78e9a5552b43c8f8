// Scale reports throughput by the number of loops and of nodes, and takes many
// devices through reconnect storms. Arguments choose among loops, nodes and storm.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/harness"
)

var (
	rota     = harness.Binary()
	dir      = flag.String("dir", os.TempDir(), "where to make the data directories; use a real disk")
	duration = flag.Duration("duration", time.Second, "length of each measurement of throughput")
	nodesMax = flag.Int("nodes", min(max(runtime.NumCPU()/2, 3), 8), "the largest cluster")
	devices  = flag.Int("devices", 50_000, "devices in the storms, if the descriptor limit allows")
	pace     = flag.Duration("pace", 2*time.Second, "a device's mean pause between an acknowledgement and its next message")
	patience = flag.Duration("timeout", 2*time.Minute, "limit on a broker's start, and on each storm")
)

var parts = map[string]func(context.Context) error{"loops": byLoops, "nodes": byNodes, "storm": storms}

func main() { harness.MainWithArguments("scale", run) }

func run(ctx context.Context) error {
	if *duration <= 0 || *pace <= 0 || *nodesMax < 1 || *devices < 1 {
		return errors.New("-duration, -pace, -nodes and -devices must be positive")
	}
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = []string{"loops", "nodes", "storm"}
	}
	for _, name := range chosen {
		if parts[name] == nil {
			return fmt.Errorf("no part %q: give the flags first, and then any of loops, nodes and storm", name)
		}
	}
	if host.InMemory(*dir) {
		fmt.Printf("Warning: %s is in memory, where syncing costs nothing; choose a real disk with -dir.\n\n", *dir)
	}
	for i, name := range chosen {
		if i > 0 {
			fmt.Println()
		}
		if err := parts[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
