package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/bench/internal/load"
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

// chooseScenarios returns those that the options name or imply.
func chooseScenarios(opts options) ([]scenario, error) {
	var all []string
	for _, s := range scenarios {
		all = append(all, s.name)
	}
	names := opts.Scenarios
	switch {
	case len(names) == 0 && opts.Load.given():
		return []scenario{custom}, nil
	case len(names) == 0 && opts.nodes() > 1:
		names = clusterScenarios
	case len(names) == 0 && opts.Compare && opts.amqp:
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
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

// barUnder is the bar of the scenario's own load, over the options' protocol and nodes.
func (s scenario) barUnder(opts options) float64 {
	switch {
	case opts.mqtt311() || opts.TLS || opts.Policies > 0:
		return 0
	case opts.amqp:
		return amqpBars[s.name]
	case opts.nodes() == 1:
		return s.bar
	case slices.Contains(clusterScenarios, s.name):
		return 1
	case s.spec.Persistent && opts.nodes() == defaultReplicas && opts.replicas() == defaultReplicas && opts.Across == nil:
		return replicatedBar
	}
	return 0
}
