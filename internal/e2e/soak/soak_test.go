// Package soak keeps one broker under mixed MQTT and AMQP load, through reconnect
// storms and stalled readers. It checks that nothing is lost, that no subscription
// stalls, and that the broker ends up holding what it held after a warm-up.
package soak

import (
	"flag"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

var (
	duration = flag.Duration("soak", 0, "keep the load up for this long, instead of one short round")
	seed     = flag.Uint64("seed", 1, "of the storms")
)

func TestMain(m *testing.M) { rig.Main(m) }

// A plan says how long things take. A round is a storm, readers that stall until
// they hold publishers up, and calm for the rest of it.
type plan struct {
	round, storm time.Duration
	pause        time.Duration // the longest that a client stays away or stalls in a storm
	stallTimeout time.Duration // the broker's
	crowd        int           // clients that come at once in each storm
	readers      int           // that stall in each round
	// gap is how long a subscription may go without a message that it is owed. It is
	// shorter than the calm, so that the next storm cannot hide a stall by ending it.
	gap time.Duration
	// rest is how long the broker gets to give memory and space back before a baseline.
	rest time.Duration
	// slack multiplies the tolerances, for a warm-up too short to fill the pools.
	slack int
}

var (
	long = plan{
		round: 30 * time.Second, storm: 8 * time.Second, pause: 2 * time.Second, stallTimeout: 2 * time.Second,
		crowd: 200, readers: 4, gap: 10 * time.Second, rest: 15 * time.Second, slack: 1,
	}
	brief = plan{
		storm: 600 * time.Millisecond, pause: 100 * time.Millisecond, stallTimeout: 300 * time.Millisecond,
		crowd: 20, readers: 2, gap: rig.Patience, slack: 4,
	}
)

const (
	warmUpRounds = 2
	// From this length on, the steady connections must have gone round their packet IDs.
	wrapTime = 15 * time.Minute
)

func TestSoak(t *testing.T) {
	p := brief
	if *duration > 0 {
		p = long
	}
	// The store keeps idle buffers in proportion to --memory. The warm-up fills those of a small budget.
	b := rig.Start(t, "--memory", "128MiB", "--max-queued-bytes", "8MiB", "--stall-timeout", p.stallTimeout.String())

	warmUp := startLoad(t, b, p)
	warmUp.run(warmUpRounds * p.round)
	connected := baseline(t, b, p.rest)
	warmUp.cleanUp()
	alone := baseline(t, b, p.rest)

	l := startLoad(t, b, p)
	l.run(*duration)
	// What grows with a connection's age is freed with it, and shows only here.
	connected.awaitReturn(t, b, "with the clients connected and idle", p)
	l.cleanUp()
	alone.awaitReturn(t, b, "after the cleanup", p)
	l.report()
	if *duration > 0 {
		l.requireResumes()
	}
	if *duration >= wrapTime {
		l.requireWraps()
	}
}
