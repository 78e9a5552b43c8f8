package partition

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// election times a replica that does not lead. Raft's own timer is not used: it
// cannot be seeded, and would keep a cluster that has just started waiting.
// Ticks that a starved process misses are not counted.
type election struct {
	term, notedTerm uint64
	lead            uint64
	role            raft.StateType
	// eager holds from the start until there is any sign of a leader or a candidate.
	// A pre-vote disturbs nobody, so it is then tried often.
	eager      bool
	quietSince int64 // the last sign of a leader
	campaignAt int64 // or 0 to choose anew
	lost       int64 // elections in a row that brought no leader
	// summons is a leader's latest request to take over, at summonedAt. Raft ignores
	// it while a change of members is unapplied, so it is given again after that.
	summons    *raftpb.Message
	summonedAt int64
}

func (g *group) prefersSelf() bool { return g.placement.Leader == g.options.Self }

func (g *group) followLeader() { g.eager, g.quietSince, g.campaignAt, g.lost = false, g.now, 0, 0 }

func (g *group) noteState(status raft.BasicStatus) {
	g.term = status.GetTerm()
	if g.term != g.notedTerm {
		if g.notedTerm != 0 {
			g.eager, g.campaignAt = false, 0
			g.lost++
		}
		g.notedTerm, g.stale = g.term, true
	}
	if status.Lead != g.lead || status.RaftState != g.role {
		g.lead, g.role, g.stale = status.Lead, status.RaftState, true
	}
	if g.role == raft.StateLeader {
		g.followLeader()
	}
}

func (g *group) campaign() {
	if g.isVoter(g.id) && !g.resigning && g.writing == nil {
		_ = g.node.Campaign() // it has no error to give
	}
}

func (g *group) repeatSummons() {
	if g.summons != nil && g.now-g.summonedAt < repeatTicks && !g.resigning {
		_ = g.node.Step(g.summons) // it ignores one of an earlier term
	}
}

func (g *group) allowance() int64 {
	if g.now < g.patientUntil {
		return 2
	}
	return 1
}

// patience is the ticks until the next campaign.
func (g *group) patience() int64 {
	switch {
	case g.eager && g.prefersSelf():
		return 1
	case g.eager || g.role == raft.StatePreCandidate:
		return 3 + g.random.Int64N(4)
	}
	// Votes wait for a sync, so slow disks need longer.
	return (electionTicks + g.random.Int64N(electionTicks/2+1)) * min(max(g.lost, g.allowance()), 4)
}

func (g *group) tickElection() error {
	if g.lead != raft.None && g.now-g.quietSince >= forgetTicks*g.allowance() {
		_ = g.node.ForgetLeader() // it has no error to give
	}
	if g.lead == raft.None {
		g.repeatHello()
		if other, ok := g.lostPartner(); ok {
			return g.goOnAlone(other)
		}
	}
	if g.campaignAt == 0 {
		g.campaignAt = g.now - 1 + g.patience()
	}
	if g.now >= g.campaignAt && g.writing == nil {
		g.campaign()
		g.noteState(g.node.BasicStatus())
		g.campaignAt = 0
	}
	return nil
}

func (g *group) sayHello() { g.tellAll(note{kind: kindHello, replica: g.id, position: g.last()}) }

func (g *group) repeatHello() {
	if g.now-g.quietSince < foundingTicks || g.now%repeatTicks == 0 {
		g.sayHello()
	}
}

func (g *group) hearHello(from uint64, hello note) {
	switch {
	case g.office != nil:
		g.answerHello(from, hello)
	case g.node == nil || !g.eager || !g.isVoter(hello.replica) || g.role == raft.StateCandidate:
	// The sender may complete a majority. It cannot vote for a shorter log than its own.
	case g.prefersSelf() && hello.after(g.last()):
		g.sayHello()
	case g.prefersSelf() || from == g.placement.Leader && g.standsInFor(hello):
		g.campaign()
	}
}

// standsInFor reports whether this replica should campaign in place of a preferred one
// that is behind. Only one voter does, as several at once would split the votes.
func (g *group) standsInFor(preferred note) bool {
	return preferred.index > 0 && g.last().after(preferred.position) &&
		!slices.ContainsFunc(g.members.Voters, func(id uint64) bool { return id < g.id && id != preferred.replica })
}

// lostPartner returns the other of two voters, if it will never answer again.
func (g *group) lostPartner() (uint64, bool) {
	voters := g.members.Voters
	if len(voters) != 2 || !g.isVoter(g.id) || g.now-g.quietSince < electionTicks ||
		g.writing != nil || g.next.due || len(g.committed) > 0 || g.node.HasReady() {
		return 0, false
	}
	other := voters[1-slices.Index(voters, g.id)]
	successor, replaced := g.newcomers[numberOf(other)]
	return other, g.plan.retired(other) || replaced && successor.id != other && !g.heardWithin(other, believeTicks)
}

// goOnAlone removes the other of two voters without it. Nothing was committed
// without this replica, unless its log has a change that led to other majorities.
func (g *group) goOnAlone(other uint64) error {
	entries, err := unapplied(g.store)
	if err != nil {
		return err
	}
	for _, e := range entries {
		change := new(raftpb.ConfChange)
		if changesMembers(e) && (proto.Unmarshal(e.Data, change) != nil || change.GetType() == raftpb.ConfChangeAddNode || change.GetNodeId() == g.id) {
			return nil
		}
	}
	g.log.Warn("the only other voter is lost for good, so this replica goes on without it")
	at := position{g.term + 1, g.last().index + 1}
	removal := changeEntry(at, memberChange(raftpb.ConfChangeRemoveNode, other))
	if err := decree(g.store, hardState(at.term, g.id, at.index), []*raftpb.Entry{removal}); err != nil {
		return err
	}
	if err := g.start(); err != nil {
		return err
	}
	g.campaign()
	return nil
}
