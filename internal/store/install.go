package store

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/klauspost/compress/zstd"

	"github.com/rotamq/rota/internal/store/disk"
)

// Install is Open, but first replaces the state and the log with a stream from
// Send, which it reads to its end. The directory may be empty, or have a closed
// replica, which keeps its own ID, term and vote. After an error or a crash it has
// the old contents or the new; one that was empty may have become a replica at
// index 0. Meanwhile it needs the space for both.
func Install(ctx context.Context, o Options, from io.Reader, progress Progress) (*Store, error) {
	o.Replicated, o.Founders = true, nil
	s, err := recoverLocked(&o)
	if err != nil {
		return nil, err
	}
	in := installation{Store: s, meter: &meter{ctx: ctx, progress: progress}}
	if err := errors.Join(in.run(from), s.closeFiles()); err != nil {
		return nil, errors.Join(inStore(o.Dir, err), s.dir.Close())
	}
	in.meter.finish()
	s = newStore(o)
	if err := s.recover(); err != nil {
		return nil, s.abort(err)
	}
	s.begin()
	return s, nil
}

// installation uses a recovered store that is not running, and leaves it unfit to.
type installation struct {
	*Store
	meter *meter
	from  *bufio.Reader
	blob  bytes.Buffer
	packs []*dataFile
	ends  [streams]uint64 // after the last blob
	done  bool
}

func badSnapshot(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the snapshot is cut short or malformed: %w", cause)
}

// run switches over by one rename, that of the checkpoint.
func (in *installation) run(from io.Reader) error {
	zip, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		return err
	}
	defer zip.Close()
	in.from, in.ends = bufio.NewReaderSize(zip, 64<<10), [streams]uint64{firstMessageID, firstPageID}
	in.readClock()
	if err := in.receive(); err != nil {
		for _, pack := range in.packs {
			_ = in.dir.Remove(pack.name()) // or the next Open will
		}
		return err
	}
	in.beginSnapshot()
	in.continueSnapshot(len(in.queueList))
	return in.collector.writeCheckpoint(&cycle{snapshot: &in.upkeep.snapshot}, in.packs)
}

func (in *installation) receive() error {
	if err := in.receiveState(); err != nil {
		return err
	}
	for !in.done {
		if err := in.receivePack(); err != nil {
			return err
		}
	}
	// The stream's checksum is at its very end.
	if extra, err := io.Copy(io.Discard, in.from); err != nil {
		return badSnapshot(err)
	} else if extra > 0 {
		return badSnapshot(errMalformed)
	}
	// The new log begins in a segment of its own. That also syncs the packs' names.
	return in.roll(in.tuning.smallSegment(), 0)
}

func (in *installation) receiveState() error {
	magic, err := in.read(uint64(len(snapshotMagic)))
	if err != nil {
		return err
	} else if string(magic) != snapshotMagic {
		return badSnapshot(errMalformed)
	}
	var version, index, term, nextPage, total, size uint64
	for _, field := range [...]*uint64{&version, &index, &term, &nextPage, &total, &size} {
		if *field, err = binary.ReadUvarint(in.from); err != nil {
			return badSnapshot(err)
		}
		if version != FormatVersion {
			return fmt.Errorf("the snapshot has %w", disk.NewerFormat(version, FormatVersion))
		}
	}
	own := in.replica
	// Entries after a matching one may have been acknowledged, and so must stay.
	if have, err := own.entries.term(index); index <= own.hard.commit || (err == nil && have == term) {
		return ErrStaleSnapshot
	}
	data, err := in.read(size)
	if err != nil {
		return err
	}
	in.state, in.replica, in.nextPage, in.meter.total = newState(), nil, nextPage, int64(total)
	if err := in.restoreState(&decoder{data: data}); err != nil || in.replica == nil || in.index != index || in.term != term {
		return badSnapshot(errMalformed)
	}
	r := in.replica
	if r.id, r.hard.term, r.hard.vote = own.id, term, 0; own.hard.term >= term {
		r.hard.term, r.hard.vote = own.hard.term, own.hard.vote
	}
	return nil
}

// read gives bytes that live until the next call. It takes memory only as they arrive.
func (in *installation) read(size uint64) ([]byte, error) {
	if size > math.MaxUint32 {
		return nil, badSnapshot(errMalformed)
	}
	if size <= uint64(in.from.Size()) {
		data, err := in.from.Peek(int(size))
		if err != nil {
			return nil, badSnapshot(err)
		}
		_, _ = in.from.Discard(len(data))
		return data, nil
	}
	in.blob.Reset()
	if _, err := io.CopyN(&in.blob, in.from, int64(size)); err != nil {
		return nil, badSnapshot(err)
	}
	return in.blob.Bytes(), nil
}

func (in *installation) receivePack() error {
	w := packWriter{pack: &dataFile{fileID: fileID{in.storeID, kindPack, in.collector.nextPack}, sealTime: in.wallTime}}
	in.collector.nextPack++
	starts := in.ends
	pack, err := w.write(in.dir, func() (err error) {
		for err == nil && !in.done && w.pack.liveBytes() < in.tuning.segmentBytes {
			err = in.receiveBlob(&w)
		}
		return err
	})
	if pack != nil {
		for stream := range streams {
			pack.spans[stream] = span{starts[stream], in.ends[stream]}
		}
		in.packs = append(in.packs, pack)
	}
	return err
}

func (in *installation) receiveBlob(w *packWriter) error {
	id, err := binary.ReadUvarint(in.from)
	if in.done = err == nil && id == 0; in.done {
		return nil
	}
	var size uint64
	if err == nil {
		size, err = binary.ReadUvarint(in.from)
	}
	if err != nil {
		return badSnapshot(err)
	}
	stream := streamOf(id)
	if id < in.ends[stream] || id >= [streams]uint64{in.nextID, in.nextPage}[stream] {
		return badSnapshot(errMalformed)
	}
	data, err := in.read(size)
	if err != nil {
		return err
	}
	in.ends[stream] = id + 1
	if err := w.addBlob(id, data); err != nil {
		return err
	}
	return in.meter.add(int64(size))
}
