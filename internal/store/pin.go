package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/rotamq/rota/internal/store/disk"
)

// pinAttempts bounds the race with a running broker's checkpoints.
const pinAttempts = 100

var errNoStore = errors.New("there is no store in this directory")

// pinnedDir is a checkpoint and the files that it needs, held open. A broker
// may go on: it can only unlink them, or append to the last segment.
type pinnedDir struct {
	*disk.OS
	files map[string]disk.Mapping
}

func pinStore(path string) (*pinnedDir, error) {
	dir, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	p := &pinnedDir{dir, map[string]disk.Mapping{}}
	for range pinAttempts {
		var steady bool
		if steady, err = p.pinAll(); err != nil {
			break
		}
		if steady && len(p.files) > 0 {
			return p, nil
		}
		if err = errors.New("its files change faster than they can be opened; try again"); steady {
			err = errNoStore
			break
		}
	}
	return nil, errors.Join(err, p.Close())
}

// pinAll pins the files that it does not have yet. It reports whether they
// belong together: whether the checkpoint that it began with is still in place,
// as the broker removes a file only after the checkpoint that drops it.
func (p *pinnedDir) pinAll() (steady bool, err error) {
	p.unpin(checkpointName)
	p.unpinNewestPack()
	if err := p.pin(checkpointName); err != nil {
		return false, err
	}
	names, err := p.OS.List()
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if _, ok := parseName(name); ok {
			if err := p.pin(name); err != nil {
				return false, err
			}
		}
	}
	current, err := p.OS.Map(checkpointName)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer current.Unmap()
	header := func(b []byte) string { return string(b[:min(len(b), fileHeaderSize)]) }
	err = guard(func(uintptr) error { return fmt.Errorf("the device cannot read %s", checkpointName) }, func() error {
		steady = header(current.Bytes) == header(p.files[checkpointName].Bytes)
		return nil
	})
	return steady, err
}

func (p *pinnedDir) pin(name string) error {
	if _, ok := p.files[name]; ok {
		return nil
	}
	m, err := p.Pin(name)
	if err == nil {
		p.files[name] = m
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *pinnedDir) unpin(name string) {
	if m, ok := p.files[name]; ok {
		m.Unmap()
		delete(p.files, name)
	}
}

// unpinNewestPack lets go of the one that may have been half written when it was pinned.
func (p *pinnedDir) unpinNewestPack() {
	for _, name := range slices.Backward(p.names()) {
		if id, ok := parseName(name); ok && id.kind == kindPack {
			p.unpin(name)
			return
		}
	}
}

// movedOn reports whether a broker has begun a segment after the pinned ones.
func (p *pinnedDir) movedOn() bool {
	names, _ := p.OS.List()
	return lastSegment(names) > lastSegment(p.names())
}

func (p *pinnedDir) names() []string { return slices.Sorted(maps.Keys(p.files)) }

func (p *pinnedDir) List() ([]string, error) { return p.names(), nil }

func (p *pinnedDir) Map(name string) (disk.Mapping, error) {
	m, ok := p.files[name]
	if !ok {
		return m, fs.ErrNotExist
	}
	return disk.Mapping{Bytes: m.Bytes, Unmap: func() {}}, nil
}

func (p *pinnedDir) Close() error {
	for name := range p.files {
		p.unpin(name)
	}
	return p.OS.Close()
}
