// Package disk is the store's view of one directory: the few file operations
// whose order decides what survives a power cut.
package disk

import (
	"errors"
	"fmt"
	"io"
	"syscall"
)

// ErrLocked means that another process holds the directory or file.
var ErrLocked = errors.New("in use by another process")

// ErrNewerFormat means that a later version of Rota wrote a file. It is not damage.
var ErrNewerFormat = errors.New("written by a newer version of Rota; run that version")

// NewerFormat is ErrNewerFormat with the version that was found, and the latest that is known.
func NewerFormat(found, known uint64) error {
	return fmt.Errorf("format version %d, where this program reads %d: %w", found, known, ErrNewerFormat)
}

// Dir is a flat directory. Its methods are safe for concurrent use. Changes to
// names are durable only after Sync.
type Dir interface {
	// Lock takes the directory until Close, or fails with ErrLocked.
	Lock() error
	List() ([]string, error)
	// Create makes an empty file, replacing any of that name.
	Create(name string) (File, error)
	// Open opens a file for writing.
	Open(name string) (File, error)
	// Claim is Open for a file about to be overwritten. It fails with
	// ErrLocked while the file is pinned.
	Claim(name string) (File, error)
	// Map maps a whole file read-only. Later writes show through.
	Map(name string) (Mapping, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
	// Space reports the free and total bytes of the file system.
	Space() (free, total int64, err error)
	Close() error
}

// File is open for writing. Its bytes and size are durable only after Sync.
type File interface {
	io.WriterAt
	// Resize cuts the file, or extends it with allocated zeros.
	Resize(size int64) error
	Size() (int64, error)
	Sync() error
	Close() error
}

// Mapping is a file's contents. Reading Bytes can fault.
type Mapping struct {
	Bytes []byte
	Unmap func()

	readAhead func(on bool) // nil if there is none
}

// SetReadAhead says whether touching a page should fetch its neighbours too, as
// it does at first. It is only advice.
func (m Mapping) SetReadAhead(on bool) {
	if m.readAhead != nil {
		m.readAhead(on)
	}
}

// Replace writes a small file durably, so that a crash leaves either the old or the new.
func Replace(dir Dir, name string, contents []byte) error {
	draft := name + ".new"
	file, err := dir.Create(draft)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(contents, 0)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := dir.Rename(draft, name); err != nil {
		return err
	}
	return dir.Sync()
}

// NoSpace reports whether err means a full disk or quota.
func NoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Shortage reports whether err means a lack of something that may come back:
// space, descriptors or address space.
func Shortage(err error) bool {
	return NoSpace(err) || errors.Is(err, syscall.EMFILE) ||
		errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}
