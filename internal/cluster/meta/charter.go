package meta

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rotamq/rota/internal/store/disk"
)

const charterName = "charter"

var errBadCharter = errors.New("the file " + charterName + " is damaged")

// A charter is the cluster that a node belongs to, or has promised to found.
type charter struct {
	Cluster     uint64 `json:"cluster,string"`
	Founder     uint64 `json:"founder,string,omitempty"` // set while it is only a promise
	FounderName string `json:"founderName,omitempty"`

	// Rejoins is set for a node that once had a cluster, and so must not found one.
	Rejoins bool `json:"rejoins,omitempty"`
	// With either of these the node must never take part under its ID again.
	Forgotten bool     `json:"forgotten,omitempty"`
	Retired   Standing `json:"retired,omitempty"`
}

func (c charter) founded() bool { return c.Cluster != 0 && c.Founder == 0 }

func readCharter(dir disk.Dir) (c charter, _ error) {
	mapping, err := dir.Map(charterName)
	if err != nil {
		return c, err
	}
	defer mapping.Unmap()
	if err := json.Unmarshal(mapping.Bytes, &c); err != nil {
		return c, fmt.Errorf("%w: %w", errBadCharter, err)
	}
	return c, nil
}

func writeCharter(dir disk.Dir, c charter) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return disk.Replace(dir, charterName, append(text, '\n'))
}

func (g *Group) setCharter(c charter) error {
	if err := writeCharter(g.dir, c); err != nil {
		return err
	}
	if g.charter = c; c.founded() {
		g.attempt = attempt{}
		g.founded.Store(c.Cluster)
		g.hooks.Founded(c.Cluster)
	}
	return nil
}

// bar returns why the node must not take part under its ID, or nil.
func (c charter) bar() error {
	const remedy = "with an empty data directory it would join as a new node"
	switch {
	case c.Retired == Replaced:
		return fmt.Errorf("%w: another node of the same name has taken its place; %s", errRetired, remedy)
	case c.Retired.Retired():
		return fmt.Errorf("%w: it was removed; %s", errRetired, remedy)
	case c.Forgotten:
		return ErrForgotten
	}
	return nil
}
