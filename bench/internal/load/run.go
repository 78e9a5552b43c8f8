package load

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/internal/host"
)

// maxWarmUp bounds the usual warm-up, which is a quarter of the duration.
const maxWarmUp = 5 * time.Second

// Target is the broker under load.
type Target struct {
	Drivers    []client.Driver // one for each of the spec's nodes
	PIDs       []int           // its processes; none if they cannot be measured
	Timeout    time.Duration   // how long it may make no progress
	WarmUp     time.Duration   // 0: the usual one
	Disposable bool            // it ends with the run, so nothing on it needs cleaning up

	// AwaitReplicas, if set, returns once every replica is current.
	AwaitReplicas func(context.Context) error

	// Progress, if set, is called often, on Run's goroutine, with the name of a
	// stage and the deliveries made in it.
	Progress func(stage string, delivered int64)
}

type run struct {
	topology
	target Target
	epoch  time.Time
	fail   context.CancelCauseFunc // the first cause is the run's error
	tasks  sync.WaitGroup

	// Fixed once connected.
	conns       []client.Conn
	publishers  []*publisher
	subscribers []*subscriber
	churn       []*churner
	windows     []*window // by lane

	// Over all phases, added to once per read or write.
	sent, acked         atomic.Int64 // messages
	expected, delivered atomic.Int64 // deliveries, without duplicates
	churnSent           atomic.Int64 // replacements of a filter
	lastDelivery        atomic.Int64
	latency             latencyRecorder
}

// Run applies a resolved spec to a broker. An error means that there is no
// result; lost messages are part of a result.
func Run(ctx context.Context, spec Spec, target Target) (Result, error) {
	runCtx, fail := context.WithCancelCause(ctx)
	r := &run{topology: newTopology(spec), target: target, epoch: time.Now(), fail: fail}
	r.latency.reset()
	measure := r.measureTraffic
	if spec.Publishers == 0 {
		measure = r.measureIdle
	}
	result, err := measure(runCtx)
	if err == nil {
		r.disconnect()
	}
	fail(nil)
	r.tasks.Wait()
	if err == nil {
		err = r.tally(&result)
	}
	if target.Disposable {
		return result, err
	}
	// Not even an interruption may leave sessions on somebody's broker.
	var cleanupErr error
	for _, driver := range target.Drivers {
		cleanupErr = cmp.Or(cleanupErr, driver.Cleanup(context.WithoutCancel(ctx)))
	}
	switch {
	case cleanupErr != nil && err != nil:
		err = fmt.Errorf("%w; %w", err, cleanupErr)
	case cleanupErr != nil:
		err = cleanupErr
	}
	return result, err
}

func (r *run) disconnect() {
	for _, conn := range r.conns {
		conn.Close()
	}
}

func (r *run) spawn(name string, work func() error) {
	r.tasks.Go(func() {
		if err := work(); err != nil {
			r.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
}

func (r *run) now() int64      { return int64(time.Since(r.epoch)) }
func (r *run) progress() int64 { return r.delivered.Load() + r.acked.Load() }

func (r *run) undelivered() int64 { return r.expected.Load() - r.delivered.Load() }

func (r *run) unacknowledged() int64 {
	if r.QoS == 0 {
		return 0
	}
	return r.sent.Load() - r.acked.Load()
}

func (r *run) report(stage string, delivered int64) {
	if r.target.Progress != nil {
		r.target.Progress(stage, delivered)
	}
}

// sample is the state of a run between phases.
type sample struct {
	sent, delivered int64
	loadCPU         time.Duration
	brokerCPU       []time.Duration // by process
}

func (r *run) sample(ctx context.Context) (s sample, err error) {
	if err := r.awaitReplicas(ctx); err != nil {
		return s, err
	}
	s.sent, s.delivered = r.sent.Load(), r.delivered.Load()
	s.brokerCPU = make([]time.Duration, len(r.target.PIDs))
	for i, pid := range r.target.PIDs {
		if s.brokerCPU[i], err = host.CPUTime(pid); err != nil {
			return s, err
		}
	}
	s.loadCPU, err = host.CPUTime(os.Getpid())
	return s, err
}

func (r *run) measureTraffic(ctx context.Context) (Result, error) {
	r.report("connecting", 0)
	if err := r.connect(ctx); err != nil {
		return Result{}, err
	}
	runtime.GC() // now, rather than during the measurement
	if warmUp := cmp.Or(r.target.WarmUp, min(r.Duration/4, maxWarmUp)); warmUp > 0 {
		// A small window at first spares a slow broker a long drain.
		if _, err := r.runPhase(ctx, "warming up", 0, warmUp, max(r.Batch, r.Window/16)); err != nil {
			return Result{}, err
		}
		if r.QoS > 0 && r.undelivered() > 0 {
			return Result{}, nil // the loss is the result
		}
		r.latency.reset()
	}
	before, err := r.sample(ctx)
	if err != nil {
		return Result{}, err
	}
	ph, err := r.runPhase(ctx, "measuring", r.Messages, r.Duration, r.Window)
	if err != nil {
		return Result{}, err
	}
	after, err := r.sample(ctx)
	if err != nil {
		return Result{}, err
	}
	// The probe flushes out duplicates that trail the last message.
	return r.summarize(ph, before, after), r.probe(ctx)
}

// measureIdle finds how much resident memory each connection adds.
func (r *run) measureIdle(ctx context.Context) (Result, error) {
	before, err := r.residentAfter(ctx, min(r.Duration/4, maxWarmUp))
	if err != nil {
		return Result{}, err
	}
	r.report("connecting", 0)
	if err := r.connect(ctx); err != nil {
		return Result{}, err
	}
	r.report("idling", 0)
	after, err := r.residentAfter(ctx, r.Duration)
	if err != nil {
		return Result{}, err
	}
	result := Result{Seconds: r.Duration.Seconds()}
	if len(r.target.PIDs) > 0 {
		result.BytesPerConnection = new(float64(after-before) / float64(len(r.conns)))
	}
	return result, r.probe(ctx)
}

func (r *run) residentAfter(ctx context.Context, wait time.Duration) (int64, error) {
	if err := pause(ctx, wait); err != nil {
		return 0, err
	}
	var total int64
	for _, pid := range r.target.PIDs {
		value, err := host.Resident(pid)
		if err != nil {
			return 0, err
		}
		total += value
	}
	return total, nil
}
