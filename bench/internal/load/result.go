package load

import (
	"errors"
	"fmt"
	"time"
)

// Result is the outcome of one run. What could not be measured is nil.
type Result struct {
	// Of the measured phase.
	Seconds             float64   `json:"seconds"`
	Sent                int64     `json:"sent"`
	Delivered           int64     `json:"delivered"`
	Unsent              int64     `json:"unsent,omitempty"` // due at a fixed rate, but never taken
	MessagesPerSecond   *float64  `json:"messages_per_second,omitempty"`
	DeliveriesPerSecond *float64  `json:"deliveries_per_second,omitempty"`
	CPUPerDelivery      *float64  `json:"cpu_ns_per_delivery,omitempty"`
	NodeCPUPerDelivery  []float64 `json:"cpu_ns_per_delivery_by_node,omitempty"` // its parts, if there are several processes
	BrokerCores         *float64  `json:"broker_cores_busy,omitempty"`
	LoadCores           *float64  `json:"load_cores_busy,omitempty"`
	BytesPerConnection  *float64  `json:"bytes_per_connection,omitempty"`
	ChurnPerSecond      *float64  `json:"churn_per_second,omitempty"` // subscribes confirmed while it published
	ChurnLagged         bool      `json:"churn_lagged,omitempty"`
	Latency             *Latency  `json:"latency,omitempty"`

	// Of the whole run, its warm-up included.
	Lost       int64 `json:"lost"`
	Duplicates int64 `json:"duplicates"`
	Reordered  int64 `json:"reordered"`
}

// Violation returns an error if the run broke what its QoS or dispatch promises.
func (r Result) Violation(spec Spec) error {
	if spec.Keyed() && r.Reordered > 0 {
		return fmt.Errorf("%d messages came after a later one of the same key", r.Reordered)
	}
	qos := spec.QoS
	if qos > 0 && r.Lost > 0 {
		return fmt.Errorf("%d acknowledged QoS %d messages were lost", r.Lost, qos)
	}
	if qos == 2 && r.Duplicates > 0 {
		return fmt.Errorf("%d QoS 2 messages were delivered again", r.Duplicates)
	}
	return nil
}

func (r *run) summarize(ph *phase, before, after sample) Result {
	result := Result{Sent: after.sent - before.sent, Delivered: after.delivered - before.delivered}
	if r.Rate > 0 {
		result.Unsent = ph.messages - result.Sent
	}
	if r.Churn > 0 {
		result.ChurnPerSecond, result.ChurnLagged = new(ph.churn.perSecond()), !ph.churn.kept(r.Churn)
	}
	if result.Delivered == 0 {
		return result
	}
	elapsed := time.Duration(r.lastDelivery.Load() - ph.start)
	if r.Rate > 0 {
		elapsed = max(elapsed, time.Duration(ph.due(result.Sent)-ph.start))
	}
	result.Seconds = elapsed.Seconds()
	result.MessagesPerSecond = new(float64(result.Sent) / result.Seconds)
	result.DeliveriesPerSecond = new(float64(result.Delivered) / result.Seconds)
	result.LoadCores = new((after.loadCPU - before.loadCPU).Seconds() / result.Seconds)
	result.Latency = r.latency.summary()
	if len(r.target.PIDs) > 0 {
		var cpu time.Duration
		for i := range r.target.PIDs {
			used := after.brokerCPU[i] - before.brokerCPU[i]
			if cpu += used; len(r.target.PIDs) > 1 {
				result.NodeCPUPerDelivery = append(result.NodeCPUPerDelivery, float64(used)/float64(result.Delivered))
			}
		}
		result.CPUPerDelivery = new(float64(cpu) / float64(result.Delivered))
		result.BrokerCores = new(cpu.Seconds() / result.Seconds)
	}
	return result
}

// tally adds the checker's findings, once every goroutine has ended.
func (r *run) tally(result *Result) error {
	for _, s := range r.subscribers {
		result.Duplicates += s.member.Duplicates
		if r.Keyed() {
			result.Reordered += s.keysReordered // different keys have no order between them
		} else {
			result.Reordered += s.member.Reordered
		}
		// A number that was never sent would otherwise make up for a lost one.
		for place := range s.subscription.flows {
			if s.subscription.flows[place].Next() > uint64(r.publishers[place*r.lanes()+s.subscription.lane].sent) {
				return errors.New("the broker delivered a message that was never sent")
			}
		}
	}
	result.Lost = r.undelivered()
	return nil
}
