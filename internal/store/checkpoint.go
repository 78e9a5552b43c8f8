package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"
)

// A checkpoint is a file header, entries and a checksum, and then all of that
// again: without it a store has no queues, so repair needs a second copy. An
// entry is one of these bytes and its fields.
const (
	entryLog       = 1 + iota // segment, offset, next pack, next page
	entryFile                 // kind, number, size, seal offset, seal time, blobs, blob bytes, compressed, spans
	entryPartition            // partition, term, index, next ID, highest used ID; the entries below belong to it
	entryQueue                // queue, definition, pages
	entryHold                 // owner, slot, note, message
	entryObject               // value, key
	entryTimes                // count, and that many of: ID and time (signed), each minus the one before

	// Only in a replicated store.
	entryMembers  // auto-leave, context, and four lists of Raft IDs
	entryProposer // node, epoch, number, last refused, fence
	entryReplica  // Raft ID, term, vote, the place to which the log is synced; index and term before the oldest entry, and its place
)

const checksumSize = 8

// logPlace is where replay starts. The log is durable up to there.
type logPlace struct {
	segment uint64
	offset  int64
}

func (p logPlace) before(other logPlace) bool {
	return p.segment < other.segment || (p.segment == other.segment && p.offset < other.offset)
}

// snapshot is the state at one place in the log.
type snapshot struct {
	generation uint64
	place      logPlace
	nextPage   uint64
	position
	replica  []byte // its entries
	queues   []byte // entryQueue entries
	holds    []hold
	objects  []object
	timeline timeline

	// A replica needs the segments from spareFrom on, for its entries from keptFrom on.
	spareFrom, keptFrom uint64

	unsaved []*queue // the store's, until all are in queues
}

// beginSnapshot fixes the state as of now, with the log synced. Queues are
// copied bit by bit between commits, or just before they change.
func (s *Store) beginSnapshot() {
	u := &s.upkeep
	u.generation++
	snap := &u.snapshot
	*snap = snapshot{
		generation: u.generation,
		place:      logPlace{s.log.id.number, s.log.synced},
		nextPage:   s.nextPage,
		position:   s.position,
		queues:     snap.queues[:0],
		holds:      s.holds.appendTo(snap.holds[:0]),
		objects:    append(snap.objects[:0], s.objects...),
		timeline:   append(snap.timeline[:0], s.timeline...),
		unsaved:    append(snap.unsaved[:0], s.queueList...),
	}
	if s.replica != nil {
		s.snapshotReplica(snap)
	}
}

// continueSnapshot copies up to count queues, and reports whether all are done.
func (s *Store) continueSnapshot(count int) bool {
	snap := &s.upkeep.snapshot
	rest := max(len(snap.unsaved)-count, 0)
	for _, q := range snap.unsaved[rest:] {
		s.save(q)
		s.cool(q)
	}
	clear(snap.unsaved[rest:])
	snap.unsaved = snap.unsaved[:rest]
	return rest == 0
}

// save must come before any durable change to q.
func (s *Store) save(q *queue) {
	if q.saved < s.upkeep.generation {
		s.saveQueue(q)
	}
}

func (s *Store) saveQueue(q *queue) {
	q.saved = s.upkeep.generation
	s.upkeep.snapshot.queues = s.appendQueue(s.upkeep.snapshot.queues, q)
}

func (s *Store) appendQueue(dst []byte, q *queue) []byte {
	pages := q.pages
	if n := len(pages); n > 0 && pages[n-1].count == 0 {
		pages = pages[:n-1]
	}
	dst = appendBytes(appendNumbers(dst, entryQueue, q.id), q.definition)
	dst = binary.AppendUvarint(dst, uint64(len(pages)))
	for i := range pages {
		p := &pages[i]
		p.tighten()
		dst = appendNumbers(dst, p.marks<<1|flag(p.lasting), p.first, p.last-p.first, uint64(p.count),
			uint64(p.soonest), uint64(p.latest-p.soonest), uint64(p.lapses), p.blob&(1<<partitionShift-1))
		if p.blob == 0 {
			s.scratch = p.body.appendTo(s.scratch[:0])
			dst = appendBytes(dst, s.scratch)
		}
	}
	return dst
}

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// page reads a page's summary, and its words unless they are in a blob.
func (d *decoder) page() (p page, packed []byte) {
	flags := d.number()
	p.lasting, p.marks, p.first = flags&1 != 0, uint8(flags>>1), d.number()
	p.last = p.first + d.number()
	count := d.number()
	p.count, p.soonest = int32(count), int64(d.number())
	p.latest, p.lapses = p.soonest+int64(d.number()), int64(d.number())
	if blob := d.number(); blob != 0 {
		p.blob = localPartition<<partitionShift | blob
	} else {
		packed = d.bytes()
	}
	if flags>>1 > uint64(knownMarks) || count == 0 || count > math.MaxInt32 || p.first == 0 || p.last < p.first || p.last>>partitionShift != mainPartition {
		d.fail()
	}
	return p, packed
}

