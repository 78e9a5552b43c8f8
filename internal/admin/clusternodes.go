package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

// This file shows who keeps what, and retires nodes.

func (n *nodes) report(*call) (any, error) {
	report, err := n.Report()
	_, partitions := n.Partitions()
	report.Leads = slices.DeleteFunc(partitions, func(p api.Partition) bool { return p.State == api.Leaderless })
	return report, err
}

// takeLeadersViews believes the later of two nodes that both claim to lead.
func takeLeadersViews(cluster *api.Cluster) {
	for i := range cluster.Partitions {
		if p := &cluster.Partitions[i]; p.State == api.Leaderless {
			p.Leader = ""
		}
	}
	for _, node := range cluster.Nodes {
		if node.Report == nil {
			continue
		}
		for _, led := range node.Report.Leads {
			if led.Number < len(cluster.Partitions) && (cluster.Partitions[led.Number].Leader == "" || led.Term > cluster.Partitions[led.Number].Term) {
				cluster.Partitions[led.Number] = led
			}
		}
		node.Report.Leads = nil
	}
}

// markDrained needs the word of every partition's leader.
func markDrained(cluster *api.Cluster) {
	if cluster.Partitions == nil || cluster.InState(api.Leaderless) != nil {
		return
	}
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		listed := func(p api.Partition) bool {
			return slices.ContainsFunc(p.Replicas, func(r api.Replica) bool { return r.NodeID == node.ID })
		}
		if node.Standing == api.Draining && !node.Votes && !slices.ContainsFunc(cluster.Partitions, listed) {
			node.Standing = api.Drained
		}
	}
}

func partitionWarnings(cluster *api.Cluster) (warnings []string) {
	if numbers := cluster.InState(api.Leaderless); numbers != nil {
		warnings = append(warnings, fmt.Sprintf("partitions %v have no leader, so their durable messages wait", numbers))
	}
	if numbers := cluster.InState(api.Degraded); numbers != nil {
		warnings = append(warnings, fmt.Sprintf("partitions %v lack a replica", numbers))
	}
	return warnings
}

// steadySurvey waits a little for a change of leader to end, since that hides a partition's replicas.
func (c *call) steadySurvey() api.Cluster {
	for deadline := time.Now().Add(readPatience); ; time.Sleep(readPatience / 30) {
		if cluster := c.survey(); cluster.InState(api.Leaderless) == nil || time.Now().After(deadline) {
			return cluster
		}
	}
}

// onNode makes a handler of a change to the node that the path names.
func onNode(change func(ctx context.Context, c *call, cluster *api.Cluster, node *api.Node) (any, error)) handler {
	return func(c *call) (any, error) {
		if c.nodes == nil {
			return nil, api.Errorf(api.NotAllowed, "this broker is not in a cluster")
		}
		cluster := c.steadySurvey()
		node := cluster.Node(c.PathValue("Node"))
		if node == nil {
			return nil, api.Errorf(api.NotFound, "the cluster has no node %.100q", c.PathValue("Node"))
		}
		ctx, cancel := context.WithTimeout(c.Context(), changePatience)
		defer cancel()
		return change(ctx, c, &cluster, node)
	}
}

func drainNode(ctx context.Context, c *call, cluster *api.Cluster, node *api.Node) (any, error) {
	if node.Status != api.Up && node.Standing != api.Draining && node.Standing != api.Drained {
		return nil, api.Errorf(api.NotAllowed, "%s is down, so it cannot hand anything over; start it again, or remove it", node.Name)
	}
	err := c.nodes.Drain(ctx, node.ID)
	return done(fmt.Sprintf("Draining %s.", node.Name), c.fewerReplicas(cluster), err)
}

func undrainNode(ctx context.Context, c *call, _ *api.Cluster, node *api.Node) (any, error) {
	return done(fmt.Sprintf("%s takes its share.", node.Name), nil, c.nodes.Undrain(ctx, node.ID))
}

func removeNode(ctx context.Context, c *call, cluster *api.Cluster, node *api.Node) (any, error) {
	switch leaderless := cluster.InState(api.Leaderless); {
	case node.Self:
		return nil, api.Errorf(api.NotAllowed, "%s cannot remove itself; ask another node's admin port", node.Name)
	case node.Standing == api.Drained || !ownReport(*cluster).Lease: // Remove then refuses
	case node.Status == api.Silent:
		return nil, api.Errorf(api.NotAllowed, "%s does not answer, but has not been found down; try again in a few seconds", node.Name)
	case node.Status == api.Up:
		return nil, api.Errorf(api.NotAllowed, "%s is running and not drained; drain it first", node.Name)
	case leaderless != nil:
		return nil, api.Errorf(api.NotAllowed, "partitions %v have no leader, and may need %s; if that lasts, "+
			"start the nodes that are down, or else see rota cluster recover", leaderless, node.Name)
	}
	err := c.nodes.Remove(ctx, node.ID)
	return done(fmt.Sprintf("Removed %s.", node.Name), c.fewerReplicas(cluster), err)
}

// fewerReplicas warns if the plan now has fewer than it had before.
func (c *call) fewerReplicas(before *api.Cluster) []string {
	wanted := func(partitions []api.Partition) (count int) {
		for _, p := range partitions[:min(len(partitions), 1)] {
			for _, r := range p.Replicas {
				if r.Wanted {
					count++
				}
			}
		}
		return count
	}
	if _, now := c.nodes.Partitions(); wanted(now) < wanted(before.Partitions) {
		return []string{fmt.Sprintf("replicas of each partition fall from %d to %d, until a node is added", wanted(before.Partitions), wanted(now))}
	}
	return nil
}
