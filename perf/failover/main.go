// Failover kills a leading node of three under durable load, and prints the
// longest gaps in acknowledgements and deliveries on the other two.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// steadyTime of load comes before each kill, and up to as much again, so that kills fall anywhere between two renewals of a lease.
const steadyTime = time.Second

func main() {
	binary := flag.String("rota", "bin/rota", "the broker's binary")
	kills := flag.Int("kills", 3, "how often a node is killed, each in turn")
	pace := flag.Duration("pace", 5*time.Millisecond, "a device's pause between an acknowledgement and its next message")
	patience := flag.Duration("timeout", time.Minute, "limit on each kill, with the recovery before it")
	flag.Parse()
	if err := run(*binary, *kills, *pace, *patience); err != nil {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

func run(binary string, kills int, pace, patience time.Duration) (err error) {
	if flag.NArg() > 0 || kills < 1 {
		return errors.New("it takes only flags, and -kills must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := newCluster(ctx, binary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()

	fmt.Printf("Longest gap for any of %d devices, in seconds\n%-8s %8s %16s %16s %16s\n",
		devices, "killed", "messages", "acknowledgements", "round-robin", "keyed")
	var longest result
	for round := range kills {
		victim := c.nodes[round%len(c.nodes)]
		if err := c.startAll(ctx); err != nil {
			return err
		}
		r, err := measure(ctx, c, victim, round, pace, patience)
		if err != nil {
			return fmt.Errorf("kill %d, of %s: %w", round+1, victim.name, err)
		}
		r.print(victim.name)
		longest.messages += r.messages
		for i, gap := range r.gaps {
			longest.gaps[i] = max(longest.gaps[i], gap)
		}
	}
	longest.print("all")
	return nil
}

type result struct {
	messages int
	gaps     [stages]time.Duration
}

func (r result) print(name string) {
	fmt.Printf("%-8s %8d %16.2f %16.2f %16.2f\n", name, r.messages,
		r.gaps[acknowledged].Seconds(), r.gaps[roundRobin].Seconds(), r.gaps[keyed].Seconds())
}

// measure fails unless both groups get every message that was acknowledged.
func measure(ctx context.Context, c *cluster, victim *node, round int, pace, patience time.Duration) (result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("not done within %v", patience))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := await(ctx, "every node to lead its share", func() bool { return c.settled(ctx) }); err != nil {
		return result{}, err
	}
	l := &load{round: round, pace: pace, fail: fail}
	if err := l.start(ctx, victim, c.without(victim)); err != nil {
		return result{}, err
	}
	time.Sleep(steadyTime + rand.N(steadyTime))
	victim.kill()
	l.ledger.noteKill()
	if err := await(ctx, "traffic to resume", l.ledger.resumed); err != nil {
		return result{}, err
	}
	l.stop()
	err := await(ctx, "all acknowledged messages to be delivered", l.ledger.complete)
	return l.ledger.result(), err
}

func await(ctx context.Context, what string, done func() bool) error {
	for ctx.Err() == nil && !done() {
		time.Sleep(50 * time.Millisecond)
	}
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
