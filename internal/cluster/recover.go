package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/cluster/placement"
	"github.com/rotamq/rota/internal/store/disk"
)

// A Recovery makes one stopped node the whole of its cluster, with the best that
// the survivors have. It keeps their directories locked until Close.
type Recovery struct {
	Node    string   // the one that goes on
	Dropped []string // the others
	// Latest is when the metadata was last written, or zero if that is not known.
	Latest time.Time
	// Damage has cut the metadata short, unless it is nil.
	Damage     error
	Partitions []Source

	data    string
	self    placement.Node
	remnant *placement.Remnant
	open    []disk.Dir
}

// A Source is where a partition will come from.
type Source struct {
	Data        string // a data directory, or "" if none has a usable replica
	Term, Index uint64
	Unusable    []error // why replicas were passed over
}

// PlanRecovery works out a recovery into data, from that and further survivors' directories.
func PlanRecovery(data string, further []string) (*Recovery, error) {
	r := &Recovery{data: data}
	if err := r.plan(further); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Recovery) plan(further []string) (err error) {
	if r.remnant, err = r.salvage(r.data); err != nil {
		return err
	}
	id, err := gossip.IDOf(folderIn(r.data))
	if err != nil {
		return err
	}
	roster := r.remnant.Roster
	if roster.Node(id) == nil {
		return fmt.Errorf("the node of %q is not on its cluster's roster; recover on another survivor", r.data)
	}
	r.self = *roster.Node(id)
	r.Node, r.Latest, r.Damage, r.Partitions = r.self.Name, r.remnant.Latest, r.remnant.Damage, make([]Source, len(roster.Shares))
	for _, n := range roster.Nodes {
		if n.ID != id {
			r.Dropped = append(r.Dropped, n.Name)
		}
	}
	for _, data := range further {
		if err := r.compareMetadata(data); err != nil {
			return err
		}
	}
	for _, data := range append([]string{r.data}, further...) {
		if err := r.offerReplicas(data); err != nil {
			return err
		}
	}
	return nil
}

// errNoMetadata leaves a further survivor's replicas usable.
var errNoMetadata = errors.New("its metadata cannot be used")

func (r *Recovery) salvage(data string) (*placement.Remnant, error) {
	if !exists(metaDir(folderIn(data))) {
		return nil, fmt.Errorf("%q is not the data directory of a cluster's node", data)
	}
	root, err := disk.Open(data)
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, root)
	if err := root.Lock(); err != nil {
		return nil, fmt.Errorf("%q is in use, or is given twice; stop its node first: %w", data, err)
	}
	if _, err := gossip.IDOf(folderIn(data)); errors.Is(err, disk.ErrNewerFormat) {
		return nil, err
	}
	dir, err := disk.Open(metaDir(folderIn(data)))
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, dir)
	remnant, err := placement.Salvage(dir)
	if err != nil {
		return nil, fmt.Errorf("%q: %w: %w", data, errNoMetadata, err)
	}
	return remnant, nil
}

func (r *Recovery) compareMetadata(data string) error {
	other, err := r.salvage(data)
	if errors.Is(err, errNoMetadata) && !errors.Is(err, disk.ErrNewerFormat) {
		return nil
	} else if err != nil {
		return err
	}
	if other.Cluster != 0 && r.remnant.Cluster != 0 && other.Cluster != r.remnant.Cluster {
		return fmt.Errorf("%q belongs to another cluster than %q", data, r.data)
	}
	term, index := r.remnant.Last()
	if otherTerm, otherIndex := other.Last(); cmp.Or(cmp.Compare(otherTerm, term), cmp.Compare(otherIndex, index)) > 0 {
		return fmt.Errorf("%q has later metadata than %q; give that one as --data, and this one as --from", data, r.data)
	}
	return nil
}

func (r *Recovery) offerReplicas(data string) error {
	survivors, err := partition.Survivors(folderIn(data))
	if err != nil {
		return err
	}
	for _, s := range survivors {
		if int(s.Partition) >= len(r.Partitions) {
			return fmt.Errorf("%q has a partition %d, which this cluster has not", data, s.Partition)
		}
		switch best := &r.Partitions[s.Partition]; {
		case errors.Is(s.Err, disk.ErrNewerFormat): // it may be the best, and is whole
			return s.Err
		case s.Err != nil:
			best.Unusable = append(best.Unusable, fmt.Errorf("%s: %w", data, s.Err))
		case cmp.Or(cmp.Compare(s.Term, best.Term), cmp.Compare(s.Index, best.Index)) > 0:
			best.Data, best.Term, best.Index = data, s.Term, s.Index
		}
	}
	return nil
}

// Lost lists the partitions that will start again empty.
func (r *Recovery) Lost() (lost []int) {
	for i, source := range r.Partitions {
		if source.Data == "" {
			lost = append(lost, i)
		}
	}
	return lost
}

// Run carries the recovery out. One that fails must be made again before the node is started.
func (r *Recovery) Run() error {
	recovered := map[uint8]partition.Recovered{}
	for i, source := range r.Partitions {
		if err := r.gather(uint8(i), source.Data); err != nil {
			return fmt.Errorf("partition %d: %w", i, err)
		}
		if source.Data != "" {
			replica, err := partition.Recover(folderIn(r.data), uint8(i), r.self.Number)
			if err != nil {
				return err
			}
			recovered[uint8(i)] = replica
		}
	}
	return r.remnant.Refound(r.self.ID, recovered)
}

// gather puts a partition's best replica in place, and sets aside one that was there.
func (r *Recovery) gather(index uint8, from string) error {
	if from == r.data {
		return nil
	}
	dir := folderIn(r.data)
	own, incoming := partition.Folder(dir, index), filepath.Join(dir, "incoming")
	if from != "" {
		if err := copyFolder(partition.Folder(folderIn(from), index), incoming); err != nil {
			return err
		}
	}
	if exists(own) {
		if err := move(own, asideName(filepath.Join(dir, "unused-"+filepath.Base(own)))); err != nil {
			return err
		}
	}
	if from == "" {
		return nil
	}
	return move(incoming, own)
}

// copyFolder replaces to, durably.
func copyFolder(from, to string) error {
	if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); err != nil {
		return err
	}
	return filepath.WalkDir(to, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		private := fs.FileMode(0o600)
		if entry.IsDir() {
			private = 0o700
		}
		return errors.Join(file.Chmod(private), file.Sync(), file.Close())
	})
}

// Close frees the directories.
func (r *Recovery) Close() {
	for _, dir := range slices.Backward(r.open) {
		_ = dir.Close() // nothing in it is unsynced
	}
}
