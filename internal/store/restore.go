package store

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/rotamq/rota/internal/store/disk"
)

// unusedMost bounds the zeros with which Restore fills up a segment.
const unusedMost = 64 << 20

// Restore unpacks an archive from Backup into dir, which must be empty or
// absent, and verifies it. After an error, dir is empty.
func Restore(ctx context.Context, dir string, from io.Reader, progress Progress) (Report, error) {
	d, err := disk.Make(dir)
	if err != nil {
		return Report{}, inStore(dir, err)
	}
	defer func() { _ = d.Close() }()
	if err := d.Lock(); err != nil {
		return Report{}, inStore(dir, err)
	}
	names, err := d.List()
	if err != nil {
		return Report{}, inStore(dir, err)
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }) {
		return Report{}, fmt.Errorf("%q is not empty; restore into a new directory", dir)
	}
	u := unpacker{dir: d, meter: &meter{ctx: ctx, progress: progress}}
	var report Report
	if err = u.unpack(from); err == nil {
		if report, err = Verify(ctx, dir, progress); err == nil && len(report.Damage) > 0 {
			err = damagedArchive(errors.New(report.Damage[0].Place()))
		}
	}
	if err != nil {
		for _, name := range append([]string{checkpointName}, u.made...) {
			_ = d.Remove(name)
		}
	}
	return report, err
}

func damagedArchive(cause error) error {
	return fmt.Errorf("the archive is damaged or is not a Rota backup: %w", cause)
}

type unpacker struct {
	dir   disk.Dir
	meter *meter
	made  []string
}

// unpack names the checkpoint last: without it, no broker takes the files for a store.
func (u *unpacker) unpack(from io.Reader) error {
	zip, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer zip.Close()
	archive := tar.NewReader(zip)
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return damagedArchive(err)
		}
		if err := u.unpackFile(entry, archive); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, zip); err != nil { // the checksum is at the very end
		return damagedArchive(err)
	}
	if !slices.Contains(u.made, checkpointName+tempSuffix) {
		return damagedArchive(errors.New("it has no checkpoint"))
	}
	if err := u.dir.Sync(); err != nil {
		return err
	}
	if err := u.dir.Rename(checkpointName+tempSuffix, checkpointName); err != nil {
		return err
	}
	return u.dir.Sync()
}

func (u *unpacker) unpackFile(entry *tar.Header, contents io.Reader) (err error) {
	name := entry.Name
	if name == checkpointName {
		name += tempSuffix
	}
	if !isStoreFile(entry.Name) || entry.Typeflag != tar.TypeReg || entry.Size < fileHeaderSize || slices.Contains(u.made, name) {
		return damagedArchive(fmt.Errorf("unexpected entry %q", entry.Name))
	}
	f, err := u.dir.Create(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	u.made = append(u.made, name)
	var header fileHeader
	buffer := make([]byte, min(entry.Size, copyBytes))
	for offset := int64(0); offset < entry.Size; offset += int64(len(buffer)) {
		chunk := buffer[:min(entry.Size-offset, int64(len(buffer)))]
		if _, err := io.ReadFull(contents, chunk); err != nil {
			return damagedArchive(err)
		}
		if offset == 0 {
			if header, err = decodeFileHeader(chunk); errors.Is(err, ErrNewerFormat) {
				return fmt.Errorf("the archive has %w", err)
			} else if err != nil || header.length-entry.Size > unusedMost {
				return damagedArchive(fmt.Errorf("%s has no valid header", entry.Name))
			}
		}
		if _, err := f.WriteAt(chunk, offset); err != nil {
			return err
		}
		if err := u.meter.add(int64(len(chunk))); err != nil {
			return err
		}
	}
	if err := f.Resize(max(header.length, entry.Size)); err != nil {
		return err
	}
	return f.Sync()
}
