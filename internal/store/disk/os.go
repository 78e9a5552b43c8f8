package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// OS is a directory of the operating system.
type OS struct {
	path string
	self *os.File // kept open, so that Sync needs no free descriptor
}

// Make opens the directory at path, durably creating it and its parents first.
func Make(path string) (*OS, error) {
	if err := makeDurably(filepath.Clean(path)); err != nil {
		return nil, err
	}
	return Open(path)
}

func makeDurably(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDurably(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open opens an existing directory.
func Open(path string) (*OS, error) {
	self, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &OS{path: path, self: self}, nil
}

// Lock implements Dir. It locks the directory itself, which needs no space.
func (d *OS) Lock() error { return flock(d.self, unix.LOCK_EX|unix.LOCK_NB) }

// List implements Dir.
func (d *OS) List() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Create implements Dir.
func (d *OS) Create(name string) (File, error) {
	return d.open(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0)
}

// Open implements Dir.
func (d *OS) Open(name string) (File, error) { return d.open(name, os.O_RDWR, 0) }

// Claim implements Dir.
func (d *OS) Claim(name string) (File, error) {
	return d.open(name, os.O_RDWR, unix.LOCK_EX|unix.LOCK_NB)
}

func (d *OS) open(name string, flags, lock int) (File, error) {
	f, err := os.OpenFile(d.join(name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	if lock != 0 {
		if err := flock(f, lock); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return osFile{f}, nil
}

// Map implements Dir.
func (d *OS) Map(name string) (Mapping, error) {
	f, err := os.Open(d.join(name))
	if err != nil {
		return Mapping{}, err
	}
	defer func() { _ = f.Close() }()
	return mapFile(f)
}

// Pin is Map for another process's file: until Unmap, Claim fails on it.
func (d *OS) Pin(name string) (Mapping, error) {
	f, err := os.Open(d.join(name))
	if err != nil {
		return Mapping{}, err
	}
	if err := flock(f, unix.LOCK_SH); err != nil {
		return Mapping{}, errors.Join(err, f.Close())
	}
	m, err := mapFile(f)
	if err != nil {
		return Mapping{}, errors.Join(err, f.Close())
	}
	return Mapping{Bytes: m.Bytes, readAhead: m.readAhead, Unmap: func() {
		m.Unmap()
		_ = f.Close()
	}}, nil
}

func mapFile(f *os.File) (Mapping, error) {
	size, err := osFile{f}.Size()
	if err != nil || size == 0 {
		return Mapping{Unmap: func() {}}, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return Mapping{}, pathError("mmap", f, err)
	}
	return Mapping{Bytes: data, Unmap: func() { _ = unix.Munmap(data) }, readAhead: func(on bool) {
		advice := unix.MADV_RANDOM
		if on {
			advice = unix.MADV_NORMAL
		}
		_ = unix.Madvise(data, advice)
	}}, nil
}

// Rename implements Dir.
func (d *OS) Rename(from, to string) error { return os.Rename(d.join(from), d.join(to)) }

// Remove implements Dir.
func (d *OS) Remove(name string) error { return os.Remove(d.join(name)) }

// Sync implements Dir.
func (d *OS) Sync() error { return d.self.Sync() }

// Space implements Dir.
func (d *OS) Space() (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(d.self.Fd()), &stat); err != nil {
		return 0, 0, pathError("statfs", d.self, err)
	}
	block := uint64(stat.Bsize)
	return int64(stat.Bavail * block), int64(stat.Blocks * block), nil
}

// Close implements Dir.
func (d *OS) Close() error { return d.self.Close() }

func (d *OS) join(name string) string { return filepath.Join(d.path, name) }

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Resize(size int64) error {
	old, err := f.Size()
	if err != nil {
		return err
	}
	if size <= old {
		return f.Truncate(size)
	}
	if err := f.allocate(old, size); err != nil {
		// A failed allocation may keep what it got.
		return errors.Join(err, f.Truncate(old))
	}
	return nil
}

func (f osFile) writeZeros(from, to int64) error {
	zeros := make([]byte, min(to-from, 1<<20))
	for ; from < to; from += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(to-from, int64(len(zeros)))], from); err != nil {
			return err
		}
	}
	return nil
}

func flock(f *os.File, how int) error {
	err := uninterrupted(func() error { return unix.Flock(int(f.Fd()), how) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return pathError("lock", f, err)
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func pathError(op string, f *os.File, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}
