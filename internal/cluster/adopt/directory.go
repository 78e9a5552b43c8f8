// Package adopt makes a single node's data directory the first node of a cluster.
//
// The node founds the cluster alone, and lets no other in until all is copied.
// A mark in the cluster's folder says how far that got, so after a crash either
// the original or the copy is whole, and the other is removed.
package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/store/disk"
)

// Folder is the one in a data directory that holds a node's part in its cluster.
const Folder = "cluster"

const (
	// copyingMark says that the rest of the folder is an unfinished copy.
	copyingMark = "adopting"
	// copiedMark says that the store's files beside the folder are left over.
	copiedMark = "adopted"
)

var storeFile = regexp.MustCompile(`^(checkpoint|reserve|segment|\d{10}\.(log|pack))(\.tmp)?$`)

// A Directory is a data directory that this process has locked.
type Directory struct {
	path string
	root *disk.OS
}

// Lock makes the directory if need be, and clears up after an adoption that was interrupted.
func Lock(path string) (*Directory, error) {
	root, err := disk.Make(path)
	if err != nil {
		return nil, fmt.Errorf("data directory %q: %w", path, err)
	}
	d := &Directory{path, root}
	if err = root.Lock(); err == nil {
		err = d.clearUp()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %q: %w", path, err), d.Close())
	}
	return d, nil
}

// Close gives up the lock.
func (d *Directory) Close() error { return d.root.Close() }

// CheckAlone refuses a cluster's directory to a broker that is not in one, which would find it empty.
func CheckAlone(path string) error {
	folder := filepath.Join(path, Folder)
	if !exists(folder) {
		return nil
	}
	d, err := Lock(path)
	if err != nil {
		return err
	}
	if name := gossip.ClusterOf(folder); name != "" {
		err = fmt.Errorf("the data directory %q belongs to the cluster %q, whose subscriptions and messages a broker without --cluster cannot read; "+
			"start it with --cluster, or give it another directory with --data", path, name)
	}
	return errors.Join(err, d.Close())
}

// exists takes a doubt for a yes, so that the cause comes out when the file is used.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *Directory) inFolder(name string) string { return filepath.Join(d.path, Folder, name) }

func (d *Directory) clearUp() error {
	switch {
	case exists(d.inFolder(copyingMark)):
		return d.discardCopy()
	case exists(d.inFolder(copiedMark)):
		return d.discardOriginal()
	}
	return nil
}

// changeFolder makes a change of names in the cluster's folder durable.
func (d *Directory) changeFolder(change func(*disk.OS) error) error {
	folder, err := disk.Make(d.inFolder(""))
	if err != nil {
		return err
	}
	if err = change(folder); err == nil {
		err = folder.Sync()
	}
	return errors.Join(err, folder.Close())
}

func (d *Directory) mark(name string) error {
	return d.changeFolder(func(folder *disk.OS) error {
		file, err := folder.Create(name)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

func (d *Directory) unmark(name string) error {
	return d.changeFolder(func(folder *disk.OS) error { return folder.Remove(name) })
}

func (d *Directory) discardCopy() error {
	err := d.changeFolder(func(folder *disk.OS) error {
		names, err := folder.List()
		for _, name := range names {
			if name != copyingMark {
				err = errors.Join(err, os.RemoveAll(d.inFolder(name)))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.unmark(copyingMark)
}

// commit is the moment from which the copy counts.
func (d *Directory) commit() error {
	return d.changeFolder(func(folder *disk.OS) error { return folder.Rename(copyingMark, copiedMark) })
}

func (d *Directory) storeFiles() (files []string, err error) {
	names, err := d.root.List()
	for _, name := range names {
		if storeFile.MatchString(name) {
			files = append(files, name)
		}
	}
	return files, err
}

func (d *Directory) discardOriginal() error {
	files, err := d.storeFiles()
	for _, name := range files {
		err = errors.Join(err, d.root.Remove(name))
	}
	if err := errors.Join(err, d.root.Sync()); err != nil {
		return err
	}
	return d.unmark(copiedMark)
}

// lent is the directory as a store gets it, which leaves the lock alone.
type lent struct{ *disk.OS }

func (lent) Lock() error  { return nil }
func (lent) Close() error { return nil }
