package shard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rotamq/rota/internal/store"
)

// This file's methods wait for partitions, so loops must not call them.

// Write applies records in a partition, after all that this node's journals have submitted. Message
// IDs in them are the store's: the engine's without the low byte. It does not tell whether a Take or
// Require failed. After an error, the records may or may not be applied.
func (s *Store) Write(ctx context.Context, partition uint8, records *store.Proposal) error {
	if err := s.checkPartition(partition); err != nil {
		return err
	}
	epoch, outcome := s.epoch(), make(chan error, 1)
	if epoch == 0 {
		return ErrNoLease
	}
	p := &part{partition: partition, outcome: outcome}
	p.records.Join(records)
	s.call(func() {
		if epoch != s.router.epoch {
			p.drop()
			return
		}
		s.router.streams[partition].add(p)
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closing:
		return errClosed
	}
}

func (s *Store) checkPartition(partition uint8) error {
	if !s.has(partition) {
		return fmt.Errorf("there is no partition %d among %d", partition, s.options.Partitions)
	}
	return nil
}

// A Hold is a slot of an owner, as one partition has it.
type Hold struct {
	Owner     uint64
	Slot      uint32
	Partition uint8
	Note      uint64
	Message   uint64 // as the engine knows it, or 0
	Size      int    // of the message as stored
}

// ListHolds returns the owners' holds by owner, slot and partition. It sees all that was committed or
// submitted here before the call, and nothing can follow from an epoch that had lapsed by then.
func (s *Store) ListHolds(ctx context.Context, owners ...uint64) ([]Hold, error) {
	replies, err := s.ask(ctx, s.router.streams, question{Kind: askHolds, Owners: owners})
	var holds []Hold
	for partition, r := range replies {
		for _, info := range r.Holds {
			h := Hold{Owner: info.Owner, Slot: info.Slot, Partition: uint8(partition), Note: info.Note, Size: info.Size}
			if info.Message != 0 {
				h.Message = messageID(h.Partition, info.Message)
			}
			holds = append(holds, h)
		}
	}
	slices.SortStableFunc(holds, func(a, b Hold) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Slot, b.Slot)) })
	return holds, err
}

// Holds is ListHolds for owners that a loop is about to take up: the journals learn
// where the holds lie. A slot that comes twice needs Journal.Resolve.
func (s *Store) Holds(ctx context.Context, owners ...uint64) ([]Hold, error) {
	holds, err := s.ListHolds(ctx, owners...)
	if err == nil {
		s.places.teach(owners, holds)
	}
	return holds, err
}

// Recall returns a hold's message, or nil. It sees what ListHolds would.
func (s *Store) Recall(ctx context.Context, partition uint8, owner uint64, slot uint32) ([]byte, error) {
	if err := s.checkPartition(partition); err != nil {
		return nil, err
	}
	replies, err := s.ask(ctx, s.router.streams[partition:][:1], question{Kind: askMessage, Owners: []uint64{owner}, Slot: slot})
	if err != nil {
		return nil, err
	}
	return replies[0].Data, nil
}

// QueueStats describes the queues that have messages or feeds, summed over all partitions. It needs no lease.
func (s *Store) QueueStats(ctx context.Context) (map[uint64]store.QueueStats, error) {
	replies, err := s.ask(ctx, s.router.streams, question{Kind: askStats})
	if err != nil {
		return nil, err
	}
	all := make(map[uint64]store.QueueStats)
	for _, r := range replies {
		for queue, stats := range r.Stats {
			all[queue] = all[queue].Plus(stats)
		}
	}
	return all, nil
}
