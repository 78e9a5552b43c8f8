package cluster

import (
	"sync"

	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/store"
)

// ledStores is the partitions' observer. It knows which this node leads: their
// figures, unlike those of all its replicas, add up over the nodes to the cluster's.
type ledStores struct {
	*shard.Store
	mu     sync.Mutex // keeps a store from being closed while it is read
	stores map[uint8]*store.Store
}

func (l *ledStores) Lead(partition uint8, term uint64, s *store.Store) {
	l.Store.Lead(partition, term, s)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stores == nil {
		l.stores = map[uint8]*store.Store{}
	}
	l.stores[partition] = s
}

func (l *ledStores) Unlead(partition uint8) {
	l.Store.Unlead(partition)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.stores, partition)
}

// LedBacklog counts the messages in the partitions that this node leads, once for each queue.
func (n *Node) LedBacklog() (backlog int64) {
	n.led.mu.Lock()
	defer n.led.mu.Unlock()
	for _, s := range n.led.stores {
		backlog += s.Stats().Backlog
	}
	return backlog
}

// LedQueues adds up each queue's figures in those partitions.
func (n *Node) LedQueues() map[uint64]store.QueueStats {
	n.led.mu.Lock()
	defer n.led.mu.Unlock()
	all := map[uint64]store.QueueStats{}
	for _, s := range n.led.stores {
		for queue, part := range s.QueueStats() {
			all[queue] = all[queue].Plus(part)
		}
	}
	return all
}
