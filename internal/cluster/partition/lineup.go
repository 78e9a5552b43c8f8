package partition

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// A seat is a member as its leader sees it.
type seat struct {
	id    uint64
	match uint64
	self  bool
	voter bool

	wanted, preferred, retired bool // its node, by the plan
	replaced                   bool // its node has since spoken for another replica
	active                     bool // it answers
	keepsUp                    bool // it has what was committed half a second ago
	prompt                     bool // it could lead at once
}

// A lineUp is all that a leader needs to choose its next step towards the plan.
type lineUp struct {
	seats     []seat
	newcomers []uint64 // empty replicas on wanted nodes
	wanted    int
}

func (l lineUp) find(match func(seat) bool) *seat {
	if i := slices.IndexFunc(l.seats, match); i >= 0 {
		return &l.seats[i]
	}
	return nil
}

func (l lineUp) count(match func(seat) bool) (n int) {
	for _, s := range l.seats {
		if match(s) {
			n++
		}
	}
	return n
}

func (l lineUp) voters() int { return l.count(func(s seat) bool { return s.voter }) }

// canSpare reports whether most of the other voters keep up.
func (l lineUp) canSpare(voter seat) bool {
	return l.count(func(s seat) bool { return s.voter && s.keepsUp && s.id != voter.id }) > (l.voters()-1)/2
}

// mostHave reports whether most voters have an entry.
func (l lineUp) mostHave(index uint64) bool {
	return l.count(func(s seat) bool { return s.voter && s.match >= index }) > l.voters()/2
}

// nextChange returns nil if there is nothing to do for now. A voter goes only once
// another has its data, or it is lost for good. The leader's own removal is for its heir to propose.
func (l lineUp) nextChange() *raftpb.ConfChange {
	if l.wanted == 0 {
		return nil
	}
	if s := l.find(func(s seat) bool {
		return !s.voter && (!s.wanted || s.replaced) || s.voter && s.retired && l.canSpare(s)
	}); s != nil {
		return memberChange(raftpb.ConfChangeRemoveNode, s.id)
	}
	for _, id := range l.newcomers {
		if l.find(func(s seat) bool { return numberOf(s.id) == numberOf(id) && (!s.voter || s.active && !s.replaced) }) == nil {
			return memberChange(raftpb.ConfChangeAddLearnerNode, id)
		}
	}
	for _, learner := range l.seats {
		if learner.voter || !learner.keepsUp {
			continue
		}
		// A node never has two votes.
		old := l.find(func(s seat) bool { return s.voter && numberOf(s.id) == numberOf(learner.id) })
		if old == nil {
			return memberChange(raftpb.ConfChangeAddNode, learner.id)
		}
		if !old.active && l.canSpare(*old) {
			return memberChange(raftpb.ConfChangeRemoveNode, old.id)
		}
	}
	if l.voters() <= l.wanted {
		return nil
	}
	for _, first := range []func(seat) bool{
		func(s seat) bool { return !s.active },
		func(s seat) bool { return !s.self },
		func(s seat) bool { return s.self },
	} {
		if s := l.find(func(s seat) bool { return s.voter && !s.wanted && first(s) && l.canSpare(s) }); s != nil {
			return memberChange(raftpb.ConfChangeRemoveNode, s.id)
		}
	}
	return nil
}

func (l lineUp) settled() bool {
	return len(l.seats) == l.wanted && l.count(func(s seat) bool { return s.voter && s.wanted && s.keepsUp && !s.replaced }) == l.wanted
}

// heir returns the voter that should lead in place of this one, or nil if none can.
func (l lineUp) heir() (best *seat) {
	rank := func(s *seat) int {
		switch {
		case s.preferred:
			return 2
		case s.wanted:
			return 1
		}
		return 0
	}
	for i := range l.seats {
		s := &l.seats[i]
		if s.voter && s.prompt && !s.self && (best == nil || rank(s) > rank(best) || rank(s) == rank(best) && s.match > best.match) {
			best = s
		}
	}
	return best
}
