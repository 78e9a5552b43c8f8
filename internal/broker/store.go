package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/adopt"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/store"
)

// engineStore and engineJournal fit the store to the engine's interfaces, so
// that neither package imports the other.
type engineStore struct{ *store.Store }

func (s engineStore) NewJournal(wake func()) engine.Journal {
	return engineJournal{s.Store.NewJournal(wake)}
}

type engineJournal struct{ *store.Journal }

func (j engineJournal) Poll(feed engine.Feed) { j.Journal.Poll(feed) }

func (b *Broker) openStore(settings config.Settings) (err error) {
	if err := adopt.CheckAlone(settings.Data); err != nil {
		return err
	}
	b.store, err = store.Open(store.Options{
		Dir:          settings.Data,
		SyncInterval: time.Duration(settings.Sync),
		Limit:        int64(settings.StoreLimit),
		Memory:       int64(settings.Memory) / 8,
		CompressCold: settings.CompressCold,
		Log:          b.log,
	})
	return err
}

// closeStore closes what openStore or openCluster got as far as opening.
func (b *Broker) closeStore() (err error) {
	if b.store != nil {
		err = b.store.Close()
	}
	if b.cluster != nil {
		b.cluster.CloseStore()
	}
	if b.original != nil {
		err = errors.Join(err, b.original.Close())
	}
	if b.directory != nil {
		err = errors.Join(err, b.directory.Close())
	}
	return err
}

// recover comes before the loops run, and returns the change that is left for when they do.
func (b *Broker) recover(first configuration) (c *change, err error) {
	if b.cluster != nil {
		return b.configureNode(first)
	}
	if err := b.restore(func(stored catalog) { c = b.configure(first, stored) }); err != nil {
		return nil, fmt.Errorf("store %q: %w", first.settings.Data, err)
	}
	return c, nil
}

// restore hands each stored thing to the layer that wrote it. The stored
// objects go to configure before the policies are asked about any will.
func (b *Broker) restore(configure func(stored catalog)) error {
	var objects catalog
	core := b.engine.NewRestorer()
	sessions := b.mqtt.NewRestorer(core)
	err := b.store.Queues(core.Queue)
	if err != nil {
		return err
	}
	repaired := false
	err = b.store.Objects(func(key, value []byte) error {
		if string(key) == store.RepairMark {
			repaired = true
			return nil
		}
		if taken, err := core.Object(key, value); taken {
			return err
		}
		if taken, err := objects.restoreObject(key, value); taken {
			return err
		}
		return sessions.Object(key, value)
	})
	if err != nil {
		return err
	}
	configure(objects)
	err = b.store.Holds(func(owner uint64, slot uint32, note uint64, size int, message []byte) error {
		taken, err := core.Hold(owner, slot, message)
		if !taken {
			sessions.Hold(owner, slot, note, size)
		}
		return err
	})
	if err != nil {
		return err
	}
	if orphans := sessions.Finish(repaired); repaired && !orphans {
		b.engine.Loop(0).Journal().Delete([]byte(store.RepairMark))
	}
	return nil
}
