// Package bench is the load generator behind `rota bench`. It measures Rota,
// any MQTT or AMQP 1.0 broker or NATS, and checks every message for loss,
// duplication and order.
package bench

import (
	"cmp"
	"context"
	"errors"
	"io"
)

// Run does what `rota bench` does with these arguments: it measures, with
// progress on stderr, and prints the results on stdout, as JSON if they include
// --json. executable is the rota binary to start, unless they name a running broker.
//
// It returns an error if any run failed or broke the promise of its QoS. The
// brokers that it starts have ended by the time it returns. Until then it pins
// the whole calling process to the load's cores, unless given --cores 0 or --addr.
func Run(ctx context.Context, executable string, args []string, stdout, stderr io.Writer) error {
	opts, err := parseOptions(args, stdout)
	if errors.Is(err, errHelped) {
		return nil
	}
	if err != nil {
		return err
	}
	opts.executable = executable
	trials, err := chooseTrials(opts)
	if err != nil {
		return err
	}
	r := &runner{opts: opts, progress: newProgress(stderr)}
	if err := r.prepare(ctx, trials); err != nil {
		return err
	}
	unpin, err := r.pin()
	if err != nil {
		return err
	}
	defer unpin()

	results := r.newReport()
	err = r.runAll(ctx, trials, results)
	r.progress.clear()
	if len(results.Scenarios) == 0 {
		return err
	}
	write := results.writeTables
	if opts.JSON {
		write = results.writeJSON
	}
	err = cmp.Or(err, write(stdout))
	// Part of a chart would look like the whole, and might replace one.
	if opts.Chart != "" && ctx.Err() == nil {
		err = errors.Join(err, results.saveChart(opts.Chart))
	}
	return err
}
