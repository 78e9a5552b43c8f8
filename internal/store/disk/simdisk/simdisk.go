// Package simdisk is a directory in memory that can lose power, fill up and
// fail a sync, for tests.
package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/rotamq/rota/internal/store/disk"
)

// sector is the unit that a power cut keeps or drops.
const sector = 512

// ErrHalted is what every change returns once the machine has stopped.
var ErrHalted = errors.New("the machine has halted")

// Disk implements disk.Dir.
type Disk struct {
	mu       sync.Mutex
	names    map[string]*inode
	durable  map[string]*inode
	unsynced []nameChange
	locked   bool
	capacity int64
	changes  int
	fault    func(op, name string) error
}

// nameChange is atomic: from goes and to comes. Either may be empty.
type nameChange struct {
	from, to string
	inode    *inode
}

type inode struct {
	cached, durable []byte
	dirty           map[int]bool // by sector
}

// New makes an empty disk that holds so many bytes.
func New(capacity int64) *Disk {
	return &Disk{names: map[string]*inode{}, durable: map[string]*inode{}, capacity: capacity}
}

// SetFault has fault see each change before it happens: "create", "write",
// "resize", "sync", "rename", "remove" or "syncdir". An error fails the change.
// A failed sync leaves the sectors in the cache, clean and unwritten, as Linux
// does; but after ErrHalted they stay dirty, and after ErrSkip it claims success.
func (d *Disk) SetFault(fault func(op, name string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

// ErrSkip, from a fault function, makes a sync succeed without doing anything.
var ErrSkip = errors.New("skip the sync")

// SetCapacity changes the size of the disk, as another program's files would.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Changes counts the changes tried so far.
func (d *Disk) Changes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changes
}

// Used is the bytes in all files.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (bytes int64) {
	for _, n := range d.names {
		bytes += int64(len(n.cached))
	}
	return bytes
}

// PowerCut keeps what was synced, and each unsynced sector, size and change of
// name with a chance of keep. No file may be in use.
func (d *Disk) PowerCut(random *rand.Rand, keep float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, change := range d.unsynced {
		if random.Float64() < keep {
			change.applyTo(d.durable)
		}
	}
	d.names, d.unsynced, d.locked = map[string]*inode{}, nil, false
	for _, name := range slices.Sorted(maps.Keys(d.durable)) {
		n := d.durable[name]
		size := len(n.durable)
		if random.Float64() < keep {
			size = len(n.cached)
		}
		data := resized(slices.Clone(n.durable), size)
		for _, i := range slices.Sorted(maps.Keys(n.dirty)) {
			if random.Float64() < keep {
				copySector(data, n.cached, i)
			}
		}
		d.names[name] = &inode{cached: data, durable: slices.Clone(data), dirty: map[int]bool{}}
	}
	d.durable = maps.Clone(d.names)
}

func (c nameChange) applyTo(names map[string]*inode) {
	if names[c.from] == c.inode {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.inode
	}
}

func resized(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

func copySector(to, from []byte, i int) {
	if at := i * sector; at < len(to) && at < len(from) {
		copy(to[at:], from[at:min(at+sector, len(from))])
	}
}

func (d *Disk) begin(op, name string) error {
	if d.changes++; d.fault == nil {
		return nil
	}
	if err := d.fault(op, name); err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (d *Disk) changeName(op string, change nameChange) error {
	if change.inode == nil {
		return fs.ErrNotExist
	}
	if err := d.begin(op, change.from+change.to); err != nil {
		return err
	}
	change.applyTo(d.names)
	d.unsynced = append(d.unsynced, change)
	return nil
}

// Lock implements disk.Dir.
func (d *Disk) Lock() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locked {
		return disk.ErrLocked
	}
	d.locked = true
	return nil
}

// Close implements disk.Dir. The disk can be locked and used again.
func (d *Disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.locked = false
	return nil
}

// List implements disk.Dir.
func (d *Disk) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.names)), nil
}

// Create implements disk.Dir.
func (d *Disk) Create(name string) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := &inode{dirty: map[int]bool{}}
	if err := d.changeName("create", nameChange{to: name, inode: n}); err != nil {
		return nil, err
	}
	return &file{d, n, name}, nil
}

// Open implements disk.Dir.
func (d *Disk) Open(name string) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.names[name]; n != nil {
		return &file{d, n, name}, nil
	}
	return nil, fs.ErrNotExist
}

// Claim implements disk.Dir.
func (d *Disk) Claim(name string) (disk.File, error) { return d.Open(name) }

// Map implements disk.Dir. Writing to the bytes damages the cached file.
func (d *Disk) Map(name string) (disk.Mapping, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.names[name]; n != nil {
		return disk.Mapping{Bytes: slices.Clip(n.cached), Unmap: func() {}}, nil
	}
	return disk.Mapping{}, fs.ErrNotExist
}

// Rename implements disk.Dir.
func (d *Disk) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changeName("rename", nameChange{from, to, d.names[from]})
}

// Remove implements disk.Dir.
func (d *Disk) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changeName("remove", nameChange{from: name, inode: d.names[name]})
}

// Sync implements disk.Dir.
func (d *Disk) Sync() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch err := d.begin("syncdir", "."); {
	case errors.Is(err, ErrSkip):
	case err != nil:
		return err
	default:
		d.durable, d.unsynced = maps.Clone(d.names), nil
	}
	return nil
}

// Space implements disk.Dir.
func (d *Disk) Space() (free, total int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(d.capacity-d.used(), 0), d.capacity, nil
}

type file struct {
	disk *Disk
	*inode
	name string
}

func (f *file) resize(size int64) error {
	if more := size - int64(len(f.cached)); more > 0 && f.disk.used()+more > f.disk.capacity {
		return &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	f.cached = resized(f.cached, int(size))
	return nil
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.disk.begin("write", f.name); err != nil {
		return 0, err
	}
	end := offset + int64(len(data))
	if err := f.resize(max(end, int64(len(f.cached)))); err != nil {
		return 0, err
	}
	for i := offset / sector; i*sector < end; i++ {
		f.dirty[int(i)] = true
	}
	return copy(f.cached[offset:], data), nil
}

func (f *file) Resize(size int64) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err := f.disk.begin("resize", f.name); err != nil {
		return err
	}
	return f.resize(size)
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.cached)), nil
}

func (f *file) Sync() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	err := f.disk.begin("sync", f.name)
	switch {
	case errors.Is(err, ErrSkip):
		return nil
	case errors.Is(err, ErrHalted):
		return err
	case err == nil:
		f.durable = resized(f.durable, len(f.cached))
		for i := range f.dirty {
			copySector(f.durable, f.cached, i)
		}
	}
	clear(f.dirty)
	return err
}

func (f *file) Close() error { return nil }
