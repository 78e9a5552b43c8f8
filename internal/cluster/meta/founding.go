package meta

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Of the nodes that expect N, the one with the lowest ID invites the next N-1,
// and founds the cluster when all have promised. A promise is on disk, and
// binds until its founder frees it, so no node counts towards two clusters.

// A node that waits to be let in says so every waitTicks, the first time after a tenth of that.
const waitTicks = 200

// An attempt is this node's at founding. It is given up by forgetting it.
type attempt struct {
	cluster          uint64
	voters, promised []uint64
}

// founders returns the voters of the cluster that this node would found, or nil.
func (g *Group) founders() []uint64 {
	ids := []uint64{g.self.ID}
	for _, m := range g.members {
		switch {
		case m.Cluster != 0:
			if g.ticks%waitTicks == waitTicks/10 {
				g.log.Warn("another node reports a cluster, so this one waits for that cluster's majority to let it in", "node", m.Name)
			}
			return nil
		case m.Expect == g.expect:
			ids = append(ids, m.ID)
		case m.Expect != 0 && g.expect != 0:
			g.quiet.Warn("a node expects another number of founders, so it does not count as one", "node", m.Name, "its", m.Expect, "ours", g.expect)
		}
	}
	if slices.Sort(ids); g.members == nil || g.expect == 0 || len(ids) < g.expect {
		return nil
	}
	if g.charter.Rejoins || g.hooks.MayFound != nil && !g.hooks.MayFound() {
		return nil
	}
	return ids[:g.expect]
}

// found takes the next step towards a cluster, on each tick until there is one.
func (g *Group) found() error {
	if promise := g.charter; promise.Founder != 0 {
		// A founder that was wiped can free nobody.
		if slices.ContainsFunc(g.members, func(m Member) bool { return m.Name == promise.FounderName && m.ID != promise.Founder }) {
			return g.setCharter(charter{})
		}
		if !g.post(promise.Founder, kindPromise, promise.Cluster, nil) {
			g.quiet.Warn("waiting for the node that began to found the cluster", "node", promise.FounderName)
		}
		return nil
	}
	voters, a := g.founders(), &g.attempt
	if voters == nil || voters[0] != g.self.ID {
		*a = attempt{}
		return nil
	}
	if !slices.Equal(voters, a.voters) {
		*a = attempt{cluster: cmp.Or(rand.Uint64(), 1), voters: voters}
	}
	if len(a.promised) < len(voters)-1 {
		for _, id := range voters[1:] {
			g.post(id, kindInvite, a.cluster, nil)
		}
		return nil
	}
	// The log comes first. Without the charter it was never spoken of, and recover discards it.
	if err := g.replica.Found(voters); err != nil {
		return err
	}
	g.log.Info("founded the cluster", "voters", len(voters))
	return g.setCharter(charter{Cluster: a.cluster})
}
