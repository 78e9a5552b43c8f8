// Package consensus runs one node's replica of a Raft group: its log, its
// snapshots and its state machine. It has no goroutine, clock or network, so
// its owner may run any number of groups, and a test may script them.
package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store/disk"
)

// TickInterval is the time between calls of Tick.
const TickInterval = 100 * time.Millisecond

// electionTicks without a leader, or up to twice that, start an election.
const electionTicks = 10

// entryOverhead is what an entry takes in memory beyond its data.
const entryOverhead = 128

// A Machine is the state that a group replicates. An error stops the replica.
type Machine interface {
	Apply(entry []byte) error
	// Has reports that an entry has been applied.
	Has(entry []byte) bool
	// Snapshot fixes the state quickly, for any goroutine to encode later.
	Snapshot() (encode func() []byte)
	// Restore replaces the state. A new group's snapshot is empty.
	Restore(snapshot []byte) error
}

// Options say what a replica is made of.
type Options struct {
	ID      uint64
	Dir     disk.Dir
	Machine Machine
	// Fresh starts from an empty log, whatever Dir has. Otherwise it must have one.
	Fresh bool
	// Send may lose a message, and says so if it knows. SendSnapshot should
	// encode in the background, and must be followed by a call of SnapshotSent.
	Send         func(to uint64, message []byte) bool
	SendSnapshot func(to uint64, encode func() ([]byte, error))
	// Background runs slow work apart. A Flush should follow it before long.
	Background func(work func())
	// Growth is how many bytes the log may gain, or the size of its snapshot
	// if that is more, before a new snapshot replaces it. 0 is 16 MiB.
	Growth int64
	Log    *slog.Logger
}

// A Replica belongs to one goroutine. After an error it can only be closed.
type Replica struct {
	options Options
	node    *raft.RawNode
	memory  *raft.MemoryStorage
	log     *logFile
	state   *raftpb.HardState
	members *raftpb.ConfState // as of applied
	applied uint64

	frozen     map[uint64]func() []byte // by index, the snapshots that are about to be sent
	compaction *compaction              // or nil
	mark       uint64                   // the index up to which memory is trimmed next
	sinceMark  int64                    // bytes applied
}

// Open recovers a replica. A fresh one waits to hear from a leader.
func Open(options Options) (_ *Replica, err error) {
	r := &Replica{options: options, memory: raft.NewMemoryStorage(), members: new(raftpb.ConfState), frozen: map[uint64]func() []byte{}}
	if options.Fresh {
		r.log = new(logFile)
		err = r.restartLog(record{})
	} else {
		r.log, err = openLog(options.Dir, r.remember)
	}
	if err != nil {
		return nil, err
	}
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.log.close())
	}
	return r, nil
}

func (r *Replica) start() (err error) {
	r.node, err = raft.NewRawNode(&raft.Config{
		ID: r.options.ID, ElectionTick: electionTicks, HeartbeatTick: 1, PreVote: true, CheckQuorum: true,
		Storage: storage{r.memory, r}, Applied: r.applied, Logger: raftLogger{r.options.Log},
		MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 256, MaxInflightBytes: 2 << 20,
		MaxCommittedSizePerReady: 16 << 20, MaxUncommittedEntriesSize: 64 << 20,
	})
	if err == nil && slices.Equal(r.members.Voters, []uint64{r.options.ID}) {
		err = r.node.Campaign()
	}
	return err
}

// Found starts a group on a fresh replica, and on only one. The other voters get
// their first snapshot once they have elected it.
func (r *Replica) Found(voters []uint64) error {
	first := record{
		state: &raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))},
		snapshot: &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
			Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: voters},
		}},
	}
	if err := r.restartLog(first); err != nil {
		return err
	}
	if err := r.remember(first); err != nil {
		return err
	}
	if err := r.start(); err != nil {
		return err
	}
	return r.node.Campaign()
}

// remember takes a record that is in the log.
func (r *Replica) remember(saved record) error {
	if !raft.IsEmptySnap(saved.snapshot) {
		about := saved.snapshot.GetMetadata()
		if err := r.memory.ApplySnapshot(&raftpb.Snapshot{Metadata: about}); err != nil {
			return err
		}
		r.members, r.applied = about.GetConfState(), about.GetIndex()
		if err := r.options.Machine.Restore(saved.snapshot.Data); err != nil {
			return err
		}
	}
	r.state = saved.state
	return errors.Join(r.memory.SetHardState(r.state), r.memory.Append(saved.entries))
}

// Tick advances Raft's clock.
func (r *Replica) Tick() { r.node.Tick() }

// ErrForgotten is a replica that once had more of the log than it has now.
var ErrForgotten = errors.New("the Raft log lacks entries that this node has acknowledged")

// Step takes another replica's message, and ignores one that makes no sense.
func (r *Replica) Step(from uint64, message []byte) error {
	m := new(raftpb.Message)
	// A proposal may have been passed on.
	if proto.Unmarshal(message, m) != nil || m.GetTo() != r.options.ID || m.GetFrom() != from && m.GetType() != raftpb.MsgProp {
		return nil
	}
	if last, _ := r.memory.LastIndex(); m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > last {
		return ErrForgotten
	}
	if m.GetType() == raftpb.MsgProp && (len(m.Entries) != 1 || r.repeats(m.Entries[0].GetData())) {
		return nil
	}
	_ = r.node.Step(m) // it refuses strangers, and proposals while there is no leader
	return nil
}

