package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rotamq/rota/internal/host"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

type figure struct {
	name  string
	value float64
}

// A meter takes one broker's figures.
type meter struct {
	*server.Node
	empty   memory
	figures []figure
}

type memory struct{ heap, resident float64 } // MiB

// measure gives s a new broker, whose budget is so large that Go's collector never works to meet it.
func measure(ctx context.Context, s subject, count int) (_ []figure, err error) {
	ctx, cancel := harness.Within(ctx, *patience)
	defer cancel()
	budget := fmt.Sprint(512+*large/256, "MiB")
	n, err := server.Start(ctx, server.Options{Binary: *rota, Dir: *dir, Flags: []string{"--loops", "1", "--memory", budget}})
	if err != nil {
		return nil, err
	}
	m := &meter{Node: n}
	if m.empty, err = m.memory(ctx); err == nil {
		err = s.measure(ctx, m, count)
	}
	return m.figures, errors.Join(context.Cause(ctx), err, n.Close())
}

// time notes the CPU time that the broker takes during a step, and for what
// that leaves it to do, such as a checkpoint.
func (m *meter) time(ctx context.Context, name string, step func() error) error {
	// Whether a cycle falls into a step would otherwise depend on the steps before it.
	if err := m.collect(ctx); err != nil {
		return err
	}
	pid := m.PID()
	before, err := host.CPUTime(pid)
	if err != nil {
		return err
	}
	if err := step(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if m.PID() != pid {
		before = 0 // the step restarted it
	}
	after, err := m.awaitQuiet(ctx)
	m.figures = append(m.figures, figure{name + ", CPU ms", float64(after-before) / float64(time.Millisecond)})
	return err
}

// awaitQuiet returns the broker's CPU time once that has all but stopped growing.
func (m *meter) awaitQuiet(ctx context.Context) (time.Duration, error) {
	const window = 600 * time.Millisecond
	for last := -window; ; {
		now, err := host.CPUTime(m.PID())
		if err != nil || now-last < window/40 {
			return now, err
		}
		if last = now; !harness.Sleep(ctx, window) {
			return now, context.Cause(ctx)
		}
	}
}

// weigh notes how much the broker has grown, once it confirms that it holds count things.
func (m *meter) weigh(ctx context.Context, metric string, count int) error {
	if err := m.expect(ctx, metric, count); err != nil {
		return err
	}
	// Two seconds after its last write, the store gives up the buffers of its checkpoints.
	harness.Sleep(ctx, 2500*time.Millisecond)
	if _, err := m.awaitQuiet(ctx); err != nil {
		return err
	}
	now, err := m.memory(ctx)
	m.figures = append(m.figures, figure{"live heap, MiB", now.heap - m.empty.heap}, figure{"resident, MiB", now.resident - m.empty.resident})
	return err
}

func (m *meter) expect(ctx context.Context, metric string, count int) error {
	got, err := m.Metric(ctx, metric)
	if err == nil && int(got) != count {
		err = fmt.Errorf("%s is %.0f, and should be %d", metric, got, count)
	}
	return err
}

func (m *meter) memory(ctx context.Context) (memory, error) {
	if err := m.collect(ctx); err != nil {
		return memory{}, err
	}
	heap, err := m.Metric(ctx, "go_memstats_heap_alloc_bytes")
	if err != nil {
		return memory{}, err
	}
	resident, err := host.Resident(m.PID())
	return memory{heap / (1 << 20), float64(resident) / (1 << 20)}, err
}

// collect runs a whole cycle of the broker's garbage collector.
func (m *meter) collect(ctx context.Context) error {
	_, err := m.Get(ctx, "/debug/pprof/heap?gc=1")
	if errors.Is(err, io.EOF) {
		return nil // on a busy machine, the cycle outlasted the time that the port allows for a reply
	}
	return err
}
