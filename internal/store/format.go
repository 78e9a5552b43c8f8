package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/store/disk"
)

// FormatVersion is the version of the files described in the package comment.
const FormatVersion = 1

var le = binary.LittleEndian

const (
	checkpointName = "checkpoint"
	reserveName    = "reserve"
	tempSuffix     = ".tmp"

	fileMagic      = "ROTASTOR"
	fileHeaderSize = 64
)

type fileKind uint32

const (
	kindCheckpoint fileKind = 1 + iota
	kindLog
	kindPack
)

// fileID names a file among those of all stores.
type fileID struct {
	store  uint64 // random, and never shown to clients
	kind   fileKind
	number uint64
}

func (id fileID) name() string {
	switch id.kind {
	case kindLog:
		return fmt.Sprintf("%010d.log", id.number)
	case kindPack:
		return fmt.Sprintf("%010d.pack", id.number)
	default:
		return checkpointName
	}
}

// parseName recognizes the names of segments and packs.
func parseName(name string) (id fileID, ok bool) {
	digits, suffix, _ := strings.Cut(name, ".")
	id.kind = kindLog
	if suffix == "pack" {
		id.kind = kindPack
	}
	id.number, _ = strconv.ParseUint(digits, 10, 64) // on failure the names differ
	return id, id.name() == name
}

// fileHeader starts every file. No later version may change its layout.
type fileHeader struct {
	fileID
	length int64
}

func (h fileHeader) encode() []byte {
	b := make([]byte, fileHeaderSize)
	copy(b, fileMagic)
	le.PutUint32(b[8:], FormatVersion)
	le.PutUint32(b[12:], uint32(h.kind))
	le.PutUint64(b[16:], h.store)
	le.PutUint64(b[24:], h.number)
	le.PutUint64(b[32:], uint64(h.length))
	le.PutUint64(b[56:], xxhash.Sum64(b[:56]))
	return b
}

func decodeFileHeader(b []byte) (fileHeader, error) {
	if len(b) < fileHeaderSize || string(b[:8]) != fileMagic || le.Uint64(b[56:]) != xxhash.Sum64(b[:56]) {
		return fileHeader{}, errors.New("the file header fails its checksum")
	}
	if version := le.Uint32(b[8:]); version != FormatVersion {
		return fileHeader{}, disk.NewerFormat(uint64(version), FormatVersion)
	}
	id := fileID{store: le.Uint64(b[16:]), kind: fileKind(le.Uint32(b[12:])), number: le.Uint64(b[24:])}
	return fileHeader{fileID: id, length: int64(le.Uint64(b[32:]))}, nil
}

// A blob is a message, an object's value or an index page. The top byte of its
// ID is its partition, and the rest counts up from 1.
const (
	partitionShift = 56
	mainPartition  = 0
	localPartition = 255 // index pages, which each replica makes for itself

	firstMessageID = mainPartition<<partitionShift | 1
	firstPageID    = localPartition<<partitionShift | 1
)

// streams is the number of partitions that a single node has.
const streams = 2

// streamOf gives the place of an ID's partition in per-partition arrays.
func streamOf(id uint64) int { return int(id >> 63) }

func knownPartition(p uint64) bool { return p == mainPartition || p == localPartition }

type frameKind uint8

const (
	frameBatch    frameKind = 1 + iota // records and their blobs
	framePages                         // blobs alone, with consecutive IDs
	frameWitness                       // nothing but the synced offset
	frameSeal                          // the file's index, and its end
	framePack                          // blobs that outlived their segment
	framePackZstd                      // the same, with the body compressed

	// Only in a replicated store. The first three are in the order of raftpb.EntryType.
	frameEntry    // a Raft entry's data, which is a header, records and their blobs
	frameChange   // a raftpb.ConfChange
	frameChangeV2 // a raftpb.ConfChangeV2
	frameVote     // nothing but a term, and in place of the index a vote
)

const (
	frameMagic      = "\xf5R"
	frameHeaderSize = 96
	sizeBytes       = 4 // of an entry in a frame's table of blob sizes
)

// frame heads a body made of records, a table of blob sizes and the blobs.
type frame struct {
	kind       frameKind
	partition  uint8
	count      uint32 // of blobs
	term       uint64
	index      uint64 // in a pack: the last blob's ID
	committed  uint64 // the partition's commit index when this was written
	time       int64  // Unix ms
	synced     int64  // the file was durable up to here when this was written
	first      uint64 // the first blob's ID
	recordsLen int64
	bodyLen    int64
	bodySum    uint64
	previous   uint32 // the low half of the preceding frame's sum
	run        uint32 // random per Open: a frame from a cut tail never chains on
	sum        uint64
}

func (f *frame) size() int64  { return frameHeaderSize + f.bodyLen }
func (f *frame) packed() bool { return f.kind == framePack || f.kind == framePackZstd }

