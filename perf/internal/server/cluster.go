package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/freeport"
	"github.com/rotamq/rota/perf/internal/harness"
)

// A Cluster is nodes that share a secret.
type Cluster []*Node

// NewCluster returns a node for each of options, none of them started. The
// first founders of them found the cluster, and the others join it. The caller
// must Close it.
func NewCluster(ctx context.Context, founders int, options []Options) (Cluster, error) {
	var ports freeport.Reservation
	var controls []string
	for range options {
		controls = append(controls, freeport.Addr(ports.Pair(ctx)))
	}
	secret := config.ClusterKeyVariable + "=" + rand.Text() + rand.Text()
	var c Cluster
	for i, o := range options {
		name := fmt.Sprint("node", i+1)
		o.Flags = append(slices.Clip(o.Flags), "--node", name, "--cluster", controls[i])
		if i > 0 || founders > 1 {
			o.Flags = append(o.Flags, "--join", strings.Join(controls[:founders], ","))
		}
		if i < founders && founders > 1 {
			o.Flags = append(o.Flags, "--expect", strconv.Itoa(founders))
		}
		n := newNode(ctx, o, &ports)
		n.Name, n.env = name, []string{secret}
		c = append(c, n)
	}
	return c, ports.Release()
}

// StartCluster returns a cluster that its nodes have founded, and that has
// settled within patience. The caller must Close it.
func StartCluster(ctx context.Context, patience time.Duration, options []Options) (Cluster, error) {
	c, err := NewCluster(ctx, len(options), options)
	if err == nil {
		err = c.Launch(ctx)
	}
	if err == nil {
		settling, cancel := harness.Within(ctx, patience)
		defer cancel()
		err = c.AwaitSettled(settling)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Launch starts the nodes that are down, and does not wait for them.
func (c Cluster) Launch(ctx context.Context) error {
	for _, n := range c {
		if err := n.Launch(ctx); err != nil {
			return err
		}
	}
	return nil
}

// AwaitSettled returns once all nodes are ready, and lead even shares of healthy partitions.
func (c Cluster) AwaitSettled(ctx context.Context) error {
	for _, n := range c {
		if err := n.AwaitReady(ctx); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	return harness.Await(ctx, "every node to lead its share", func() bool { return c.settled(ctx) })
}

func (c Cluster) settled(ctx context.Context) bool {
	var view api.Cluster
	page, err := c[0].Get(ctx, "/api/v1/cluster")
	if err != nil || json.Unmarshal(page, &view) != nil {
		return false
	}
	partitions := len(view.Partitions)
	if partitions == 0 || len(view.InState(api.Healthy)) != partitions || len(view.Nodes) != len(c) {
		return false
	}
	for _, n := range view.Nodes {
		if _, leads := view.ShareOf(n); leads < partitions/len(c) || leads > (partitions+len(c)-1)/len(c) {
			return false
		}
	}
	return !slices.ContainsFunc(c, func(n *Node) bool {
		_, err := n.Get(ctx, "/readyz")
		return err != nil
	})
}

// Close kills the nodes and removes their data.
func (c Cluster) Close() (err error) {
	for _, n := range c {
		n.Kill() // all first, or the others would report each one's death
	}
	for _, n := range c {
		err = errors.Join(err, n.Close())
	}
	return err
}
