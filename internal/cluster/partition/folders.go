package partition

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/rotamq/rota/internal/store/disk"
)

// A replica's folder is partition-N. These endings mark its other folders.
const (
	incoming = ".incoming" // a recovered copy that is not yet in use
	outgoing = ".outgoing" // the replica, while that takes its place
	aside    = ".damaged"
	again    = "-again" // after aside, if an earlier copy has that name
	trash    = ".trash"
)

const folderPrefix = "partition-"

func folderName(partition uint8) string { return folderPrefix + strconv.Itoa(int(partition)) }

// folders hold a node's replicas. Each change is atomic, and durable when it returns.
type folders interface {
	path(name string) string
	has(name string) (bool, error)
	// open makes the folder if it is missing.
	open(name string) (disk.Dir, error)
	rename(from, to string) error
	// remove ignores a missing folder.
	remove(name string) error
}

// tidy undoes a change of folders that a crash interrupted.
func tidy(f folders, name string) error {
	present, err := f.has(name)
	if err != nil {
		return err
	}
	if interrupted, err := f.has(name + outgoing); err != nil {
		return err
	} else if interrupted && !present {
		if err := f.rename(name+outgoing, name); err != nil {
			return err
		}
	}
	return errors.Join(f.remove(name+outgoing), f.remove(name+incoming))
}

type osFolders struct {
	root     string
	emptying sync.WaitGroup // deleting a backlog takes too long for a replica to wait
}

func (f *osFolders) path(name string) string { return filepath.Join(f.root, name) }

func (f *osFolders) has(name string) (bool, error) {
	_, err := os.Stat(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (f *osFolders) open(name string) (disk.Dir, error) { return disk.Make(f.path(name)) }

func (f *osFolders) rename(from, to string) error {
	root, err := disk.Open(f.root)
	if err != nil {
		return err
	}
	if err = os.Rename(f.path(from), f.path(to)); err == nil {
		err = root.Sync()
	}
	return errors.Join(err, root.Close())
}

func (f *osFolders) remove(name string) error {
	if present, err := f.has(name); !present {
		return err
	}
	doomed := name + "." + rand.Text() + trash
	if err := f.rename(name, doomed); err != nil {
		return err
	}
	f.empty(doomed)
	return nil
}

// empty leaves what it cannot delete for the next start.
func (f *osFolders) empty(name string) { f.emptying.Go(func() { _ = os.RemoveAll(f.path(name)) }) }

func (f *osFolders) emptyTrash() {
	entries, _ := os.ReadDir(f.root) // a new node has no root yet
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, folderPrefix) && strings.HasSuffix(name, trash) {
			f.empty(name)
		}
	}
}
