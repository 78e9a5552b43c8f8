package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// replay is the progress of reading a store's files into its state.
type replay struct {
	*Store
	names []string // in the directory
	from  logPlace
	// movedOn, for a directory in use, says whether segments follow the last in names.
	movedOn func() bool

	segments    []segmentEnd
	uncommitted []loggedBatch
	opening     bool // as opposed to a tool, which takes either kind of store
	broken      bool // a replica's entries have broken off
}

// segmentEnd is where the sound frames of a segment stop.
type segmentEnd struct {
	file     *dataFile
	data     []byte
	end      int64
	previous uint32
	sealAt   int64 // 0 if there is no seal
	synced   int64 // the most that a frame or the checkpoint vouches for
}

type loggedBatch struct {
	frame
	body   []byte
	file   fileID
	offset int64
}

// load reads the checkpoint and replays the log after it. It writes nothing.
func (r *replay) load() error {
	if err := r.tolerate(r.loadCheckpoint()); err != nil {
		return err
	}
	if r.opening && r.replica != nil && !r.options.Replicated {
		return errors.New("this is one replica of a cluster's partition, and not a single node's store")
	} else if r.opening && r.replica == nil && r.options.Replicated {
		return errors.New("this is a single node's store, and not a replica of a cluster's partition")
	}
	present := make(map[string]bool, len(r.names))
	for _, name := range r.names {
		present[name] = true
	}
	if r.salvage != nil {
		r.salvage.meter.total = r.catalog.bytes * max(r.salvage.meter.passes, 1)
	}
	for _, f := range r.catalog.files {
		if r.salvage != nil {
			if err := r.salvage.examine(f); err != nil {
				return err
			}
		} else if !present[f.name()] {
			return r.catalog.damage(f.fileID, 0, "the file is missing")
		}
	}
	if err := guard(r.catalog.fault, r.replayLog); err != nil || r.replica == nil {
		return err
	}
	if r.opening {
		if err := guard(r.catalog.fault, r.refind); err != nil {
			return err
		}
	}
	return r.applyCommitted()
}

// tolerate passes on an error, unless it is damage that repair should go past.
func (r *replay) tolerate(err error) error {
	if r.salvage == nil {
		return err
	}
	return r.salvage.note(err)
}

// tolerateGap is tolerate for a place where the log breaks off.
func (r *replay) tolerateGap(id fileID, offset int64, reason string) error {
	if r.salvage != nil && (id.number > r.from.segment || offset == 0 || offset >= r.from.offset) {
		r.salvage.report.LostTail = true // until a later batch shows how many went
	}
	return r.tolerate(r.catalog.damage(id, offset, reason))
}

func (r *replay) loadCheckpoint() error {
	id := fileID{kind: kindCheckpoint}
	if !slices.Contains(r.names, checkpointName) {
		r.startWithoutCheckpoint()
		return r.catalog.damage(id, 0, "the file is missing")
	}
	return r.withFile(id, func(data []byte) error {
		half := len(data) / 2
		h, entries, err := checkpointCopy(data)
		var damage error
		switch {
		case errors.Is(err, ErrNewerFormat):
			return fmt.Errorf("%s has %w", checkpointName, err)
		case err != nil:
			damage = r.catalog.damage(id, 0, err.Error())
			if h, entries, err = checkpointCopy(data[half:]); err != nil {
				r.startWithoutCheckpoint()
				return damage
			}
		case !bytes.Equal(data[:h.length], data[h.length:]):
			damage = r.catalog.damage(id, h.length, "the checkpoint's second copy differs from the first")
		}
		if err := r.restore(h, entries); errors.Is(err, errMalformed) {
			return r.catalog.damage(id, fileHeaderSize, err.Error())
		} else if err != nil {
			return fmt.Errorf("%s has %w", checkpointName, err)
		}
		r.upkeep.checkpointBytes = int64(len(data))
		return damage
	})
}

func (r *replay) restore(h fileHeader, entries []byte) error {
	d := decoder{data: entries}
	m, err := d.manifest(h.store)
	if err != nil {
		return err
	}
	r.storeID, r.upkeep.generation = h.store, h.number
	r.from, r.collector.nextPack, r.nextPage = m.place, m.nextPack, m.nextPage
	r.catalog.replace(0, m.files)
	return r.restoreState(&d)
}

// lastSegment gives the highest number among the named segments.
func lastSegment(names []string) (last uint64) {
	for _, name := range names {
		if id, ok := parseName(name); ok && id.kind == kindLog {
			last = max(last, id.number)
		}
	}
	return last
}

func (r *replay) replayLog() error {
	last := lastSegment(r.names)
	for number := r.from.segment; ; number++ {
		id := fileID{r.storeID, kindLog, number}
		if !slices.Contains(r.names, id.name()) {
			if number > r.from.segment && number > last && r.movedOn != nil && r.movedOn() {
				return nil
			}
			if err := r.tolerateGap(id, 0, "the file is missing"); err != nil || number >= last {
				return err
			}
			continue
		}
		more, err := r.replaySegment(id, last)
		if err != nil || !more {
			return err
		}
	}
}

