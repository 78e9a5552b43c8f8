package broker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
)

var droppedDesc = prometheus.NewDesc("rota_messages_dropped_total", "Messages lost to a subscription.", []string{"reason"}, nil)

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Collector returns the broker's Prometheus metrics.
func (b *Broker) Collector() prometheus.Collector { return prometheus.CollectorFunc(b.collect) }

func (b *Broker) collect(out chan<- prometheus.Metric) {
	s, err := b.snapshot()
	if err != nil {
		return
	}
	emit := func(kind prometheus.ValueType) func(name, help string, value float64) {
		return func(name, help string, value float64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("rota_"+name, help, nil, nil), kind, value)
		}
	}
	counter, gauge := emit(prometheus.CounterValue), emit(prometheus.GaugeValue)

	gauge("loops", "Event loops.", float64(len(b.loops)))
	gauge("connections", "Open client sockets.", float64(b.server.Connections()))
	gauge("connections_limit", "The most client sockets allowed.", float64(b.server.MaxConnections()))
	counter("connections_refused_total", "Connections refused for the limit or for want of descriptors.", float64(b.server.Refused()))
	counter("client_faults_total", "Connections, publishes and subscriptions refused or closed with an error.", float64(b.mqtt.Faults()+b.amqp.Faults()))
	gauge("clients", "Connected clients.", float64(s.clients))
	gauge("sessions", "MQTT sessions, connected or not.", float64(s.sessions))
	gauge("subscriptions", "Subscriptions; a group counts once.", float64(sum(s, func(l stats) int64 { return l.Subscriptions })))
	gauge("retained_messages", "Retained messages.", float64(s.usage.RetainedMessages))

	counter("messages_published_total", "Messages admitted.", float64(sum(s, func(l stats) uint64 { return l.Published })))
	counter("messages_delivered_total", "Messages handed to consumers.", float64(sum(s, func(l stats) uint64 { return l.Delivered })))
	counter("messages_requeued_total", "Deliveries that went back to their subscription.", float64(sum(s, func(l stats) uint64 { return l.Requeued })))
	counter("messages_refused_total", "Publishes refused for want of room.", float64(sum(s, func(l stats) uint64 { return l.Refused })))
	gauge("messages_queued", "Backlog entries in memory, those in flight included.", float64(sum(s, func(l stats) int64 { return l.Queued })))
	gauge("publishers_paused", "Publishers that are paused.", float64(sum(s, func(l stats) int64 { return l.PausedPublishers })))
	counter("publisher_pauses_total", "Times that a publisher was paused.", float64(sum(s, func(l stats) uint64 { return l.Pauses })))
	counter("consumers_evicted_total", "Slow consumers disconnected.", float64(sum(s, func(l stats) uint64 { return l.Evictions })))
	gauge("memory_limit_bytes", "The memory budget.", float64(b.memory))
	gauge("memory_message_bytes", "Memory that messages and unsent output count for.", float64(s.usage.MessageBytes))
	gauge("memory_state_bytes", "Memory that clients, subscriptions and retained messages count for.", float64(s.usage.StateBytes))

	gauge("store_full", "1 while the store refuses new messages.", oneIf(s.storeFull))
	gauge("store_bytes", "Size of the data directory.", float64(s.store.DiskBytes))
	gauge("store_backlog_messages", "Messages in durable subscriptions, once for each.", float64(s.store.Backlog))
	counter("store_written_bytes_total", "Bytes appended to the log.", float64(s.store.BytesWritten))
	counter("store_syncs_total", "Syncs of the log.", float64(s.store.Syncs))
	counter("store_checkpoints_total", "Checkpoints written.", float64(s.store.Checkpoints))
	counter("store_compactions_total", "Compactions done.", float64(s.store.Compactions))

	state := b.configuration.Load()
	gauge("reload_failed", "1 if the last reload was refused.", oneIf(state.reloadError != nil))
	gauge("undeclared_subscriptions", "Administrative subscriptions that have gone from the file, and still collect.", float64(state.catalog.count(api.Undeclared)))

	for reason := range s.loops[0].Dropped {
		out <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(s.dropped(reason)), engine.DropReason(reason).String())
	}
	b.collectGroups(out)
}
