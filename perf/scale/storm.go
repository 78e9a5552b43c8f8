package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

const (
	// spareConnections are for the members, and for sockets that the broker has yet to find closed.
	spareConnections = 64
	// calmTime of steady publishing follows each storm.
	calmTime = time.Second
	// lossPatience without the arrival of a missing message makes the rest lost.
	lossPatience = 10 * time.Second
)

// storms fails unless every message that a device had acknowledged reaches the group.
func storms(ctx context.Context) (err error) {
	n, err := server.Start(ctx, server.Options{Binary: *rota, Dir: *dir, Quiet: true, Flags: []string{"--memory", "2GiB"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	count, err := devicesAllowed(ctx, n)
	if err != nil {
		return err
	}
	fmt.Printf("Reconnect storms: %d devices with persistent sessions, each publishing about every %v at QoS 1\n", count, *pace)
	fmt.Printf("to a durable group of %d. Every connection is reset at once, each device's with a message in flight.\n", members)
	if count < *devices {
		fmt.Printf("This system's limits (ulimit -Hn) allow no more devices; %d were wanted.\n", *devices)
	}

	clients, fail := context.WithCancelCause(ctx)
	f := &fleet{addr: n.MQTT, devices: count, ledger: newLedger(count), fail: fail}
	defer f.collecting.Wait()
	defer f.publishing.Wait()
	defer fail(nil)
	if err := f.found(clients); err != nil {
		return err
	}
	fmt.Printf("%-24s %16s %16s %14s\n", "storm", "all back after", "failed attempts", "broker memory")
	for _, s := range []struct {
		name  string
		cause func() error // what happens beside the cut
	}{
		{"first connection", func() error { f.start(clients); return nil }},
		{"network cut", func() error { return nil }},
		{"cut, and broker killed", func() error { return n.Restart(ctx) }},
	} {
		if err := f.weather(clients, n, s.name, s.cause); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return f.finish(clients)
}

func devicesAllowed(ctx context.Context, n *server.Node) (int, error) {
	// The broker has this process's descriptor limit, and keeps more in reserve.
	limit, err := n.Metric(ctx, "rota_connections_limit")
	if err != nil {
		return 0, err
	}
	sources := 254
	if runtime.GOOS != "linux" {
		sources = 1 // only Linux answers on all of 127.0.0.0/8
	}
	count := min(*devices, int(limit)-spareConnections, sources*devicesPerSource)
	if count < 1 {
		return 0, fmt.Errorf("the descriptor limit allows only %.0f connections; raise it with ulimit -n", limit)
	}
	return count, nil
}

func (f *fleet) start(ctx context.Context) {
	for i := range members {
		f.collecting.Go(func() { f.runMember(ctx, i) })
	}
	for i := range f.devices {
		f.publishing.Go(func() { f.runDevice(ctx, i) })
	}
}

// weather starts a wave, and prints how long it took every device to have a message acknowledged again.
func (f *fleet) weather(ctx context.Context, n *server.Node, name string, cause func() error) error {
	began, w := time.Now(), f.nextWave(ctx)
	if err := cause(); err != nil {
		return err
	}
	waiting, cancel := harness.Within(ctx, *patience)
	defer cancel()
	if err := harness.Await(waiting, "the devices", func() bool { return w.back.Load() == int64(f.devices) }); err != nil {
		if last := f.lastErr.Load(); last != nil {
			err = fmt.Errorf("%w; the last failure: %w", err, *last)
		}
		return fmt.Errorf("%d of %d are back: %w", w.back.Load(), f.devices, err)
	}
	took := time.Since(began)
	resident, err := host.Resident(n.PID())
	if err != nil {
		return err
	}
	fmt.Printf("%-24s %14.2f s %16d %10d MiB\n", name, took.Seconds(), f.failures.Swap(0), resident>>20)
	harness.Sleep(ctx, calmTime)
	return nil
}

// finish stops the devices, and waits for their messages as long as those keep coming.
func (f *fleet) finish(ctx context.Context) error {
	f.stopping.Store(true)
	f.publishing.Wait()
	missing, since := 0, time.Now()
	err := harness.Await(ctx, "the last deliveries", func() bool {
		if now := f.ledger.totals().missing; now != missing {
			missing, since = now, time.Now()
		}
		return missing == 0 || time.Since(since) > lossPatience
	})
	if err = errors.Join(err, f.ledger.loss()); err != nil {
		return err
	}
	t := f.ledger.totals()
	fmt.Printf("All %d acknowledged messages were delivered, with %d repeats, as QoS 1 allows.\n", t.acknowledged, t.duplicates)
	return nil
}
