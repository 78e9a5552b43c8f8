package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/rotamq/rota/internal/store/disk"
)

// idsSkipped is how far Repair moves NewID on, past any that lost batches used.
const idsSkipped = 1 << 24

// repairedID is a Raft ID of no node. A repaired replica differs from the others, so it must never run under its own.
const repairedID = 1

// Repair makes the store in dir open again, with all that can still be read and
// the same IDs. It keeps each file that it replaces, in Report.Originals. It
// leaves RepairMark if objects may be lost, and does not change a sound store.
func Repair(ctx context.Context, dir string, progress Progress) (Report, error) {
	d, err := disk.Open(dir)
	if err != nil {
		return Report{}, inStore(dir, err)
	}
	r := &replay{Store: newStore(Options{Dir: dir, Disk: d})}
	report, err := r.repair(&meter{ctx: ctx, progress: progress})
	r.release()
	return report, inStore(dir, errors.Join(err, r.Store.release()))
}

func (r *replay) repair(m *meter) (report Report, err error) {
	if err = r.dir.Lock(); err != nil {
		return report, err
	}
	if r.names, err = r.dir.List(); err != nil {
		return report, err
	}
	r.names = slices.DeleteFunc(r.names, func(name string) bool { return !isStoreFile(name) })
	if len(r.names) == 0 {
		return report, errNoStore
	}
	if report, err = r.verify(m); err != nil || len(report.Damage) == 0 {
		return report, err
	}
	former := r.replica
	if former != nil {
		if err = r.endRaftLog(); err != nil {
			return report, err
		}
	}
	r.readClock()
	r.storeID = cmp.Or(r.storeID, rand.Uint64())
	r.highestUsed += idsSkipped
	for _, f := range r.catalog.files {
		r.nextID, r.nextPage = max(r.nextID, f.spans[0].end), max(r.nextPage, f.spans[1].end)
	}
	for _, name := range r.names { // so that no pack is overwritten, not even a stray one
		if id, _ := parseName(name); id.kind == kindPack {
			r.collector.nextPack = max(r.collector.nextPack, id.number+1)
		}
	}
	var mark *dataFile
	if report.mayOrphan() && former == nil {
		if mark, err = r.putRepairMark(); err != nil {
			return report, err
		}
	}
	r.beginSnapshot()
	r.continueSnapshot(len(r.queueList))
	cy := &cycle{snapshot: &r.upkeep.snapshot}
	files, err := r.repack(cy, m)
	if err != nil {
		return report, err
	}
	if mark != nil {
		files = append(files, mark)
	}
	replaced := slices.DeleteFunc(slices.Clone(r.names), func(name string) bool {
		return slices.ContainsFunc(files, func(f *dataFile) bool { return f.name() == name })
	})
	if report.Originals, err = keepOriginals(r.catalog.path, replaced); err != nil {
		return report, err
	}
	// Until the new checkpoint is in place, the directory is as damaged as it was.
	cy.place = logPlace{max(lastSegment(r.names), r.from.segment) + 1, fileHeaderSize}
	if former != nil {
		at := cy.place
		cy.replica = appendNumbers(former.appendShared(nil), entryReplica, repairedID, former.hard.term, 0,
			at.segment, uint64(at.offset), r.index, r.term, at.segment, uint64(at.offset))
	}
	if err = r.startSegment(cy.place.segment); err != nil {
		return report, err
	}
	if err = r.collector.writeCheckpoint(cy, files); err != nil {
		return report, err
	}
	for _, name := range replaced {
		if name != checkpointName {
			err = errors.Join(err, r.dir.Remove(name))
		}
	}
	return report, errors.Join(err, r.dir.Sync())
}

// endRaftLog leaves only a replica's state. The entries that are not known to be committed
// may have been acknowledged, so they count, unless others beyond a break may have superseded them.
func (r *replay) endRaftLog() (err error) {
	if !r.broken {
		r.replica.hard.commit = r.replica.entries.last()
		err = r.applyCommitted()
	}
	r.replica = nil
	return err
}

func isStoreFile(name string) bool {
	_, ok := parseName(name)
	return ok || name == checkpointName
}

// repack moves what lives in damaged files and the log's tail into packs, and
// returns the files of the repaired store.
func (r *replay) repack(cy *cycle, m *meter) (files []*dataFile, err error) {
	for _, f := range r.catalog.list() {
		if r.salvage.damaged[f.name()] || (f.kind == kindLog && f.number >= r.from.segment) {
			from := []*dataFile{f}
			live, err := cy.liveIDs(&r.collector.reader, from)
			if err != nil {
				return nil, err
			}
			if f, err = r.collector.tryPack(cy, from, live); err != nil {
				return nil, err
			}
		}
		if f != nil {
			files = append(files, f)
		}
		if err := m.add(0); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// keepOriginals durably puts files into a new subdirectory too.
func keepOriginals(dir string, names []string) (string, error) {
	var kept string
	for n := 1; ; n++ {
		kept = filepath.Join(dir, fmt.Sprintf("before-repair-%d", n))
		if _, err := os.Lstat(kept); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return "", err
		}
	}
	d, err := disk.Make(kept)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		from := filepath.Join(dir, name)
		if err == nil && os.Link(from, filepath.Join(kept, name)) != nil {
			err = copyFile(from, d, name)
		}
	}
	return kept, errors.Join(err, d.Sync(), d.Close())
}

func copyFile(from string, dir disk.Dir, name string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	f, err := dir.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(f, 0), source)
	return errors.Join(err, f.Sync(), f.Close())
}
