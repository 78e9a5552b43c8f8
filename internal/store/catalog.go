package store

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sort"
	"sync"

	"github.com/rotamq/rota/internal/store/disk"
)

const (
	markEvery  = 32 << 10 // a blob's frame starts within this of its mark
	markSize   = 16       // a frame's first ID and offset
	mappedMost = 32       // files that stay mapped while nobody reads them
)

// span is the IDs from first up to end.
type span struct{ first, end uint64 }

// dataFile is a segment of the log, or a pack.
type dataFile struct {
	fileID

	// Under catalog.mu, until sealed.
	size       int64
	spans      [streams]span   // the IDs for which this file answers
	marks      [streams][]byte // the index, until it is in the seal
	sealAt     int64           // offset of the seal frame; 0 while open
	sealTime   int64           // Unix ms
	blobs      int64
	blobBytes  int64
	compressed bool

	users   int  // under catalog.mu
	retired bool // under catalog.mu

	viewMu sync.Mutex // held through slow calls, which catalog.mu never is
	view   *view

	usage   usage // the collector's
	sealEnd int64 // set by salvage.examine
}

// view is a mapped file, valid while its file has users.
type view struct {
	disk.Mapping
	checked sync.Map // offsets of large frames whose body was verified
}

// mark indexes a frame that has blobs. It drops the marks that it supersedes.
func (f *dataFile) mark(h *frame, offset int64, always bool) {
	marks := f.marks[streamOf(h.first)]
	for n := len(marks); n > 0 && le.Uint64(marks[n-markSize:]) >= h.first; n = len(marks) {
		marks = marks[: n-markSize : n-markSize] // readers may still have the old array
		always = true                            // or a search would meet their frames first
	}
	if n := len(marks); always || n == 0 || offset-int64(le.Uint64(marks[n-8:])) >= markEvery {
		marks = le.AppendUint64(le.AppendUint64(marks, h.first), uint64(offset))
	}
	f.marks[streamOf(h.first)] = marks
}

// catalog finds the file that has a blob. All of the store's goroutines share it.
type catalog struct {
	dir     disk.Dir
	path    string
	replica bool

	mu     sync.Mutex
	files  []*dataFile // in ID order
	mapped []*dataFile // oldest first
	bytes  int64
}

func (c *catalog) damage(id fileID, offset int64, reason string) *DamageError {
	return &DamageError{Dir: c.path, File: id.name(), Offset: offset, Reason: reason, Replica: c.replica}
}

// lost describes a blob that the state needs and no file has.
func (c *catalog) lost(id uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var in fileID
	if i := fileFrom(c.files, id); i < len(c.files) {
		in = c.files[i].fileID
	}
	return c.damage(in, 0, fmt.Sprintf("stored item %d is missing or malformed", id))
}

// fault describes a memory fault, or returns nil if it was not in a mapping.
func (c *catalog) fault(address uintptr) error {
	c.mu.Lock()
	mapped := slices.Clone(c.mapped)
	c.mu.Unlock()
	for _, f := range mapped {
		f.viewMu.Lock()
		v := f.view
		f.viewMu.Unlock()
		if v == nil {
			continue
		}
		if err := c.faultIn(f.fileID, v.Bytes, address); err != nil {
			return err
		}
	}
	return nil
}

func (c *catalog) faultIn(id fileID, data []byte, address uintptr) error {
	if offset := address - reflect.ValueOf(data).Pointer(); offset < uintptr(len(data)) {
		return c.damage(id, int64(offset), "the device cannot read it, or the file was cut short")
	}
	return nil
}

// fileFrom gives the first of files that ends after id, or len(files).
func fileFrom(files []*dataFile, id uint64) int {
	stream := streamOf(id)
	return sort.Search(len(files), func(i int) bool { return files[i].spans[stream].end > id })
}

func (c *catalog) list() []*dataFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.files)
}

func (c *catalog) totals() (files int, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.files), c.bytes
}

// addSegment appends an empty segment.
func (c *catalog) addSegment(id fileID, size int64) *dataFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &dataFile{fileID: id, size: size, spans: [streams]span{{firstMessageID, firstMessageID}, {firstPageID, firstPageID}}}
	if n := len(c.files); n > 0 {
		for stream, last := range c.files[n-1].spans {
			f.spans[stream] = span{last.end, last.end}
		}
	}
	c.files = append(c.files, f)
	c.bytes += size
	return f
}

