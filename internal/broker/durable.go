package broker

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/store"
)

// engineStore and engineJournal fit the store to the engine's interfaces, so
// that neither package imports the other.
type engineStore struct{ *store.Store }

func (s engineStore) NewJournal(wake func()) engine.Journal {
	return &engineJournal{Journal: s.Store.NewJournal(wake)}
}

type engineJournal struct {
	*store.Journal
	feed unmarkedFeed
}

func (j *engineJournal) Append(queues []uint64, expiresAt int64, head, body []byte) {
	j.Journal.Append(queues, expiresAt, 0, head, body)
}

func (j *engineJournal) Poll(feed engine.Feed) {
	j.feed.Feed = feed
	j.Journal.Poll(&j.feed)
}

// unmarkedFeed adds the events that never come while the engine neither marks nor scans.
type unmarkedFeed struct{ engine.Feed }

func (*unmarkedFeed) Lapsed(uint64)                  {}
func (*unmarkedFeed) Scanned(uint64, uint64, []byte) {}
func (*unmarkedFeed) ScanEnded(uint64, uint64, bool) {}

// restore hands each stored thing to the layer that wrote it.
func (b *Broker) restore() error {
	core := b.engine.NewRestorer()
	sessions := b.mqtt.NewRestorer(core)
	err := b.store.Queues(func(queue uint64, definition []byte, _ uint8) error {
		return core.Queue(queue, definition)
	})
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
		return sessions.Object(key, value)
	})
	if err != nil {
		return err
	}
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
