package broker

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/internal/store"
)

// dropSeriesMax bounds the series that name a subscription.
const dropSeriesMax = 100

// A snapshot is the broker's figures at one scrape. Loops count in plain
// fields of their own, and are asked for them only here.
type snapshot struct {
	loops             []engine.Stats
	usage             engine.Usage
	store             store.Stats
	clients, sessions int
}

func sum[T int64 | uint64](s *snapshot, field func(*engine.Stats) T) float64 {
	var total T
	for i := range s.loops {
		total += field(&s.loops[i])
	}
	return float64(total)
}

// Collector returns the broker's Prometheus metrics.
func (b *Broker) Collector() prometheus.Collector { return prometheus.CollectorFunc(b.collect) }

func (b *Broker) collect(out chan<- prometheus.Metric) {
	s := &snapshot{usage: b.engine.Usage(), store: b.store.Stats()}
	running := b.onEveryLoop(func(i int) {
		clients, sessions := b.mqtt.Hub(i).Counts()
		s.loops = append(s.loops, b.engine.Loop(i).Stats())
		s.clients, s.sessions = s.clients+clients+b.amqp.Hub(i).Clients(), s.sessions+sessions
	})
	if !running {
		return
	}
	emit := func(kind prometheus.ValueType) func(name, help string, value float64) {
		return func(name, help string, value float64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("rota_"+name, help, nil, nil), kind, value)
		}
	}
	counter, gauge := emit(prometheus.CounterValue), emit(prometheus.GaugeValue)
	type stats = *engine.Stats

	gauge("loops", "Event loops.", float64(len(b.loops)))
	gauge("connections", "Open client sockets.", float64(b.server.Connections()))
	gauge("connections_limit", "The most client sockets allowed.", float64(b.server.MaxConnections()))
	counter("connections_refused_total", "Connections refused for the limit or for want of descriptors.", float64(b.server.Refused()))
	counter("client_faults_total", "Connections, publishes and subscriptions refused or closed with an error.", float64(b.mqtt.Faults()+b.amqp.Faults()))
	gauge("clients", "Connected clients.", float64(s.clients))
	gauge("sessions", "MQTT sessions, connected or not.", float64(s.sessions))
	gauge("subscriptions", "Subscriptions; a group counts once.", sum(s, func(l stats) int64 { return l.Subscriptions }))
	gauge("retained_messages", "Retained messages.", float64(s.usage.RetainedMessages))

	counter("messages_published_total", "Messages admitted.", sum(s, func(l stats) uint64 { return l.Published }))
	counter("messages_delivered_total", "Messages handed to consumers.", sum(s, func(l stats) uint64 { return l.Delivered }))
	counter("messages_requeued_total", "Deliveries that went back to their subscription.", sum(s, func(l stats) uint64 { return l.Requeued }))
	counter("messages_refused_total", "Publishes refused for want of room.", sum(s, func(l stats) uint64 { return l.Refused }))
	gauge("messages_queued", "Backlog entries in memory, those in flight included.", sum(s, func(l stats) int64 { return l.Queued }))
	gauge("publishers_paused", "Publishers that are paused.", sum(s, func(l stats) int64 { return l.PausedPublishers }))
	counter("publisher_pauses_total", "Times that a publisher was paused.", sum(s, func(l stats) uint64 { return l.Pauses }))
	counter("consumers_evicted_total", "Slow consumers disconnected.", sum(s, func(l stats) uint64 { return l.Evictions }))
	gauge("memory_message_bytes", "Memory that messages and unsent output count for.", float64(s.usage.MessageBytes))
	gauge("memory_state_bytes", "Memory that clients, subscriptions and retained messages count for.", float64(s.usage.StateBytes))

	full := 0.0
	if b.store.Full() {
		full = 1
	}
	gauge("store_full", "1 while the store refuses new messages.", full)
	gauge("store_bytes", "Size of the data directory.", float64(s.store.DiskBytes))
	gauge("store_backlog_messages", "Messages in durable subscriptions, once for each.", float64(s.store.Backlog))
	counter("store_written_bytes_total", "Bytes appended to the log.", float64(s.store.BytesWritten))
	counter("store_syncs_total", "Syncs of the log.", float64(s.store.Syncs))
	counter("store_checkpoints_total", "Checkpoints written.", float64(s.store.Checkpoints))
	counter("store_compactions_total", "Compactions done.", float64(s.store.Compactions))

	b.collectDrops(s, out)
}

var (
	droppedDesc = prometheus.NewDesc("rota_messages_dropped_total",
		"Messages lost to a subscription.", []string{"reason"}, nil)
	droppedByDesc = prometheus.NewDesc("rota_subscription_dropped_total",
		"The largest counts of lost messages among the subscriptions that exist.", []string{"owner", "name", "reason"}, nil)
)

func (b *Broker) collectDrops(s *snapshot, out chan<- prometheus.Metric) {
	for reason := range s.loops[0].Dropped {
		total := sum(s, func(l *engine.Stats) uint64 { return l.Dropped[reason] })
		out <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, total, engine.DropReason(reason).String())
	}
	drops := b.engine.Drops()
	slices.SortFunc(drops, func(x, y engine.DropCount) int { return cmp.Compare(y.Count, x.Count) })
	// Clipped names can coincide, and a repeated series would fail the scrape.
	series := make(map[[3]string]uint64)
	for _, d := range drops[:min(len(drops), dropSeriesMax)] {
		series[[3]string{quietlog.Clip(d.Key.Owner), quietlog.Clip(d.Key.Name), d.Reason.String()}] += d.Count
	}
	for labels, count := range series {
		out <- prometheus.MustNewConstMetric(droppedByDesc, prometheus.CounterValue, float64(count), labels[:]...)
	}
}
