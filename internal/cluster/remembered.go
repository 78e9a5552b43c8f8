package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rotamq/rota/internal/store/disk"
)

// The metadata log has what these files have, but a node needs it before that is current.
const (
	// objectsFile has the policies and administrative subscriptions that the node last enforced.
	objectsFile = "objects.json"
	// partitionsFile has the cluster's number of partitions.
	partitionsFile = "partitions.json"
)

// Objects are the catalog's, at one version.
type Objects struct {
	Version uint64
	Values  map[string][]byte
}

// RememberedObjects returns nil if the node has never had any word of them.
func (n *Node) RememberedObjects() (objects *Objects, err error) {
	err = n.recall(objectsFile, &objects)
	return objects, err
}

// RememberObjects replaces them.
func (n *Node) RememberObjects(objects Objects) error { return n.remember(objectsFile, objects) }

// recall leaves value alone if there is no such file.
func (n *Node) recall(name string, value any) error {
	path := filepath.Join(folderIn(n.options.Settings.Data), name)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read %s: %w; remove the file, and the node gets its contents from the cluster again", path, err)
	}
	return nil
}

// remember replaces a file, so that a crash leaves either the old or the new.
func (n *Node) remember(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return inFolder(folderIn(n.options.Settings.Data), func(folder disk.Dir) error { return disk.Replace(folder, name, text) })
}
