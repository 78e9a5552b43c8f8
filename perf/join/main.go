// Join times how long a cluster's subscriptions take to reach a new node: from
// that node's start until each has received a message published on it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/rotamq/rota/perf/internal/client"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

var (
	rota    = harness.Binary()
	count   = flag.Int("subscriptions", 100_000, "subscriptions, each with a filter of its own")
	timeout = flag.Duration("timeout", 2*time.Minute, "limit on the whole run")
)

func main() { harness.Main("join", run) }

func run(ctx context.Context) (err error) {
	if *count < 1 {
		return errors.New("-subscriptions must be 1 or more")
	}
	ctx, cancel := harness.Within(ctx, *timeout)
	defer cancel()
	options := server.Options{Binary: *rota, Flags: []string{"--memory", fmt.Sprint(512+*count/256, "MiB")}}
	c, err := server.NewCluster(ctx, 1, []server.Options{options, options})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(context.Cause(ctx), err, c.Close()) }()
	old, fresh := c[0], c[1]

	if err := old.Restart(ctx); err != nil {
		return err
	}
	subs, err := subscribe(ctx, old.MQTT, *count)
	if err != nil {
		return err
	}
	if err := fresh.Restart(ctx); err != nil {
		return err
	}
	publisher, err := client.Connect(ctx, fresh.MQTT, client.Options{ID: "publisher"})
	if err != nil {
		return err
	}
	connected := time.Since(fresh.Started)
	if err := subs.reachAll(publisher); err != nil {
		return err
	}
	fmt.Printf("%d subscriptions reached a new node %.2f s after its start (it took clients after %.2f s)\n",
		*count, time.Since(fresh.Started).Seconds(), connected.Seconds())
	return nil
}
