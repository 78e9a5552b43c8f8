package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/store/disk"
)

// A node that has lost part of its metadata may have forgotten a vote, so it
// must never vote under its ID again. It comes back as a wiped node would.

func metaDir(dir string) string { return filepath.Join(dir, "meta") }

// inFolder makes the folder if there is none.
func inFolder(path string, use func(disk.Dir) error) error {
	dir, err := disk.Make(path)
	if err != nil {
		return err
	}
	return errors.Join(use(dir), dir.Close())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// prepare leaves the cluster's folder sound, by starting a new one if it must.
func prepare(options Options) error {
	dir := folderIn(options.Settings.Data)
	next := dir + ".next"
	if !exists(dir) && exists(next) {
		if err := move(next, dir); err != nil { // a crash came between the two moves below
			return err
		}
	}
	cluster, damage, err := examine(dir)
	if err != nil || damage == nil {
		return err
	}
	if !gossip.HasPeers(dir) {
		return fmt.Errorf("cluster metadata in %s: %s, and there is no other node to rebuild it from; "+
			"rota cluster recover saves what it can, and without that folder the node starts empty", dir, damage.Error())
	}
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	if err := errors.Join(inFolder(metaDir(next), func(d disk.Dir) error { return meta.Rejoin(d, cluster) }), gossip.CopyPeers(dir, next)); err != nil {
		return err
	}
	aside := asideName(dir)
	if err := move(dir, aside); err != nil {
		return err
	}
	options.Log.Error("this node's cluster metadata is damaged: it has set its state aside, and rejoins under a new identity; "+
		"delete that folder once it has been rebuilt", "cause", damage, "folder", aside)
	return move(next, dir)
}

// examine starts the folder of a new node.
func examine(dir string) (cluster uint64, damage, err error) {
	_, identity := gossip.IDOf(dir)
	nameless := errors.Is(identity, fs.ErrNotExist)
	if identity != nil && !nameless && !errors.Is(identity, gossip.ErrIdentity) {
		return 0, nil, fmt.Errorf("cannot read this node's identity: %w", identity)
	}
	err = inFolder(metaDir(dir), func(d disk.Dir) (err error) {
		if nameless {
			if blank, err := meta.Create(d); blank || err != nil {
				return err
			}
		}
		if cluster, damage, err = meta.Check(d); damage == nil {
			damage = identity
		}
		return err
	})
	return cluster, damage, err
}

func asideName(path string) string {
	return path + ".aside-" + time.Now().UTC().Format("20060102-150405.000")
}

// move renames within one folder, durably.
func move(from, to string) error {
	return inFolder(filepath.Dir(to), func(parent disk.Dir) error {
		if err := parent.Rename(filepath.Base(from), filepath.Base(to)); err != nil {
			return err
		}
		return parent.Sync()
	})
}
