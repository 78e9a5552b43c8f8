package placement

import (
	"cmp"
	"slices"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/config"
)

// A balancer spreads a draft's shares over its nodes, and moves only what it
// must. A node that is down keeps what it has, and is given no more.
type balancer struct {
	*Roster
	up    []uint64 // the Active nodes that run, by Number
	keeps map[uint64]int
	leads map[uint64]int
}

func (r *Roster) balance(isUp func(id uint64) bool) {
	b := balancer{Roster: r, keeps: map[uint64]int{}, leads: map[uint64]int{}}
	for _, n := range r.Nodes {
		if n.Standing == meta.Active && isUp(n.ID) {
			b.up = append(b.up, n.ID)
		}
	}
	if len(b.up) == 0 {
		return
	}
	for _, share := range r.Shares {
		for _, id := range share.Nodes {
			b.keeps[id]++
		}
		b.leads[share.Leader]++
	}
	for i := range r.Shares {
		b.staff(&r.Shares[i])
	}
	for b.moveReplica() {
	}
	for i := range r.Shares {
		b.appoint(&r.Shares[i])
	}
	for slices.ContainsFunc(r.Nodes, b.shedLeadership) {
	}
}

func (b *balancer) active(id uint64) bool { return b.Node(id) != nil && b.Standing(id) == meta.Active }

func (b *balancer) byKept(x, y uint64) int { return cmp.Compare(b.keeps[x], b.keeps[y]) }

func (b *balancer) add(share *Share, id uint64) {
	share.Nodes = append(share.Nodes, id)
	b.keeps[id]++
}

func (b *balancer) drop(share *Share, id uint64) {
	share.Nodes = slices.DeleteFunc(share.Nodes, func(n uint64) bool { return n == id })
	b.keeps[id]--
}

// staff gives a share as many nodes as it should have. A lost one stays if no other can take its place.
func (b *balancer) staff(share *Share) {
	want := int(b.Replicas)
	if b.Replicas == config.AllReplicas {
		want = len(b.Nodes)
	}
	var lost []uint64
	for _, id := range slices.Clone(share.Nodes) {
		if b.Standing(id) == meta.Lost {
			lost = append(lost, id)
		}
		if !b.active(id) {
			b.drop(share, id)
		}
	}
	spare := slices.DeleteFunc(slices.Clone(b.up), func(id uint64) bool { return slices.Contains(share.Nodes, id) })
	slices.SortStableFunc(spare, b.byKept)
	for _, id := range append(spare, lost...) {
		if len(share.Nodes) < want {
			b.add(share, id)
		}
	}
	for len(share.Nodes) > want {
		surplus := slices.MaxFunc(share.Nodes, b.byKept)
		if down := slices.IndexFunc(share.Nodes, func(id uint64) bool { return !slices.Contains(b.up, id) }); down >= 0 {
			surplus = share.Nodes[down]
		}
		b.drop(share, surplus)
	}
}

// moveReplica moves one from the fullest node to the emptiest, if that evens them out.
func (b *balancer) moveReplica() bool {
	from, to := slices.MaxFunc(b.up, b.byKept), slices.MinFunc(b.up, b.byKept)
	if b.keeps[from]-b.keeps[to] < 2 {
		return false
	}
	var chosen *Share
	for i := range b.Shares {
		share := &b.Shares[i]
		if slices.Contains(share.Nodes, from) && !slices.Contains(share.Nodes, to) && (chosen == nil || chosen.Leader == from) {
			chosen = share
		}
	}
	b.drop(chosen, from)
	b.add(chosen, to)
	return true
}

func (b *balancer) setLeader(share *Share, id uint64) {
	b.leads[share.Leader]--
	b.leads[id]++
	share.Leader = id
}

// appoint sees to it that a share's leader is one of its active nodes.
func (b *balancer) appoint(share *Share) {
	fit := slices.DeleteFunc(slices.Clone(share.Nodes), func(id uint64) bool { return !b.active(id) })
	if len(fit) > 0 && !slices.Contains(fit, share.Leader) {
		b.setLeader(share, slices.MinFunc(fit, func(x, y uint64) int { return cmp.Compare(b.leads[x], b.leads[y]) }))
	}
}

// shedLeadership looks for the shortest chain of handovers that ends at a node
// that leads at least two partitions fewer, and makes them.
func (b *balancer) shedLeadership(from Node) bool {
	takes := map[uint64]*Share{from.ID: nil}
	for queue := []uint64{from.ID}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if b.leads[at] <= b.leads[from.ID]-2 {
			for at != from.ID {
				giver := takes[at].Leader
				b.setLeader(takes[at], at)
				at = giver
			}
			return true
		}
		for i := range b.Shares {
			if share := &b.Shares[i]; share.Leader == at {
				for _, id := range share.Nodes {
					if _, seen := takes[id]; !seen && slices.Contains(b.up, id) {
						takes[id], queue = share, append(queue, id)
					}
				}
			}
		}
	}
	return false
}
