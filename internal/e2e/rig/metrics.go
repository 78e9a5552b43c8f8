package rig

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Settle returns once the loops have done what they had been given, by each other too.
// Each answers a scrape ahead of its turn's mail, which can take two turns to arrive.
func (b *Broker) Settle() {
	b.t.Helper()
	for range 3 {
		b.Get("/metrics")
	}
}

// Metrics is one scrape of /metrics.
type Metrics struct {
	t    testing.TB
	text string
}

// Metrics scrapes the broker.
func (b *Broker) Metrics() Metrics {
	b.t.Helper()
	status, body := b.Get("/metrics")
	if status != http.StatusOK {
		b.t.Fatalf("/metrics answered %d: %s", status, body)
	}
	return Metrics{b.t, body}
}

// Metric is the Sum in a scrape of its own.
func (b *Broker) Metric(name string, labels ...string) float64 {
	b.t.Helper()
	return b.Metrics().Sum(name, labels...)
}

// Sum adds up the series of a metric that have all the given labels, each
// written as `reason="expired"`. Without labels, the metric must exist.
func (m Metrics) Sum(name string, labels ...string) float64 {
	m.t.Helper()
	sum, found := 0.0, false
	for line := range strings.Lines(m.text) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && containsAll(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				m.t.Fatal(err)
			}
			sum, found = sum+value, true
		}
	}
	if !found && len(labels) == 0 {
		m.t.Fatalf("/metrics has no %s", name)
	}
	return sum
}

// WaitMetric waits until Metric is want.
func (b *Broker) WaitMetric(want int, name string, labels ...string) {
	b.t.Helper()
	var got float64
	defer func() {
		if got != float64(want) {
			b.t.Logf("%s%v was last %v", name, labels, got)
		}
	}()
	Eventually(b.t, fmt.Sprintf("%s%v to be %d", name, labels, want), func() bool {
		got = b.Metric(name, labels...)
		return got == float64(want)
	})
}
