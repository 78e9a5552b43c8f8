package placement

import (
	"encoding/json"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/store/disk"
)

// A Remnant is the metadata of a stopped node, with the roster that it ends on.
type Remnant struct {
	*meta.Remnant
	Roster *Roster
}

// Salvage reads the folder of a metadata group, and changes nothing.
func Salvage(dir disk.Dir) (*Remnant, error) {
	p := &Placement{state: newState(), changed: make(chan struct{})}
	remnant, err := meta.Salvage(dir, meta.Placement, section{p})
	return &Remnant{remnant, p.Roster()}, err
}

// Refound makes one of the roster's nodes the whole of a new cluster. The
// partitions that were not recovered start again, empty.
func (r *Remnant) Refound(self uint64, recovered map[uint8]partition.Recovered) error {
	draft := r.Roster.draft()
	draft.Version++
	for _, n := range r.Roster.Nodes {
		if n.ID != self {
			draft.retire(n, meta.Removed)
		}
	}
	draft.Node(self).Standing = meta.Active
	draft.balance(func(uint64) bool { return true })
	// The metadata may end before a partition's founding, and long before its latest epoch.
	c := commands{Roster: draft, Founders: map[uint8][]uint64{}}
	var epoch uint64
	for i := range draft.Shares {
		if replica, ok := recovered[uint8(i)]; ok {
			c.Founders[uint8(i)], epoch = []uint64{replica.Replica}, max(epoch, replica.Epoch)
		} else {
			c.Refound = append(c.Refound, i)
		}
	}
	encoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return r.Remnant.Refound(self, epoch, meta.Placement, encoded)
}
