package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/internal/freeport"
)

// Nodes are the processes of a running broker: one, or those of its cluster.
type Nodes []*Process

// Start returns once every node accepts clients. The caller must Stop them.
func (b Broker) Start(ctx context.Context, settings Settings) (Nodes, error) {
	sites, err := newSites(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	var nodes Nodes
	for _, at := range sites {
		var p *Process
		if p, err = b.spawn(at); err != nil {
			break
		}
		nodes = append(nodes, p)
	}
	for i := 0; i < len(nodes) && err == nil; i++ {
		err = nodes[i].await(ctx, "not ready", nodes[i].ready)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Name, cmp.Or(nodes.Died(time.Millisecond), err)), nodes.Stop())
	}
	return nodes, nil
}

// AwaitReplicas returns once each node finds all replicas present and current.
func (n Nodes) AwaitReplicas(ctx context.Context) error {
	for _, p := range n {
		if err := p.await(ctx, "the replicas were not current", p.replicasCurrent); err != nil {
			return err
		}
	}
	return nil
}

// Died says how a node ended, if one has or does within the wait.
func (n Nodes) Died(wait time.Duration) error {
	for _, p := range n {
		if err := p.died(wait); err != nil {
			return err
		}
	}
	return nil
}

// Stop kills the nodes, and removes their directories.
func (n Nodes) Stop() (err error) {
	for _, p := range n {
		err = errors.Join(err, p.stop())
	}
	return err
}

func newSites(ctx context.Context, settings Settings) ([]site, error) {
	var held freeport.Reservation
	var shared *cluster
	if settings.Nodes > 1 {
		shared = newCluster()
	}
	sites := make([]site, max(settings.Nodes, 1))
	for i := range sites {
		sites[i] = site{Settings: settings, port: held.Port(ctx), adminPort: held.Port(ctx), node: i, cluster: shared}
		if shared != nil {
			shared.addrs = append(shared.addrs, loopback(held.Pair(ctx)))
		}
	}
	return sites, held.Release()
}
