package meta

import (
	"slices"

	"github.com/rotamq/rota/internal/cluster/codec"
)

// A staff is the group's members, sorted by what its leader can do with them.
type staff struct {
	voters     []Presence
	fit, unfit []Presence // the voters that are Active, and the rest
	candidates []Presence // the Active learners that keep up
	eligible   int        // Active members
}

// wanted is the number of voters that the group should have. Two are no
// sturdier than one, so a second is kept but never added.
func (s *staff) wanted() int {
	switch {
	case s.eligible >= 5:
		return 5
	case s.eligible >= 3:
		return 3
	}
	return max(1, min(s.eligible, len(s.voters)))
}

// canSpare reports that a majority of the other voters answers.
func (s *staff) canSpare(id uint64) bool {
	answering := 0
	for _, v := range s.voters {
		answering += int(codec.Bit(v.ID != id && v.answers()))
	}
	return 2*answering > len(s.voters)-1
}

func (p Presence) answers() bool { return p.Alive && p.Leased && p.Silent < 2*renewTime }

// restaff makes at most one change of members, as Raft takes one at a time.
func (g *Group) restaff(nodes []Presence) {
	if g.addLearner(nodes) || !g.leased {
		return
	}
	var s staff
	for _, n := range nodes {
		standing := g.standing(n.ID)
		_, everLeased := g.state.nodes[n.ID]
		if !n.Voter && (standing.Retired() || !n.Alive && (standing == Lost || !everLeased)) {
			g.replica.Remove(n.ID)
			return
		}
		s.eligible += int(codec.Bit(standing == Active && (n.Voter || everLeased)))
		switch {
		case n.Voter && standing == Active:
			s.voters, s.fit = append(s.voters, n), append(s.fit, n)
		case n.Voter:
			s.voters, s.unfit = append(s.voters, n), append(s.unfit, n)
		case standing == Active && n.answers() && g.replica.Holds(n.ID, g.duties.applied):
			s.candidates = append(s.candidates, n)
		}
	}
	g.changeVoters(&s)
}

func (g *Group) addLearner(nodes []Presence) bool {
	for _, m := range g.members {
		known := slices.ContainsFunc(nodes, func(n Presence) bool { return n.ID == m.ID })
		if !known && !g.standing(m.ID).Retired() && (m.Cluster == 0 || m.Cluster == g.charter.Cluster) {
			g.replica.AddLearner(m.ID)
			return true
		}
	}
	return false
}

func (g *Group) changeVoters(s *staff) {
	short := s.wanted() - len(s.fit)
	// One more voter on top of an odd number only makes the majority larger.
	grows := short > 0 && (len(s.candidates) > 1 || len(s.candidates) == 1 && (len(s.unfit) > 0 || len(s.voters)%2 == 0))
	for _, v := range s.unfit {
		// A voter that still answers goes after its successor has come. A lost one
		// stays while there is none, as it may come back.
		if waits := grows && v.answers() || !grows && g.standing(v.ID) == Lost && len(s.fit) < 3; !waits && g.demote(s, v) {
			return
		}
	}
	if grows {
		g.quiet.Info("giving a node a vote", "node", s.candidates[0].Name)
		g.replica.Promote(s.candidates[0].ID)
	} else if short < 0 && len(s.unfit) == 0 {
		others := slices.DeleteFunc(slices.Clone(s.fit), func(v Presence) bool { return v.ID == g.self.ID })
		silent := slices.IndexFunc(others, func(v Presence) bool { return !v.answers() })
		g.demote(s, others[max(silent, 0)])
	}
}

// demote reports whether it could act.
func (g *Group) demote(s *staff, v Presence) bool {
	switch {
	case !s.canSpare(v.ID):
		return false
	case v.ID == g.self.ID:
		return g.replica.HandOver(func(id uint64) bool { return g.standing(id) == Active })
	}
	g.quiet.Info("taking a node's vote away", "node", v.Name)
	g.replica.AddLearner(v.ID)
	return true
}
