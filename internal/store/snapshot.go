package store

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk"
)

const snapshotMagic = "ROTASNAP"

// Snapshot is a replica's applied state at one index. Until Close, the files that
// it needs keep their disk space, and Keep is taken to want the entries after it.
type Snapshot struct {
	Metadata *raftpb.SnapshotMetadata

	store  *Store
	state  snapshot
	pinned []*dataFile // the store's, in use
	frozen catalog     // copies of those, which compaction does not replace
}

// OpenSnapshot fixes the state as of Applied. The store goes on.
func (s *Store) OpenSnapshot() (*Snapshot, error) {
	for {
		sn, err := s.fixSnapshot()
		if err != nil {
			return nil, err
		}
		if err = sn.mapFiles(); err == nil {
			return sn, nil
		}
		if sn.Close(); !errors.Is(err, errRetired) {
			return nil, s.failOnRead(err)
		}
	}
}

func (s *Store) fixSnapshot() (*Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return nil, err
	}
	r := s.replica
	sn := &Snapshot{Metadata: r.entries.metadata(), store: s, state: snapshot{
		nextPage: s.nextPage, position: s.position, replica: r.appendShared(nil),
		holds: s.holds.appendTo(nil), objects: slices.Clone(s.objects), timeline: slices.Clone(s.timeline),
	}}
	for _, q := range s.queueList {
		sn.state.queues = s.appendQueue(sn.state.queues, q)
	}
	r.snapshots = append(r.snapshots, sn)

	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	sn.pinned, sn.frozen.path, sn.frozen.replica = slices.Clone(c.files), c.path, true
	for _, f := range c.files {
		f.users++
		sn.frozen.files = append(sn.frozen.files, &dataFile{
			fileID: f.fileID, spans: f.spans, marks: f.marks, sealAt: f.sealAt, blobBytes: f.blobBytes,
		})
	}
	return sn, nil
}

// mapFiles lets the snapshot outlast the files' names.
func (sn *Snapshot) mapFiles() error {
	for i, f := range sn.pinned {
		v, err := sn.store.catalog.open(f)
		if err != nil {
			return err
		}
		sn.frozen.files[i].view = &view{Mapping: disk.Mapping{Bytes: v.Bytes}}
	}
	return nil
}

// Send writes the snapshot as a zstd stream, on any goroutine. progress may be
// nil. Damage that it finds also fails the store.
func (sn *Snapshot) Send(ctx context.Context, to io.Writer, progress Progress) error {
	if sn.pinned == nil {
		return ErrClosed
	}
	m := &meter{ctx: ctx, progress: progress}
	for _, f := range sn.frozen.files {
		m.total += f.blobBytes
	}
	zip, err := newCompressor(to)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(zip, 64<<10) // which keeps its first error
	state := slices.Concat(sn.state.appendPartition(nil), sn.state.queues, sn.state.appendRest(nil))
	head := []byte(snapshotMagic)
	for _, n := range [...]uint64{FormatVersion, sn.state.index, sn.state.term, sn.state.nextPage, uint64(m.total), uint64(len(state))} {
		head = binary.AppendUvarint(head, n)
	}
	_, _ = out.Write(head)
	_, _ = out.Write(state)
	if err := guard(sn.store.catalog.fault, func() error { return sn.sendBlobs(out, m) }); err != nil {
		return sn.store.failOnRead(err) // a stream without its end cannot be installed
	}
	_ = out.WriteByte(0)
	if err := out.Flush(); err != nil {
		return err
	}
	if err := zip.Close(); err != nil {
		return err
	}
	m.finish()
	return nil
}

func (sn *Snapshot) sendBlobs(out *bufio.Writer, m *meter) error {
	from := &reader{catalog: &sn.frozen}
	var head []byte
	var passed int64
	for files := range slices.Chunk(sn.frozen.files, measureMost) {
		sets, err := sn.state.liveIDs(from, files)
		if err != nil {
			return err
		}
		for i, set := range sets {
			if err := set.read(from, func(id uint64, data []byte) error {
				head = binary.AppendUvarint(binary.AppendUvarint(head[:0], id), uint64(len(data)))
				_, _ = out.Write(head)
				if _, err := out.Write(data); err != nil {
					return err
				}
				return m.add(int64(len(data)))
			}); err != nil {
				return err
			}
			passed += files[i].blobBytes
			if err := m.add(passed - m.done); err != nil { // the dead ones
				return err
			}
		}
	}
	return nil
}

// Close lets the files go. It must not overlap Send.
func (sn *Snapshot) Close() {
	s := sn.store
	for _, f := range sn.pinned {
		s.catalog.release(f)
	}
	sn.pinned = nil
	s.unmapIfClosed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replica.snapshots = slices.DeleteFunc(s.replica.snapshots, func(other *Snapshot) bool { return other == sn })
	s.ring()
}
