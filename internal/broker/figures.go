package broker

import (
	"runtime/metrics"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/store"
)

// A snapshot is the broker's figures at one moment. Loops count in plain
// fields of their own, and are asked for them only here.
type snapshot struct {
	loops             []engine.Stats
	usage             engine.Usage
	store             store.Stats
	storeFull         bool
	stored            int64 // the node's part of the durable backlogs
	clients, sessions int
}

type stats = *engine.Stats

func sum[T int64 | uint64](s *snapshot, field func(stats) T) (total T) {
	for i := range s.loops {
		total += field(&s.loops[i])
	}
	return total
}

func (s *snapshot) dropped(reason int) uint64 {
	return sum(s, func(l stats) uint64 { return l.Dropped[reason] })
}

func (b *Broker) snapshot() (*snapshot, error) {
	s := &snapshot{usage: b.engine.Usage()}
	if b.cluster == nil {
		s.store, s.storeFull = b.store.Stats(), b.store.Full()
		s.stored = s.store.Backlog
	} else {
		s.store, s.storeFull, s.stored = b.cluster.StoreStats(), b.cluster.StoreFull(), b.cluster.LedBacklog()
	}
	return s, b.onEveryLoop(func(i int) {
		clients, sessions := b.mqtt.Hub(i).Counts()
		s.loops = append(s.loops, b.engine.Loop(i).Stats())
		s.clients, s.sessions = s.clients+clients+b.amqp.Hub(i).Count(), s.sessions+sessions
	})
}

// ownQueues are, in a cluster, the parts of the queues that this node leads.
func (b *Broker) ownQueues() map[uint64]store.QueueStats {
	if b.cluster == nil {
		return b.store.QueueStats()
	}
	return b.cluster.LedQueues()
}

// Figures implements admin.Backend.
func (b *Broker) Figures() (api.Figures, error) {
	s, err := b.snapshot()
	if err != nil {
		return api.Figures{}, err
	}
	return b.figuresOf(s), nil
}

func (b *Broker) figuresOf(s *snapshot) api.Figures {
	f := api.Figures{
		Time: time.Now().UTC(), Started: b.started.UTC(),
		Published:        sum(s, func(l stats) uint64 { return l.Published }),
		Delivered:        sum(s, func(l stats) uint64 { return l.Delivered }),
		Refused:          sum(s, func(l stats) uint64 { return l.Refused }),
		Backlog:          sum(s, func(l stats) int64 { return l.Unstored }) + s.stored,
		Subscriptions:    sum(s, func(l stats) int64 { return l.Subscriptions }),
		PausedPublishers: sum(s, func(l stats) int64 { return l.PausedPublishers }),
		Clients:          int64(s.clients), Sessions: int64(s.sessions), Retained: int64(s.usage.RetainedMessages),
		MemoryBytes: memoryInUse(), MemoryLimit: b.memory, MessageBytes: s.usage.MessageBytes, StateBytes: s.usage.StateBytes,
		StoreBytes: s.store.DiskBytes, StoreFull: s.storeFull,
	}
	for reason := range s.loops[0].Dropped {
		f.Dropped += s.dropped(reason)
	}
	return f
}

// memoryInUse is what Go's collector holds against its limit.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
