package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/cluster/link"
)

// This file shows a node to its admin port.

const adminService = 16

func showID(id uint64) string { return fmt.Sprintf("%016x", id) }

func showAddress(address netip.AddrPort) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

// Name is the cluster's.
func (n *Node) Name() string { return n.options.Settings.ClusterName }

// Nodes lists this node and all that it knows of, by name.
func (n *Node) Nodes() (nodes []api.Node) {
	for i, m := range append([]gossip.Member{n.gossip.Self()}, n.gossip.Peers()...) {
		nodes = append(nodes, api.Node{ID: showID(m.ID), Name: m.Name, Self: i == 0, Status: api.Up, Addresses: api.Addresses{
			Control: showAddress(m.Control), Messaging: showAddress(m.Messaging), MQTT: showAddress(m.MQTT), AMQP: showAddress(m.AMQP),
		}})
	}
	roster := n.placement.Roster()
	n.gossip.Forget(func(id uint64) bool { return roster.Standing(id).Retired() })
	for _, a := range n.gossip.Absent() {
		if slices.ContainsFunc(nodes, func(live api.Node) bool { return live.Name == a.Name }) {
			continue // it went between the two calls
		}
		status := api.Down
		if a.Left {
			status = api.Left
		}
		nodes = append(nodes, api.Node{ID: showID(a.ID), Name: a.Name, Status: status, Addresses: api.Addresses{Control: showAddress(a.Control)}})
	}
	nodes = n.addStandings(nodes, roster)
	slices.SortFunc(nodes, func(a, b api.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// HasLease reports whether a majority has heard from this node lately.
func (n *Node) HasLease() bool { return n.meta.HasLease() }

// Role is this node's in the metadata group.
func (n *Node) Role() string {
	status, self := n.meta.Status(), n.gossip.Self().ID
	for _, member := range status.Nodes {
		switch {
		case member.ID != self:
		case status.Leader == self:
			return api.Leader
		case member.Voter:
			return api.Voter
		default:
			return api.Learner
		}
	}
	return api.Joining
}

// Links has one for each live peer, without rates. It is blank while there is no session.
func (n *Node) Links() []api.Link {
	links := []api.Link{}
	for _, peer := range n.gossip.Peers() {
		var s link.Stats
		if session, found := n.sessions.Load(peer.ID); found {
			s = session.(*link.Session).Stats()
		}
		links = append(links, api.Link{
			PeerID: showID(peer.ID), Peer: peer.Name, Connected: s.Connected, Since: s.Since.UTC(), Version: s.Version, Reconnects: s.Reconnects,
			Sent: showTraffic(s.Sent), Received: showTraffic(s.Received), Buffered: s.Buffered, BufferedHigh: s.BufferedHigh,
		})
	}
	return links
}

func showTraffic(t link.Traffic) api.Traffic {
	return api.Traffic{Messages: t.Messages, Bytes: t.Bytes, WireBytes: t.WireBytes}
}

// OpenAdmin connects to what another node has given to ServeAdmin.
func (n *Node) OpenAdmin(ctx context.Context, nodeID string) (net.Conn, error) {
	id, err := parseID(nodeID)
	if err != nil {
		return nil, err
	}
	return n.mesh.Open(ctx, id, adminService)
}

// ServeAdmin gives serve the streams that other nodes open with OpenAdmin.
func (n *Node) ServeAdmin(serve func(net.Conn)) {
	n.mesh.OnStream(adminService, func(_ uint64, stream net.Conn) { serve(stream) })
}
