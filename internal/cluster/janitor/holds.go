package janitor

import (
	"context"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/shard"
)

const (
	// loanBit is in the slots of the engine's loans.
	loanBit = 1 << 31
	// noticeBit is in the note of a session's hold whose message is owed a notice if it is lost.
	noticeBit = 1 << 29
	// ownersAtOnce and batchBytes bound the memory of a round.
	ownersAtOnce = 256
	batchBytes   = 1 << 20
)

// A reclaim is the last time that an owner's loans were handed to the engine, or were seen to dwindle.
type reclaim struct {
	at    time.Time
	loans int
}

// clearOwners deals with the holds of abandoned owners.
func (j *janitor) clearOwners(ctx context.Context, owners []uint64, led []uint8) error {
	for some := range slices.Chunk(owners, ownersAtOnce) {
		holds, err := j.Store.ListHolds(ctx, some...)
		if err != nil {
			return err
		}
		byOwner := make(map[uint64][]shard.Hold)
		for _, hold := range holds {
			byOwner[hold.Owner] = append(byOwner[hold.Owner], hold)
		}
		w := j.newWriter()
		var marks []shard.Hold
		for _, owner := range some {
			switch holds := byOwner[owner]; {
			case len(holds) == 0:
			case isTransaction(owner) && holds[0].Slot == MarkSlot:
				marks = append(marks, holds[0])
				w.release(holds[1:])
			case isTransaction(owner):
				err = j.giveBack(ctx, w, holds)
			case holds[0].Slot&loanBit != 0:
				err = j.reclaim(ctx, holds, led)
			case j.looked.Sub(j.strayOwners[owner]) >= patience:
				err = j.clearSession(ctx, w, holds, led)
			}
			if err != nil {
				return err
			}
		}
		// Without its mark, what a committed transaction still held would go back.
		if err := w.flush(ctx); err != nil {
			return err
		}
		w.release(marks)
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// clearSession takes the holds of a session that has ended.
func (j *janitor) clearSession(ctx context.Context, w *writer, holds []shard.Hold, led []uint8) error {
	var owed []shard.Hold
	for i, hold := range holds {
		if hold.Note&noticeBit != 0 {
			owed = append(owed, hold)
		} else {
			w.release(holds[i : i+1])
		}
	}
	if len(owed) == 0 {
		return nil
	}
	return j.reclaim(ctx, owed, led)
}

func (w *writer) release(holds []shard.Hold) {
	for _, hold := range holds {
		w.batch(hold.Partition).Release(hold.Owner, hold.Slot)
	}
}

// giveBack returns the messages of a transaction that did not commit to their
// queues. Other janitors may be doing the same, or may have found the mark and
// released both it and these holds since they were listed.
func (j *janitor) giveBack(ctx context.Context, w *writer, holds []shard.Hold) error {
	for _, hold := range holds {
		data, err := j.Store.Recall(ctx, hold.Partition, hold.Owner, hold.Slot)
		if err != nil {
			return err
		}
		batch := w.batch(hold.Partition)
		batch.EndGroup()
		batch.RequireHold(hold.Owner, hold.Slot)
		if m := new(engine.Message); m.Decode(data) == nil {
			batch.Append([]uint64{hold.Note}, m.ExpiresAt, m.Marks(), data, nil)
		}
		batch.Release(hold.Owner, hold.Slot)
		if batch.EndGroup(); batch.Size() >= batchBytes {
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// reclaim hands the engine one owner's loans, or lost messages, in the partitions that this node
// leads. Doing so twice repeats messages, so it is done again only once they
// have stopped dwindling.
func (j *janitor) reclaim(ctx context.Context, loans []shard.Hold, led []uint8) error {
	owner := loans[0].Owner
	var slots []uint32
	for _, loan := range loans {
		if slices.Contains(led, loan.Partition) {
			slots = append(slots, loan.Slot)
		}
	}
	last, handed := j.reclaims[owner]
	if len(slots) == 0 || handed && len(slots) == last.loans && time.Since(last.at) < patience {
		return nil
	}
	if !handed || len(slots) == last.loans {
		// This tells the journals where they lie.
		if _, err := j.Store.Holds(ctx, owner); err != nil {
			return err
		}
		j.Reclaim(owner, slots)
	}
	j.reclaims[owner] = reclaim{time.Now(), len(slots)}
	return nil
}
