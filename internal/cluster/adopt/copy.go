package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/catalog"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/mqtt"
	"github.com/rotamq/rota/internal/store"
)

// A Target is a node that has founded a cluster alone, and has its lease.
type Target struct {
	Engine   *engine.Engine
	Catalog  *catalog.Catalog
	Shards   *shard.Store
	Retained engine.Keeper
	// Object reports whether a stored object is the configuration's, and returns it as the catalog keeps it.
	Object func(key, value []byte) (shared []byte, taken bool, err error)
}

type hold struct {
	owner uint64
	slot  uint32
	note  uint64
	size  int
}

// A copier has the new ID for each of the original's.
type copier struct {
	Target
	*Original
	reader   *reader
	writer   *writer
	queues   map[uint64]uint64
	owners   map[uint64]uint64
	sessions []catalog.Session
}

// CopyTo commits all of the original in the cluster, and then closes and removes it.
func (o *Original) CopyTo(ctx context.Context, target Target) error {
	began, stats := time.Now(), o.store.Stats()
	o.log.Info("adopting a single node's data", "subscriptions", stats.Queues, "backlog", stats.Backlog, "bytes", stats.DiskBytes)
	c := &copier{
		Target: target, Original: o, reader: newReader(o.store), queues: map[uint64]uint64{}, owners: map[uint64]uint64{},
		writer: newWriter(target.Shards, stats.Backlog+stats.Holds, o.log),
	}
	// Sessions come last, since the node loads each at once with its holds.
	for _, step := range []func(context.Context) error{c.copyQueues, c.copyObjects, c.copyHolds, c.copyBacklogs, c.writer.flush, c.copySessions} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := o.Close(); err != nil {
		return err
	}
	if err := o.directory.commit(); err != nil {
		return err
	}
	o.log.Info("adopted a single node's data", "subscriptions", len(c.queues), "sessions", len(c.sessions), "took", time.Since(began).Round(time.Millisecond))
	return o.directory.discardOriginal()
}

func (c *copier) copyQueues(ctx context.Context) error {
	stats := c.store.QueueStats()
	err := c.store.Queues(func(old uint64, definition []byte, marks uint8) error {
		queue, err := c.Engine.Import(definition)
		switch {
		case err != nil:
			return fmt.Errorf("subscription %d: %w", old, err)
		case queue == 0 && stats[old].Backlog > 0:
			return errors.New("a deleted subscription still owes failure notices; start once without --cluster, which sends them")
		case queue == 0:
			return nil
		case marks&store.MarkMovable != 0:
			c.Catalog.NoteMovable(queue)
		}
		c.queues[old] = queue
		return nil
	})
	if err != nil {
		return err
	}
	return c.Catalog.Sync(ctx)
}

func (c *copier) copyObjects(ctx context.Context) error {
	var sessions mqtt.Exporter
	var kept uint64
	objects := map[string][]byte{}
	err := c.store.Objects(func(key, value []byte) error {
		if topic, retained, taken, err := engine.ExportRetained(key, value); taken {
			if err == nil {
				retained.Stamp = c.Retained.Stamp()
				kept = c.Retained.Keep(topic, retained)
			}
			return err
		}
		if shared, taken, err := c.Object(key, value); taken {
			objects[string(key)] = shared
			return err
		}
		return sessions.Object(key, value)
	})
	if err != nil {
		return err
	}
	for _, old := range sessions.Sessions() {
		c.addSession(old)
	}
	_, version := c.Catalog.Objects()
	if applied, err := c.Catalog.ChangeObjects(ctx, version, objects); err != nil || !applied {
		return cmp.Or(err, errors.New("the cluster's objects were changed meanwhile"))
	}
	for c.Retained.Kept() < kept && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
	return ctx.Err()
}

func (c *copier) addSession(old mqtt.ExportedSession) {
	s := catalog.Session{ClientID: old.ClientID, Owner: c.Shards.NewOwner(old.ClientID), Record: old.Record}
	for _, share := range old.Shares {
		if queue := c.queues[share.Queue]; queue != 0 {
			s.Shares = append(s.Shares, catalog.Share{Filter: share.Filter, Queue: queue, Record: share.Record})
		}
	}
	c.owners[old.Owner], c.sessions = s.Owner, append(c.sessions, s)
}

// copyHolds comes before the backlogs, as a queue's own holds are its oldest messages.
func (c *copier) copyHolds(ctx context.Context) error {
	var holds []hold
	err := c.store.Holds(func(owner uint64, slot uint32, note uint64, size int, _ []byte) error {
		holds = append(holds, hold{owner, slot, note, size})
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.slot, b.slot)) })
	for _, h := range holds {
		if err := c.copyHold(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyHold(ctx context.Context, h hold) (err error) {
	var message []byte
	if h.size > 0 {
		if message, err = c.reader.recall(ctx, h.owner, h.slot); err != nil {
			return err
		}
	}
	queue, owner := c.queues[h.owner], c.owners[h.owner]
	switch {
	case owner != 0:
		return c.writer.hold(ctx, owner, h.slot, h.note, message)
	case message == nil:
		return nil
	case queue != 0:
		return c.writer.append(ctx, []uint64{queue}, message)
	}
	// A loan, or a message that is owed a notice. The old number is of no epoch, so the janitor sees to it.
	return c.writer.hold(ctx, h.owner<<8|0xff, h.slot, h.note, message)
}

func (c *copier) copyBacklogs(ctx context.Context) error {
	return c.reader.eachMessage(ctx, slices.Sorted(maps.Keys(c.queues)), func(queues []uint64, data []byte) error {
		renamed := make([]uint64, len(queues))
		for i, old := range queues {
			renamed[i] = c.queues[old]
		}
		return c.writer.append(ctx, renamed, data)
	})
}

func (c *copier) copySessions(ctx context.Context) error {
	return c.Catalog.ImportSessions(ctx, c.sessions)
}
