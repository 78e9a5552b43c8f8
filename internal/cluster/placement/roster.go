package placement

import (
	"slices"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/config"
)

// retiredMax nodes are remembered as retired.
const retiredMax = 1024

// A Roster says who is in the cluster and who keeps what. One that has been
// proposed is never changed. Its JSON is stored.
type Roster struct {
	// Version is 0 before the first, and rises by one with each.
	Version  uint64          `json:"version"`
	Replicas config.Replicas `json:"replicas"`
	Nodes    []Node          `json:"nodes"`             // by Number
	Retired  []Node          `json:"retired,omitempty"` // the latest last
	Numbered uint32          `json:"numbered"`          // the highest Number given out
	Shares   []Share         `json:"shares"`            // by partition
}

// A Node is one that has been let in.
type Node struct {
	ID       uint64        `json:"id"`
	Number   uint32        `json:"number"`
	Name     string        `json:"name"`
	Standing meta.Standing `json:"standing,omitempty"`
}

// A Share is where a partition should be, by node ID.
type Share struct {
	Nodes  []uint64 `json:"nodes"`
	Leader uint64   `json:"leader"`
}

// Node returns the one with that ID, unless it is retired or unknown.
func (r *Roster) Node(id uint64) *Node {
	if i := slices.IndexFunc(r.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return &r.Nodes[i]
	}
	return nil
}

// Named is like Node.
func (r *Roster) Named(name string) *Node {
	if i := slices.IndexFunc(r.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return &r.Nodes[i]
	}
	return nil
}

// Standing is Active for an unknown node.
func (r *Roster) Standing(id uint64) meta.Standing {
	if n := r.Node(id); n != nil {
		return n.Standing
	}
	if i := slices.IndexFunc(r.Retired, func(n Node) bool { return n.ID == id }); i >= 0 {
		return r.Retired[i].Standing
	}
	return meta.Active
}

// draft returns a copy to change.
func (r *Roster) draft() *Roster {
	d := *r
	d.Nodes, d.Retired, d.Shares = slices.Clone(r.Nodes), slices.Clone(r.Retired), slices.Clone(r.Shares)
	for i := range d.Shares {
		d.Shares[i].Nodes = slices.Clone(d.Shares[i].Nodes)
	}
	return &d
}

func (r *Roster) sameAs(o *Roster) bool {
	return r.Replicas == o.Replicas && slices.Equal(r.Nodes, o.Nodes) && slices.Equal(r.Retired, o.Retired) &&
		slices.EqualFunc(r.Shares, o.Shares, func(a, b Share) bool { return a.Leader == b.Leader && slices.Equal(a.Nodes, b.Nodes) })
}

func (r *Roster) admit(id uint64, name string) {
	r.Numbered++
	r.Nodes = append(r.Nodes, Node{ID: id, Number: r.Numbered, Name: name})
}

func (r *Roster) retire(node Node, why meta.Standing) {
	node.Standing = why
	r.Nodes = slices.DeleteFunc(r.Nodes, func(n Node) bool { return n.ID == node.ID })
	r.Retired = append(r.Retired[max(0, len(r.Retired)+1-retiredMax):], node)
}

// replace gives a node's places to its successor, so that nothing else moves.
func (r *Roster) replace(old Node, successor uint64) {
	r.retire(old, meta.Replaced)
	for i := range r.Shares {
		share := &r.Shares[i]
		if at := slices.Index(share.Nodes, old.ID); at >= 0 {
			share.Nodes[at] = successor
		}
		if share.Leader == old.ID {
			share.Leader = successor
		}
	}
}
