package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/bench/internal/broker"
	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
	"github.com/rotamq/rota/internal/testcert"
)

var errInterrupted = errors.New("interrupted")

// runner takes every contender through every scenario.
type runner struct {
	opts     Options
	progress *progress

	contenders []contender // the first is the one being judged
	notFound   []string
	warnings   []string
	settings   broker.Settings
	loadCPUs   []int
	tls        *tls.Config        // the clients'
	identity   *testcert.Identity // of the brokers that it starts
}

// runAll fills in the report, and returns the first failure. A comparison goes
// on after one, since the other brokers' figures are still of use.
func (r *runner) runAll(ctx context.Context, chosen []scenario, results *report) error {
	var failure error
	for _, s := range chosen {
		outcome := &scenarioReport{Name: s.name, Load: s.spec, ranking: ranking{Figure: s.figure, Bar: s.bar}}
		if len(r.opts.Variants) > 0 && s.figure.unit == cpuPerDelivery.unit {
			outcome.Rate = &ranking{Figure: messageRate}
		}
		entrants := r.entrants(s)
		for _, c := range entrants {
			outcome.Brokers = append(outcome.Brokers, &brokerReport{Name: c.Name, Variant: c.variant})
		}
		var err error
		for n := 0; n < r.opts.Runs*len(entrants) && err == nil; n++ {
			// Each round starts one broker later, so that drift favours none.
			round := n / len(entrants)
			turn := (n + round) % len(entrants)
			run, runErr := r.runOnce(ctx, s, entrants[turn], round)
			failure = cmp.Or(failure, runErr)
			switch {
			case ctx.Err() != nil:
				err = cmp.Or(runErr, errInterrupted)
			case run.Result == nil && !r.opts.compares():
				err = runErr
			default:
				outcome.Brokers[turn].Runs = append(outcome.Brokers[turn].Runs, run)
			}
		}
		if len(outcome.Brokers[0].Runs) > 0 {
			outcome.conclude()
			results.Scenarios = append(results.Scenarios, outcome)
		}
		if err != nil {
			return err
		}
	}
	return failure
}

// entrants leaves out the peers that have no equivalent of a scenario.
func (r *runner) entrants(s scenario) []contender {
	entrants := []contender{r.contenders[0]}
	for _, c := range r.contenders[1:] {
		if c.DurableOnly && !s.spec.Persistent {
			continue
		}
		if err := c.lacks(s.spec); err != nil {
			r.progress.line(fmt.Sprintf("%s on %s: left out: %v", s.name, c.Name, err))
			continue
		}
		entrants = append(entrants, c)
	}
	return entrants
}

// lacks says why a peer has no equivalent of a load, if it has none.
func (c contender) lacks(spec load.Spec) error {
	switch {
	case c.variant:
	case spec.IdleGlobs > 0 || spec.Keyed():
		return errors.New("globs and keyed dispatch are Rota's own")
	case c.NoTLS && c.opts.TLS:
		return errors.New("bench does not set it up for TLS")
	case c.NATS && spec.Keys > 0:
		return errors.New("NATS has no user properties")
	case c.NATS && spec.Replicas > client.NATSReplicasMax:
		return fmt.Errorf("NATS keeps at most %d replicas", client.NATSReplicasMax)
	case c.NATS:
		return client.NATSSupports(spec.QoS, spec.Persistent)
	}
	return nil
}

func (r *runner) runOnce(ctx context.Context, s scenario, c contender, round int) (runReport, error) {
	label := fmt.Sprintf("%s on %s", s.name, c.Name)
	if r.opts.Runs > 1 {
		label += fmt.Sprintf(", run %d of %d", round+1, r.opts.Runs)
	}
	r.progress.begin(label)
	var run runReport
	var result load.Result
	s, err := s.with(c.opts)
	if err == nil {
		result, err = r.measure(ctx, s.spec, c)
	}
	if err == nil {
		run.Result, err = &result, result.Violation(s.spec)
	}
	switch {
	case err != nil:
		run.Void = err.Error()
		err = fmt.Errorf("%s: %w", label, err)
	case result.Lost > 0:
		run.Void = fmt.Sprintf("%d QoS 0 deliveries were lost", result.Lost)
	case result.Unsent > 0:
		run.Void = fmt.Sprintf("the rate was not sustained: %d messages were never sent", result.Unsent)
	case result.ChurnLagged:
		run.Void = fmt.Sprintf("the churn was not sustained: %s of %s subscribes a second", number(*result.ChurnPerSecond), grouped(int64(s.spec.Churn)))
	}
	switch value := s.figure.of(result); {
	case err != nil && (!r.opts.compares() || ctx.Err() != nil):
		// The caller prints it.
	case run.Void != "":
		r.progress.line(label + ": " + run.Void)
	case value != nil:
		r.progress.line(fmt.Sprintf("%s: %s %s", label, number(*value), s.figure.unit))
	default:
		r.progress.line(label + ": done")
	}
	return run, err
}

// measure runs a load once. A broker of its own is fresh for each run.
func (r *runner) measure(ctx context.Context, spec load.Spec, c contender) (load.Result, error) {
	ctx, cancel := withInterruption(ctx)
	defer cancel()
	if len(c.addrs) > 0 {
		return load.Run(ctx, spec, r.target(c, c.addrs, r.opts.PIDs))
	}
	settings := r.settings
	settings.Acked, settings.Payload, settings.Policies = spec.QoS > 0, spec.Payload, c.opts.Policies
	settings.Nodes, settings.Replicas = spec.Nodes, spec.Replicas
	if c.opts.TLS {
		settings.Identity = r.identity
	}
	nodes, err := c.Start(ctx, settings)
	if err != nil {
		return load.Result{}, err
	}
	var addrs []string
	var pids []int
	for _, node := range nodes {
		addrs, pids = append(addrs, node.Addr), append(pids, node.PID())
	}
	target := r.target(c, addrs, pids)
	target.Disposable, target.AwaitReplicas = true, nodes.AwaitReplicas
	result, err := load.Run(ctx, spec, target)
	if err != nil && ctx.Err() == nil {
		err = cmp.Or(nodes.Died(200*time.Millisecond), err)
	}
	return result, cmp.Or(err, nodes.Stop())
}

// withInterruption gives the end of ctx a cause that reads well in an error.
func withInterruption(ctx context.Context) (context.Context, context.CancelFunc) {
	inner, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { cancel(errInterrupted) })
	return inner, func() { stop(); cancel(nil) }
}

// warmUp is the same for every broker: the longest that any of them needs.
func (r *runner) warmUp() time.Duration {
	var needed time.Duration
	for _, c := range r.contenders {
		needed = max(needed, c.WarmUp)
	}
	return cmp.Or(r.opts.WarmUp, needed)
}

func (r *runner) target(c contender, addrs []string, pids []int) load.Target {
	newDriver := client.NewMQTT5
	if c.NATS {
		newDriver = client.NewNATSCluster()
	} else if c.AMQP {
		newDriver = client.NewAMQP
	} else if r.opts.MQTT311 {
		newDriver = client.NewMQTT311
	}
	config := client.Config{Username: r.opts.Username, Password: r.opts.Password, Timeout: r.opts.Timeout}
	if c.opts.TLS {
		config.TLS = r.tls
	}
	var drivers []client.Driver
	for _, config.Addr = range addrs {
		drivers = append(drivers, newDriver(config))
	}
	return load.Target{
		Drivers:  drivers,
		PIDs:     pids,
		Timeout:  r.opts.Timeout,
		WarmUp:   r.warmUp(),
		Progress: r.progress.update,
	}
}
