package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/client"
)

// A drain is looked at every drainPoll, and its progress printed at most every drainReport.
const (
	drainPoll   = 200 * time.Millisecond
	drainReport = time.Second
)

type nodeArgument struct {
	Node string `arg:"" help:"The node's name."`
}

func (a nodeArgument) path() string { return "/api/v1/cluster/nodes/" + url.PathEscape(a.Node) }

type clusterDrainCommand struct {
	nodeArgument
	NoWait bool `xor:"mode" help:"Only start it. rota cluster status shows the node as drained once it is."`
	Cancel bool `xor:"mode" help:"Give a draining or drained node its share again."`
}

func (c *clusterDrainCommand) Run(ctx context.Context, parent *clusterCommand) error {
	if c.Cancel {
		return parent.change(ctx, http.MethodDelete, c.path()+"/drain", nil, nil)
	}
	if err := parent.change(ctx, http.MethodPost, c.path()+"/drain", nil, nil); err != nil || c.NoWait {
		return err
	}
	if err := c.await(ctx, parent); err != nil {
		return err
	}
	if parent.JSON {
		return nil
	}
	_, err := fmt.Printf("%s is drained, and can be stopped. To retire it for good: rota cluster remove %[1]s\n", c.Node)
	return err
}

func (c *clusterDrainCommand) await(ctx context.Context, parent *clusterCommand) error {
	var told string
	var toldAt time.Time
	for {
		var cluster api.Cluster
		if err := parent.get(ctx, "/api/v1/cluster", nil, &cluster); err != nil {
			return fmt.Errorf("the drain goes on, but cannot be watched: %w", err)
		}
		node := cluster.Node(c.Node)
		switch {
		case node == nil || node.Standing != api.Draining && node.Standing != api.Drained:
			return fmt.Errorf("%s is no longer being drained", c.Node)
		case node.Standing == api.Drained:
			return nil
		}
		if line := drainProgress(&cluster, *node); line != told && time.Since(toldAt) >= drainReport {
			fmt.Fprintln(os.Stderr, client.Escape(line))
			told, toldAt = line, time.Now()
		}
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			return fmt.Errorf("the drain goes on, unless you run this with --cancel: %w", context.Cause(ctx))
		}
	}
}

func drainProgress(cluster *api.Cluster, node api.Node) string {
	keeps, leads := cluster.ShareOf(node)
	parts := []string{fmt.Sprintf("%s keeps %d of the partitions, and leads %d", node.Name, keeps, leads)}
	if node.Votes {
		parts = append(parts, "it still votes")
	}
	var copied, total int64
	for _, p := range cluster.Partitions {
		for _, r := range p.Replicas {
			copied, total = copied+r.CopiedBytes, total+r.TotalBytes
		}
	}
	if total > 0 {
		parts = append(parts, fmt.Sprintf("copying, %s of %s", mebibytes(copied), mebibytes(total)))
	}
	if numbers := cluster.InState(api.Leaderless); numbers != nil {
		parts = append(parts, fmt.Sprintf("partitions %v have no leader", numbers))
	}
	if cluster.Missing != nil {
		parts = append(parts, "no answer from "+strings.Join(cluster.Missing, ", "))
	}
	return strings.Join(parts, "; ") + "."
}

type clusterRemoveCommand struct{ nodeArgument }

func (c *clusterRemoveCommand) Run(ctx context.Context, parent *clusterCommand) error {
	return parent.change(ctx, http.MethodDelete, c.path(), nil, nil)
}
