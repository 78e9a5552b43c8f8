package placement

import (
	"slices"

	"github.com/rotamq/rota/internal/cluster/meta"
)

// Review is the leader's: it proposes a new roster if the nodes have changed.
func (s section) Review(nodes []meta.Presence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underWay || s.unsent.Roster != nil {
		return
	}
	present := map[uint64]meta.Presence{}
	for _, n := range nodes {
		present[n.ID] = n
	}
	draft := s.state.Roster.draft()
	first := draft.Version == 0
	if first {
		draft.Replicas, draft.Shares = s.options.Replicas, make([]Share, s.options.Partitions)
	}
	// The founders have their shares from the start, so that nothing has to move.
	isUp := func(id uint64) bool { n := present[id]; return n.Alive && (n.Leased || first && n.Voter) }
	for _, n := range nodes {
		if isUp(n.ID) && !draft.Standing(n.ID).Retired() {
			s.enrol(draft, n, present)
		}
	}
	s.markLost(draft, present)
	s.grantWishes(draft)
	if draft.balance(isUp); len(draft.Nodes) > 0 && !draft.sameAs(s.state.Roster) {
		s.propose(draft)
	}
}

// enrol takes note of a node that is up. Only a newcomer replaces its namesake.
func (s section) enrol(draft *Roster, n meta.Presence, present map[uint64]meta.Presence) {
	switch known, namesake := draft.Node(n.ID), draft.Named(n.Name); {
	case known != nil:
		if namesake == nil {
			known.Name = n.Name
		}
		if known.Standing == meta.Lost {
			s.options.Log.Info("a lost node is back, and gets its share again", "node", n.Name)
			known.Standing = meta.Active
		}
	case namesake == nil:
		draft.admit(n.ID, n.Name)
	case !present[namesake.ID].Alive: // else membership has yet to settle which of the two runs
		s.options.Log.Info("a node has a new identity, and takes the place of its old one", "node", n.Name)
		draft.replace(*namesake, n.ID)
		draft.admit(n.ID, n.Name)
	}
}

func (s section) markLost(draft *Roster, present map[uint64]meta.Presence) {
	for i := range draft.Nodes {
		node := &draft.Nodes[i]
		if n := present[node.ID]; node.Standing == meta.Active && !n.Leased && n.Silent >= s.options.ReplaceAfter {
			s.options.Log.Warn("a node has been down for too long: others take over its replicas and its vote, as far as they can",
				"node", node.Name, "replace_after", s.options.ReplaceAfter)
			node.Standing = meta.Lost
		}
	}
}

// grantWishes changes the number of replicas once every node that counts wants the same.
func (s section) grantWishes(draft *Roster) {
	want := s.options.Replicas
	objects := func(n Node) bool { return n.Standing != meta.Lost && s.state.Wishes[n.ID] != want }
	if draft.Replicas != want && !slices.ContainsFunc(draft.Nodes, objects) {
		s.options.Log.Info("all nodes ask for another number of replicas", "was", draft.Replicas, "now", want)
		draft.Replicas = want
	}
}

// checkSettings warns, once, of those that differ from the cluster's. It needs
// mu, and a roster that is not from the replay of an old log.
func (s section) checkSettings() {
	r, o := s.state.Roster, s.options
	if r.Version == 0 || s.checked {
		return
	}
	if s.checked = true; len(r.Shares) != o.Partitions {
		o.Log.Warn("ignored --partitions, as the number is fixed when a cluster is founded", "given", o.Partitions, "cluster", len(r.Shares))
	}
	if r.Replicas != o.Replicas {
		o.Log.Warn("--replicas differs from the cluster's, which changes only once all nodes have the same", "given", o.Replicas, "cluster", r.Replicas)
	}
}
