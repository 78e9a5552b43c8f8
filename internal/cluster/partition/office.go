package partition

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// An office is a leader's state, from when it has applied an entry of its own term.
type office struct {
	term      uint64
	due       bool   // to compare the members with the plan
	changing  bool   // a change of members is in the log, and not applied
	changedAt uint64 // the index of the last, or of the term's start
	yieldAt   int64  // when it may next hand over of its own accord
	settled   bool
	commits   [repeatTicks + 1]uint64 // at the last ticks, the latest first
}

func (g *group) takeOffice() {
	term := g.applied.term
	g.office = &office{term: term, due: true, changedAt: g.applied.index, yieldAt: g.now + tenureTicks}
	g.proposals.begin(term)
	g.store.SetLeading(func(entry []byte) {
		if g.proposals.add(term, entry) {
			g.world.wake()
		}
	})
	g.observer.Lead(g.partition, term, g.store)
	g.announce()
}

func (g *group) leaveOffice() {
	g.office = nil
	g.proposals.begin(0)
	g.observer.Unlead(g.partition)
	g.store.SetLeading(nil)
	if g.leader.Load() == g.options.Self {
		g.setLeader(0, g.announced.term)
	}
}

func (g *group) announcement() note {
	return note{kind: kindAnnounce, replica: g.id, settled: g.office.settled, position: position{g.office.term, g.kept}}
}

func (g *group) announce() {
	if g.office.term >= g.announced.term {
		g.setLeader(g.options.Self, g.office.term)
	}
	g.tellAll(g.announcement())
}

func (g *group) tickOffice() error {
	o := g.office
	copy(o.commits[1:], o.commits[:])
	o.commits[0], o.due = g.node.BasicStatus().GetCommit(), true
	g.keepForFollowers()
	if g.now%repeatTicks == 0 {
		g.announce()
	}
	if o.settled && g.setAside {
		return g.dropSetAside()
	}
	return nil
}

func (g *group) keepForFollowers() {
	from := g.applied.index
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		has := progress.Match
		if t := g.transfers[id]; t != nil {
			has = max(has, t.index)
		}
		if has == 0 { // it has not answered in this term
			has = g.kept
		}
		from = min(from, has)
	})
	g.keep(from)
}

func (g *group) answerHello(from uint64, hello note) {
	g.tell(from, g.announcement())
	switch {
	case g.isMember(hello.replica):
	case hello.index == 0 && g.wants(from):
		g.office.due = true
	case !g.office.changing && !hello.after(g.applied) && g.lineUp().mostHave(g.office.changedAt):
		g.tell(from, note{kind: kindDismiss, replica: hello.replica, position: g.applied})
	}
}

// govern proposes what waits, and takes the next step towards the plan. It is
// not called during a handover, when Raft would drop the proposals.
func (g *group) govern() {
	o := g.office
	// What follows a change of members in the log must not be committed by the old majority: goOnAlone relies on that.
	if !o.changing {
		g.proposals.drain(func(entries []*raftpb.Entry) {
			// Raft copies the entries, and refuses none from a leader that is a member.
			_ = g.node.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(g.id), Entries: entries})
		})
	}
	if !o.due && !g.resigning {
		return
	}
	o.due = false
	l := g.lineUp()
	change := l.nextChange()
	if settled := change == nil && !o.changing && l.settled(); settled != o.settled {
		o.settled, g.stale = settled, true
	}
	mustGo := change.GetNodeId() == g.id || g.stalled()
	switch heir := l.heir(); {
	case heir != nil && (g.resigning || g.now >= o.yieldAt && (mustGo || heir.preferred && !g.sending())):
		o.yieldAt = g.now + retryTicks
		g.node.TransferLeader(heir.id)
	case change != nil && !o.changing && !mustGo:
		g.log.Info("changing the replicas", "change", changeNames[change.GetType()], "node", g.plan.name(change.GetNodeId()))
		o.changing = g.node.ProposeConfChange(change) == nil
	}
}

var changeNames = map[raftpb.ConfChangeType]string{
	raftpb.ConfChangeAddLearnerNode: "add", raftpb.ConfChangeAddNode: "promote", raftpb.ConfChangeRemoveNode: "remove",
}

func (g *group) sayLeaving() { g.tellAll(note{kind: kindLeaving, replica: g.id}) }

func (g *group) hearLeaving(id uint64) {
	g.leaving[id] = g.now
	if g.office != nil && g.node.BasicStatus().LeadTransferee == id {
		g.node.TransferLeader(g.id) // which ends the handover
	}
}

// mayStop reports that stopping now would cost no election that could be spared.
func (g *group) mayStop() bool {
	if g.role != raft.StateLeader {
		return g.lead != raft.None || !g.handedOver()
	}
	return g.office != nil && !slices.ContainsFunc(g.lineUp().seats, func(s seat) bool { return s.voter && s.prompt && !s.self })
}

// handedOver reports a former leader whose heir may still need its vote.
func (g *group) handedOver() bool { return g.now-g.quietSince < forgetTicks && !g.eager }

func (g *group) lineUp() lineUp {
	o := g.office
	l := lineUp{wanted: len(g.placement.Nodes)}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		node := g.plan.node(id)
		successor, replaced := g.newcomers[numberOf(id)]
		s := seat{
			id: id, self: id == g.id, voter: !progress.IsLearner, match: progress.Match,
			wanted: g.wants(node), preferred: node != 0 && node == g.placement.Leader, retired: g.plan.retired(id),
			active: g.heardWithin(id, electionTicks),
		}
		flowing := s.self || s.active && progress.State == tracker.StateReplicate
		s.keepsUp = flowing && s.match >= max(o.commits[repeatTicks], o.changedAt)
		_, leaving := g.leaving[id]
		s.prompt = flowing && !leaving && g.heardWithin(id, heartbeatTicks+1) && s.match >= o.commits[1]
		s.replaced = replaced && successor.id != id && !s.self && successor.at > g.heard[id]+heartbeatTicks
		l.seats = append(l.seats, s)
	})
	for _, node := range g.placement.Nodes {
		if n, ok := g.newcomers[g.plan.number(node)]; ok && !g.isMember(n.id) && n.at >= g.now-repeatTicks {
			l.newcomers = append(l.newcomers, n.id)
		}
	}
	return l
}
