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
	Name     string          `json:"name"`
	Load     load.Spec       `json:"load"`
	Figure   string          `json:"figure"`
	Brokers  []*brokerReport `json:"brokers"` // the first is the one being judged
	BestPeer string          `json:"best_peer,omitempty"`
	Ratio    *float64        `json:"ratio,omitempty"` // more is better
	Bar      float64         `json:"bar,omitempty"`
}

type brokerReport struct {
	Name    string      `json:"name"`
	Median  *float64    `json:"median,omitempty"` // of the figure, over the runs that are not void
	Runs    []runReport `json:"runs"`
	Variant bool        `json:"variant,omitempty"` // of Rota, and so no peer
	Ratio   *float64    `json:"ratio,omitempty"`   // of a variant to the first broker; more is better
}

type runReport struct {
	*load.Result        // nil if the run failed
	Void         string `json:"void,omitempty"` // why it does not count in a comparison
}

func (r *runner) newReport() *report {
	results := &report{
		Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.NumCPU(),
		BrokerCPUs: r.settings.CPUs, LoadCPUs: r.loadCPUs,
		MQTT: "5", TLS: r.opts.TLS, Policies: r.opts.Policies, WarmUp: r.warmUp(), NotFound: r.notFound, Warnings: r.warnings,
	}
	if r.opts.MQTT311 {
		results.MQTT = "3.1.1"
	}
	if r.opts.AMQP {
		results.MQTT, results.AMQP = "", "1.0"
	}
	for _, c := range r.contenders {
		results.Brokers = append(results.Brokers, brokerVersion{c.Name, c.Version})
	}
	return results
}

// conclude works out the medians, the first broker's ratio to the best peer, and
// each variant's ratio to the first.
func (s *scenarioReport) conclude(f figure) {
	var best *float64
	for i, b := range s.Brokers {
		b.Median = median(b.results(false), f.of)
		if b.Variant {
			b.Ratio = f.ratio(b.Median, s.Brokers[0].Median)
		} else if i > 0 && b.Median != nil && (best == nil || (*b.Median > *best) == f.moreIsBetter) {
			best, s.BestPeer = b.Median, b.Name
		}
	}
	s.Ratio = f.ratio(s.Brokers[0].Median, best)
}

// ratio is how many times better own is than other, or nil if either is missing.
func (f figure) ratio(own, other *float64) *float64 {
	switch {
	case own == nil || other == nil || *own <= 0 || *other <= 0:
		return nil
	case f.moreIsBetter:
		return new(*own / *other)
	}
	return new(*other / *own)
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
