package meta

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

func (s *sim) awaitMembers(voters, learners int) {
	s.t.Helper()
	settled := func() bool {
		return !slices.ContainsFunc(s.running(), func(n *simNode) bool {
			status := n.replica.Status()
			return len(status.Voters) != voters || len(status.Learners) != learners || !n.HasLease()
		})
	}
	s.await("the number of members", settled)
	if s.run(3 * time.Second); !settled() {
		s.t.Fatal("the members did not stay as they should be")
	}
}

func (s *sim) awaitVoters(want ...*simNode) {
	s.t.Helper()
	s.await("the voters", func() bool {
		return !slices.ContainsFunc(s.running(), func(n *simNode) bool {
			voters := n.replica.Status().Voters
			return len(voters) != len(want) || slices.ContainsFunc(want, func(w *simNode) bool { return !slices.Contains(voters, w.id) })
		})
	})
}

func (s *sim) leader() *simNode {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *simNode) bool { return n.Group != nil && n.replica.Status().Leader == n.id })]
}

func TestVotersGrowWithTheCluster(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 1, 1)
	for _, voters := range []int{1, 1, 3, 3, 5, 5, 5} {
		s.awaitMembers(voters, len(s.nodes)-voters)
		s.add(0)
	}
}

func TestFoundersBeyondTheNeedGiveUpTheirVotes(t *testing.T) {
	t.Parallel()
	for founders, voters := range map[int]int{2: 2, 4: 3, 7: 5} {
		newSim(t, 0, founders, founders).awaitMembers(voters, founders-voters)
	}
}

func TestLostVoterStaysUntilAnotherCanTakeItsPlace(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	a, b, lost := s.nodes[0], s.nodes[1], s.nodes[2]
	lost.crash()
	s.standings[lost.id] = Lost
	s.awaitMembers(3, 0)

	successor := s.add(0)
	s.awaitVoters(a, b, successor)
	s.awaitMembers(3, 0)

	delete(s.standings, lost.id)
	lost.start()
	s.awaitMembers(3, 1)
	s.awaitVoters(a, b, successor)
}

func TestDrainingLeaderHandsOverItsVoteAndKeepsItsLease(t *testing.T) {
	overSeeds(t, 4, func(t *testing.T, seed uint64) {
		s := newSim(t, seed, 3, 3)
		s.awaitLeases()
		s.add(0)
		s.awaitMembers(3, 1)
		for left := slices.Clone(s.nodes); len(left) > 1; {
			leader := s.leader()
			epoch := leader.Epoch()
			s.standings[leader.id] = Draining
			left = slices.DeleteFunc(left, func(n *simNode) bool { return n == leader })
			if s.awaitVoters(left...); leader.Epoch() != epoch {
				t.Fatal("the draining node lost its lease")
			}
		}
	})
}

func TestVoteIsKeptWhileTheOthersHaveNoMajorityWithoutIt(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	s.nodes[0].crash()
	s.run(2 * leaseTime)
	s.standings[s.nodes[1].id] = Draining
	s.awaitMembers(3, 0)
	s.nodes[0].start()
	s.awaitVoters(s.nodes[0], s.nodes[2])
}

func TestRetiredNodeIsToldAndRemembers(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	gone := s.nodes[2]
	gone.crash()
	s.standings[gone.id] = Removed
	s.awaitMembers(2, 0)
	gone.start()
	s.await("the node to be told", func() bool { return errors.Is(gone.stopped, errRetired) })
	if _, _, err := Check(gone.disk); !errors.Is(err, errRetired) {
		t.Errorf("its folder gives %v", err)
	}
	s.awaitMembers(2, 0)
}

func TestNodeThatHasForgottenEntriesNeverRunsAgainUnderItsID(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	leader := s.leader()
	n := s.nodes[slices.IndexFunc(s.nodes, func(n *simNode) bool { return n != leader })]
	s.run(10 * time.Second)
	n.crash()
	cluster := leader.Founded()
	n.must(Rejoin(n.disk, cluster)) // which empties the log
	n.start()
	s.await("the node to notice", func() bool { return errors.Is(n.stopped, ErrForgotten) })
	if got, damage, err := Check(n.disk); got != cluster || !errors.Is(damage, ErrForgotten) || err != nil {
		t.Errorf("its folder gives %x, %v and %v", got, damage, err)
	}
	if err := n.tryStart(); !errors.Is(err, ErrForgotten) {
		t.Errorf("a restart gives %v", err)
	}
}

func TestNodeThatRejoinsFoundsNothing(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 0, 0)
	n := &simNode{sim: s, id: 1, expect: 1, disk: simdisk.New(1 << 30)}
	n.must(Rejoin(n.disk, 0))
	s.nodes = append(s.nodes, n)
	n.start()
	if s.run(10 * time.Second); n.Founded() != 0 {
		t.Error("it founded a cluster")
	}
}

// Every founder is replaced in turn, and nothing that was acknowledged may be lost.
func TestVotersAreReplacedUnderFaults(t *testing.T) {
	overSeeds(t, 6, func(t *testing.T, seed uint64) {
		s := newSim(t, seed, 3, 3)
		s.awaitLeases()
		var writes []simWrite
		for range 4 {
			old := s.nodes[0]
			if s.add(0); s.random.IntN(2) == 0 {
				s.standings[old.id] = Draining
			} else {
				s.standings[old.id] = Lost
			}
			for range 30 {
				s.strike()
				if n := s.nodes[s.random.IntN(len(s.nodes))]; n.Group != nil {
					writes = append(writes, n.publish(s.now.String(), []byte("x")))
				}
				s.run(300 * time.Millisecond)
			}
			s.mend()
			s.awaitVoters(s.nodes[1:]...)
			old.crash()
			s.nodes, s.standings[old.id] = s.nodes[1:], Removed
		}
		s.awaitMembers(3, 0)
		writes = slices.DeleteFunc(writes, func(w simWrite) bool { return w.group.Kept() < w.ticket })
		for _, w := range writes {
			if s.nodes[0].state.retained[w.topic].Stamp != w.stamp {
				t.Errorf("an acknowledged message on %s is lost", w.topic)
			}
		}
		if len(writes) == 0 {
			t.Error("nothing was acknowledged")
		}
	})
}
