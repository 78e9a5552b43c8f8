package broker

import (
	"fmt"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/version"
)

const reportInterval = 5 * time.Second

// A reporter publishes the broker's figures under $SYS/broker/.
type reporter struct {
	broker *Broker
	last   map[string]string // by topic; loop 0's
}

// systemTopics has Mosquitto's names where the meaning is the same, since dashboards know those.
func systemTopics(f api.Figures) map[string]any {
	return map[string]any{
		"version":                   "rota " + version.String(),
		"uptime":                    fmt.Sprintf("%d seconds", f.Time.Sub(f.Started)/time.Second),
		"clients/connected":         f.Clients,
		"sessions/count":            f.Sessions,
		"subscriptions/count":       f.Subscriptions,
		"retained messages/count":   f.Retained,
		"store/messages/count":      f.Backlog,
		"publish/messages/received": f.Published,
		"publish/messages/sent":     f.Delivered,
		"publish/messages/dropped":  f.Dropped,
		"heap/current":              f.MemoryBytes,
	}
}

// report publishes the values that have changed.
func (r *reporter) report() error {
	figures, err := r.broker.Figures()
	if err != nil {
		return err
	}
	return r.broker.onLoop(0, func() error {
		for topic, value := range systemTopics(figures) {
			if text := fmt.Sprint(value); text != r.last[topic] {
				r.last[topic] = text
				r.broker.engine.Loop(0).Report([]byte("$SYS/broker/"+topic), []byte(text))
			}
		}
		return nil
	})
}

func (r *reporter) run() {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = r.report() // it fails only once the broker has stopped
		case <-r.broker.stopped:
			return
		}
	}
}
