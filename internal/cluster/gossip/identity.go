package gossip

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/rotamq/rota/internal/store/disk"
	"github.com/rotamq/rota/internal/textfile"
)

const identityFile = "node.json"

// folderFormat is the format version of the layout of a node's folder, and of all its JSON
// files. Every version must keep it in identityFile, which is read before anything else.
const folderFormat = 1

// An identity is what a node keeps of itself from run to run.
type identity struct {
	Format  uint64 `json:"format"`
	Cluster string `json:"cluster"`
	ID      uint64 `json:"id"`
	Born    uint64 `json:"born"` // of the last run
}

// ClusterOf returns the name of the cluster whose node has used dir, or "".
func ClusterOf(dir string) string {
	var kept identity
	_ = readJSON(dir, identityFile, &kept) // only Open needs to know why not
	return kept.Cluster
}

// IDOf returns the ID of the node that has used dir. It fails with fs.ErrNotExist if
// none has, and with disk.ErrNewerFormat if this program must leave dir alone.
func IDOf(dir string) (uint64, error) {
	kept, err := readIdentity(dir)
	return kept.ID, err
}

// ErrIdentity is a file of identity that makes no sense.
var ErrIdentity = errors.New("the file " + identityFile + " is damaged")

func readIdentity(dir string) (kept identity, _ error) {
	err := readJSON(dir, identityFile, &kept)
	if kept.Format > folderFormat { // it is decoded even if other fields have changed their types
		return identity{}, fmt.Errorf("%s has %w", filepath.Join(dir, identityFile), disk.NewerFormat(kept.Format, folderFormat))
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable || errors.Is(err, fs.ErrNotExist) {
		return kept, err
	} else if err != nil || kept.ID == 0 {
		return kept, fmt.Errorf("%w: %w", ErrIdentity, cmp.Or(err, errors.New("it has no ID")))
	}
	return kept, nil
}

// loadIdentity makes a new one if there is none, but stores nothing.
func loadIdentity(dir, cluster string) (identity, error) {
	kept, err := readIdentity(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return identity{Cluster: cluster, ID: 1 + rand.Uint64N(1<<63-1)}, nil
	case err != nil:
		return kept, fmt.Errorf("cannot read this node's identity in %s: %w; remove the folder %s to start as a new node",
			filepath.Join(dir, identityFile), err, dir)
	case kept.Cluster != cluster:
		return kept, fmt.Errorf("the data directory belongs to the cluster %q, not %q; correct --cluster-name, or remove the folder %s to start as a new node",
			kept.Cluster, cluster, dir)
	}
	return kept, nil
}

// bornAfter is the present time, unless the clock is behind latest. The random
// part keeps apart two nodes that start together with such clocks.
func bornAfter(latest uint64) uint64 {
	return max(uint64(time.Now().UnixNano()), latest+1+rand.Uint64N(uint64(time.Millisecond)))
}

func readJSON(dir, name string, value any) error {
	text, err := textfile.Read(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), value)
}

// writeJSON replaces a file, so that a crash leaves either the old or the new.
func writeJSON(dir, name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	folder, err := disk.Make(dir)
	if err != nil {
		return err
	}
	return errors.Join(disk.Replace(folder, name, append(text, '\n')), folder.Close())
}
