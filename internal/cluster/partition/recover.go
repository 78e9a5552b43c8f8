package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store"
)

// recoveryTerms puts a recovered replica beyond any term that the lost ones reached.
const recoveryTerms = 1 << 20

// Folder returns where a replica lies in an Options.Dir.
func Folder(dir string, partition uint8) string { return filepath.Join(dir, folderName(partition)) }

// A Survivor is a replica on a stopped node. Of a partition's survivors, the
// best has the highest Term, and then the highest Index.
type Survivor struct {
	Partition   uint8
	Term, Index uint64 // of its last entry
	Err         error  // why it cannot be used
}

// Survivors lists the replicas in a stopped node's Options.Dir, but for empty ones.
func Survivors(dir string) (survivors []Survivor, _ error) {
	f := &osFolders{root: dir}
	defer f.emptying.Wait()
	for partition := range uint8(math.MaxUint8) {
		name := folderName(partition)
		if err := tidy(f, name); err != nil {
			return nil, err
		}
		if last, err := survey(f, name); err != nil || last.index > 0 {
			survivors = append(survivors, Survivor{partition, last.term, last.index, err})
		}
	}
	return survivors, nil
}

// survey fails if all that is left of a replica is set aside, so that nobody takes it for lost.
func survey(f *osFolders, name string) (last position, err error) {
	present, err := f.has(name)
	if present {
		var s *store.Store
		if s, err = store.Open(store.Options{Dir: f.path(name), Replicated: true, Sharers: math.MaxUint8}); err == nil {
			last, err = lastPosition(s), s.Close()
		}
	}
	if err != nil || last.index > 0 {
		return last, err
	}
	entries, _ := os.ReadDir(f.root) // has would have failed too
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+aside) && !strings.HasSuffix(entry.Name(), trash) {
			return last, fmt.Errorf("the replica was set aside as %q; to use it, run `rota store repair` on that folder and put it in the place of %q",
				f.path(entry.Name()), f.path(name))
		}
	}
	return last, nil
}

// Recovered is what the metadata must know of a recovered replica.
type Recovered struct {
	Replica uint64 // its Raft ID
	Epoch   uint64 // it takes writes only in later ones
}

// Recover makes a stopped replica the only voter of its partition, with all that
// its log has, under a new Raft ID for the node with that number. It works on a
// copy, for which the disk needs room, so a failure or a crash changes nothing.
// The partition's former voters must never again form a majority.
func Recover(dir string, partition uint8, number uint32) (Recovered, error) {
	f := &osFolders{root: dir}
	defer f.emptying.Wait()
	r := Recovered{Replica: raftID(number, rand.Uint32())}
	if err := r.replace(f, folderName(partition)); err != nil {
		return Recovered{}, fmt.Errorf("partition %d: %w", partition, err)
	}
	return r, nil
}

func (r *Recovered) replace(f folders, name string) error {
	if err := tidy(f, name); err != nil {
		return err
	}
	if present, err := f.has(name); !present {
		return cmp.Or(err, fmt.Errorf("there is no replica in %q", f.path(name)))
	}
	options := func(name string) (o store.Options, err error) {
		o = store.Options{Dir: f.path(name), Replicated: true, ReplicaID: r.Replica, Sharers: math.MaxUint8}
		o.Disk, err = f.open(name)
		return o, err
	}
	from, err := options(name)
	if err != nil {
		return err
	}
	survivor, err := store.Open(from)
	if err != nil {
		return err
	}
	to, err := options(name + incoming)
	if err == nil {
		err = r.copyAsSoleVoter(survivor, to)
	}
	if err := cmp.Or(err, survivor.Close()); err != nil {
		return errors.Join(err, f.remove(name+incoming))
	}
	if err := f.rename(name, name+outgoing); err != nil {
		return err
	}
	if err := f.rename(name+incoming, name); err != nil {
		return err
	}
	return f.remove(name + outgoing)
}

func (r *Recovered) copyAsSoleVoter(survivor *store.Store, to store.Options) (err error) {
	state, _, err := survivor.InitialState()
	if err != nil {
		return err
	}
	// Any of these may have been committed by the replicas that are lost.
	tail, err := unapplied(survivor)
	if err != nil {
		return err
	}
	s, err := copyApplied(survivor, to)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	at := position{state.GetTerm() + recoveryTerms, lastPosition(survivor).index}
	if err := decree(s, hardState(at.term, to.ReplicaID, at.index), tail); err != nil {
		return err
	}
	r.Epoch = s.HighestEpoch()
	members, _ := s.Membership()
	changes := []*raftpb.ConfChange{memberChange(raftpb.ConfChangeAddNode, to.ReplicaID)}
	for _, id := range slices.Concat(members.Voters, members.Learners) {
		changes = append(changes, memberChange(raftpb.ConfChangeRemoveNode, id))
	}
	var entries []*raftpb.Entry
	for _, change := range changes {
		at.index++
		entries = append(entries, changeEntry(at, change))
	}
	return decree(s, hardState(at.term, to.ReplicaID, at.index), entries)
}

func copyApplied(from *store.Store, to store.Options) (*store.Store, error) {
	if from.Applied() == 0 {
		return store.Open(to)
	}
	snapshot, err := from.OpenSnapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	in, out := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		err := snapshot.Send(context.Background(), out, nil)
		out.CloseWithError(err)
		sent <- err
	}()
	s, err := store.Install(context.Background(), to, in, nil)
	_ = in.Close()
	if cause := <-sent; err != nil && store.IsDamage(cause) {
		err = cause
	}
	return s, err
}
