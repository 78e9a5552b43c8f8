package meta

import "time"

const (
	// A new leader gives the others graceTime to renew leases that nobody could.
	graceTime = 1500 * time.Millisecond
	sweepTime = 30 * time.Second
	// willsMax are being published at a time.
	willsMax = 1024
)

// duties are the state of a leader's chores.
type duties struct {
	term        uint64
	since       time.Duration
	applied     uint64 // at the last tick
	sweptAt     time.Duration
	lapsing     map[uint64]position
	willsOut    map[connection]bool // those of orphans still in the state
	willsActive int
}

// lead does the chores that one node must do for all, and reports whether this is that node.
func (g *Group) lead(now time.Duration) bool {
	status, d := g.replica.Status(), &g.duties
	if status.Leader != g.self.ID || g.leaving {
		return false
	}
	if d.term != status.Term {
		d.term, d.since, d.lapsing = status.Term, now, map[uint64]position{}
	}
	nodes := g.presences(status, now)
	if g.steward != nil && g.leased {
		g.steward.Review(nodes)
	}
	g.restaff(nodes)
	d.applied = status.Applied
	for id, node := range g.state.nodes {
		if node.leased && now-g.renewedAt[id] >= leaseTime && now-d.since >= graceTime && d.lapsing[id] != node.position {
			g.log.Warn("a node's lease has lapsed: freeing its client IDs and publishing their wills", "node", node.name)
			d.lapsing[id] = node.position
			g.commands.Numbers(opLapse, id, node.born, node.batch)
		}
	}
	if now-d.sweptAt >= sweepTime {
		d.sweptAt = now
		g.proposeSweep()
	}
	return true
}

func (g *Group) proposeSweep() {
	now := time.Now().UnixMilli()
	for _, value := range g.state.retained {
		if expired(value, now) {
			g.commands.Numbers(opSweep, uint64(now))
			return
		}
	}
}

// publishWills strikes a will out only after publishing it, so a leader that dies in between leaves it to the next.
func (g *Group) publishWills() {
	d := &g.duties
	before := d.willsOut
	d.willsOut = map[connection]bool{}
	for client := range g.state.orphaned {
		for _, h := range g.state.holders[client] {
			switch {
			case h.standing != orphan:
			case before[h.connection]:
				d.willsOut[h.connection] = true
			case d.willsActive < willsMax && !g.Behind():
				d.willsOut[h.connection] = true
				d.willsActive++
				g.hooks.PublishWill(client.name, h.will, func() {
					g.do(func() {
						d.willsActive--
						encodeClaimant(&g.commands, opWillOut, client, h.connection)
					})
				})
			}
		}
	}
}
