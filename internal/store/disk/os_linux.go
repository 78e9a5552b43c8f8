package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync skips the timestamps, which would cost a second write.
func (f osFile) Sync() error {
	return pathError("sync", f.File, uninterrupted(func() error { return unix.Fdatasync(int(f.Fd())) }))
}

func (f osFile) allocate(from, to int64) error {
	err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, from, to-from) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.writeZeros(from, to)
	}
	return pathError("allocate", f.File, err)
}
