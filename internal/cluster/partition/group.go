package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store"
)

// Limits, in bytes. A single larger entry passes each.
const (
	messageMost  = 256 << 10
	inflightMost = 2 << 20 // to one follower
	applyMost    = 8 << 20 // at once
)

// A group is an open store and the Raft node over it.
//
// Raft runs with asynchronous storage: it hands out the messages that may go at
// once, a leader's appends among them, and holds back votes and acknowledgements
// for the saver to release.
type group struct {
	*replica
	id     uint64
	store  *store.Store
	node   *raft.RawNode // nil until the partition is founded
	closed bool

	members   *raftpb.ConfState // as of applied
	applied   position
	committed []*raftpb.Message // entries to apply
	applyAt   int64             // after a shortage
	results   []store.Result
	kept      uint64
	heard     map[uint64]int64 // when each replica last spoke
	leaving   map[uint64]int64 // and when it last said that its node is stopping
	bulk      map[uint64]*bulkSend

	saver
	election
	office    *office // while it takes proposals
	transfers map[uint64]*transfer
}

func newGroup(r *replica, s *store.Store) *group {
	return &group{
		replica: r, id: s.ReplicaID(), store: s, members: new(raftpb.ConfState),
		heard: map[uint64]int64{}, leaving: map[uint64]int64{}, bulk: map[uint64]*bulkSend{}, transfers: map[uint64]*transfer{},
		election: election{eager: true, quietSince: r.now},
	}
}

func (g *group) followPlan() error {
	if o := g.office; o != nil {
		o.due, o.settled = true, false
	}
	if g.node == nil && len(g.placement.Founders) > 0 {
		if err := bootstrap(g.store, g.placement.Founders); err != nil {
			return err
		}
		if err := g.start(); err != nil {
			return err
		}
		if g.prefersSelf() || len(g.members.Voters) == 1 {
			g.campaign()
		}
	}
	if g.node == nil || g.node.BasicStatus().Lead == raft.None {
		g.sayHello()
	}
	return nil
}

// start makes the Raft node from what is in the store.
func (g *group) start() (err error) {
	defer g.catch(&err)
	if err := catchUpTerm(g.store); err != nil {
		return err
	}
	g.members, _ = g.store.Membership()
	g.applied.index = g.store.Applied()
	if g.applied.term, err = g.store.Term(g.applied.index); err != nil {
		return err
	}
	g.saver, g.committed = saver{syncedCommit: g.applied.index}, nil
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: g.id, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		Storage: storage{g.store}, Applied: g.applied.index, AsyncStorageWrites: true,
		DisableProposalForwarding: true, StepDownOnRemoval: true,
		Logger:        &raft.DefaultLogger{Logger: slog.NewLogLogger(g.log.Handler(), slog.LevelDebug)},
		MaxSizePerMsg: messageMost, MaxInflightMsgs: 256, MaxInflightBytes: inflightMost, MaxCommittedSizePerReady: applyMost,
	})
	return err
}

func (g *group) last() position { return lastPosition(g.store) }

func (g *group) isVoter(id uint64) bool { return slices.Contains(g.members.Voters, id) }

func (g *group) isMember(id uint64) bool {
	return g.isVoter(id) || slices.Contains(g.members.Learners, id)
}

// heardWithin reports whether a replica has spoken in so many ticks.
func (g *group) heardWithin(id uint64, ticks int64) bool {
	at, ok := g.heard[id]
	return id == g.id || ok && g.now-at <= ticks
}

func (g *group) keep(from uint64) {
	if from != g.kept {
		g.kept = from
		g.store.Keep(from)
	}
}

func (g *group) failure() error {
	select {
	case err := <-g.store.Failed():
		return err
	default:
		return nil
	}
}

func (g *group) tick() (err error) {
	defer g.catch(&err)
	if err := g.failure(); err != nil {
		return err
	}
	old := func(_ uint64, at int64) bool { return g.now-at > believeTicks }
	maps.DeleteFunc(g.heard, old)
	maps.DeleteFunc(g.leaving, old)
	maps.DeleteFunc(g.bulk, func(id uint64, b *bulkSend) bool { return b.endedAt != 0 && old(id, b.endedAt) })
	if g.resigning {
		g.sayLeaving()
	}
	if g.node == nil {
		g.repeatHello()
		return nil
	}
	g.saveCommit()
	g.tickTransfers()
	if g.node.BasicStatus().RaftState != raft.StateLeader {
		return g.tickElection()
	}
	g.quietSince = g.now
	g.node.Tick()
	if g.office != nil {
		return g.tickOffice()
	}
	return nil
}

// step takes a Raft message from the node with that number.
func (g *group) step(number uint32, encoded []byte) (err error) {
	m := new(raftpb.Message)
	if g.node == nil || proto.Unmarshal(encoded, m) != nil || m.GetTo() != g.id || numberOf(m.GetFrom()) != number || m.GetTerm() == 0 {
		return nil
	}
	defer g.catch(&err)
	current := m.GetTerm() >= g.term
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		// A leader commits no more on a follower than that has acknowledged.
		if last, _ := g.store.LastIndex(); current && m.GetCommit() > last {
			return errForgotten
		}
	case raftpb.MsgApp:
		if current && g.contradicts(m) {
			return errDiverged
		}
		if g.stalled() {
			return nil // its answers would pile up
		}
	case raftpb.MsgTimeoutNow:
		if g.resigning || g.stalled() {
			return nil
		}
		g.summons, g.summonedAt = m, g.now
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp:
	default:
		return nil
	}
	g.heard[m.GetFrom()] = g.now
	if current && (m.GetType() == raftpb.MsgHeartbeat || m.GetType() == raftpb.MsgApp) {
		g.followLeader()
	}
	_ = g.node.Step(m) // it refuses the answers of strangers
	g.term = g.node.BasicStatus().GetTerm()
	return nil
}

