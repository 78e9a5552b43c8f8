package meta

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/cluster/consensus"
)

// A Standing is what the cluster wants of a node.
type Standing uint8

// The standings. A node that nobody has heard of is Active.
const (
	Active   Standing = iota
	Draining          // it gives up its vote
	Lost              // it has been down for so long that others take its place
	Removed           // for good, by an administrator
	Replaced          // for good, by a node of the same name
)

// Retired reports that the node may never come back.
func (s Standing) Retired() bool { return s >= Removed }

// A Steward keeps the nodes' standings. Its methods run on the group's goroutine.
type Steward interface {
	Standing(node uint64) Standing
	// Review is called on each tick while this node leads, with the group's members.
	Review(nodes []Presence)
}

// A Presence is a member of the group, as its leader sees it.
type Presence struct {
	ID     uint64
	Name   string // empty if it is not known yet
	Voter  bool
	Leased bool
	Alive  bool // as membership has it
	// Silent is the time since it renewed its lease, or since this node came to lead if that is less.
	Silent time.Duration
}

// SetSteward must come before Start. Without one, every node is Active.
func (g *Group) SetSteward(s Steward) { g.steward = s }

func (g *Group) standing(node uint64) Standing {
	if g.steward == nil {
		return Active
	}
	return g.steward.Standing(node)
}

func (g *Group) member(id uint64) (m Member, alive bool) {
	if id == g.self.ID {
		return Member{ID: id, Name: g.self.Name, Cluster: g.Founded()}, true
	}
	if i := slices.IndexFunc(g.members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return g.members[i], true
	}
	return m, false
}

// presences are by name, and then by ID.
func (g *Group) presences(status consensus.Status, now time.Duration) (nodes []Presence) {
	for i, id := range slices.Concat(status.Voters, status.Learners) {
		m, alive := g.member(id)
		node := g.state.nodes[id]
		nodes = append(nodes, Presence{
			ID: id, Name: cmp.Or(m.Name, node.name), Voter: i < len(status.Voters), Leased: node.leased, Alive: alive,
			Silent: now - max(g.renewedAt[id], g.duties.since),
		})
	}
	slices.SortFunc(nodes, func(a, b Presence) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return nodes
}

// errRetired is a node that its cluster will not have back.
var errRetired = errors.New("this node is no longer a member of its cluster")

// dismissed reports a retired node that the group has no more need of.
func (g *Group) dismissed(id uint64) bool {
	return g.standing(id).Retired() && !slices.Contains(g.replica.Status().Voters, id)
}

// dismissRetired tells those that still run, or have come back.
func (g *Group) dismissRetired() {
	for _, m := range g.members {
		if g.dismissed(m.ID) {
			g.post(m.ID, kindRetired, g.charter.Cluster, []byte{byte(g.standing(m.ID))})
		}
	}
}

// retire ends this node's part for good.
func (g *Group) retire(why Standing) error {
	g.charter.Retired = why
	return errors.Join(g.charter.bar(), writeCharter(g.dir, g.charter))
}
