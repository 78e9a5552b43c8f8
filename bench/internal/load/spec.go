// Package load drives one load against one broker and checks what comes back.
package load

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Limits of a load.
const (
	maxClients = 1 << 20 // of either kind
	maxTopics  = 1 << 24 // and idle filters
	maxFlows   = 1 << 24 // publisher and subscriber pairs that the checker follows
	maxPayload = 128 << 20
	maxWindow  = 1<<16 - 1
	maxRate    = 1e9
	maxChurn   = 1_000_000
	maxStaged  = 4 << 30 // bytes in all publishers' batches
	maxCount   = 1 << seqBits
)

// Spec describes a load. See topology for who receives what.
type Spec struct {
	Publishers  int  `json:"publishers"` // none: measure idle connections
	Subscribers int  `json:"subscribers"`
	Group       int  `json:"group"` // members per shared subscription; 0: unshared
	Topics      int  `json:"topics"`
	IdleFilters int  `json:"idle_filters"`
	IdleGlobs   int  `json:"idle_globs"`
	QoS         int  `json:"qos"`
	Payload     int  `json:"payload_bytes"`
	Batch       int  `json:"batch"`     // messages per write
	Window      int  `json:"window"`    // undelivered messages per subscription; 0: derive it
	InFlight    int  `json:"in_flight"` // unacknowledged messages per publisher; 0: its share of the window
	Persistent  bool `json:"persistent"`

	Nodes    int  `json:"nodes,omitempty"`          // of a cluster; 0 or 1: a lone broker
	Across   int  `json:"across_percent,omitempty"` // of the publishers, whose subscribers are on another node
	Spread   bool `json:"spread,omitempty"`         // clients take the nodes in turn, and Across is unused
	Replicas int  `json:"replicas,omitempty"`       // nodes that keep each message; 0: not replicated, or not known

	Dispatch string `json:"dispatch,omitempty"` // of each group; empty: the broker's default
	Keys     int    `json:"keys,omitempty"`     // values of rota_key per publisher; 0: messages have none

	Churn int `json:"churn,omitempty"` // subscribes a second beside the load, each undone later

	Rate     float64       `json:"rate,omitempty"`     // messages a second from all publishers; 0: closed loop
	Messages int64         `json:"messages,omitempty"` // from all publishers; 0: run for Duration
	Duration time.Duration `json:"duration_ns,omitempty"`
}

// Resolve checks a spec and fills in what follows from the rest.
func (s Spec) Resolve() (Spec, error) {
	if err := s.checkRanges(); err != nil {
		return s, err
	}
	if s.Publishers == 0 && (s.Messages > 0 || s.Rate > 0 || s.Churn > 0) {
		return s, errors.New("a load without publishers takes no rate, churn or message count")
	}
	if s.Subscribers%s.members() != 0 {
		return s, fmt.Errorf("%d subscribers do not divide into groups of %d", s.Subscribers, s.Group)
	}
	switch {
	case !slices.Contains(dispatchModes, s.Dispatch):
		return s, fmt.Errorf("dispatch must be one of %s, not %q", strings.Join(dispatchModes[1:], ", "), s.Dispatch)
	case s.Dispatch != "" && s.Group == 0:
		return s, errors.New("dispatch needs a group")
	case s.Dispatch == byKey && s.Keys == 0:
		return s, errors.New("dispatch by-key needs keys")
	case s.Keyed() && s.subscriptions()*max(s.Publishers*s.Keys, s.Topics)/s.lanes() > maxFlows, s.Publishers*s.Keys > maxFlows:
		return s, fmt.Errorf("there are more keys than the %d that can be checked", maxFlows)
	}
	if flows := ceilDiv(s.Publishers, s.lanes()) * s.Subscribers; flows > maxFlows {
		return s, fmt.Errorf("%d publisher and subscriber pairs are more than the %d that can be checked; use more topics", flows, maxFlows)
	}
	if s.Window == 0 {
		s.Window = s.defaultWindow()
		s.Batch = min(s.Batch, max(s.Window/2, 1))
	}
	s.Batch = min(s.Batch, s.Window)
	switch {
	case s.QoS == 0 || s.Publishers == 0:
		s.InFlight = 0
	case s.InFlight == 0:
		s.InFlight = max(s.Window/ceilDiv(s.Publishers, s.lanes()), s.Batch)
	default:
		s.Batch = min(s.Batch, s.InFlight)
	}
	if s.Publishers*s.Batch*s.Payload > maxStaged {
		return s, errors.New("publishers × batch × payload is over 4 GiB")
	}
	if s.Messages > 0 {
		s.Duration = 0
	}
	return s, nil
}

func (s Spec) checkRanges() error {
	for _, field := range []struct {
		name               string
		value, least, most int64
	}{
		{"publishers", int64(s.Publishers), 0, maxClients},
		{"subscribers", int64(s.Subscribers), 1, maxClients},
		{"group", int64(s.Group), 0, maxClients},
		{"topics", int64(s.Topics), 1, maxTopics},
		{"idle filters", int64(s.IdleFilters), 0, maxTopics},
		{"idle globs", int64(s.IdleGlobs), 0, maxTopics},
		{"churn", int64(s.Churn), 0, maxChurn},
		{"keys", int64(s.Keys), 0, maxTopics},
		{"QoS", int64(s.QoS), 0, 2},
		{"payload", int64(s.Payload), stampSize, maxPayload},
		{"batch", int64(s.Batch), 1, maxWindow},
		{"window", int64(s.Window), 0, maxWindow},
		{"in-flight", int64(s.InFlight), 0, maxWindow},
		{"across", int64(s.Across), 0, 100},
		{"messages", s.Messages, 0, maxCount},
	} {
		if field.value < field.least || field.value > field.most {
			return fmt.Errorf("%s must be from %d to %d, not %d", field.name, field.least, field.most, field.value)
		}
	}
	if s.Rate != 0 && (s.Rate < 0.01 || s.Rate > maxRate || math.IsNaN(s.Rate)) {
		return fmt.Errorf("rate must be from 0.01 to %d, not %v", int(maxRate), s.Rate)
	}
	if s.Messages == 0 && s.Duration <= 0 {
		return fmt.Errorf("duration must be positive, not %v", s.Duration)
	}
	return nil
}

// defaultWindow is large enough for a broker to batch and to group its syncs,
// yet keeps each subscriber well within its Receive Maximum, past which some
// brokers drop messages.
func (s Spec) defaultWindow() int {
	const bytesEach, bytesInAll = 16 << 20, 256 << 20
	messages := min(max(2048*s.members(), 4096), 16384)
	return max(min(messages, min(bytesEach, bytesInAll/s.subscriptions())/s.Payload), 2)
}

// Connections is how many connections the load opens.
func (s Spec) Connections() int {
	return s.Publishers + s.Subscribers + s.filterHolders() + s.churners()
}

// Timed reports whether latency is measured. In a closed loop with more than
// one message under way, it would only tell the size of the window.
func (s Spec) Timed() bool { return s.Rate > 0 || s.Window == 1 }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
