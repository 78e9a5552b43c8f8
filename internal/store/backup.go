package store

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rotamq/rota/internal/store/disk"
)

const copyBytes = 1 << 20

// Backup writes the store in dir, which may be in use, as a tar archive
// compressed with zstd. It has all that was committed before the call. A
// damaged store is refused.
func Backup(ctx context.Context, dir string, to io.Writer, progress Progress) error {
	return withPinned(dir, func(r *replay, pinned *pinnedDir) error {
		m := &meter{ctx: ctx, progress: progress, passes: 2}
		report, err := r.verify(m)
		if err != nil {
			return err
		}
		if len(report.Damage) > 0 {
			return report.Damage[0]
		}
		zip, err := newCompressor(to)
		if err != nil {
			return err
		}
		archive := tar.NewWriter(zip)
		for _, part := range r.backupParts(pinned) {
			if err == nil {
				err = guard(func(address uintptr) error { return r.catalog.faultIn(part.id, part.data, address) },
					func() error { return part.writeTo(archive, m) })
			}
			pinned.unpin(part.id.name()) // the broker may be waiting for the space
		}
		if err != nil {
			return err // an archive without its end cannot be restored
		}
		return errors.Join(archive.Close(), zip.Close())
	})
}

type backupPart struct {
	id   fileID
	data []byte
}

// backupParts leaves out the unused end of each segment, and the last one's seal.
func (r *replay) backupParts(pinned *pinnedDir) []backupPart {
	parts := []backupPart{{fileID{kind: kindCheckpoint}, pinned.files[checkpointName].Bytes}}
	for _, f := range r.catalog.files[:len(r.catalog.files)-len(r.segments)] {
		parts = append(parts, backupPart{f.fileID, pinned.files[f.name()].Bytes[:f.sealEnd]})
	}
	for i, seg := range r.segments {
		if i == len(r.segments)-1 && seg.sealAt != 0 {
			seg.end = seg.sealAt
		}
		parts = append(parts, backupPart{seg.file.fileID, seg.data[:seg.end]})
	}
	return parts
}

func (p backupPart) writeTo(archive *tar.Writer, m *meter) error {
	header := tar.Header{Name: p.id.name(), Size: int64(len(p.data)), Mode: 0o600, ModTime: time.Now().Truncate(time.Second)}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	buffer := make([]byte, min(len(p.data), copyBytes)) // so that any fault is on this goroutine
	for rest := p.data; len(rest) > 0; {
		n := copy(buffer, rest)
		if _, err := archive.Write(buffer[:n]); err != nil {
			return err
		}
		if err := m.add(int64(n)); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// BackupToFile is Backup into a new file, which appears once it is whole and synced.
func BackupToFile(ctx context.Context, dir, path string, progress Progress) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%q is in the way; choose another name for the backup", path), err)
	}
	parent, err := disk.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*"+tempSuffix)
	if err != nil {
		return err
	}
	if err = Backup(ctx, dir, f, progress); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return parent.Sync()
}
