package store

import (
	"errors"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"
)

// skipFrom is the mean blob size at which reading only frame headers is quicker.
const skipFrom = 16 << 10

// reader finds blobs by ID, fastest in rising order. Each goroutine has its own.
type reader struct {
	catalog *catalog
	// sizesOnly skips the checksums of bodies, for a caller that takes only lengths.
	sizesOnly bool
	// skips turns off read-ahead in files of large blobs. Every reader of the
	// file feels that, so it is only for the start, under Store.mu.
	skips bool

	at   location // its file is in use by this reader
	view *view

	// The current frame.
	offset int64
	covers span
	first  uint64
	packed bool
	ids    []uint64 // if packed
	sections
	blobAt, dataAt int // a blob, and where it starts in data

	zstd  *zstd.Decoder
	plain []byte
}

// session runs read, the only place where the reader and its blobs may be used.
func (r *reader) session(read func() error) error {
	defer r.leave()
	return guard(r.catalog.fault, read)
}

func (r *reader) leave() {
	if r.skips && r.view != nil {
		r.view.SetReadAhead(true)
	}
	if r.at.file != nil {
		r.catalog.release(r.at.file)
	}
	r.at, r.view, r.covers, r.sections = location{}, nil, span{}, sections{}
}

// need is blob for one that must exist.
func (r *reader) need(id uint64) ([]byte, error) {
	data, err := r.blob(id)
	if errors.Is(err, errAbsent) {
		return nil, r.catalog.lost(id)
	}
	return data, err
}

// blob returns errAbsent, or bytes that live until the next call.
func (r *reader) blob(id uint64) ([]byte, error) {
	if id < r.covers.first || id >= r.covers.end {
		if err := r.seek(id); err != nil {
			return nil, err
		}
	}
	i := int(id - r.first)
	if r.packed {
		if i = r.blobAt + 1; i >= len(r.ids) || r.ids[i] != id {
			var found bool
			if i, found = slices.BinarySearch(r.ids, id); !found {
				return nil, errAbsent
			}
		}
	}
	if i < r.blobAt {
		r.blobAt, r.dataAt = 0, 0
	}
	for ; r.blobAt < i; r.blobAt++ {
		r.dataAt += r.size(r.blobAt)
	}
	end := r.dataAt + r.size(i)
	if end > len(r.data) {
		return nil, r.damage(r.offset, "a frame is malformed")
	}
	return r.data[r.dataAt:end:end], nil
}

func (r *reader) damage(offset int64, reason string) error {
	return r.catalog.damage(r.at.file.fileID, offset, reason)
}

// enter moves to the file that has id.
func (r *reader) enter(id uint64) (err error) {
	for {
		r.leave()
		var ok bool
		if r.at, ok = r.catalog.locate(id); !ok {
			return errAbsent
		}
		if r.view, err = r.catalog.open(r.at.file); !errors.Is(err, errRetired) {
			break
		}
	}
	if f := r.at.file; err == nil && r.skips && f.blobBytes >= f.blobs*skipFrom {
		r.view.SetReadAhead(false)
	}
	if err == nil && r.at.sealAt != 0 {
		err = r.loadMarks()
	}
	if err != nil {
		r.leave()
	}
	return err
}

func (r *reader) loadMarks() error {
	data, f := r.view.Bytes, r.at.file
	if err := r.catalog.checkHeader(f.fileID, data); err != nil {
		return err
	}
	seal, ok := frameAt(data, f.fileID, r.at.sealAt)
	if !ok || seal.kind != frameSeal || !r.sound(&seal, r.at.sealAt) {
		return r.damage(r.at.sealAt, "the file's index fails its checksum")
	}
	r.at.marks = seal.body(data, r.at.sealAt)
	return nil
}

// sound verifies a frame's body, a large one only once per mapping.
func (r *reader) sound(f *frame, offset int64) bool {
	large := f.bodyLen >= markEvery/2
	if large {
		if _, ok := r.view.checked.Load(offset); ok {
			return true
		}
	}
	ok := xxhash.Sum64(f.body(r.view.Bytes, offset)) == f.bodySum
	if ok && large {
		r.view.checked.Store(offset, struct{}{})
	}
	return ok
}

// seek makes the frame that covers id the current one.
func (r *reader) seek(id uint64) error {
	// The last frame's place is nearer than the mark, if that is the same.
	var nearby int64
	if id < r.at.span.first || id >= r.at.span.end {
		if err := r.enter(id); err != nil {
			return err
		}
	} else if r.covers.end != 0 && id >= r.covers.end {
		nearby = r.offset
	}
	r.covers = span{}
	marks, end := r.at.marks, r.at.span.end
	next := sort.Search(len(marks)/markSize, func(i int) bool { return le.Uint64(marks[i*markSize:]) > id })
	if next == 0 || streamOf(le.Uint64(marks[(next-1)*markSize:])) != streamOf(id) {
		return errAbsent
	}
	if next < len(marks)/markSize {
		end = min(end, le.Uint64(marks[next*markSize:]))
	}
	mark := int64(le.Uint64(marks[next*markSize-8:]))
	for offset := max(mark, nearby); offset-mark < markEvery; {
		f, ok := frameAt(r.view.Bytes, r.at.file.fileID, offset)
		if !ok {
			return r.damage(offset, "a frame header fails its checksum")
		}
		ours := f.count > 0 && streamOf(f.first) == streamOf(id)
		if f.kind == frameSeal || (ours && f.first > id) {
			break
		}
		if ours && id < f.end() {
			return r.load(&f, offset, min(end, f.end()))
		}
		offset += f.size()
	}
	return errAbsent
}

func (r *reader) load(f *frame, offset int64, end uint64) error {
	if (!r.sizesOnly || f.kind == framePackZstd) && !r.sound(f, offset) {
		return r.damage(offset, "a frame fails its checksum")
	}
	body, ok := f.body(r.view.Bytes, offset), true
	if f.kind == framePackZstd {
		body, ok = r.decompress(body)
	}
	if ok {
		r.sections, ok = f.split(body)
	}
	if r.packed = f.packed(); ok && r.packed {
		r.ids = r.ids[:0]
		id, ids := f.first, decoder{data: r.records}
		for ids.more() {
			id += ids.number()
			r.ids = append(r.ids, id)
		}
		ok = !ids.bad && len(r.ids) == r.count()
	}
	if !ok {
		return r.damage(offset, "a frame is malformed")
	}
	r.offset, r.first, r.covers, r.blobAt, r.dataAt = offset, f.first, span{f.first, end}, 0, 0
	return nil
}

func (r *reader) decompress(body []byte) ([]byte, bool) {
	var err error
	if r.zstd == nil {
		if r.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*compressMost)); err != nil {
			return nil, false
		}
	}
	r.plain, err = r.zstd.DecodeAll(body, r.plain[:0])
	return r.plain, err == nil
}
