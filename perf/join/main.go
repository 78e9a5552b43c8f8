// Join times how long a cluster's subscriptions take to reach a new node: from
// that node's start until each has received a message published on it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	binary := flag.String("rota", "bin/rota", "the broker's binary")
	count := flag.Int("subscriptions", 100_000, "subscriptions, each with a filter of its own")
	timeout := flag.Duration("timeout", 2*time.Minute, "limit on the whole run")
	flag.Parse()
	if err := run(*binary, *count, *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "join:", err)
		os.Exit(1)
	}
}

func run(binary string, count int, timeout time.Duration) (err error) {
	if flag.NArg() > 0 || count < 1 {
		return errors.New("it takes only flags, and -subscriptions must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done within %v", timeout))
	defer cancel()
	c, err := newCluster(binary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(context.Cause(ctx), err, c.close()) }()

	first, err := c.start(ctx)
	if err != nil {
		return err
	}
	subs, err := subscribe(ctx, first, count)
	if err != nil {
		return err
	}
	started := time.Now()
	second, err := c.start(ctx)
	if err != nil {
		return err
	}
	publisher, err := dial(ctx, second, "publisher")
	if err != nil {
		return err
	}
	connected := time.Since(started)
	if err := subs.reachAll(ctx, publisher); err != nil {
		return err
	}
	fmt.Printf("%d subscriptions reached a new node %.2f s after its start (it took clients after %.2f s)\n",
		count, time.Since(started).Seconds(), connected.Seconds())
	return nil
}
