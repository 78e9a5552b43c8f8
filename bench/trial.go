package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
)

const (
	defaultDuration = 2 * time.Second
	defaultPayload  = 64

	// Rota aims to be no slower than the best peer from this payload up, and to
	// have no worse a latency at this percentage of that peer's top rate.
	largePayload   = 1024
	latencyPercent = 50
)

// trial is a scenario with one payload size and one rate.
type trial struct {
	stock   scenario
	payload payloadSize
	rate    float64 // 0: closed loop

	scenario         // the stock one, as the options change it
	rankRate bool    // brokers are ranked by their rate too, beside their CPU time
	rateBar  float64 // for that
}

// chooseTrials returns what the options ask for, resolved. A trial at a share
// of the top rate starts as a closed loop, to find that.
func chooseTrials(opts options) ([]trial, error) {
	chosen, err := chooseScenarios(opts)
	if err != nil {
		return nil, err
	}
	payloads := opts.Load.Payloads
	if len(payloads) == 0 {
		payloads = []payloadSize{defaultPayload}
	}
	var trials []trial
	for _, s := range chosen {
		for _, payload := range payloads {
			t, err := trial{stock: s, payload: payload}.at(opts.Load.Rate.perSecond, opts)
			if err == nil && opts.Load.Rate.percent > 0 {
				_, err = t.at(1, opts)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
			trials = append(trials, t)
		}
	}
	return trials, nil
}

func (t trial) at(rate float64, opts options) (trial, error) {
	t.rate = rate
	return t.under(opts)
}

// under resolves the trial afresh, with these options' changes and no others.
func (t trial) under(opts options) (trial, error) {
	t.scenario = t.stock
	if len(opts.Load.Payloads) > 1 {
		t.name += " " + t.payload.String()
	}
	if percent := opts.Load.Rate.percent; percent > 0 && t.rate > 0 {
		t.name += fmt.Sprintf(" at %v%%", percent)
	}
	spec := &t.spec
	spec.Payload, spec.Rate = int(t.payload), t.rate
	spec.Duration, spec.Messages = cmp.Or(opts.Duration, defaultDuration), opts.Messages
	if opts.nodes() > 1 {
		spec.Nodes, spec.Across = opts.nodes(), 100
	}
	unchanged := *spec
	opts.override(spec)
	t.chooseFigure(opts)
	t.chooseBars(opts, *spec == unchanged)
	if spec.Persistent && spec.Nodes > 1 {
		if spec.Replicas = opts.replicas(); opts.Across == nil {
			spec.Spread, spec.Across = true, 0
		}
	}
	err := opts.allows(*spec)
	if err == nil {
		t.spec, err = spec.Resolve()
	}
	return t, err
}

func (o options) override(spec *load.Spec) {
	l := o.Load
	set(&spec.Across, o.Across)
	set(&spec.Publishers, l.Publishers)
	set(&spec.Group, l.Group)
	if spec.Group > 0 && spec.Subscribers%spec.Group != 0 {
		spec.Subscribers = spec.Group
	}
	set(&spec.Subscribers, l.Subscribers)
	set(&spec.Topics, l.Topics)
	set(&spec.IdleFilters, l.IdleFilters)
	set(&spec.IdleGlobs, l.IdleGlobs)
	set(&spec.Churn, l.Churn)
	set(&spec.Dispatch, l.Dispatch)
	spec.Keys = o.defaultKeys
	set(&spec.Keys, l.Keys)
	set(&spec.QoS, l.QoS)
	set(&spec.Batch, l.Batch)
	if l.Batch != nil && spec.InFlight > 0 {
		spec.InFlight = spec.Batch // still one write at a time
	}
	set(&spec.InFlight, l.InFlight)
	set(&spec.Window, l.Window)
	set(&spec.Persistent, l.Persistent)
}

func set[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

// allows says why the options do not go with a load, if they do not.
func (o options) allows(spec load.Spec) error {
	switch {
	case (spec.Dispatch != "" || spec.Keys > 0) && (o.amqp || o.mqtt311() || schemeOf(o.Addr) == "nats"):
		return errors.New("dispatch and keys are user properties, so they need MQTT 5")
	case o.Replicas != 0 && !spec.Persistent:
		return errors.New("replicas need a persistent load, such as durable")
	case o.amqp && spec.Churn > 0:
		return errors.New("churn needs MQTT or NATS")
	case o.amqp:
		return client.AMQPSupports(spec.QoS)
	}
	return nil
}

func (t *trial) chooseFigure(opts options) {
	switch {
	case t.spec.Publishers == 0:
		t.figure = bytesPerConnection
	case t.rate > 0:
		t.figure = tailLatency
	case opts.Load.Rate.percent > 0, t.stock.name == custom.name && t.spec.Persistent:
		t.figure = messageRate
	case t.stock.spec.Publishers == 0:
		t.figure = cpuPerDelivery
	}
	cpuUnknown := opts.Addr != "" && len(opts.PIDs) == 0
	t.rankRate = t.figure.unit == cpuPerDelivery.unit && (len(opts.Load.Payloads) > 0 || len(opts.Variants) > 0 || cpuUnknown)
}

// chooseBars gives none to a load that differs from the stock one in more than
// its payload and its rate.
func (t *trial) chooseBars(opts options, stockShape bool) {
	t.bar, t.rateBar = 0, 0
	switch stockBar := t.stock.barUnder(opts); {
	case !stockShape || stockBar == 0:
	case opts.Load.Rate != rateFlag{}:
		if t.rate > 0 && opts.Load.Rate.percent == latencyPercent {
			t.bar = 1
		}
	case t.payload == defaultPayload:
		t.bar = stockBar
	case t.payload >= largePayload && t.figure.moreIsBetter:
		t.bar = 1
	case t.payload >= largePayload:
		t.rateBar = 1
	}
}
