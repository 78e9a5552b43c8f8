package gossip

import (
	"context"
	"slices"
	"time"
)

// AwaitSuspects follows Join, in which memberlist leaves out the nodes that have
// missed a probe, though they may be serving clients. It waits until each has
// joined Peers or been found dead, and names those that are left when ctx ends.
func (g *Gossip) AwaitSuspects(ctx context.Context) (unmet []string) {
	for _, peer := range g.Peers() {
		for g.isAlive(peer.run()) {
			answer, err := g.greet(ctx, peer.Control, helloTimeout)
			if ctx.Err() != nil {
				return unmet
			}
			if unmet = g.strangers(answer.Peers); err != nil || len(unmet) == 0 {
				break
			}
			time.Sleep(startPause)
			// Gossip may miss this node. A failure here is followed by another try.
			_, _ = g.list.Load().Join([]string{peer.Control.String()})
		}
	}
	return unmet
}

// strangers names the members that this node knows no current run of.
func (g *Gossip) strangers(members []Member) (names []string) {
	self, peers := g.Self(), g.Peers()
	for _, m := range members {
		stands := func(peer Member) bool { return peer.clash(m) != nil && peer.Born >= m.Born }
		if self.clash(m) == nil && !slices.ContainsFunc(peers, stands) {
			names = append(names, m.Name)
		}
	}
	return names
}
