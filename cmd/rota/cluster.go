package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/client"
)

type clusterCommand struct {
	remoteFlags

	Status  clusterStatusCommand  `cmd:"" default:"1" help:"Show every node, partition and link (the default). Fails if a node does not answer."`
	Drain   clusterDrainCommand   `cmd:"" help:"Move a node's replicas, leaderships and vote to others, and wait until it can be stopped."`
	Remove  clusterRemoveCommand  `cmd:"" help:"Retire a node that is down or drained, for good."`
	Recover clusterRecoverCommand `cmd:"" help:"Make a stopped survivor a cluster of its own, after a majority is lost for good."`
}

type clusterStatusCommand struct{}

func (*clusterStatusCommand) Run(ctx context.Context, parent *clusterCommand) error {
	var cluster api.Cluster
	if err := parent.get(ctx, "/api/v1/cluster", nil, &cluster); err != nil {
		return err
	}
	err := parent.print(cluster, func(t *table) {
		if !cluster.Enabled {
			t.row("This broker is not in a cluster.")
			return
		}
		t.row("Cluster " + cluster.Name)
		t.row()
		t.nodes(cluster)
		t.partitions(cluster)
		t.links(cluster.Nodes)
	})
	if err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		if node.Status == api.Silent {
			fmt.Fprintln(os.Stderr, client.Escape("Node "+node.Name+": "+node.Error+"."))
		}
	}
	return incomplete(cluster.Gaps)
}

func (t *table) nodes(cluster api.Cluster) {
	t.row("NODE", "STATUS", "ROLE", "LEASE", "CLIENTS", "PUBLISHED/S", "DELIVERED/S", "BACKLOG", "STANDING", "REPLICAS", "LEADS", "ADDRESS", "VERSION")
	for _, n := range cluster.Nodes {
		keeps, leads := cluster.ShareOf(n)
		if r := n.Report; r != nil {
			t.row(n.Name, n.Status, r.Role, yesOrNo(r.Lease), r.Figures.Clients, rate(r.PublishRate), rate(r.DeliverRate), r.Figures.Backlog,
				n.Standing, keeps, leads, n.Addresses.Control, r.Version)
		} else {
			t.row(n.Name, n.Status, "", "", "", "", "", "", n.Standing, keeps, leads, n.Addresses.Control, "")
		}
	}
}

func (t *table) partitions(cluster api.Cluster) {
	for i, p := range cluster.Partitions {
		if i == 0 {
			t.row()
			t.row("PARTITION", "STATE", "LEADER", "REPLICAS ("+cluster.Replicas+")")
		}
		var replicas []string
		for _, r := range p.Replicas {
			if note := replicaNote(p, r); note != "" {
				r.Node += " (" + note + ")"
			}
			replicas = append(replicas, r.Node)
		}
		t.row(p.Number, p.State, p.Leader, strings.Join(replicas, ", "))
	}
}

func replicaNote(p api.Partition, r api.Replica) string {
	switch {
	case p.State == api.Leaderless:
		return ""
	case r.TotalBytes > 0:
		return fmt.Sprintf("copying, %d%% of %s", 100*r.CopiedBytes/r.TotalBytes, mebibytes(r.TotalBytes))
	case !r.Wanted:
		return "leaving"
	case r.Role == api.Planned:
		return "planned"
	case r.Role == api.Learner && (r.Answers || p.State == api.Moving):
		return "catching up"
	case !r.Answers:
		return "silent"
	}
	return ""
}

func (t *table) links(nodes []api.Node) {
	started := false
	for _, n := range nodes {
		if n.Report == nil {
			continue
		}
		for _, l := range n.Report.Links {
			if !started {
				t.row()
				t.row("FROM", "TO", "CONNECTED", "SENT/S", "SENT", "ON THE WIRE", "BUFFERED", "RECONNECTS")
				started = true
			}
			t.row(n.Name, l.Peer, yesOrNo(l.Connected), rate(l.Sent.Rate), l.Sent.Messages, mebibytes(int64(l.Sent.WireBytes)), mebibytes(int64(l.Buffered)), l.Reconnects)
		}
	}
}

func rate(perSecond float64) string { return fmt.Sprintf("%.0f", perSecond) }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
