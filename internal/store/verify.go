package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Inspect describes the store in dir, which may be in use. It reads little
// more than Open would.
func Inspect(dir string) (report Report, err error) {
	err = withPinned(dir, func(r *replay, _ *pinnedDir) error {
		if err := r.load(); err != nil {
			return err
		}
		r.describe(&report)
		r.reader.sizesOnly = true
		err := r.Objects(func(key, value []byte) error {
			report.Objects = append(report.Objects, ObjectInfo{string(key), int64(len(value))})
			return nil
		})
		slices.SortFunc(report.Objects, func(a, b ObjectInfo) int { return cmp.Compare(a.Key, b.Key) })
		return err
	})
	return report, err
}

// Verify reads all of the store in dir, which may be in use, and changes
// nothing. Damage is not an error: the report has it, and what Repair would lose.
func Verify(ctx context.Context, dir string, progress Progress) (report Report, err error) {
	err = withPinned(dir, func(r *replay, _ *pinnedDir) error {
		report, err = r.verify(&meter{ctx: ctx, progress: progress})
		return err
	})
	return report, err
}

func withPinned(dir string, use func(*replay, *pinnedDir) error) error {
	pinned, err := pinStore(dir)
	if err != nil {
		return inStore(dir, err)
	}
	r := &replay{Store: newStore(Options{Dir: dir, Disk: pinned}), names: pinned.names(), movedOn: pinned.movedOn}
	return inStore(dir, errors.Join(use(r, pinned), pinned.Close()))
}

// inStore names the directory in an error that does not.
func inStore(dir string, err error) error {
	if err == nil || errors.As(err, new(*DamageError)) {
		return err
	}
	return fmt.Errorf("store %q: %w", dir, err)
}

// verify is load that checks everything, and leaves a state without what is lost.
func (r *replay) verify(m *meter) (Report, error) {
	v := &salvage{store: r.Store, meter: m, damaged: map[string]bool{}, lost: map[uint64]*QueueInfo{}}
	r.salvage = v
	err := r.load()
	if err == nil {
		err = v.prune()
	}
	r.describe(&v.report)
	return v.report, err
}

func (s *Store) describe(report *Report) {
	if r := s.replica; r != nil {
		s.dropIdleQueues()
		report.Replica = &ReplicaInfo{r.id, r.hard.term, r.hard.vote, r.entries.last(), r.entries.members.state.GetVoters(), r.entries.members.state.GetLearners()}
	}
	for _, f := range s.catalog.files {
		report.Files = append(report.Files, FileInfo{f.name(), f.size, f.blobs, f.compressed})
	}
	for _, q := range s.queueList {
		report.Queues = append(report.Queues, QueueInfo{q.id, string(q.definition), q.backlog})
	}
	slices.SortFunc(report.Queues, func(a, b QueueInfo) int { return cmp.Compare(a.ID, b.ID) })
	report.Holds, report.ObjectCount, report.Index = s.holds.count, len(s.objects), s.index
}