// replaySegment verifies a whole segment, applies what the checkpoint lacks,
// and reports whether the log goes on.
func (r *replay) replaySegment(id fileID, last uint64) (bool, error) {
	f := r.catalog.addSegment(id, 0)
	r.catalog.use(f)
	r.segments = append(r.segments, segmentEnd{file: f, end: fileHeaderSize, synced: fileHeaderSize})
	seg := &r.segments[len(r.segments)-1]
	v, err := r.catalog.open(f)
	if err != nil {
		return false, err
	}
	seg.data, f.size = v.Bytes, int64(len(v.Bytes))
	r.catalog.bytes += f.size
	if err := r.tolerate(r.catalog.checkHeader(id, seg.data)); err != nil {
		return false, err
	}
	if vouched := r.vouched(); id.number == vouched.segment {
		seg.synced = max(seg.synced, vouched.offset)
	}
	for {
		h, ok := wholeFrameAt(seg.data, id, seg.end)
		if !ok || h.previous != seg.previous {
			if !r.wasSynced(seg, last) {
				return false, nil
			}
			if h, ok := wholeFrameAt(seg.data, id, seg.end); ok && h.previous == seg.previous {
				return false, nil // a running broker wrote it just now
			}
			if err := r.tolerateGap(id, seg.end, "a frame that was synced fails its checksum"); err != nil {
				return false, err
			}
			if h, seg.end, ok = nextWholeFrame(seg.data, id, seg.end+1); !ok {
				return id.number < last, nil
			}
		}
		offset := seg.end
		seg.end, seg.previous, seg.synced = offset+h.size(), uint32(h.sum), max(seg.synced, h.synced)
		if h.kind == frameSeal {
			if seg.sealAt = offset; r.salvage == nil { // which trusts the marks that it made
				r.catalog.seal(f, offset, h.time)
			}
			return true, nil
		}
		if err := r.replayFrame(seg, &h, offset); err != nil {
			return false, err
		}
	}
}

func nextWholeFrame(data []byte, id fileID, offset int64) (frame, int64, bool) {
	for {
		_, at, found := findFrame(data, id, offset)
		if !found {
			return frame{}, 0, false
		}
		if h, ok := wholeFrameAt(data, id, at); ok {
			return h, at, true
		}
		offset = at + 1
	}
}

// wasSynced tells damage from a torn tail: whether anything written later says
// that the segment was durable beyond its last sound frame.
func (r *replay) wasSynced(seg *segmentEnd, last uint64) bool {
	id := seg.file.fileID
	if seg.synced > seg.end || last > id.number+1 || id.number < r.vouched().segment {
		return true
	}
	for h, at, ok := findFrame(seg.data, id, seg.end); ok; h, at, ok = findFrame(seg.data, id, at+frameHeaderSize) {
		if h.synced > seg.end {
			return true
		}
	}
	// The next segment exists before the seal, and gets frames only after it.
	used := false
	if next := (fileID{id.store, kindLog, id.number + 1}); next.number == last {
		err := r.withFile(next, func(data []byte) error {
			_, _, used = findFrame(data, next, fileHeaderSize)
			return nil
		})
		used = used || err != nil
	}
	return used
}

func (r *replay) replayFrame(seg *segmentEnd, h *frame, offset int64) error {
	id := seg.file.fileID
	if !knownPartition(uint64(h.partition)) {
		return fmt.Errorf("%s has %w", id.name(), unknownPartition(uint64(h.partition)))
	}
	r.catalog.note(seg.file, h, offset, r.salvage != nil) // a search must not cross damage
	applied := id.number == r.from.segment && offset < r.from.offset
	if !applied && h.kind != frameWitness {
		r.upkeep.logged += h.size()
	}
	switch h.kind {
	case frameEntry, frameChange, frameChangeV2, frameVote:
		return r.replayRaft(seg, h, offset, applied)
	case frameWitness:
		if r.replica != nil {
			return r.replayRaft(seg, h, offset, applied)
		}
	case framePages:
		r.nextPage = max(r.nextPage, h.end())
	case frameBatch:
		if !applied {
			return r.replayBatch(loggedBatch{*h, h.body(seg.data, offset), id, offset})
		}
	default:
		return fmt.Errorf("%s has a frame of kind %d: %w", id.name(), h.kind, ErrNewerFormat)
	}
	return nil
}

// replayBatch follows Raft's rules: a batch replaces those from its index on,
// and is applied once some batch's commit index reaches it.
func (r *replay) replayBatch(next loggedBatch) error {
	r.uncommitted = slices.DeleteFunc(r.uncommitted, func(b loggedBatch) bool { return b.index >= next.index })
	r.uncommitted = append(r.uncommitted, next)
	for len(r.uncommitted) > 0 && r.uncommitted[0].index <= next.committed {
		logged := r.uncommitted[0]
		r.uncommitted = slices.Delete(r.uncommitted, 0, 1)
		if r.salvage != nil && logged.index <= r.index {
			continue // left from a tail that was cut long ago
		}
		if r.salvage != nil && logged.first >= r.nextID {
			r.salvage.skipTo(&logged.frame)
		}
		b := batch{first: logged.first, time: logged.time}
		var ok bool
		if b.sections, ok = logged.split(logged.body); !ok || logged.index != r.index+1 || logged.first != r.nextID || r.apply(&b) != nil {
			if err := r.tolerate(r.catalog.damage(logged.file, logged.offset, "a batch is malformed or out of sequence")); err != nil {
				return err
			}
		}
		if r.term = logged.term; r.err != nil {
			return r.err
		}
	}
	return nil
}

func (r *replay) release() {
	for _, seg := range r.segments {
		r.catalog.release(seg.file)
	}
	r.segments = nil
}
