// Failover kills a leading node of three under durable load, and prints the
// longest gaps in acknowledgements and deliveries on the other two.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

var (
	rota     = harness.Binary()
	kills    = flag.Int("kills", 3, "how often a node is killed, each in turn")
	pace     = flag.Duration("pace", 5*time.Millisecond, "a device's pause between an acknowledgement and its next message")
	patience = flag.Duration("timeout", time.Minute, "limit on each kill, with the recovery before it")
)

const size, partitions = 3, 6

// steadyTime of load comes before each kill, and up to as much again, so that kills fall anywhere between two renewals of a lease.
const steadyTime = time.Second

func main() { harness.Main("failover", run) }

func run(ctx context.Context) (err error) {
	if *kills < 1 {
		return errors.New("-kills must be 1 or more")
	}
	options := server.Options{Binary: *rota, Flags: []string{"--partitions", strconv.Itoa(partitions)}, Quiet: true}
	c, err := server.NewCluster(ctx, size, slices.Repeat([]server.Options{options}, size))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	fmt.Printf("Longest gap for any of %d devices, in seconds\n%-8s %8s %16s %16s %16s\n",
		devices, "killed", "messages", "acknowledgements", "round-robin", "keyed")
	var longest result
	for round := range *kills {
		victim := c[round%size]
		if err := c.Launch(ctx); err != nil {
			return err
		}
		r, err := measure(ctx, c, victim, round)
		if err != nil {
			return fmt.Errorf("kill %d, of %s: %w", round+1, victim.Name, err)
		}
		r.print(victim.Name)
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
func measure(ctx context.Context, c server.Cluster, victim *server.Node, round int) (result, error) {
	ctx, cancel := harness.Within(ctx, *patience)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := c.AwaitSettled(ctx); err != nil {
		return result{}, err
	}
	l := &load{round: round, fail: fail}
	survivors := slices.DeleteFunc(slices.Clone(c), func(n *server.Node) bool { return n == victim })
	if err := l.start(ctx, victim, survivors); err != nil {
		return result{}, err
	}
	time.Sleep(steadyTime + rand.N(steadyTime))
	victim.Kill()
	l.ledger.noteKill()
	if err := harness.Await(ctx, "traffic to resume", l.ledger.resumed); err != nil {
		return result{}, err
	}
	l.stop()
	err := harness.Await(ctx, "all acknowledged messages to be delivered", l.ledger.complete)
	return l.ledger.result(), err
}
