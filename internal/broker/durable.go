package broker

import (
	"github.com/rotamq/rota/engine"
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
