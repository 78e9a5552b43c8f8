package admin

import (
	"fmt"
	"math"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

func (c *call) reports() []answer[api.Report] {
	return askAll[api.Report](c, nodeRequest{method: get, path: "/report"})
}

// survey is every node, with its report if it gives one.
func (c *call) survey() api.Cluster {
	if c.nodes == nil {
		return api.Cluster{Nodes: []api.Node{}}
	}
	cluster := api.Cluster{Enabled: true, Name: c.nodes.Name(), Nodes: c.nodes.Nodes()}
	for i, a := range ask[api.Report](c, cluster.Nodes, func(int) nodeRequest { return nodeRequest{method: get, path: "/report"} }) {
		switch node := &cluster.Nodes[i]; {
		case a.err == nil:
			node.Report = &a.value
		case node.Status != api.Left:
			node.Error, cluster.Missing = a.err.Error(), append(cluster.Missing, node.Name)
			if node.Status == api.Up {
				node.Status = api.Silent
			}
		}
	}
	cluster.Replicas, cluster.Partitions = c.nodes.Partitions()
	takeLeadersViews(&cluster)
	markDrained(&cluster)
	return cluster
}

func (c *call) showCluster() (any, error) { return c.survey(), nil }

func (c *call) clusterFigures() (any, error) {
	reports, gaps := answered(c.reports())
	if reports == nil {
		return nil, errMissing(gaps, "there are no figures")
	}
	sum := api.Figures{Time: time.Now().UTC(), Gaps: gaps}
	var groups int64
	for _, a := range reports {
		f := a.value.Figures
		if sum.Nodes = append(sum.Nodes, a.node.Name); f.Started.After(sum.Started) {
			sum.Started = f.Started
		}
		sum.Published += f.Published
		sum.Delivered += f.Delivered
		sum.Dropped += f.Dropped
		sum.Refused += f.Refused
		sum.Backlog += f.Backlog
		sum.Clients += f.Clients
		sum.Sessions += f.Sessions
		sum.Subscriptions += f.Subscriptions - a.value.Spanning
		sum.PausedPublishers += f.PausedPublishers
		sum.MemoryBytes += f.MemoryBytes
		sum.MemoryLimit += f.MemoryLimit
		sum.MessageBytes += f.MessageBytes
		sum.StateBytes += f.StateBytes
		sum.StoreBytes += f.StoreBytes
		sum.StoreFull = sum.StoreFull || f.StoreFull
		// Every node has these.
		groups, sum.Retained = max(groups, a.value.Spanning), max(sum.Retained, f.Retained)
	}
	sum.Subscriptions += groups
	return sum, nil
}

// ownReport is empty if even this node did not answer.
func ownReport(cluster api.Cluster) *api.Report {
	for _, node := range cluster.Nodes {
		if node.Self && node.Report != nil {
			return node.Report
		}
	}
	return &api.Report{}
}

// describeCluster adds the cluster to Amlen's status.
func (c *call) describeCluster(server *api.ServerStatus) api.ClusterStatus {
	cluster := c.survey()
	own, status := ownReport(cluster), api.ClusterStatus{Status: "Active", Enabled: true, Name: cluster.Name}
	server.Name, server.UID, server.Warnings = c.nodes.self.Name, c.nodes.self.ID, []string{}
	for _, node := range cluster.Nodes {
		for _, warning := range warningsOf(node, own) {
			server.Warnings = append(server.Warnings, fmt.Sprintf("node %s: %s", node.Name, warning))
		}
		switch {
		case node.Self:
		case api.LinkTo(own.Links, node).Connected:
			status.ConnectedServers++
		default:
			status.DisconnectedServers++
		}
	}
	server.Warnings = append(server.Warnings, partitionWarnings(&cluster)...)
	return status
}

func warningsOf(node api.Node, own *api.Report) (warnings []string) {
	switch {
	case node.Status == api.Left:
		return nil
	case node.Report == nil:
		return []string{node.Error + ", so totals and listings lack its share"}
	case !node.Report.Lease:
		warnings = append(warnings, "it has no lease from a majority of the nodes")
	}
	if own.Objects != "" && node.Report.Objects != own.Objects {
		warnings = append(warnings, "its policies or administrative subscriptions differ from this node's")
	}
	return append(warnings, node.Report.Warnings...)
}

type amlenMember struct {
	ServerName, ServerUID, Status            string
	StatusTime                               time.Time `json:",omitzero"`
	Health                                   string
	Memory                                   int64
	HAStatus                                 string
	RetainedSync                             bool
	Reconnect                                int
	ReadMsg, ReadBytes, WriteMsg, WriteBytes uint64
	ReadMsgRate                              int64
	// One link carries every QoS, and its figures are under Reliable.
	Reliable, Unreliable amlenQueue
}

type amlenQueue struct {
	BufferedMsgs, BufferedMsgsHWM, BufferedBytes, MaxBytes int
	SentMsgs                                               uint64
	MsgSendRate, DiscardedMsgs, ExpiredMsgs, Suspend       int64
}

func (c *call) monitorCluster() (any, error) {
	cluster, members := c.survey(), []amlenMember{}
	own := ownReport(cluster)
	for _, node := range cluster.Nodes {
		if !node.Self {
			members = append(members, amlenMemberOf(node, api.LinkTo(own.Links, node)))
		}
	}
	return withGaps(cluster.Gaps, field{"Cluster", members}), nil
}

func amlenMemberOf(node api.Node, link api.Link) amlenMember {
	m := amlenMember{
		ServerName: node.Name, ServerUID: node.ID, Status: "Inactive", StatusTime: link.Since, Health: "Unknown", HAStatus: "None",
		Reconnect: link.Reconnects, ReadMsg: link.Received.Messages, ReadBytes: link.Received.WireBytes,
		WriteMsg: link.Sent.Messages, WriteBytes: link.Sent.WireBytes, ReadMsgRate: int64(math.Round(link.Received.Rate)),
		Reliable: amlenQueue{BufferedBytes: link.Buffered, SentMsgs: link.Sent.Messages, MsgSendRate: int64(math.Round(link.Sent.Rate))},
	}
	if link.Connected {
		m.Status = "Active"
	} else if node.Status == api.Up || node.Status == api.Silent {
		m.Status = "Connecting"
	}
	if r := node.Report; r != nil {
		m.Memory, m.RetainedSync = 100*r.Figures.MemoryBytes/max(r.Figures.MemoryLimit, 1), r.Lease
		switch {
		case !r.Lease || r.Figures.StoreFull:
			m.Health = "Red"
		case len(r.Warnings) > 0 || r.Figures.PausedPublishers > 0:
			m.Health = "Yellow"
		default:
			m.Health = "Green"
		}
	}
	return m
}

// withGaps is a reply of Amlen's shape.
func withGaps(gaps api.Gaps, content field) orderedObject {
	reply := orderedObject{{"Version", api.Version}, content}
	if gaps.Missing != nil {
		reply = append(reply, field{"Missing", gaps.Missing})
	}
	return reply
}
