// Backlog measures a real broker with much on disk: one deep backlog, and many
// offline sessions. Each is filled, killed, restarted, drained and checked.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/perf/internal/harness"
)

var rota = harness.Binary()

type options struct {
	dir, memory    string
	loops          int
	size, payload  config.Size
	sessions, each int
	timeout        time.Duration
}

func main() {
	o := options{size: 5 << 30, payload: 1 << 10}
	flag.StringVar(&o.dir, "dir", os.TempDir(), "where to make the data directories; use a real disk")
	flag.StringVar(&o.memory, "memory", "256MiB", "the broker's --memory")
	flag.IntVar(&o.loops, "loops", 0, "the broker's --loops")
	sizeFlag(&o.size, "size", "payload bytes in the deep backlog, or 0 to skip it (default 5GiB)")
	sizeFlag(&o.payload, "payload", "bytes in each message (default 1KiB)")
	flag.IntVar(&o.sessions, "sessions", 100_000, "offline sessions, or 0 to skip them")
	flag.IntVar(&o.each, "each", 10, "messages for each offline session")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "limit on the whole run")
	harness.Main("backlog", func(ctx context.Context) error { return run(ctx, o) })
}

func sizeFlag(size *config.Size, name, help string) {
	flag.Func(name, help, func(text string) (err error) {
		*size, err = config.ParseSize(text)
		return err
	})
}

func run(ctx context.Context, o options) error {
	switch {
	case o.payload < stampBytes || o.payload > payloadMax:
		return fmt.Errorf("-payload must be from %d to %d bytes", stampBytes, payloadMax)
	case o.size != 0 && o.size < o.payload:
		return errors.New("-size must hold one message or more")
	case o.sessions < 0 || o.each < 1:
		return errors.New("-sessions must be 0 or more, and -each 1 or more")
	}
	ctx, cancel := harness.Within(ctx, o.timeout)
	defer cancel()
	if o.size > 0 {
		if err := withBroker(ctx, o, measureDeep); err != nil {
			return err
		}
	}
	if o.sessions > 0 {
		return withBroker(ctx, o, measureSessions)
	}
	return nil
}

func mebibytes(n int64) float64 { return float64(n) / (1 << 20) }

// report prints a phase, with the broker's peak memory since the last one.
func report(b *broker, phase, figures string) {
	peak := "not measured"
	if n := b.takePeak(); n > 0 {
		peak = fmt.Sprintf("%.0f MiB", mebibytes(n))
	}
	fmt.Printf("  %-8s %s; peak anonymous memory %s\n", phase, figures, peak)
}

func rate(messages int, payload config.Size, took time.Duration) string {
	return fmt.Sprintf("%.2f s, %.0f messages/s, %.0f MiB/s",
		took.Seconds(), float64(messages)/took.Seconds(), mebibytes(int64(messages)*int64(payload))/took.Seconds())
}