// contradicts reports an append that has a later term where this log is applied
// already. That takes a majority that has lost entries, as it may if it does not sync each.
func (g *group) contradicts(m *raftpb.Message) bool {
	if m.GetIndex() > g.applied.index {
		return false
	}
	term := m.GetLogTerm()
	if overlap := min(g.applied.index-m.GetIndex(), uint64(len(m.Entries))); overlap > 0 {
		term = m.Entries[overlap-1].GetTerm()
	}
	return term > g.applied.term
}

func (g *group) flush() (err error) {
	if g.node == nil {
		return nil
	}
	defer g.catch(&err)
	for {
		status := g.node.BasicStatus()
		g.noteState(status)
		if o := g.office; o != nil && (status.RaftState != raft.StateLeader || status.GetTerm() != o.term) {
			g.leaveOffice()
		}
		if err := g.apply(status); err != nil {
			return err
		}
		if g.office != nil && status.LeadTransferee == raft.None {
			g.govern()
		}
		g.save()
		if !g.node.HasReady() {
			return nil
		}
		if err := g.dispatch(g.node.Ready().Messages); err != nil {
			return err
		}
	}
}

func (g *group) dispatch(messages []*raftpb.Message) error {
	for _, m := range messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			g.queueSave(m)
		case raftpb.MsgStorageApply:
			g.committed = append(g.committed, m)
		case raftpb.MsgSnap:
			if err := g.sendSnapshot(m.GetTo()); err != nil {
				return err
			}
		default:
			g.send(m)
		}
	}
	return nil
}

func (g *group) send(m *raftpb.Message) {
	if m.GetTo() == g.id {
		_ = g.node.Step(m) // it refuses a vote of its own once it is no member
		return
	}
	node := g.plan.node(m.GetTo())
	if node == 0 {
		return
	}
	// Only an entry that is alone in its message can be that large.
	if len(m.Entries) == 1 && len(m.Entries[0].Data) > postMost {
		g.sendBulk(node, m)
		return
	}
	post, err := g.appendPost(g.scratch[:0], m)
	if (err != nil || !g.world.post(node, post)) && len(m.Entries) > 0 {
		g.node.ReportUnreachable(m.GetTo())
	}
	if cap(post) <= bufferKept {
		g.scratch = post
	}
}

func (g *group) appendPost(dst []byte, m *raftpb.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(append(dst, g.partition, kindRaft), m)
}

func changesMembers(e *raftpb.Entry) bool { return e.GetType() == raftpb.EntryConfChange }

// lastChange returns the index of the last change of members, or 0.
func lastChange(entries []*raftpb.Entry) uint64 {
	for _, e := range slices.Backward(entries) {
		if changesMembers(e) {
			return e.GetIndex()
		}
	}
	return 0
}

func (g *group) apply(status raft.BasicStatus) (err error) {
	for len(g.committed) > 0 && g.now >= g.applyAt {
		m := g.committed[0]
		// A restart must not bring back an old majority, whose replicas may be deleted by then.
		if lastChange(m.Entries) > g.syncedCommit {
			g.syncCommit()
			return nil
		}
		if g.results, err = g.store.Apply(m.Entries, g.results[:0]); errors.Is(err, store.ErrShortage) {
			g.applyAt = g.now + 1
		} else if err != nil {
			return err
		}
		if err := g.noteResults(m.Entries); err != nil || g.now < g.applyAt {
			return err
		}
		last := m.Entries[len(m.Entries)-1]
		g.applied = position{last.GetTerm(), last.GetIndex()}
		g.committed = slices.Delete(g.committed, 0, 1)
		for _, response := range m.Responses {
			g.send(response)
		}
		if lastChange(m.Entries) != 0 {
			g.repeatSummons()
		}
		if g.office != nil {
			g.proposals.applied(m.Entries)
		} else if status.RaftState == raft.StateLeader && status.GetTerm() == g.applied.term {
			g.takeOffice()
		}
	}
	return nil
}

func (g *group) noteResults(entries []*raftpb.Entry) error {
	for _, result := range g.results {
		entry := entries[result.Index-entries[0].GetIndex()]
		if result.Outcome == store.Reconfigured {
			change := new(raftpb.ConfChange)
			if err := proto.Unmarshal(entry.Data, change); err != nil {
				return fmt.Errorf("entry %d: %w", result.Index, err)
			}
			g.members, g.stale = g.node.ApplyConfChange(change), true
		}
		if o := g.office; o != nil && changesMembers(entry) {
			o.changing, o.changedAt, o.due = false, result.Index, true
		}
	}
	if g.office != nil && len(g.results) > 0 {
		g.observer.Applied(g.partition, g.results)
	}
	return nil
}

func (g *group) close() error {
	g.closed = true
	if g.office != nil {
		g.leaveOffice()
	}
	for _, t := range g.transfers {
		t.end()
	}
	for _, b := range g.bulk {
		b.cancel()
	}
	g.awaitSave()
	return g.store.Close()
}
