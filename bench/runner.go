package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math"

	"github.com/rotamq/rota/bench/internal/broker"
	"github.com/rotamq/rota/bench/internal/load"
	"github.com/rotamq/rota/internal/testcert"
)

// runner takes every contender through every trial.
type runner struct {
	opts     options
	progress *progress

	contenders []contender // the first is the one being judged
	notFound   []string
	warnings   []string
	settings   broker.Settings
	loadCPUs   []int
	tls        *tls.Config        // the clients'
	identity   *testcert.Identity // of the brokers that it starts

	failure error // the first; a comparison goes on, since the other figures are still of use
}

// runAll fills in the report, and returns the first failure.
func (r *runner) runAll(ctx context.Context, trials []trial, results *report) error {
	for _, t := range trials {
		outcome, err := r.runTrial(ctx, t, results)
		if err == nil && r.opts.Load.Rate.percent > 0 {
			err = r.runAtShare(ctx, t, outcome, results)
		}
		if err != nil {
			return err
		}
	}
	return r.failure
}

// runAtShare repeats a closed-loop trial at a share of the best peer's rate in
// it or, if no peer was asked for, of the first broker's.
func (r *runner) runAtShare(ctx context.Context, t trial, top *scenarioReport, results *report) error {
	pace := &paceReport{Percent: r.opts.Load.Rate.percent, Of: top.Brokers[0].Name}
	if r.opts.Compare {
		pace.Of = top.BestPeer
	}
	setter := top.entrant(pace.Of)
	if setter < 0 || top.standings[setter].Median == nil {
		r.failure = cmp.Or(r.failure, fmt.Errorf("%s: no run gave a top rate to take %v%% of", t.name, pace.Percent))
		return nil
	}
	pace.TopRate = *top.standings[setter].Median
	t, err := t.at(max(math.Round(pace.TopRate*pace.Percent/100), 1), r.opts)
	if err != nil {
		return err
	}
	outcome, err := r.runTrial(ctx, t, results)
	if outcome.Pace = pace; err == nil && setter > 0 {
		pace.Ratio = t.figure.ratio(outcome.standings[0].Median, outcome.standings[setter].Median)
	}
	return err
}

// runTrial adds a trial to the report, unless the first broker has no run of it.
// An error means that nothing more should be run.
func (r *runner) runTrial(ctx context.Context, t trial, results *report) (*scenarioReport, error) {
	outcome := &scenarioReport{Name: t.name, Load: t.spec, ranking: ranking{Figure: t.figure, Bar: t.bar}}
	if t.rankRate {
		outcome.Rate = &ranking{Figure: messageRate, Bar: t.rateBar}
	}
	entrants := r.entrants(t)
	for _, c := range entrants {
		outcome.Brokers = append(outcome.Brokers, &brokerReport{Name: c.Name, Variant: c.variant})
	}
	var err error
	for n := 0; n < r.opts.Runs*len(entrants) && err == nil; n++ {
		// Each round starts one broker later, so that drift favours none.
		round := n / len(entrants)
		turn := (n + round) % len(entrants)
		run, runErr := r.runOnce(ctx, t, entrants[turn], round)
		r.failure = cmp.Or(r.failure, runErr)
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
	return outcome, err
}

func (r *runner) runOnce(ctx context.Context, t trial, c contender, round int) (runReport, error) {
	label := fmt.Sprintf("%s on %s", t.name, c.Name)
	if r.opts.Runs > 1 {
		label += fmt.Sprintf(", run %d of %d", round+1, r.opts.Runs)
	}
	r.progress.begin(label)
	var run runReport
	var result load.Result
	t, err := t.under(c.opts)
	if err == nil {
		result, err = r.measure(ctx, t.spec, c)
	}
	if err == nil {
		run.Result, err = &result, result.Violation(t.spec)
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
		run.Void = fmt.Sprintf("the churn was not sustained: %s of %s subscribes a second", number(*result.ChurnPerSecond), grouped(int64(t.spec.Churn)))
	}
	switch value := t.figure.of(result); {
	case err != nil && (!r.opts.compares() || ctx.Err() != nil):
		// The caller prints it.
	case run.Void != "":
		r.progress.line(label + ": " + run.Void)
	case value != nil:
		r.progress.line(fmt.Sprintf("%s: %s %s", label, number(*value), t.figure.unit))
	default:
		r.progress.line(label + ": done")
	}
	return run, err
}
