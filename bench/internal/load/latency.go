package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const maxLatency = int64(time.Hour)

// Latency is the time from a message's intended send to its arrival.
type Latency struct {
	P50  time.Duration `json:"p50_ns"`
	P99  time.Duration `json:"p99_ns"`
	P999 time.Duration `json:"p999_ns"`
	Max  time.Duration `json:"max_ns"`
}

type latencyRecorder struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
}

func (l *latencyRecorder) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.histogram = hdrhistogram.New(1, maxLatency, 3)
}

func (l *latencyRecorder) record(payloads [][]byte, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, payload := range payloads {
		_ = l.histogram.RecordValue(min(max(now-stampDue(payload), 1), maxLatency)) // in range
	}
}

// summary returns nil if nothing was recorded.
func (l *latencyRecorder) summary() *Latency {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.histogram.TotalCount() == 0 {
		return nil
	}
	at := func(percentile float64) time.Duration {
		return time.Duration(l.histogram.ValueAtPercentile(percentile))
	}
	return &Latency{P50: at(50), P99: at(99), P999: at(99.9), Max: time.Duration(l.histogram.Max())}
}