func (f *frame) isEntry() bool { return f.kind >= frameEntry && f.kind <= frameChangeV2 }

// end is the ID after the frame's last blob.
func (f *frame) end() uint64 {
	if f.packed() {
		return f.index + 1
	}
	return f.first + uint64(f.count)
}

// headerSum binds a header to its place, so that neither the old contents of a
// recycled file nor a client's payload can pass for a frame.
func headerSum(header []byte, id fileID, offset int64) uint64 {
	var b [88 + 32]byte
	copy(b[:88], header)
	le.PutUint64(b[88:], id.store)
	le.PutUint64(b[96:], uint64(id.kind))
	le.PutUint64(b[104:], id.number)
	le.PutUint64(b[112:], uint64(offset))
	return xxhash.Sum64(b[:])
}

// encode fills b with the header for that place, and sets f.sum.
func (f *frame) encode(b []byte, id fileID, offset int64) {
	copy(b, frameMagic)
	b[2], b[3] = byte(f.kind), f.partition
	le.PutUint32(b[4:], f.count)
	le.PutUint64(b[8:], f.term)
	le.PutUint64(b[16:], f.index)
	le.PutUint64(b[24:], f.committed)
	le.PutUint64(b[32:], uint64(f.time))
	le.PutUint64(b[40:], uint64(f.synced))
	le.PutUint64(b[48:], f.first)
	le.PutUint64(b[56:], uint64(f.recordsLen))
	le.PutUint64(b[64:], uint64(f.bodyLen))
	le.PutUint64(b[72:], f.bodySum)
	le.PutUint32(b[80:], f.previous)
	le.PutUint32(b[84:], f.run)
	f.sum = headerSum(b, id, offset)
	le.PutUint64(b[88:], f.sum)
}

// frameAt decodes the header at offset, if it is sound and its body lies within data.
func frameAt(data []byte, id fileID, offset int64) (frame, bool) {
	room := int64(len(data)) - offset - frameHeaderSize
	if offset < 0 || room < 0 {
		return frame{}, false
	}
	// A copy, as another process may be writing here.
	b := [frameHeaderSize]byte(data[offset:])
	if string(b[:2]) != frameMagic || le.Uint64(b[88:]) != headerSum(b[:], id, offset) {
		return frame{}, false
	}
	f := frame{
		kind: frameKind(b[2]), partition: b[3], count: le.Uint32(b[4:]),
		term: le.Uint64(b[8:]), index: le.Uint64(b[16:]), committed: le.Uint64(b[24:]),
		time: int64(le.Uint64(b[32:])), synced: int64(le.Uint64(b[40:])), first: le.Uint64(b[48:]),
		recordsLen: int64(le.Uint64(b[56:])), bodyLen: int64(le.Uint64(b[64:])), bodySum: le.Uint64(b[72:]),
		previous: le.Uint32(b[80:]), run: le.Uint32(b[84:]), sum: le.Uint64(b[88:]),
	}
	return f, f.recordsLen >= 0 && f.bodyLen >= 0 && f.bodyLen <= room
}

func (f *frame) body(data []byte, offset int64) []byte {
	return data[offset+frameHeaderSize : offset+f.size()]
}

// wholeFrameAt is frameAt, and checks the body too.
func wholeFrameAt(data []byte, id fileID, offset int64) (frame, bool) {
	f, ok := frameAt(data, id, offset)
	return f, ok && xxhash.Sum64(f.body(data, offset)) == f.bodySum
}

// findFrame searches for the first sound header at or after offset.
func findFrame(data []byte, id fileID, offset int64) (frame, int64, bool) {
	for ; offset < int64(len(data)); offset++ {
		skip := bytes.Index(data[offset:], []byte(frameMagic))
		if skip < 0 {
			break
		}
		offset += int64(skip)
		if f, ok := frameAt(data, id, offset); ok {
			return f, offset, true
		}
	}
	return frame{}, 0, false
}

// sections are the parts of a frame's body.
type sections struct{ records, sizes, data []byte }

func (s *sections) len() int       { return len(s.records) + len(s.sizes) + len(s.data) }
func (s *sections) count() int     { return len(s.sizes) / sizeBytes }
func (s *sections) size(i int) int { return int(le.Uint32(s.sizes[i*sizeBytes:])) }

func (s *sections) reset() { s.records, s.sizes, s.data = s.records[:0], s.sizes[:0], s.data[:0] }

func (s *sections) addBlob(head, body []byte) {
	s.sizes = le.AppendUint32(s.sizes, uint32(len(head)+len(body)))
	s.data = append(append(s.data, head...), body...)
}

func (f *frame) split(body []byte) (sections, bool) {
	table := int64(f.count) * sizeBytes
	if f.recordsLen > int64(len(body))-table {
		return sections{}, false
	}
	return sections{body[:f.recordsLen], body[f.recordsLen:][:table], body[f.recordsLen+table:]}, true
}
