package broker

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/store"
)

// This file describes a cluster's durable subscriptions, of which every node has a mirror.

func replicatedID(queue uint64) string { return admin.ReplicatedPrefix + strconv.FormatUint(queue, 36) }

// replicatedQueue undoes replicatedID, and is 0 for any other ID.
func (b *Broker) replicatedQueue(id string) uint64 {
	text, found := strings.CutPrefix(id, admin.ReplicatedPrefix)
	if queue, err := strconv.ParseUint(text, 36, 64); found && err == nil && b.cluster != nil {
		return queue
	}
	return 0
}

// clusterQueues reports whether it has the figures of all partitions.
func (b *Broker) clusterQueues(ctx context.Context) (_ map[uint64]store.QueueStats, whole bool) {
	if b.cluster.Epoch() == 0 {
		return nil, false
	}
	queues, err := b.cluster.Shards().QueueStats(ctx)
	return queues, err == nil
}

// forgetCounts leaves what all nodes' mirrors have alike.
func forgetCounts(info *engine.Info) {
	*info = engine.Info{
		Key: info.Key, Filter: info.Filter, Selector: info.Selector, Policy: info.Policy, Terms: info.Terms, MaxMessages: info.MaxMessages,
		Queue: info.Queue, Shared: info.Shared, Exclusive: info.Exclusive, Administrative: info.Administrative, Spans: true,
	}
}

// eachReplicated visits each with the partitions' figures alone. ctx bounds only the wait for those.
func (b *Broker) eachReplicated(ctx context.Context, visit func(*admin.Row)) (whole bool, err error) {
	var queues map[uint64]store.QueueStats
	var row admin.Row
	asked, now := false, time.Now()
	err = b.eachInfo(context.WithoutCancel(ctx), func(info *engine.Info) {
		if info.Queue == 0 {
			return
		}
		if !asked {
			asked = true
			queues, whole = b.clusterQueues(ctx)
		}
		forgetCounts(info)
		row = describe(info, queues[info.Queue], now)
		row.ID = replicatedID(info.Queue)
		visit(&row)
	})
	return whole || !asked, err
}

// Replicated implements admin.Cluster.
func (v *nodeView) Replicated(ctx context.Context, visit func(*admin.Row)) (whole bool, err error) {
	return v.broker.eachReplicated(ctx, visit)
}

// Stored implements admin.Cluster.
func (v *nodeView) Stored(ctx context.Context, id string) (_ api.SubscriptionDetail, whole bool, err error) {
	info, _, err := v.broker.inspect(id)
	if err != nil {
		return api.SubscriptionDetail{}, false, err
	}
	forgetCounts(&info)
	queues, whole := v.broker.clusterQueues(ctx)
	return detailOf(id, &info, []string{}, queues[info.Queue]), whole, nil
}

// PartOf implements admin.Cluster.
func (v *nodeView) PartOf(id string) (admin.Part, error) {
	info, members, err := v.broker.inspect(id)
	if err != nil {
		return admin.Part{}, err
	}
	return admin.Part{SubscriptionDetail: detailOf(id, &info, members, store.QueueStats{}), Remote: int64(info.Remote)}, nil
}
