package adopt

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/store"
)

const (
	// flushBytes is for all partitions together.
	flushBytes       = 4 << 20
	progressInterval = time.Second
)

var errFull = errors.New("the store is full; the copy needs as much room as the original, and --store-limit is divided among the partitions")

// A writer puts each message in the partition that its publisher's go to.
type writer struct {
	shards  *shard.Store
	batches []store.Proposal
	bytes   int

	log         *slog.Logger
	done, total int64
	reported    time.Time
}

func newWriter(shards *shard.Store, total int64, log *slog.Logger) *writer {
	return &writer{shards: shards, batches: make([]store.Proposal, shards.Partitions()), log: log, total: total, reported: time.Now()}
}

// batchFor needs a message that has been decoded.
func (w *writer) batchFor(message []byte) *store.Proposal {
	return &w.batches[w.shards.PartitionOf(message)]
}

func (w *writer) append(ctx context.Context, queues []uint64, message []byte) error {
	var m engine.Message
	if err := m.Decode(message); err != nil {
		return err
	}
	w.batchFor(message).Append(queues, m.ExpiresAt, m.Marks(), nil, message)
	return w.added(ctx, len(queues), len(message))
}

func (w *writer) hold(ctx context.Context, owner uint64, slot uint32, note uint64, message []byte) error {
	if message == nil {
		w.batches[uint8(owner)].Hold(owner, slot, note, 0)
		return w.added(ctx, 1, 0)
	}
	if err := new(engine.Message).Decode(message); err != nil {
		return err
	}
	w.batchFor(message).HoldNew(owner, slot, note, nil, message)
	return w.added(ctx, 1, len(message))
}

func (w *writer) added(ctx context.Context, entries, size int) error {
	const entryBytes = 16
	w.done += int64(entries)
	if w.bytes += size + entries*entryBytes; w.bytes < flushBytes {
		return nil
	}
	return w.flush(ctx)
}

func (w *writer) flush(ctx context.Context) error {
	for partition := range w.batches {
		batch := &w.batches[partition]
		if batch.Empty() {
			continue
		}
		if w.shards.Full() {
			return errFull
		}
		if err := w.shards.Write(ctx, uint8(partition), batch); err != nil {
			return err
		}
		batch.Reset()
	}
	if w.bytes = 0; time.Since(w.reported) >= progressInterval {
		w.reported = time.Now()
		w.log.Info("copying messages into the cluster", "done", w.done, "of", w.total)
	}
	return nil
}
