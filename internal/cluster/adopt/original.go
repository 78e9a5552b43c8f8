package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"

	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/store"
)

// An Original is a single node's store that waits to be copied.
type Original struct {
	directory *Directory
	store     *store.Store
	log       *slog.Logger
}

// Original returns what a node must adopt before it serves, or nil. It comes
// before anything is written in the cluster's folder.
func (d *Directory) Original(settings config.Settings, log *slog.Logger) (*Original, error) {
	if files, err := d.storeFiles(); files == nil || err != nil {
		return nil, err
	}
	s, err := store.Open(store.Options{Dir: d.path, Disk: lent{d.root}, Memory: int64(settings.Memory) / 16, Log: log})
	if err != nil {
		return nil, err
	}
	if stats := s.Stats(); stats.Queues+stats.Objects+stats.Holds == 0 {
		if err := errors.Join(s.Close(), d.mark(copiedMark)); err != nil {
			return nil, err
		}
		return nil, d.discardOriginal()
	}
	o := &Original{d, s, log}
	if err = o.check(settings); err == nil {
		err = d.mark(copyingMark)
	}
	if err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *Original) check(settings config.Settings) error {
	repaired := false
	err := o.store.Objects(func(key, _ []byte) error {
		repaired = repaired || bytes.Equal(key, []byte(store.RepairMark))
		return nil
	})
	var obstacle string
	switch folder := o.directory.inFolder(""); {
	case err != nil:
		return err
	case gossip.ClusterOf(folder) != "":
		obstacle = fmt.Sprintf("as well as a cluster's; remove the folder %s to keep the single node's, or the files beside it to keep the cluster's", folder)
	case settings.Founders() != 1 || len(settings.Join) > 0 || settings.Discover != config.DiscoverOff:
		obstacle = "which cannot be merged with that of other nodes; to make it the first node of a new cluster, start it once with no --join, " +
			"--discover or --expect, and have the others join it; or start without --cluster, or give this node an empty directory with --data"
	case repaired:
		obstacle = "which was repaired; start without --cluster until no subscription waits for a member, and then try again"
	default:
		return nil
	}
	stats := o.store.Stats()
	return fmt.Errorf("the data directory %q holds a single node's durable state (subscriptions and queues: %d; "+
		"records of sessions, retained messages and objects: %d; messages in flight: %d), %s. Nothing is removed",
		o.directory.path, stats.Queues, stats.Objects, stats.Holds, obstacle)
}

// Close leaves the original as it is.
func (o *Original) Close() error { return o.store.Close() }
