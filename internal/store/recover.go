package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// recover brings up a directory that the caller has locked.
func (s *Store) recover() error {
	names, err := s.dir.List()
	if err != nil {
		return err
	}
	_ = s.space.resizeReserve(-1) // it may be impossible to create on a full disk
	if !slices.Contains(names, checkpointName) && s.isBlank(names) {
		return s.create()
	}
	r := &replay{Store: s, names: names, opening: true}
	defer r.release()
	if err := r.load(); err != nil {
		return err
	}
	if err := guard(s.catalog.fault, r.secureTail); err != nil {
		return err
	}
	// The checkpoint must be sure to stay before the files that it dropped can go.
	if err := syncFile(s.dir); err != nil {
		return err
	}
	return r.removeLeftovers()
}

// isBlank reports whether a directory without a checkpoint has at most what an
// interrupted create leaves: an empty first segment.
func (s *Store) isBlank(names []string) bool {
	for _, name := range names {
		id, ok := parseName(name)
		if !ok {
			continue
		}
		if id.kind != kindLog || id.number != 1 {
			return false
		}
		blank := false
		if err := s.withFile(id, func(data []byte) error {
			blank = len(data) >= fileHeaderSize && len(bytes.TrimLeft(data[fileHeaderSize:], "\x00")) == 0
			return nil
		}); err != nil || !blank {
			return false
		}
	}
	return true
}

func (s *Store) withFile(id fileID, read func(data []byte) error) error {
	m, err := s.dir.Map(id.name())
	if err != nil {
		return err
	}
	defer m.Unmap()
	return guard(func(address uintptr) error { return s.catalog.faultIn(id, m.Bytes, address) },
		func() error { return read(m.Bytes) })
}

func (s *Store) create() error {
	s.storeID = rand.Uint64()
	if o := &s.options; o.Replicated {
		s.found(o.ReplicaID, o.Founders)
	}
	if err := s.startSegment(1); err != nil {
		return err
	}
	s.beginSnapshot()
	cy := &cycle{snapshot: &s.upkeep.snapshot}
	err := s.collector.writeCheckpoint(cy, nil)
	s.upkeep.checkpointBytes = cy.checkpointBytes
	return err
}

// startSegment begins a log that no seal leads to.
func (s *Store) startSegment(number uint64) error {
	id := fileID{s.storeID, kindLog, number}
	file, size, err := s.makeSegment(id, s.tuning.smallSegment())
	if err == nil {
		s.log.continueIn(file, s.catalog.addSegment(id, size), fileHeaderSize, 0)
	}
	return err
}

// secureTail writes again whatever was replayed and is not known to be synced.
// After a failed sync the cache can show pages that are marked clean and are
// not on disk; syncing alone would leave them so.
func (r *replay) secureTail() error {
	last := r.segments[len(r.segments)-1]
	if n := len(r.segments); n > 1 && last.end == fileHeaderSize {
		if err := r.rewrite(r.segments[n-2]); err != nil {
			return err
		}
	}
	if err := r.rewrite(last); err != nil {
		return err
	}
	file, err := r.dir.Open(last.file.name())
	if err != nil {
		return err
	}
	r.log.continueIn(file, last.file, last.end, last.previous)
	if r.upkeep.logged > 0 {
		r.log.witnessDue = 1
	}
	return nil
}

func (r *replay) rewrite(seg segmentEnd) (err error) {
	if seg.synced >= seg.end {
		return nil
	}
	file, err := r.dir.Open(seg.file.name())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	buffer := make([]byte, min(seg.end-seg.synced, 1<<20))
	for at := seg.synced; at < seg.end; at += int64(len(buffer)) {
		if _, err := file.WriteAt(buffer[:copy(buffer, seg.data[at:seg.end])], at); err != nil {
			return err
		}
	}
	if err := syncFile(file); err != nil {
		return err
	}
	// The cache may have lost such a page since the replay.
	for at := seg.synced; at < seg.end; {
		h, ok := wholeFrameAt(seg.data, seg.file.fileID, at)
		if !ok {
			return fmt.Errorf("%s changed at offset %d during recovery; check the disk and start again", seg.file.name(), at)
		}
		at += h.size()
	}
	return nil
}

// removeLeftovers deletes what a crash kept from being deleted: files that the
// checkpoint had dropped or did not yet have.
func (r *replay) removeLeftovers() error {
	wanted := map[string]bool{}
	for _, f := range r.catalog.files {
		wanted[f.name()] = true
	}
	for _, name := range r.names {
		_, ours := parseName(name)
		if stem, temp := strings.CutSuffix(name, tempSuffix); temp {
			ours = stem == checkpointName || name == nextSegmentName
		}
		if ours && !wanted[name] {
			if err := r.dir.Remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}
