package consensus

import (
	"errors"
	"fmt"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk"
)

// Check reads a log that is not open, and returns ErrDamaged if Open would.
func Check(dir disk.Dir) error {
	return (&logFile{dir: dir}).load(func(record) error { return nil })
}

// Blank gives a directory the log of a member that has heard nothing yet.
func Blank(dir disk.Dir) error {
	r := &Replica{options: Options{Dir: dir}, log: new(logFile)}
	err := r.restartLog(record{})
	return errors.Join(err, r.log.close())
}

// IsBlank reports a log that is as Blank left it.
func IsBlank(dir disk.Dir) bool {
	var term uint64
	err := (&logFile{dir: dir}).load(func(saved record) error {
		term = saved.state.GetTerm()
		return nil
	})
	return err == nil && term == 0
}

// A Remnant is all that can be read of a stopped replica's log, committed or not.
type Remnant struct {
	// Damage is why the rest of the log could not be read, or nil.
	Damage error

	dir      disk.Dir
	term     uint64
	snapshot *raftpb.Snapshot
	entries  []*raftpb.Entry
}

// Salvage applies a log to a machine, and changes nothing on the disk.
func Salvage(dir disk.Dir, machine Machine) (*Remnant, error) {
	r, memory := &Remnant{dir: dir}, raft.NewMemoryStorage()
	err := (&logFile{dir: dir}).load(func(saved record) error {
		if r.term = saved.state.GetTerm(); !raft.IsEmptySnap(saved.snapshot) {
			r.snapshot = saved.snapshot
			if err := memory.ApplySnapshot(&raftpb.Snapshot{Metadata: saved.snapshot.Metadata}); err != nil {
				return err
			}
		}
		return memory.Append(saved.entries)
	})
	switch {
	case err != nil && (r.snapshot == nil || !errors.Is(err, ErrDamaged)):
		return nil, err
	case r.snapshot == nil:
		return nil, errors.New("the Raft log is empty")
	}
	r.Damage = err
	first, _ := memory.FirstIndex()
	if last, _ := memory.LastIndex(); last >= first {
		if r.entries, err = memory.Entries(first, last+1, math.MaxUint64); err != nil {
			return nil, err
		}
	}
	return r, r.applyTo(machine)
}

func (r *Remnant) applyTo(machine Machine) error {
	if err := machine.Restore(r.snapshot.Data); err != nil {
		return err
	}
	for i, entry := range r.entries {
		if changesMembers(entry) {
			r.entries[i] = &raftpb.Entry{Term: entry.Term, Index: entry.Index}
		} else if len(entry.Data) > 0 {
			if err := machine.Apply(entry.Data); err != nil {
				return fmt.Errorf("entry %d of the Raft log: %w", entry.GetIndex(), err)
			}
		}
	}
	return nil
}

// Last returns the term and index of the last entry. Of two logs, the one with the higher pair has more.
func (r *Remnant) Last() (term, index uint64) {
	if n := len(r.entries); n > 0 {
		return r.entries[n-1].GetTerm(), r.entries[n-1].GetIndex()
	}
	return r.snapshot.GetMetadata().GetTerm(), r.snapshot.GetMetadata().GetIndex()
}

// Usurp replaces the log by one in which the whole remnant and a last entry
// are committed, and that replica is the only member.
func (r *Remnant) Usurp(id uint64, last []byte) error {
	_, index := r.Last()
	term, index := r.term+1, index+1
	r.snapshot.Metadata.ConfState = &raftpb.ConfState{Voters: []uint64{id}}
	replica := &Replica{options: Options{Dir: r.dir}, log: new(logFile)}
	err := replica.restartLog(record{
		state: &raftpb.HardState{Term: &term, Commit: &index}, snapshot: r.snapshot,
		entries: append(r.entries, &raftpb.Entry{Term: &term, Index: &index, Data: last}),
	})
	return errors.Join(err, replica.log.close())
}