// Propose may be lost without a word, so the caller repeats it until it is applied.
func (r *Replica) Propose(entry []byte) {
	if !r.repeats(entry) {
		_ = r.node.Propose(entry)
	}
}

// repeats reports an entry that is applied or in the log already. It would
// only add to the work of a group that is slow.
func (r *Replica) repeats(entry []byte) bool {
	last, _ := r.memory.LastIndex()
	unapplied, _ := r.memory.Entries(r.applied+1, last+1, math.MaxUint64) // it fails on an empty log
	return r.options.Machine.Has(entry) || slices.ContainsFunc(unapplied, func(e *raftpb.Entry) bool { return bytes.Equal(e.Data, entry) })
}

// AddLearner proposes a member that does not vote, or takes a member's vote
// away. Raft takes one change of members at a time, and drops any other.
func (r *Replica) AddLearner(id uint64) { r.changeMember(raftpb.ConfChangeAddLearnerNode, id) }

// Promote proposes to give a learner a vote.
func (r *Replica) Promote(id uint64) { r.changeMember(raftpb.ConfChangeAddNode, id) }

// Remove proposes to do without a member.
func (r *Replica) Remove(id uint64) { r.changeMember(raftpb.ConfChangeRemoveNode, id) }

func (r *Replica) changeMember(change raftpb.ConfChangeType, id uint64) {
	_ = r.node.ProposeConfChange(&raftpb.ConfChange{Type: change.Enum(), NodeId: &id})
}

// Holds reports, on a leader, that a member has the log up to an index.
func (r *Replica) Holds(id, index uint64) (holds bool) {
	r.node.WithProgress(func(member uint64, _ raft.ProgressType, progress tracker.Progress) {
		holds = holds || member == id && progress.Match >= index
	})
	return holds
}

// HandOver asks a leader to make way for a fit voter that is up to date, and reports whether there is one.
func (r *Replica) HandOver(fit func(id uint64) bool) bool {
	status := r.node.Status()
	for id, progress := range status.Progress {
		if id != r.options.ID && !progress.IsLearner && progress.Match >= status.GetCommit() && fit(id) {
			r.node.TransferLeader(id)
			return true
		}
	}
	return false
}

// SnapshotSent ends a SendSnapshot.
func (r *Replica) SnapshotSent(to uint64, arrived bool) {
	status := raft.SnapshotFailure
	if arrived {
		status = raft.SnapshotFinish
	}
	r.node.ReportSnapshot(to, status)
}

// A Status is a replica's view of its group. Its slices are read-only.
type Status struct {
	Leader           uint64 // or 0
	Term, Applied    uint64
	Voters, Learners []uint64
}

// Status is cheap.
func (r *Replica) Status() Status {
	return Status{r.node.BasicStatus().Lead, r.state.GetTerm(), r.applied, r.members.Voters, r.members.Learners}
}

// Flush saves, sends and applies what the other calls have led to, in that order.
func (r *Replica) Flush() error {
	for r.node.HasReady() {
		ready := r.node.Ready()
		if err := r.save(ready); err != nil {
			return err
		}
		unreachable, err := r.send(ready.Messages)
		if err != nil {
			return err
		}
		for _, entry := range ready.CommittedEntries {
			if err := r.apply(entry); err != nil {
				return fmt.Errorf("entry %d of the Raft log: %w", entry.GetIndex(), err)
			}
		}
		r.node.Advance(ready)
		for _, id := range unreachable {
			r.node.ReportUnreachable(id)
		}
	}
	clear(r.frozen)
	return r.trim()
}

// save leaves a mere change of the commit index for the next record, unless it
// changes the members: a restart must not bring back an old majority.
func (r *Replica) save(ready raft.Ready) (err error) {
	saved := record{state: r.state, entries: ready.Entries}
	if !raft.IsEmptyHardState(ready.HardState) {
		saved.state = ready.HardState
	}
	switch {
	case !raft.IsEmptySnap(ready.Snapshot):
		saved.snapshot = ready.Snapshot
		err = r.restartLog(saved)
	case ready.MustSync || slices.ContainsFunc(ready.CommittedEntries, changesMembers):
		err = r.log.append(saved)
	}
	if err != nil {
		return err
	}
	return r.remember(saved)
}

func changesMembers(entry *raftpb.Entry) bool { return entry.GetType() == raftpb.EntryConfChange }

func (r *Replica) send(messages []*raftpb.Message) (unreachable []uint64, _ error) {
	for _, m := range messages {
		if m.GetType() == raftpb.MsgSnap {
			r.sendSnapshot(m)
		} else if encoded, err := proto.Marshal(m); err != nil {
			return nil, err
		} else if !r.options.Send(m.GetTo(), encoded) {
			unreachable = append(unreachable, m.GetTo())
		}
	}
	return unreachable, nil
}

func (r *Replica) apply(entry *raftpb.Entry) error {
	r.applied = entry.GetIndex()
	r.sinceMark += int64(entryOverhead + len(entry.Data))
	if changesMembers(entry) {
		change := new(raftpb.ConfChange)
		if err := proto.Unmarshal(entry.Data, change); err != nil {
			return err
		}
		r.members = r.node.ApplyConfChange(change)
	} else if len(entry.Data) > 0 {
		return r.options.Machine.Apply(entry.Data)
	}
	return nil
}

// Close writes nothing: what had to be saved has been. It waits for work in the background.
func (r *Replica) Close() (err error) {
	if c := r.compaction; c != nil {
		err = errors.Join(<-c.done, c.next.close())
	}
	return errors.Join(err, r.log.close())
}
