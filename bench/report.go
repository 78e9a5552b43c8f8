package bench

import (
	"encoding/json"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/rotamq/rota/bench/internal/load"
)

// report is everything measured, in the shape of the JSON output.
type report struct {
	Platform   string            `json:"platform"`
	CPUs       int               `json:"cpus"`
	BrokerCPUs []int             `json:"broker_cpus,omitempty"`
	LoadCPUs   []int             `json:"load_cpus,omitempty"`
	MQTT       string            `json:"mqtt_version,omitempty"`
	AMQP       string            `json:"amqp_version,omitempty"`
	TLS        bool              `json:"tls,omitempty"`
	Policies   int               `json:"policies,omitempty"`
	WarmUp     time.Duration     `json:"warm_up_ns,omitempty"`
	Brokers    []brokerVersion   `json:"brokers"`
	NotFound   []string          `json:"not_found,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
	Scenarios  []*scenarioReport `json:"scenarios"`
}

type brokerVersion struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}

type scenarioReport struct {
	Name string    `json:"name"`
	Load load.Spec `json:"load"`
	ranking
	Rate    *ranking        `json:"rate,omitempty"` // beside CPU time, where a bar may be on the rate
	Pace    *paceReport     `json:"pace,omitempty"`
	Brokers []*brokerReport `json:"brokers"` // the first is the one being judged
}

// paceReport says where a fixed rate came from, if it is a share of a top rate.
type paceReport struct {
	Percent float64  `json:"percent"`
	Of      string   `json:"of"` // the broker
	TopRate float64  `json:"top_rate"`
	Ratio   *float64 `json:"ratio,omitempty"` // of the first broker to that one, at the fixed rate
}

type brokerReport struct {
	Name    string `json:"name"`
	Variant bool   `json:"variant,omitempty"` // of Rota, and so no peer
	standing
	Rate *standing   `json:"rate,omitempty"`
	Runs []runReport `json:"runs"`
}

type runReport struct {
	*load.Result        // nil if the run failed
	Void         string `json:"void,omitempty"` // why it does not count in a comparison
}

func (r *runner) newReport() *report {
	results := &report{
		Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.NumCPU(),
		BrokerCPUs: r.settings.CPUs, LoadCPUs: r.loadCPUs,
		MQTT: r.opts.MQTT, TLS: r.opts.TLS, Policies: r.opts.Policies, WarmUp: r.warmUp(), NotFound: r.notFound, Warnings: r.warnings,
	}
	if r.opts.amqp {
		results.MQTT, results.AMQP = "", "1.0"
	}
	for _, c := range r.contenders {
		results.Brokers = append(results.Brokers, brokerVersion{c.Name, c.Version})
	}
	return results
}

// conclude ranks the brokers, once their runs are in.
func (s *scenarioReport) conclude() {
	s.rank(s.Brokers)
	for i, b := range s.Brokers {
		b.standing = s.standings[i]
	}
	if s.Rate != nil {
		s.Rate.rank(s.Brokers)
		for i, b := range s.Brokers {
			b.Rate = &s.Rate.standings[i]
		}
	}
}

// entrant is the index of a broker, or -1 if it was left out.
func (s *scenarioReport) entrant(name string) int {
	return slices.IndexFunc(s.Brokers, func(b *brokerReport) bool { return b.Name == name })
}

func (s *scenarioReport) rankings() []*ranking {
	if s.Rate == nil {
		return []*ranking{&s.ranking}
	}
	return []*ranking{&s.ranking, s.Rate}
}

func (b *brokerReport) results(voidToo bool) []load.Result {
	var results []load.Result
	for _, run := range b.Runs {
		if run.Result != nil && (voidToo || run.Void == "") {
			results = append(results, *run.Result)
		}
	}
	return results
}

// nodeMedians is each node's CPU time per delivery, busiest first. It matches
// nodes by rank, since leaders land on other ones in each run.
func (b *brokerReport) nodeMedians() (medians []float64) {
	for rank := 1; ; rank++ {
		value := median(b.results(false), func(r load.Result) *float64 {
			if rank > len(r.NodeCPUPerDelivery) {
				return nil
			}
			sorted := slices.Sorted(slices.Values(r.NodeCPUPerDelivery))
			return &sorted[len(sorted)-rank]
		})
		if value == nil {
			return medians
		}
		medians = append(medians, *value)
	}
}

// median returns nil if no result has the value.
func median(results []load.Result, of func(load.Result) *float64) *float64 {
	var values []float64
	for _, result := range results {
		if value := of(result); value != nil {
			values = append(values, *value)
		}
	}
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	return new((values[(len(values)-1)/2] + values[len(values)/2]) / 2)
}

func (r *report) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
