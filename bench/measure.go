package bench

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
)

var errInterrupted = errors.New("interrupted")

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
		newDriver = client.NewNATS()
	} else if c.AMQP {
		newDriver = client.NewAMQP
	} else if r.opts.mqtt311() {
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
