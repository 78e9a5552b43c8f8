package bench

import (
	"slices"
	"time"

	"github.com/rotamq/rota/bench/internal/load"
)

// figure is one number of a result.
type figure struct {
	unit         string
	moreIsBetter bool                       // as it is for every rate, and nothing else
	of           func(load.Result) *float64 // nil if it was not measured
}

var (
	cpuPerDelivery     = figure{"CPU ns/delivery", false, func(r load.Result) *float64 { return r.CPUPerDelivery }}
	roundTrips         = figure{"round trips/s", true, func(r load.Result) *float64 { return r.MessagesPerSecond }}
	messageRate        = figure{"messages/s", true, func(r load.Result) *float64 { return r.MessagesPerSecond }}
	bytesPerConnection = figure{"bytes/connection", false, func(r load.Result) *float64 { return r.BytesPerConnection }}
	tailLatency        = figure{"p99 µs", false, latencyMicros(func(l *load.Latency) time.Duration { return l.P99 })}
)

func latencyMicros(pick func(*load.Latency) time.Duration) func(load.Result) *float64 {
	return func(r load.Result) *float64 {
		if r.Latency == nil {
			return nil
		}
		return new(float64(pick(r.Latency)) / float64(time.Microsecond))
	}
}

// MarshalText gives a figure's unit.
func (f figure) MarshalText() ([]byte, error) { return []byte(f.unit), nil }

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

// ranking compares a scenario's brokers by one figure. In every ratio, more is better.
type ranking struct {
	Figure   figure   `json:"figure"`
	BestPeer string   `json:"best_peer,omitempty"`
	Ratio    *float64 `json:"ratio,omitempty"` // of the first broker to the best peer
	Bar      float64  `json:"bar,omitempty"`

	standings []standing // by broker
}

// standing is one broker's part of a ranking.
type standing struct {
	Median *float64 `json:"median,omitempty"` // over the runs that are not void
	Ratio  *float64 `json:"ratio,omitempty"`  // of a variant to the first broker
	Bar    float64  `json:"bar,omitempty"`    // for that ratio
}

func (r *ranking) rank(brokers []*brokerReport) {
	f := r.Figure
	r.standings = make([]standing, len(brokers))
	var best *float64
	for i, b := range brokers {
		own := &r.standings[i]
		own.Median = median(b.results(false), f.of)
		switch {
		case b.Variant:
			if own.Ratio = f.ratio(own.Median, r.standings[0].Median); f.moreIsBetter {
				own.Bar = variantBars[b.Name]
			}
		case i > 0 && own.Median != nil && (best == nil || (*own.Median > *best) == f.moreIsBetter):
			best, r.BestPeer = own.Median, b.Name
		}
	}
	r.Ratio = f.ratio(r.standings[0].Median, best)
	if !slices.ContainsFunc(brokers[1:], func(b *brokerReport) bool { return !b.Variant }) {
		r.Bar = 0 // it is for peers
	}
}
