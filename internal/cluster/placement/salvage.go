package placement

import (
	"encoding/json"

	"github.com/rotamq/rota/internal/cluster/meta"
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
// partitions in lost start again, empty.
func (r *Remnant) Refound(self uint64, lost []int) error {
	draft := r.Roster.draft()
	draft.Version++
	for _, n := range r.Roster.Nodes {
		if n.ID != self {
			draft.retire(n, meta.Removed)
		}
	}
	draft.Node(self).Standing = meta.Active
	draft.balance(func(uint64) bool { return true })
	encoded, err := json.Marshal(commands{Roster: draft, Refound: lost})
	if err != nil {
		return err
	}
	return r.Remnant.Refound(self, meta.Placement, encoded)
}
