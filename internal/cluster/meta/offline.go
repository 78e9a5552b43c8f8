package meta

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/cluster/consensus"
	"github.com/rotamq/rota/internal/store/disk"
)

// This file works on the folder of a group that is not open.

// ErrForgotten stops a node whose log lacks what it has acknowledged. Check then fails too.
var ErrForgotten = consensus.ErrForgotten

// skippedEpochs is more than all survivors are likely to have missed. The partitions
// may have those within IDs.
const skippedEpochs = 1 << 13

// Create starts the folder of a node that has no identity yet, so that an
// identity without one has lost something. It is not blank if some node has used it.
func Create(dir disk.Dir) (blank bool, _ error) {
	c, err := readCharter(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return true, writeCharter(dir, charter{})
	}
	return err == nil && (c.Cluster == 0 || c.Rejoins && consensus.IsBlank(dir)), nil
}

// Check returns the cluster that a folder belongs to, if it tells, and as
// damage what keeps its node from ever voting again under its ID.
func Check(dir disk.Dir) (cluster uint64, damage, err error) {
	c, err := readCharter(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, errors.New("the file " + charterName + " is missing"), nil
	}
	if err = cmp.Or(err, c.bar()); err == nil && c.founded() {
		err = consensus.Check(dir)
	}
	if c.founded() {
		cluster = c.Cluster
	}
	if errors.Is(err, errBadCharter) || errors.Is(err, consensus.ErrDamaged) || errors.Is(err, ErrForgotten) {
		return cluster, err, nil
	}
	return cluster, nil, err
}

// Rejoin makes the folder of a node that takes a damaged one's place. It will
// join that cluster, or with 0 any, and never found one.
func Rejoin(dir disk.Dir, cluster uint64) error {
	if err := consensus.Blank(dir); err != nil {
		return err
	}
	return writeCharter(dir, charter{Cluster: cluster, Rejoins: true})
}

// A Remnant is what one stopped node has of a group that has lost its majority.
type Remnant struct {
	*consensus.Remnant
	Cluster uint64 // or 0 if that cannot be read
	// Latest is when its last entry was made, or zero if it has only a snapshot.
	Latest time.Time

	dir   disk.Dir
	state state
	stamp uint64
}

// Salvage applies a node's log to one section, and changes nothing on the disk.
func Salvage(dir disk.Dir, id SectionID, section Section) (_ *Remnant, err error) {
	c, _ := readCharter(dir) // a damaged one is written anew
	if c.Retired.Retired() {
		return nil, fmt.Errorf("%w, so it has no current copy", errRetired)
	}
	r := &Remnant{Cluster: c.Cluster, dir: dir}
	r.state = newState(onlooker{r})
	r.state.sections = map[SectionID]Section{Catalog: unread{}, Placement: unread{}}
	r.state.sections[id] = section
	if r.Remnant, err = consensus.Salvage(dir, &r.state); r.stamp != 0 {
		r.Latest = time.UnixMicro(int64(r.stamp >> nodeBits))
	}
	return r, err
}

// Refound makes the node the only member of a cluster with a new ID, which the
// old one's other nodes can never disturb, and gives a section commands.
// Its epochs come after usedEpoch, even if the log ends before that.
func (r *Remnant) Refound(self, usedEpoch uint64, section SectionID, commands []byte) error {
	node := r.state.nodes[self]
	var e codec.Encoder
	e.Numbers(self, node.born, node.batch+1, r.stamp, 0)
	e.Text(node.name)
	e.Numbers(opSkip, max(usedEpoch, r.state.epochs)-r.state.epochs+skippedEpochs, opSection, uint64(section))
	e.Field(commands)
	for id, other := range r.state.nodes {
		if id != self {
			e.Numbers(opLapse, id, other.born, other.batch)
		}
	}
	// The charter comes first: alone under the old ID, the node would split the cluster.
	if err := writeCharter(r.dir, charter{Cluster: cmp.Or(rand.Uint64(), 1)}); err != nil {
		return err
	}
	return r.Usurp(self, e)
}

type onlooker struct{ remnant *Remnant }

func (o onlooker) renewed(_, stamp uint64)                       { o.remnant.stamp = max(o.remnant.stamp, stamp) }
func (onlooker) claimsChanged(clientID)                          {}
func (onlooker) leasesChanged(Leases)                            {}
func (onlooker) contested(uint64)                                {}
func (onlooker) retainedChanged(string, engine.Retained, uint64) {}

// unread stands in for a section that Salvage has no use for.
type unread struct{ Section }

func (unread) Apply(Origin, []byte) error   { return nil }
func (unread) LeasesChanged(Origin, Leases) {}
func (unread) Restore([]byte, Leases) error { return nil }
