package rig

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

var httpClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Get fetches a path from the admin port.
func (b *Broker) Get(path string) (status int, body string) {
	b.t.Helper()
	return b.API(http.MethodGet, path, "")
}

// Settle returns once the loops have done what they had been given, by each other too.
// Each answers a scrape ahead of its turn's mail, which can take two turns to arrive.
func (b *Broker) Settle() {
	b.t.Helper()
	for range 3 {
		b.Get("/metrics")
	}
}

// Metric sums the series of a metric that have all the given labels, each
// written as `reason="expired"`. Without labels, the metric must exist.
func (b *Broker) Metric(name string, labels ...string) float64 {
	b.t.Helper()
	status, body := b.Get("/metrics")
	if status != http.StatusOK {
		b.t.Fatalf("/metrics answered %d: %s", status, body)
	}
	sum, found := 0.0, false
	for line := range strings.Lines(body) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && containsAll(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				b.t.Fatal(err)
			}
			sum, found = sum+value, true
		}
	}
	if !found && len(labels) == 0 {
		b.t.Fatalf("/metrics has no %s", name)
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

// Resident is the broker's resident memory in bytes. The race detector
// multiplies it several times.
func (b *Broker) Resident() int64 {
	b.t.Helper()
	var size, resident int64
	if runtime.GOOS == "linux" {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", b.PID()))
		if _, scanErr := fmt.Sscan(string(text), &size, &resident); scanErr != nil {
			b.t.Fatal(err, scanErr)
		}
		return resident * int64(os.Getpagesize())
	}
	text, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(b.PID())).Output()
	if _, scanErr := fmt.Sscan(string(text), &resident); scanErr != nil {
		b.t.Fatal(err, scanErr)
	}
	return resident << 10
}
