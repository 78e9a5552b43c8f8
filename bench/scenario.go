package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
)

const (
	defaultDuration = 2 * time.Second
	defaultPayload  = 64
)

// scenario is a named load and the figure by which it ranks brokers.
type scenario struct {
	name   string
	spec   load.Spec
	figure figure
	bar    float64 // the ratio to the best peer that Rota aims for; 0: none
}

// In shared and devices a publisher has one write in flight. With more, a slow
// broker would find many writes waiting at each read and a fast one just one,
// so they would not be doing the same work. Durable has more, since a broker
// that syncs needs them to fill its commits.
var scenarios = []scenario{
	{"pairs", load.Spec{Publishers: 16, Subscribers: 16, Topics: 16, Batch: 256}, cpuPerDelivery, 5},
	{"fanout", load.Spec{Publishers: 1, Subscribers: 100, Topics: 1, Batch: 256}, cpuPerDelivery, 5},
	{"shared", load.Spec{Publishers: 64, Subscribers: 8, Group: 8, Topics: 64, QoS: 1, Batch: 16, InFlight: 16}, cpuPerDelivery, 2.5},
	{"wildcard", load.Spec{Publishers: 16, Subscribers: 16, Topics: 131_072, IdleFilters: 100_000, Batch: 256}, cpuPerDelivery, 2.5},
	{"devices", load.Spec{Publishers: 5000, Subscribers: 8, Group: 8, Topics: 5000, QoS: 1, Batch: 1, InFlight: 1}, cpuPerDelivery, 1},
	{"pingpong", load.Spec{Publishers: 1, Subscribers: 1, Topics: 1, Batch: 1, Window: 1}, roundTrips, 0.95},
	{"idle", load.Spec{Subscribers: 15_000, Topics: 15_000, Batch: 1}, bytesPerConnection, 1},
	{"durable", load.Spec{Publishers: 64, Subscribers: 8, Group: 8, Topics: 64, QoS: 1, Batch: 16, Persistent: true}, messageRate, 1},
}

// amqpBars take the place of the scenarios' own over AMQP.
var amqpBars = map[string]float64{"shared": 5, "durable": 5}

// clusterScenarios run in a cluster when nothing else is asked for. Their bar there is 1.
var clusterScenarios = []string{"pairs", "fanout", "shared"}

// replicatedBar is that of durable on three nodes with three replicas.
const replicatedBar = 3

// custom is what a free-form load starts from.
var custom = scenario{name: "custom", spec: load.Spec{Publishers: 1, Subscribers: 1, Topics: 1, Batch: 16}, figure: cpuPerDelivery}

// quickScenarios run when nothing else is asked for.
var quickScenarios = []string{"pairs", "fanout", "shared", "pingpong"}

// chooseScenarios returns the loads that the options ask for, resolved.
func chooseScenarios(opts Options) ([]scenario, error) {
	var all []string
	for _, s := range scenarios {
		all = append(all, s.name)
	}
	names := opts.Scenarios
	switch {
	case len(names) == 0 && opts.Load != Load{}:
		s, err := custom.with(opts)
		return []scenario{s}, err
	case len(names) == 0 && opts.nodes() > 1:
		names = clusterScenarios
	case len(names) == 0 && opts.Compare && opts.AMQP:
		names = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return amqpBars[name] == 0 })
	case slices.Equal(names, []string{"all"}), len(names) == 0 && opts.Compare:
		names = all
	case len(names) == 0:
		names = quickScenarios
	}
	var chosen []scenario
	for _, name := range names {
		i := slices.Index(all, name)
		if i < 0 {
			return nil, fmt.Errorf("no scenario %q: choose from %s, or all", name, strings.Join(all, ", "))
		}
		s, err := scenarios[i].with(opts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		chosen = append(chosen, s)
	}
	return chosen, nil
}

// with returns the scenario of that name with the options' overrides, and no others.
func (s scenario) with(opts Options) (scenario, error) {
	if i := slices.IndexFunc(scenarios, func(stock scenario) bool { return stock.name == s.name }); i >= 0 {
		s = scenarios[i]
	} else {
		s = custom
	}
	spec, l := &s.spec, opts.Load
	spec.Payload, spec.Duration, spec.Messages = defaultPayload, defaultDuration, opts.Messages
	if opts.Duration != 0 {
		spec.Duration = opts.Duration
	}
	if opts.nodes() > 1 {
		spec.Nodes, spec.Across, s.bar = opts.nodes(), 100, 0
		if slices.Contains(clusterScenarios, s.name) {
			s.bar = 1
		} else if spec.Persistent && opts.nodes() == defaultReplicas && opts.replicas() == defaultReplicas && opts.Across == nil {
			s.bar = replicatedBar
		}
	}
	stock := *spec
	override(&spec.Across, opts.Across)
	override(&spec.Publishers, l.Publishers)
	override(&spec.Group, l.Group)
	if spec.Group > 0 && spec.Subscribers%spec.Group != 0 {
		spec.Subscribers = spec.Group
	}
	override(&spec.Subscribers, l.Subscribers)
	override(&spec.Topics, l.Topics)
	override(&spec.IdleFilters, l.IdleFilters)
	override(&spec.IdleGlobs, l.IdleGlobs)
	override(&spec.Churn, l.Churn)
	override(&spec.Dispatch, l.Dispatch)
	spec.Keys = opts.defaultKeys
	override(&spec.Keys, l.Keys)
	override(&spec.QoS, l.QoS)
	override(&spec.Payload, l.Payload)
	override(&spec.Batch, l.Batch)
	if l.Batch != nil && spec.InFlight > 0 {
		spec.InFlight = spec.Batch // still one write at a time
	}
	override(&spec.InFlight, l.InFlight)
	override(&spec.Window, l.Window)
	override(&spec.Persistent, l.Persistent)
	override(&spec.Rate, l.Rate)
	if opts.AMQP {
		if err := client.AMQPSupports(spec.QoS); err != nil {
			return s, err
		}
		if spec.Churn > 0 {
			return s, errors.New("churn needs MQTT or NATS")
		}
		s.bar = amqpBars[s.name]
	}
	if (spec.Dispatch != "" || spec.Keys > 0) && (opts.AMQP || opts.MQTT311 || strings.Contains(opts.Addr, "nats://")) {
		return s, errors.New("dispatch and keys are user properties, so they need MQTT 5")
	}
	if *spec != stock || opts.MQTT311 || opts.TLS || opts.Policies > 0 {
		s.bar = 0 // it was set for another load
	}
	switch {
	case spec.Persistent && spec.Nodes > 1:
		if spec.Replicas = opts.replicas(); opts.Across == nil {
			spec.Spread, spec.Across = true, 0
		}
	case opts.Replicas != 0:
		return s, errors.New("replicas need a persistent load, such as durable")
	}
	switch {
	case spec.Publishers == 0:
		s.figure = bytesPerConnection
	case spec.Rate > 0:
		s.figure = tailLatency
	case stock.Publishers == 0:
		s.figure = cpuPerDelivery
	case s.name == custom.name && spec.Persistent:
		s.figure = messageRate
	}
	var err error
	s.spec, err = spec.Resolve()
	return s, err
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
