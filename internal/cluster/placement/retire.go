package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rotamq/rota/internal/cluster/meta"
)

// The errors of Drain, Undrain and Remove, apart from a context's.
var (
	ErrNoNode     = errors.New("the cluster has no such node")
	ErrNoMajority = errors.New("this node cannot reach a majority of its cluster")
	ErrImpossible = errors.New("impossible")
)

// An impossibility is ErrImpossible, with a cause in its place.
type impossibility struct{ error }

func (impossibility) Is(target error) bool { return target == ErrImpossible }

func impossible(format string, args ...any) error { return impossibility{fmt.Errorf(format, args...)} }

// Drain plans a node's replicas away. It returns once this node has applied that.
func (p *Placement) Drain(ctx context.Context, id uint64) error {
	return p.amend(ctx, id, meta.Draining, func(draft *Roster, node *Node) error {
		if !p.leased(id) {
			return impossible("%s is down, so it cannot hand anything over; start it again, or remove it", node.Name)
		}
		node.Standing = meta.Draining
		if !slices.ContainsFunc(draft.Nodes, func(n Node) bool { return n.Standing == meta.Active && p.leased(n.ID) }) {
			return impossible("no other node is up to take over from %s; add one first", node.Name)
		}
		return nil
	})
}

// Undrain lets a draining or drained node have its share again.
func (p *Placement) Undrain(ctx context.Context, id uint64) error {
	if r := p.Roster(); r.Node(id) != nil && r.Standing(id) != meta.Draining {
		return nil
	}
	return p.amend(ctx, id, meta.Active, func(_ *Roster, node *Node) error {
		node.Standing = meta.Active
		return nil
	})
}

// Remove retires a node for good. The caller makes sure that the partitions can do without it.
func (p *Placement) Remove(ctx context.Context, id uint64) error {
	return p.amend(ctx, id, meta.Removed, func(draft *Roster, node *Node) error {
		draft.retire(*node, meta.Removed)
		return nil
	})
}

func (p *Placement) leased(id uint64) bool { return (*p.group.Leases())[id].Leased }

// amend proposes an edit of each new roster, until one gives the node that standing.
func (p *Placement) amend(ctx context.Context, id uint64, goal meta.Standing, edit func(draft *Roster, node *Node) error) (refusal error) {
	var tried uint64 // the version that was last edited
	err := p.await(ctx, func() bool {
		switch current := p.state.Roster; {
		case current.Standing(id) == goal:
		case !p.group.HasLease():
			refusal = ErrNoMajority
		case current.Node(id) == nil:
			refusal = ErrNoNode
		case current.Version == tried:
			return false
		default:
			draft := current.draft()
			if refusal = edit(draft, draft.Node(id)); refusal == nil {
				refusal = p.rebalance(draft)
			}
			if tried = current.Version; refusal == nil {
				p.propose(draft)
				return false
			}
		}
		return true
	})
	return errors.Join(refusal, err)
}

// rebalance refuses a draft that would leave a partition to nodes of which half or more are down.
func (p *Placement) rebalance(draft *Roster) error {
	draft.balance(p.leased)
	for i, share := range draft.Shares {
		var down []string
		for _, id := range share.Nodes {
			if draft.Node(id) == nil {
				return impossible("no other node is up to keep partition %d", i)
			} else if !p.leased(id) {
				down = append(down, draft.Node(id).Name)
			}
		}
		if 2*len(down) >= len(share.Nodes) && !slices.Equal(share.Nodes, p.state.Roster.Shares[i].Nodes) {
			return impossible("partition %d would have no majority, as %s is down; first start or remove that node, or add another", i, down[0])
		}
	}
	return nil
}
