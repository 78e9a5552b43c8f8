package partition

import (
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store"
)

// These scripts run in the simulation, so their times are not the machine's.

// scenario runs a script for a few seeds on a cluster that has taken some messages, and then audits.
func scenario(t *testing.T, nodes, replicas int, script func(*sim)) {
	t.Parallel()
	for seed := range setting(t, "ROTA_SIM_SCENARIOS", 2) {
		s := newSim(seed, nodes, replicas)
		if err := s.play(func() {
			s.await(time.Second, "the founding", s.whole)
			s.run(s.between(1200*ms, 1500*ms))
			script(s)
			s.heal()
			s.audit()
		}); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func (s *sim) awaitAck(most time.Duration) {
	s.run(5 * ms) // for answers that are on their way
	since := s.now
	s.await(most, "an acknowledgement", func() bool { return s.lastAck > since })
}

func (s *sim) awaitNewLeader(most time.Duration) {
	terms := len(s.leaders)
	s.await(most, "a new leader", func() bool { return len(s.leaders) > terms })
}

// undisturbed fails if anyone is elected during the script.
func (s *sim) undisturbed(script func()) {
	terms := len(s.leaders)
	if script(); len(s.leaders) != terms {
		s.failf("there was a needless election")
	}
}

func (s *sim) expect(holds bool, what string) {
	if !holds {
		s.failf("expected %s", what)
	}
}

func (n *simNode) hasAside() bool {
	for name := range n.disks {
		if strings.Contains(name, aside) {
			return true
		}
	}
	return false
}

func TestFoundingTakesNoTimeout(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		s := newSim(seed, 3+int(seed%2), 1+int(seed%3))
		if err := s.play(func() {
			s.awaitNewLeader(60 * ms)
			s.expect(s.leader() == s.nodes[0], "the preferred leader")
		}); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestFoundingSurvivesACrashAtEachWrite(t *testing.T) {
	t.Parallel()
	for fuse := 1; fuse < 32; fuse++ {
		s := newSim(uint64(fuse), 3, 3)
		if err := s.play(func() {
			for _, n := range s.nodes {
				n.fuse = fuse
			}
			s.run(300 * ms)
			s.heal()
			s.await(5*time.Second, "one group", s.whole)
			s.awaitAck(time.Second)
		}); err != nil {
			t.Errorf("change %d: %v", fuse, err)
		}
	}
}

func TestFoundingGoesOnWithoutThePreferredNode(t *testing.T) {
	t.Parallel()
	s := newSim(1, 3, 3)
	if err := s.play(func() {
		s.nodes[0].crash()
		s.awaitAck(5 * time.Second)
		s.heal()
		s.audit()
	}); err != nil {
		t.Error(err)
	}
}

func TestLostReplicasAreNeverFoundedAgain(t *testing.T) {
	t.Parallel()
	s := newSim(1, 3, 3)
	if err := s.play(func() {
		s.awaitAck(time.Second)
		s.close()
		for _, n := range s.nodes {
			clear(n.disks)
		}
		s.heal()
		s.undisturbed(func() { s.run(10 * time.Second) })
	}); err != nil {
		t.Error(err)
	}
}

func TestDeadLeaderIsReplaced(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.leader().crash()
		s.awaitNewLeader(2 * time.Second)
	})
}

func TestDeafLeaderIsReplaced(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.isolate(s.leader(), true, false)
		s.awaitNewLeader(4 * time.Second)
	})
}

func TestWholeRestartTakesNoTimeout(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.close()
		s.nodes[0].start()
		s.run(5 * time.Second)
		s.nodes[1].start()
		s.awaitNewLeader(50 * ms)
		s.close()
		s.run(50 * ms) // the last leader's posts are lost
		s.nodes[1].start()
		s.nodes[2].start()
		s.awaitNewLeader(time.Second)
	})
}

func TestNoNeedlessElections(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.undisturbed(func() {
			for _, n := range s.nodes { // the whole machine is starved
				n.frozenUntil = s.now + 5*time.Second + s.between(0, 400*ms)
			}
			s.run(6 * time.Second)
			for _, n := range s.nodes {
				n.slowUntil = s.now + 3*time.Second
			}
			s.run(4 * time.Second)
			s.isolate(s.nodes[1], true, false)
			s.run(3 * time.Second)
			s.heal()
			s.nodes[2].crash()
			s.nodes[2].start()
			s.run(time.Second)
		})
	})
}

