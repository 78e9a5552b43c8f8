package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/cluster/placement"
)

// This file shows the roster and the partitions to the admin port, and takes its changes.

var standings = map[meta.Standing]api.Standing{meta.Active: api.Active, meta.Draining: api.Draining, meta.Lost: api.Lost}

// addStandings drops retired nodes, and adds those that only the roster remembers.
func (n *Node) addStandings(seen []api.Node, roster *placement.Roster) (nodes []api.Node) {
	for _, member := range roster.Nodes {
		if !slices.ContainsFunc(seen, func(s api.Node) bool { return s.ID == showID(member.ID) || s.Name == member.Name }) {
			seen = append(seen, api.Node{ID: showID(member.ID), Name: member.Name, Status: api.Down})
		}
	}
	voters := n.meta.Status().Nodes
	for _, node := range seen {
		id, _ := parseID(node.ID) // showID made it
		if node.Standing = api.New; roster.Node(id) != nil {
			node.Standing = standings[roster.Standing(id)]
		}
		node.Votes = slices.ContainsFunc(voters, func(v meta.NodeStatus) bool { return v.ID == id && v.Voter })
		if node.Self || !roster.Standing(id).Retired() {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func parseID(id string) (uint64, error) { return strconv.ParseUint(id, 16, 64) }

// Partitions are as this node sees them. Those that it does not lead are api.Leaderless.
func (n *Node) Partitions() (replicas string, partitions []api.Partition) {
	roster, leases := n.placement.Roster(), *n.meta.Leases()
	for i, status := range n.partitions.Status() {
		p := api.Partition{Number: i, State: api.Leaderless, Leader: leases[status.Leader].Name, Term: status.Term}
		p.Replicas = showReplicas(status, roster, roster.Shares[i].Nodes)
		if status.Role == partition.Leader {
			p.State = stateOf(status, roster.Shares[i].Nodes, leases)
		}
		partitions, replicas = append(partitions, p), roster.Replicas.String()
	}
	return replicas, partitions
}

func showReplicas(status partition.Status, roster *placement.Roster, wanted []uint64) (replicas []api.Replica) {
	show := func(id uint64, role string) api.Replica {
		r := api.Replica{NodeID: showID(id), Node: "(retired)", Role: role, Wanted: slices.Contains(wanted, id)}
		if node := roster.Node(id); node != nil {
			r.Node = node.Name
		}
		return r
	}
	for _, m := range status.Members {
		r := show(m.Node, api.Learner)
		if m.Replica == status.Replica && status.Role == partition.Leader {
			r.Role = api.Leader
		} else if m.Voter {
			r.Role = api.Voter
		}
		// A node has two members while its damaged replica is being replaced.
		r.Wanted = r.Wanted && (!m.Voter || m.Active || !slices.ContainsFunc(status.Members, func(o partition.Member) bool {
			return o.Node == m.Node && o.Replica != m.Replica
		}))
		r.Answers, r.Behind, r.CopiedBytes, r.TotalBytes = m.Active || r.Role == api.Leader, m.Behind, m.Sending.Done, m.Sending.Total
		replicas = append(replicas, r)
	}
	for _, id := range wanted {
		if !slices.ContainsFunc(status.Members, func(m partition.Member) bool { return m.Node == id }) {
			replicas = append(replicas, show(id, api.Planned))
		}
	}
	slices.SortStableFunc(replicas, func(a, b api.Replica) int { return cmp.Compare(a.Node, b.Node) })
	return replicas
}

// stateOf is for a leader, whose status may be older than the plan.
func stateOf(status partition.Status, wanted []uint64, leases meta.Leases) api.PartitionState {
	state := api.Healthy
	if len(status.Members) != len(wanted) {
		state = api.Moving
	}
	for _, id := range wanted {
		var sound, building bool
		members := 0
		for _, m := range status.Members {
			if m.Node == id {
				members++
				sound = sound || m.Voter && (m.Active || m.Replica == status.Replica) && m.Sending.Total == 0
				building = building || m.Sending.Total > 0 || !m.Voter && leases[id].Leased
			}
		}
		switch {
		case sound:
		case building || members == 0 && leases[id].Leased:
			state = api.Moving
		default:
			return api.Degraded
		}
	}
	return state
}

// Drain plans a node's replicas and its vote away.
func (n *Node) Drain(ctx context.Context, nodeID string) error {
	return changeNode(ctx, nodeID, n.placement.Drain)
}

// Undrain undoes Drain.
func (n *Node) Undrain(ctx context.Context, nodeID string) error {
	return changeNode(ctx, nodeID, n.placement.Undrain)
}

// Remove retires a node for good.
func (n *Node) Remove(ctx context.Context, nodeID string) error {
	id, err := parseID(nodeID)
	if err == nil && n.HasLease() && n.placement.Roster().Node(id) == nil {
		n.gossip.Forget(func(absent uint64) bool { return absent == id }) // it never got as far as the roster
		return nil
	}
	return changeNode(ctx, nodeID, n.placement.Remove)
}

func changeNode(ctx context.Context, nodeID string, change func(context.Context, uint64) error) error {
	id, err := parseID(nodeID)
	if err == nil {
		err = change(ctx, id)
	}
	switch {
	case errors.Is(err, placement.ErrImpossible):
		return api.Errorf(api.NotAllowed, "%v", err)
	case errors.Is(err, placement.ErrNoNode):
		return api.Errorf(api.Unavailable, "the node has not been let in yet")
	case errors.Is(err, placement.ErrNoMajority):
		return api.Errorf(api.Unavailable, "%v, so nothing is changed; if the majority is lost for good, see rota cluster recover", err)
	case errors.Is(err, context.DeadlineExceeded):
		return api.Errorf(api.Unavailable, "the majority has not answered, and may yet make the change")
	}
	return err
}
