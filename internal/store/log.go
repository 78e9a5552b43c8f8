package store

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rotamq/rota/internal/store/disk"
)

const nextSegmentName = "segment" + tempSuffix

// segmentLog is the end of the log. It belongs to the store's goroutine.
type segmentLog struct {
	frameWriter
	segment *dataFile
	head    position // counting batches that are written and not yet applied

	// A roll that ran out of space resumes from these.
	next     disk.File
	nextSize int64
	sealAt   int64

	unsyncedSince int64 // monotonic ms; 0 if nothing needs a sync
	witnessDue    int64 // monotonic ms; 0 if the last sync is on record

	// Save syncs without Store.mu. Of two syncs at once, only one might hear of a failure.
	syncMu  sync.Mutex
	syncErr error
}

// syncOnce needs syncMu, and repeats a failure instead of the sync.
func (l *segmentLog) syncOnce(file disk.File) error {
	if l.syncErr == nil {
		l.syncErr = syncFile(file)
	}
	return l.syncErr
}

// syncError is never a shortage to wait out: after a failed sync the kernel
// may call the pages clean, and a second one would succeed without them.
type syncError struct{ cause error }

func (e syncError) Error() string {
	return fmt.Sprintf("%v; nothing more is acknowledged, so check the disk and restart", e.cause)
}

func (e syncError) Unwrap() error { return e.cause }

// passing reports whether the operation that gave err may be tried again.
func passing(err error) bool {
	return disk.Shortage(err) && !errors.As(err, new(syncError))
}

func syncFile(f interface{ Sync() error }) error {
	if err := f.Sync(); err != nil {
		return syncError{err}
	}
	return nil
}

// fits leaves room for the seal, with one more mark, and a witness.
func (l *segmentLog) fits(bodyLen int) bool {
	index := len(l.segment.marks[0]) + len(l.segment.marks[1]) + markSize
	return l.next == nil && l.end+int64(bodyLen+index+3*frameHeaderSize) <= l.segment.size
}

// stage adds a frame to the log, in a new segment if need be.
func (s *Store) stage(f *frame, body *sections) error {
	if !s.log.fits(body.len()) {
		size := min(2*s.log.segment.size, s.tuning.segmentBytes)
		if s.full.Load() {
			size = s.tuning.smallSegment()
		}
		for !s.log.fits(body.len()) { // twice, if an earlier roll was left unfinished
			if err := s.roll(size, int64(fileHeaderSize+body.len()+markSize+3*frameHeaderSize)); err != nil {
				return err
			}
		}
	}
	f.time = s.wallTime
	offset, err := s.log.add(f, body)
	if err != nil {
		return err
	}
	s.catalog.note(s.log.segment, f, offset, false)
	s.log.unsyncedSince, s.log.witnessDue = earlier(s.log.unsyncedSince, s.now), 0
	s.upkeep.logged += f.size()
	s.upkeep.lastWrite = s.now
	s.counts.BytesWritten += f.size()
	return nil
}

// stageBatch gives a batch its place in the log. A single node is its own
// majority, so each batch carries its own index as the commit index.
func (s *Store) stageBatch(b *batch) error {
	head := &s.log.head
	b.first, b.time = head.nextID, s.wallTime
	if len(b.records) == 0 {
		return nil
	}
	f := frame{kind: frameBatch, term: head.term, index: head.index + 1, committed: head.index + 1, first: b.first}
	if err := s.stage(&f, &b.sections); err != nil {
		return err
	}
	head.index, head.nextID = f.index, f.end()
	s.counts.Batches++
	return nil
}

// sync makes all that was written durable.
func (s *Store) sync() error {
	l := &s.log
	if l.synced == l.written {
		return nil
	}
	l.syncMu.Lock()
	err := l.syncOnce(l.file)
	l.syncMu.Unlock()
	if err == nil {
		s.noteSync(l.written)
	}
	return err
}

func (s *Store) noteSync(through int64) {
	l := &s.log
	if l.synced = through; through == l.end {
		l.unsyncedSince, l.witnessDue = 0, s.now+witnessAfter
	}
	s.counts.Syncs++
}

// witness records the last sync when no batch follows to do so. Without it,
// damage to the last batches would pass for a torn tail.
func (s *Store) witness() error {
	l := &s.log
	l.witnessDue = 0
	if !l.fits(-frameHeaderSize) {
		return nil
	}
	f := frame{kind: frameWitness, time: s.wallTime}
	if s.replica != nil {
		f.committed = s.replica.hard.commit
	}
	if _, err := l.add(&f, &sections{}); err != nil {
		return err
	}
	if s.replica != nil {
		s.replica.logged.commit = f.committed
	}
	return l.flush()
}

// roll moves to a new segment of the given size, or failing that the least. The
// new one is durable before the seal that promises it, and the seal before any
// frame in the new one.
func (s *Store) roll(size, least int64) error {
	l := &s.log
	id := fileID{s.storeID, kindLog, l.id.number + 1}
	var err error
	if l.next == nil {
		if l.next, l.nextSize, err = s.makeSegment(id, max(size, least)); disk.NoSpace(err) {
			size = max(s.tuning.smallSegment(), least)
			s.space.shed(size)
			l.next, l.nextSize, err = s.makeSegment(id, size)
		}
		if err != nil {
			return err
		}
	}
	if l.sealAt == 0 {
		if l.sealAt, err = l.addSeal(l.segment, s.wallTime); err != nil {
			return err
		}
	}
	if err := l.flush(); err != nil {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	s.catalog.seal(l.segment, l.sealAt, s.wallTime)
	old := l.file
	l.continueIn(l.next, s.catalog.addSegment(id, l.nextSize), fileHeaderSize, 0)
	s.spaceDue = s.now
	return old.Close()
}

func (l *segmentLog) continueIn(file disk.File, segment *dataFile, offset int64, previous uint32) {
	l.file, l.id, l.segment, l.previous = file, segment.fileID, segment, previous
	l.end, l.written, l.synced = offset, offset, offset
	l.next, l.sealAt = nil, 0
}

// makeSegment durably creates an empty segment. It prefers a spare one, whose
// blocks are already written: syncing into those changes no metadata.
func (s *Store) makeSegment(id fileID, size int64) (disk.File, int64, error) {
	name, f := "", disk.File(nil)
	if size == s.tuning.segmentBytes {
		name, f = s.space.takeSpare()
	}
	var err error
	if f == nil {
		name = nextSegmentName
		if f, err = s.dir.Create(name); err != nil {
			return nil, 0, err
		}
		err = f.Resize(size)
	}
	if err == nil {
		_, err = f.WriteAt(fileHeader{id, size}.encode(), 0)
	}
	if err == nil {
		err = f.Sync() // a failure here loses nothing: the file is not used
	}
	if err == nil {
		err = s.dir.Rename(name, id.name())
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = s.dir.Remove(name)
		return nil, 0, err
	}
	if err := syncFile(s.dir); err != nil {
		return nil, 0, err
	}
	f, err = s.dir.Open(id.name())
	return f, size, err
}