func TestLeaderWithAHungDiskMakesWay(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.leader().slowUntil = s.now + 8*time.Second
		s.awaitNewLeader(6 * time.Second)
		s.awaitAck(500 * ms)
	})
}

func TestStopHandsOver(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		old, began := s.leader(), s.now
		s.leave(old)
		s.await(20*ms, "the heir", func() bool { return s.leader() != nil })
		s.expect(s.now-began < 50*ms, "a handover without a timeout")
		old.start()
		s.await(2*time.Second, "the preferred leader", func() bool { return s.leader() == old })

		for _, n := range s.nodes {
			n.after(0, n.replica.resign)
		}
		s.run(50 * ms)
		for _, n := range s.nodes {
			s.expect(n.replica.resigned(), "that nodes which stop together do not wait for each other")
			n.stop()
		}
	})
}

func TestReplicaIsDeletedOnlyAfterItsRemoval(t *testing.T) {
	scenario(t, 4, 3, func(s *sim) {
		old := s.nodes[2]
		s.nodes[3].crash()
		s.place(s.nodes[0], s.nodes[1], s.nodes[3])
		s.run(3 * time.Second)
		s.expect(old.status().Role == Follower, "the old replica to vote while the new one is missing")
		id := old.status().Replica
		s.heal()
		s.await(5*time.Second, "the deletion", func() bool { return len(old.disks) == 0 })
		s.expect(s.counts["snapshots"] == 1, "one snapshot")
		s.expect(s.nodes[3].status().Role == Follower && !s.leader().replica.group.isMember(id), "the move to be over")
	})
}

func TestOnlyReplicaMoves(t *testing.T) {
	scenario(t, 2, 1, func(s *sim) {
		s.place(s.nodes[1])
		s.await(5*time.Second, "the move", s.whole)
	})
}

// A leader that knows how far a follower was tells when it has gone back.
func TestReplicaThatForgotComesBackUnderANewID(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		n := s.nodes[1]
		id := n.status().Replica
		n.stop()
		n.lying = true
		n.start()
		s.run(time.Second)
		n.halted, n.lying = true, false
		n.stop()
		n.disks[folderName(0)].PowerCut(s.random, 0)
		n.start()
		s.await(time.Second, "the replica to be set aside", n.hasAside)
		s.await(5*time.Second, "the rebuild", s.whole)
		s.expect(n.status().Replica != id && !n.hasAside(), "a new replica in place of the old")
	})
}

func TestOneOfTwoReplicasIsRebuilt(t *testing.T) {
	scenario(t, 2, 2, func(s *sim) {
		for _, n := range s.nodes {
			n.stop()
			s.damage(n, func(name string) bool { return name == "checkpoint" })
			n.start()
			s.await(time.Second, "the replica to be set aside", n.hasAside)
			s.await(8*time.Second, "the rebuild", s.whole)
		}
	})
}

func TestLastCopyIsKept(t *testing.T) {
	t.Parallel()
	s := newSim(1, 1, 1)
	if err := s.play(func() {
		n := s.nodes[0]
		s.awaitAck(time.Second)
		n.stop()
		s.damage(n, func(name string) bool { return name == "checkpoint" })
		n.start()
		s.undisturbed(func() { s.run(5 * time.Second) })
		s.expect(n.status().Role == Waiting && n.status().SetAside, "a status that says so")

		s.streams, s.log, s.leaders = s.streams[:0], map[uint64]store.Header{}, map[uint64]uint64{}
		s.agenda = nil // and with it the clients
		n.stop()
		s.changePlan(func(_ *Plan, p *Placement) { p.Founders = nil })
		n.start()
		s.await(time.Second, "a new founding", s.whole)
		s.run(2 * time.Second)
		s.expect(n.hasAside(), "the old founding's copy to stay")
	}); err != nil {
		t.Error(err)
	}
}

