package consensus

import (
	"cmp"
	"errors"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const defaultGrowth = 16 << 20

// storage makes a snapshot when one is asked for, so that none lies in memory.
type storage struct {
	*raft.MemoryStorage
	replica *Replica
}

// Snapshot leaves the data out, for sendSnapshot to add.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	r := s.replica
	if r.frozen[r.applied] == nil {
		r.frozen[r.applied] = r.options.Machine.Snapshot()
	}
	return r.emptySnapshot()
}

func (r *Replica) emptySnapshot() (*raftpb.Snapshot, error) {
	term, err := r.memory.Term(r.applied)
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(r.applied), Term: &term, ConfState: r.members}}, err
}

func (r *Replica) sendSnapshot(m *raftpb.Message) {
	encode, whole := r.frozen[m.Snapshot.GetMetadata().GetIndex()], proto.CloneOf(m)
	r.options.SendSnapshot(m.GetTo(), func() ([]byte, error) {
		whole.Snapshot.Data = encode()
		return proto.Marshal(whole)
	})
}

// A compaction writes the next log's snapshot in the background. In the
// foreground a large one would hold the group up for longer than a lease.
type compaction struct {
	index uint64
	next  *logFile
	done  chan error
}

// trim bounds the log, in memory and on the disk.
func (r *Replica) trim() error {
	if r.compaction != nil {
		select {
		case err := <-r.compaction.done:
			return r.finishCompaction(err)
		default:
			return nil
		}
	}
	growth := cmp.Or(r.options.Growth, defaultGrowth)
	if r.sinceMark > growth {
		// What followed the mark stays, for followers that are a little behind.
		if err := r.memory.Compact(r.mark); err != nil && !errors.Is(err, raft.ErrCompacted) {
			return err
		}
		r.mark, r.sinceMark = r.applied, 0
	}
	if r.log.size-r.log.base > max(r.log.base, growth) {
		return r.startCompaction()
	}
	return nil
}

func (r *Replica) startCompaction() error {
	snapshot, err := r.emptySnapshot()
	if err != nil {
		return err
	}
	c := &compaction{r.applied, &logFile{dir: r.options.Dir}, make(chan error, 1)}
	first, encode := record{state: r.state, snapshot: snapshot}, r.options.Machine.Snapshot()
	r.compaction = c
	r.options.Background(func() {
		snapshot.Data = encode()
		c.done <- c.next.create(compactedName, first)
	})
	return nil
}

// finishCompaction adds what has been saved meanwhile, and changes over.
func (r *Replica) finishCompaction(err error) error {
	c, rest := r.compaction, record{state: r.state}
	r.compaction = nil
	if first, _ := r.memory.FirstIndex(); err != nil || first > c.index+1 {
		// Unless it failed, a leader's snapshot has overtaken it.
		return errors.Join(err, c.next.close(), r.options.Dir.Remove(compactedName))
	}
	if last, _ := r.memory.LastIndex(); last > c.index {
		rest.entries, err = r.memory.Entries(c.index+1, last+1, math.MaxUint64)
	}
	if err == nil {
		err = c.next.append(rest)
	}
	if err != nil {
		return errors.Join(err, c.next.close())
	}
	return r.replaceLog(c.next, compactedName)
}

// restartLog replaces the log by one record.
func (r *Replica) restartLog(first record) error {
	next := &logFile{dir: r.options.Dir}
	if err := next.create(restartedName, first); err != nil {
		return errors.Join(err, next.close())
	}
	return r.replaceLog(next, restartedName)
}

func (r *Replica) replaceLog(next *logFile, name string) error {
	err := r.log.close()
	r.log = next
	return errors.Join(err, r.options.Dir.Rename(name, logName), r.options.Dir.Sync())
}