// note records a frame of the last segment. If its IDs were used before, it
// supersedes an uncommitted tail, and those now resolve to it.
func (c *catalog) note(f *dataFile, h *frame, offset int64, alwaysMark bool) {
	if h.count == 0 && !h.isEntry() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stream := streamOf(h.first)
	if h.count == 0 && f.spans[stream].end <= h.first { // it supersedes nothing
		return
	}
	gapOrOverlap := f.spans[stream].end != h.first
	for i := len(c.files) - 1; i >= 0 && c.files[i].spans[stream].end > h.first; i-- {
		old := &c.files[i].spans[stream]
		*old = span{min(old.first, h.first), h.first}
	}
	if own := &f.spans[stream]; own.first == own.end {
		own.first = h.first
	}
	f.spans[stream].end = h.end()
	f.mark(h, offset, alwaysMark || gapOrOverlap)
	f.blobs += int64(h.count)
	f.blobBytes += h.bodyLen - h.recordsLen - int64(h.count)*sizeBytes
}

func (c *catalog) seal(f *dataFile, offset, now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.sealAt, f.sealTime, f.marks = offset, now, [streams][]byte{}
}

// replace swaps the first count files for others, and returns those that went.
func (c *catalog) replace(count int, with []*dataFile) (gone []*dataFile) {
	c.mu.Lock()
	for _, f := range c.files[:count] {
		f.retired = true
		c.bytes -= f.size
	}
	for _, f := range with {
		f.retired = false
		c.bytes += f.size
	}
	for _, f := range c.files[:count] {
		if f.retired {
			gone = append(gone, f)
		}
	}
	c.files = slices.Concat(with, c.files[count:])
	c.mu.Unlock()
	c.unmapIdle(mappedMost)
	return gone
}

// idle reports whether nobody is reading a retired file; nobody can start to.
func (c *catalog) idle(f *dataFile) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return f.users == 0
}

// location is what a reader needs to search a file for a blob.
type location struct {
	file   *dataFile
	span   span
	marks  []byte
	sealAt int64
}

// locate finds the file for id and makes the caller one of its users.
func (c *catalog) locate(id uint64) (location, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, stream := fileFrom(c.files, id), streamOf(id)
	if i == len(c.files) || id < c.files[i].spans[stream].first {
		return location{}, false
	}
	f := c.files[i]
	f.users++
	return location{f, f.spans[stream], f.marks[stream], f.sealAt}, true
}

func (c *catalog) use(f *dataFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.users++
}

// useUnlessRetired is use for a file that may have been given up for reuse.
func (c *catalog) useUnlessRetired(f *dataFile) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !f.retired {
		f.users++
	}
	return !f.retired
}

func (c *catalog) release(f *dataFile) {
	c.mu.Lock()
	f.users--
	surplus := f.retired || len(c.mapped) > mappedMost
	c.mu.Unlock()
	if surplus {
		c.unmapIdle(mappedMost)
	}
}

// open maps a file for one of its users.
func (c *catalog) open(f *dataFile) (*view, error) {
	f.viewMu.Lock()
	defer f.viewMu.Unlock()
	if f.view != nil {
		return f.view, nil
	}
	m, err := c.dir.Map(f.name())
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.retired:
		return nil, errRetired
	case errors.Is(err, fs.ErrNotExist):
		return nil, c.damage(f.fileID, 0, "the file is missing")
	case err != nil:
		return nil, err
	}
	f.view = &view{Mapping: m}
	c.mapped = append(c.mapped, f)
	return f.view, nil
}

// errRetired means that compaction replaced a file just as it was located.
var errRetired = errors.New("file was replaced")

// unmapIdle unmaps the files without users that are retired or beyond keep.
func (c *catalog) unmapIdle(keep int) {
	var views []*view
	c.mu.Lock()
	surplus := len(c.mapped) - keep
	c.mapped = slices.DeleteFunc(c.mapped, func(f *dataFile) bool {
		// Trying keeps to the lock order, which is viewMu first.
		if f.users > 0 || (!f.retired && len(views) >= surplus) || !f.viewMu.TryLock() {
			return false
		}
		views, f.view = append(views, f.view), nil
		f.viewMu.Unlock()
		return true
	})
	c.mu.Unlock()
	for _, v := range views {
		v.Unmap()
	}
}

// checkHeader verifies that data is the whole of the file id.
func (c *catalog) checkHeader(id fileID, data []byte) error {
	h, err := decodeFileHeader(data)
	switch {
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("%s has %w", id.name(), err)
	case err != nil:
		return c.damage(id, 0, err.Error())
	case h.fileID != id:
		return c.damage(id, 0, "the file belongs to another store or has the wrong name")
	case h.length > int64(len(data)):
		return c.damage(id, int64(len(data)), fmt.Sprintf("the file was cut short of its %d bytes", h.length))
	}
	return nil
}