// encode gives one copy of the checkpoint in parts, with buffer as the last.
func (snap *snapshot) encode(buffer []byte, store, nextPack uint64, files []*dataFile) [3][]byte {
	head := appendNumbers(make([]byte, fileHeaderSize), entryLog,
		snap.place.segment, uint64(snap.place.offset), nextPack, snap.nextPage)
	for _, f := range files {
		head = appendNumbers(head, entryFile, uint64(f.kind), f.number, uint64(f.size), uint64(f.sealAt), uint64(f.sealTime),
			uint64(f.blobs), uint64(f.blobBytes), uint64(flag(f.compressed)), streams)
		for stream, partition := range [streams]byte{mainPartition, localPartition} {
			head = binary.AppendUvarint(head, uint64(partition))
			head = binary.AppendUvarint(binary.AppendUvarint(head, f.spans[stream].first), f.spans[stream].end)
		}
	}
	head, rest := snap.appendPartition(head), snap.appendRest(buffer[:0])
	length := int64(len(head) + len(snap.queues) + len(rest) + checksumSize)
	copy(head, fileHeader{fileID{store, kindCheckpoint, snap.generation}, length}.encode())
	sum := xxhash.New()
	for _, part := range [][]byte{head, snap.queues, rest} {
		_, _ = sum.Write(part)
	}
	return [3][]byte{head, snap.queues, le.AppendUint64(rest, sum.Sum64())}
}

// appendPartition appends the entries that come before the queues.
func (snap *snapshot) appendPartition(dst []byte) []byte {
	dst = appendNumbers(dst, entryPartition, mainPartition, snap.term, snap.index, snap.nextID, snap.highestUsed)
	return append(dst, snap.replica...)
}

// appendRest appends those that come after them.
func (snap *snapshot) appendRest(dst []byte) []byte {
	dst = snap.timeline.appendTo(dst)
	for _, h := range snap.holds {
		dst = appendNumbers(dst, entryHold, h.owner, h.slot, h.note, h.message)
	}
	for _, o := range snap.objects {
		dst = appendBytes(appendNumbers(dst, entryObject, o.value), o.key)
	}
	return dst
}

// checkpointCopy verifies the copy at the start of data and returns its entries.
func checkpointCopy(data []byte) (fileHeader, []byte, error) {
	h, err := decodeFileHeader(data)
	if err != nil {
		return h, nil, err
	}
	if h.kind != kindCheckpoint || h.length < fileHeaderSize+checksumSize || h.length > int64(len(data)) {
		return h, nil, errors.New("the checkpoint was cut short")
	}
	end := h.length - checksumSize
	if xxhash.Sum64(data[:end]) != le.Uint64(data[end:]) {
		return h, nil, errors.New("the checkpoint fails its checksum")
	}
	return h, data[fileHeaderSize:end], nil
}

// manifest is the part of a checkpoint that is about files.
type manifest struct {
	place              logPlace
	nextPack, nextPage uint64
	files              []*dataFile
}

// manifest reads the entries that come before the first partition.
func (d *decoder) manifest(store uint64) (m manifest, err error) {
	if !d.more() || d.tag() != entryLog {
		return m, errMalformed
	}
	m.place, m.nextPack, m.nextPage = logPlace{d.number(), int64(d.number())}, d.number(), d.number()
	for d.more() && d.data[d.at] == entryFile {
		d.tag()
		f := &dataFile{
			fileID: fileID{store, fileKind(d.number()), d.number()},
			size:   int64(d.number()), sealAt: int64(d.number()), sealTime: int64(d.number()),
			blobs: int64(d.number()), blobBytes: int64(d.number()), compressed: d.number() != 0,
		}
		for range d.length() {
			partition := d.number()
			if !knownPartition(partition) {
				return m, unknownPartition(partition)
			}
			f.spans[streamOf(partition<<partitionShift)] = span{d.number(), d.number()}
		}
		m.files = append(m.files, f)
	}
	if d.bad {
		return m, errMalformed
	}
	return m, nil
}

func unknownPartition(partition uint64) error {
	return fmt.Errorf("partition %d of a cluster: %w", partition, ErrNewerFormat)
}

// restoreState reads the entries that follow the manifest.
func (s *Store) restoreState(d *decoder) error {
	for d.more() {
		switch tag := d.tag(); tag {
		case entryPartition:
			if partition := d.number(); partition != mainPartition {
				return unknownPartition(partition)
			}
			s.position = position{d.number(), d.number(), d.number(), d.number()}
		case entryQueue:
			s.restoreQueue(d)
		case entryHold:
			s.holds.set(holdKey{d.number(), d.number()}, holdValue{d.number(), d.number()})
		case entryObject:
			value := d.number()
			s.putObject(d.bytes(), value)
		case entryTimes:
			s.timeline = d.timeline()
		default:
			s.restoreReplica(d, tag)
		}
	}
	if d.bad {
		return errMalformed
	}
	return nil
}

func (s *Store) restoreQueue(d *decoder) {
	id := d.number()
	if s.queues[id] != nil { // its count would pass its pages, and its feed never catch up
		d.fail()
		return
	}
	q := s.createQueue(id, d.bytes())
	q.pages = make([]page, d.length())
	for i := range q.pages {
		p, packed := d.page()
		if d.bad || (p.blob == 0 && !p.install(packed)) || (i > 0 && p.first <= q.pages[i-1].last) {
			d.fail()
			q.pages = q.pages[:i]
			break
		}
		q.pages[i] = p
		q.backlog += int64(p.count)
		s.expireAt(q, p.firstDeadline())
	}
	q.unfed = q.backlog
	s.backlog += q.backlog
}
