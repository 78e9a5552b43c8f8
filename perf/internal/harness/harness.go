// Package harness runs a measuring program and its concurrent parts.
package harness

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const pollInterval = 20 * time.Millisecond

// Binary declares the flag that names the broker's executable.
func Binary() *string { return flag.String("rota", "bin/rota", "the broker's binary") }

// Main parses the flags and calls run, whose context ends at a signal. It exits
// with status 1 if run fails.
func Main(name string, run func(context.Context) error) {
	MainWithArguments(name, func(ctx context.Context) error {
		if flag.NArg() > 0 {
			return fmt.Errorf("unexpected argument %q", flag.Arg(0))
		}
		return run(ctx)
	})
}

// MainWithArguments is Main for a program that takes more than flags.
func MainWithArguments(name string, run func(context.Context) error) {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx) // the rest only follows from it
	}
	if stop(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Within ends a context after limit, with a cause that says so.
func Within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("not done within %v", limit))
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Await polls done until it holds, or ctx ends.
func Await(ctx context.Context, what string, done func() bool) error {
	for ctx.Err() == nil && !done() {
		Sleep(ctx, pollInterval)
	}
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// InParallel does the tasks numbered below count, and starts none after an error.
func InParallel(workers, count int, task func(i int) error) error {
	var next atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, workers)
	for w := range workers {
		group.Go(func() {
			for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
				if errs[w] = task(i); errs[w] != nil {
					next.Store(int64(count))
					return
				}
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}