func TestFullDiskIsWaitedOut(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		n := s.nodes[1]
		n.crash()
		clear(n.disks)
		n.full = true
		n.start()
		s.run(time.Second)
		s.expect(n.status().Role == Absent, "no replica without space")
		n.full = false
		s.await(8*time.Second, "the rebuild", s.whole)

		s.undisturbed(func() {
			for _, n := range s.nodes {
				n.full = true
			}
			s.run(time.Second)
			since := s.now
			s.run(time.Second)
			s.expect(s.lastAck < since, "no acknowledgement without space")
			for _, n := range s.nodes {
				n.full = false
			}
			s.awaitAck(time.Second)
		})
	})
}

func TestIdlePartitionWritesNothing(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		changes := func() (sum int) {
			for _, n := range s.nodes {
				sum += n.disks[folderName(0)].Changes()
			}
			return sum
		}
		s.publishing = false
		s.run(15 * time.Second)
		posts, before := s.counts["posts"], changes()
		s.run(10 * time.Second)
		s.expect(changes() == before, "no change on any disk")
		s.expect(s.counts["posts"]-posts <= 245, "two heartbeats and their answers five times a second, and two announcements twice")
	})
}

func TestLineUpKeepsAMajority(t *testing.T) {
	t.Parallel()
	good := func(number uint32) seat {
		return seat{id: raftID(number, 1), voter: true, wanted: true, active: true, keepsUp: true}
	}
	dead, spare := seat{id: raftID(2, 1), voter: true, wanted: true}, good(3)
	spare.wanted = false
	if change := (lineUp{seats: []seat{good(1), dead, spare}, wanted: 2}).nextChange(); change != nil {
		t.Errorf("with a wanted voter down, the leader would %v", change)
	}
	l := lineUp{seats: []seat{good(1), dead, spare, good(4)}, wanted: 3}
	if change := l.nextChange(); change.GetNodeId() != spare.id {
		t.Errorf("with two of three wanted voters up, the leader would %v", change)
	}
}

// Of three voters, the leader and one that is being removed are a majority. What they
// commit then must not be missing when the third finds itself one of two, and alone.
func TestRemovalLeavesNothingBehind(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		leader, heir, leaver := s.nodes[0], s.nodes[1], s.nodes[2]
		var removal uint64
		s.drop = func(to *simNode, m *raftpb.Message) bool {
			if index := lastChange(m.Entries); index != 0 && removal == 0 {
				removal = index
				leader.slowUntil, leaver.slowUntil = s.now+200*ms, s.now+200*ms // so that more is proposed
			}
			return to == heir && removal != 0 && len(m.Entries) > 0 && m.Entries[len(m.Entries)-1].GetIndex() > removal
		}
		s.place(leader, heir)
		s.await(time.Second, "the removal", func() bool { return len(heir.status().Members) == 2 })
		s.run(50 * ms)
		s.retire(leader)
		s.drop = nil
		s.place(heir)
		s.awaitNewLeader(5 * time.Second)
	})
}

func TestReplicaIsKeptUntilTheRemainingMajorityHasItsRemoval(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		heir, leaver := s.nodes[1], s.nodes[2]
		s.drop = func(to *simNode, m *raftpb.Message) bool { return to == heir && lastChange(m.Entries) != 0 }
		s.place(s.nodes[0], heir)
		s.run(3 * time.Second)
		s.expect(len(s.nodes[0].status().Members) == 2 && len(leaver.disks) == 1, "a removed replica that is not yet deleted")
		s.drop = nil
	})
}

func TestStarvedFollowersArePatient(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		s.undisturbed(func() {
			for _, n := range s.nodes {
				n.frozenUntil = s.now + 500*ms
			}
			s.run(time.Second)
			s.leader().frozenUntil = s.now + 1700*ms
			s.run(3 * time.Second)
		})
	})
}

func TestReplicaThatContradictsItsLeaderIsSetAside(t *testing.T) {
	scenario(t, 3, 3, func(s *sim) {
		leader, n := s.leader(), s.nodes[1]
		g := n.replica.group
		post, _ := g.appendPost(nil, &raftpb.Message{
			Type: raftpb.MsgApp.Enum(), From: new(leader.status().Replica), To: &g.id,
			Term: new(g.term + 1), Index: new(g.applied.index), LogTerm: new(g.term + 1),
		})
		n.replica.receive(leader.ID, post)
		s.expect(n.hasAside(), "the replica to be set aside")
	})
}
