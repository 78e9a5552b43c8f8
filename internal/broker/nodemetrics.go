package broker

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotamq/rota/internal/admin/api"
)

// collector gives this node's own view of the cluster, and asks no other.
func (v *nodeView) collector() prometheus.Collector { return prometheus.CollectorFunc(v.collect) }

func (v *nodeView) collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, labels prometheus.Labels) func(name, help string, value float64) {
		return func(name, help string, value float64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("rota_cluster_"+name, help, nil, labels), kind, value)
		}
	}
	gauge := emit(prometheus.GaugeValue, nil)
	gauge("lease", "1 while this node has a lease from the majority.", oneIf(v.HasLease()))
	gauge("leader", "1 while this node leads the metadata group.", oneIf(v.Role() == api.Leader))

	_, partitions := v.Partitions()
	for _, p := range partitions {
		collectPartition(p, emit(prometheus.GaugeValue, prometheus.Labels{"partition": strconv.Itoa(p.Number)}))
	}

	links := v.Links()
	for _, node := range slices.CompactFunc(v.Nodes(), func(a, b api.Node) bool { return a.Name == b.Name }) {
		if node.Self {
			continue
		}
		l, peer := api.LinkTo(links, node), prometheus.Labels{"peer": node.Name}
		counter, gauge := emit(prometheus.CounterValue, peer), emit(prometheus.GaugeValue, peer)
		gauge("peer_up", "1 while membership holds the peer to be alive.", oneIf(node.Status == api.Up))
		gauge("link_connected", "1 while the link to the peer has a connection.", oneIf(l.Connected))
		gauge("link_buffered_bytes", "Bytes that the link holds, both ways.", float64(l.Buffered))
		counter("link_reconnects_total", "Broken connections that the link has resumed.", float64(l.Reconnects))
		for direction, t := range map[string]api.Traffic{"sent": l.Sent, "received": l.Received} {
			counter := emit(prometheus.CounterValue, prometheus.Labels{"peer": node.Name, "direction": direction})
			counter("link_messages_total", "Messages over the link.", float64(t.Messages))
			counter("link_bytes_total", "Bytes over the link, before compression.", float64(t.Bytes))
			counter("link_wire_bytes_total", "Bytes over the link, after compression.", float64(t.WireBytes))
		}
	}
}

// collectPartition leaves to the leader what only it knows, so each such series has one source.
func collectPartition(p api.Partition, gauge func(name, help string, value float64)) {
	leads := p.State != api.Leaderless
	gauge("partition_has_leader", "1 while this node knows of a leader of the partition.", oneIf(p.Leader != ""))
	gauge("partition_leader", "1 while this node leads the partition.", oneIf(leads))
	if !leads {
		return
	}
	var wanted, sound float64
	var copied, total int64
	for _, r := range p.Replicas {
		wanted, sound = wanted+oneIf(r.Wanted), sound+oneIf(r.Sound())
		copied, total = copied+r.CopiedBytes, total+r.TotalBytes
	}
	gauge("partition_replicas_wanted", "Replicas that the partition should have.", wanted)
	gauge("partition_replicas", "Replicas that vote and answer.", sound)
	gauge("partition_rebuild_bytes", "Size of the copies that are being sent to new replicas.", float64(total))
	gauge("partition_rebuild_done_bytes", "The part of those that has been sent.", float64(copied))
}
