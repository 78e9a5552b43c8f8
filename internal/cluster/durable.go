package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/cluster/catalog"
	"github.com/rotamq/rota/internal/cluster/janitor"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/cluster/placement"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/store"
)

// This file puts together what holds durable state: the catalog, the plan, this
// node's replicas, and the store that spans the partitions.

// handOverTime bounds a stopping node's wait for others to take its leaderships.
const handOverTime = 2 * time.Second

// ErrPartitions asks for a new start, at which the node has its cluster's number of partitions.
var ErrPartitions = errors.New("the cluster has another number of partitions than this node started with")

// partitionCount is the cluster's, if the node has learnt that.
func (n *Node) partitionCount() (int, error) {
	count := uint8(n.options.Settings.Partitions)
	err := n.recall(partitionsFile, &count)
	return int(max(count, 1)), err
}

func (n *Node) checkPartitions(plan *partition.Plan) error {
	if len(plan.Partitions) == n.shards.Partitions() {
		return nil
	}
	return cmp.Or(n.remember(partitionsFile, len(plan.Partitions)), ErrPartitions)
}

func (n *Node) openDurable(partitions int) {
	s, self, log := n.options.Settings, n.gossip.Self().ID, n.options.Log
	n.catalog = catalog.New(n.meta)
	n.placement = placement.New(n.meta, placement.Options{
		Partitions: s.Partitions, Replicas: s.Replicas, ReplaceAfter: s.ReplaceAfter, Log: log,
		OnPlan: func(plan *partition.Plan) { n.partitions.SetPlan(plan) },
	})
	// The stores and the batches on their way to them share what a single node's store has.
	buffers := int64(s.Memory) / 8
	n.partitions = partition.New(partition.Options{
		Dir: folderIn(s.Data), Self: self, Found: n.placement.Found, Failed: n.fail, Log: log,
		Store: store.Options{Limit: int64(s.StoreLimit), Memory: buffers - buffers/4, CompressCold: s.CompressCold, Log: log},
	})
	n.shards = shard.New(shard.Options{
		Self: self, Partitions: partitions, Replicas: n.partitions, Epoch: n.Epoch, Leases: n.meta.Leases, Memory: buffers / 4, Log: log,
	})
	n.led.Store = n.shards
}

// OnObjects comes before Join. install puts the catalog's objects in force, and an error of it stops the node.
func (n *Node) OnObjects(install func() error) {
	n.catalog.OnObjects(func() {
		// The catalog has no epoch until this returns, and there is no plan before the log is current.
		plan, err := n.placement.AwaitPlan(n.ctx)
		if err != nil {
			return
		}
		if err = n.checkPartitions(plan); err == nil {
			err = install()
		}
		if err != nil {
			n.fail(err)
			<-n.ctx.Done()
		}
	})
}

// Epoch is that of this node's lease once it is fit for durable work, and otherwise 0.
func (n *Node) Epoch() uint64 { return n.catalog.Epoch() }

// Catalog returns the cluster's subscriptions, sessions and objects.
func (n *Node) Catalog() *catalog.Catalog { return n.catalog }

// Shards returns the engine's store.
func (n *Node) Shards() *shard.Store { return n.shards }

// StoreStats adds up this node's replicas.
func (n *Node) StoreStats() store.Stats { return n.partitions.StoreStats() }

// StoreFull reports that one of this node's own replicas is full.
func (n *Node) StoreFull() bool { return n.partitions.Full() }

// IsMember reports whether a node of that name has been let in, and not removed.
func (n *Node) IsMember(name string) bool {
	return name == n.options.Settings.Node || n.placement.Roster().Named(name) != nil
}

// StartJanitor clears up after nodes that lose their leases, until Close. reclaim is given their loans.
func (n *Node) StartJanitor(reclaim func(owner uint64, slots []uint32)) {
	ctx, stop := context.WithCancel(n.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		janitor.Run(ctx, janitor.Options{Store: n.shards, Catalog: n.catalog, Leases: n.meta.Leases, Reclaim: reclaim, Log: n.options.Log})
	})
	n.stopJanitor = func() {
		stop()
		running.Wait()
	}
}

// Writable returns why a durable message might have to wait, or nil.
func (n *Node) Writable() error {
	if n.Epoch() == 0 {
		return errors.New("this node has yet to catch up with its cluster's subscriptions and policies")
	}
	leases := *n.meta.Leases()
	for p := range n.shards.Partitions() {
		if leader := n.partitions.Leader(uint8(p)); !leases[leader].Leased {
			return fmt.Errorf("partition %d has no leader: a majority of its replicas is out of reach, or is electing one", p)
		}
	}
	return nil
}

// FoundAlone comes between Start and Join, for a node that expects no other. It returns once that can write.
func (n *Node) FoundAlone(ctx context.Context) error {
	n.meta.SetMembers(nil)
	for {
		err := n.Writable()
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case err := <-n.failed:
			return err
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// handOver has nobody to wait for without a majority.
func (n *Node) handOver() {
	if n.meta.HasLease() {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTime)
		defer cancel()
		n.partitions.HandOver(ctx)
	}
}
