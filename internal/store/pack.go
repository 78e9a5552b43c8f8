package store

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/rotamq/rota/internal/store/disk"
)

const (
	packFrameBytes = 64 << 10 // what a cold read of one message verifies and unzips
	compressMost   = 8 << 20  // larger bodies stay plain, to be read without a copy
)

// packWriter makes a pack: blobs without their records, under their old IDs.
type packWriter struct {
	frameWriter
	pack        *dataFile
	zstd        *zstd.Encoder // nil for none
	body        sections
	first, last uint64
	plain, zip  []byte
}

// writePack copies the live blobs of neighbouring files into a synced pack. It
// returns nil if there are none.
func (c *collector) writePack(cy *cycle, from []*dataFile, live []idSet) (*dataFile, error) {
	var size int64
	for _, f := range from {
		size += f.liveBytes()
	}
	pack, err := c.tryPack(cy, from, live)
	if disk.NoSpace(err) {
		c.store.space.shed(size + size/64)
		pack, err = c.tryPack(cy, from, live)
	}
	return pack, err
}

func (c *collector) tryPack(cy *cycle, from []*dataFile, live []idSet) (*dataFile, error) {
	s, last := c.store, from[len(from)-1]
	pack := &dataFile{fileID: fileID{s.storeID, kindPack, c.nextPack}, sealTime: last.sealTime}
	c.nextPack++
	for stream := range streams {
		pack.spans[stream] = span{from[0].spans[stream].first, last.spans[stream].end}
	}
	w := packWriter{pack: pack}
	var err error
	if pack.compressed = s.compressCold && cy.wallTime >= last.sealTime+s.tuning.coldAfter; pack.compressed {
		if c.zstd == nil {
			if c.zstd, err = newCompressor(nil); err != nil {
				return nil, err
			}
		}
		w.zstd = c.zstd
	}
	return w.write(s.dir, func() error {
		for _, set := range live {
			if err := set.read(&c.reader, w.addBlob); err != nil {
				return err
			}
		}
		return nil
	})
}

// write leaves a synced pack of the blobs that fill adds, or no file and nil.
func (w *packWriter) write(dir disk.Dir, fill func() error) (_ *dataFile, err error) {
	pack := w.pack
	if w.file, err = dir.Create(pack.name()); err != nil {
		return nil, err
	}
	w.id, w.end, w.written = pack.fileID, fileHeaderSize, fileHeaderSize
	if err = fill(); err == nil && pack.blobs > 0 {
		err = w.finish()
	}
	if err = errors.Join(err, w.file.Close()); err != nil || pack.blobs == 0 {
		_ = dir.Remove(pack.name())
		return nil, err
	}
	return pack, nil
}

func (w *packWriter) addBlob(id uint64, data []byte) error {
	large := len(data) >= packFrameBytes
	if large || w.body.len() >= packFrameBytes || streamOf(id) != streamOf(w.first) {
		if err := w.cut(&w.body); err != nil {
			return err
		}
	}
	if w.body.count() == 0 {
		w.first, w.last = id, id
	}
	w.body.records = binary.AppendUvarint(w.body.records, id-w.last)
	w.last = id
	w.pack.blobs++
	w.pack.blobBytes += int64(len(data))
	if !large {
		w.body.addBlob(data, nil)
		return nil
	}
	w.body.sizes = le.AppendUint32(w.body.sizes, uint32(len(data)))
	return w.cut(&sections{w.body.records, w.body.sizes, data})
}

// cut writes body as a frame, and starts the next.
func (w *packWriter) cut(body *sections) error {
	if body.count() == 0 {
		return nil
	}
	f := frame{
		kind: framePack, partition: uint8(w.first >> partitionShift), first: w.first, index: w.last,
		count: uint32(body.count()), recordsLen: int64(len(body.records)),
	}
	if w.zstd != nil && body.len() <= compressMost {
		w.plain = append(append(append(w.plain[:0], body.records...), body.sizes...), body.data...)
		if w.zip = w.zstd.EncodeAll(w.plain, w.zip[:0]); len(w.zip) < len(w.plain) {
			f.kind, body = framePackZstd, &sections{data: w.zip}
		}
	}
	offset, err := w.add(&f, body)
	if err != nil {
		return err
	}
	w.pack.mark(&f, offset, true)
	if w.borrowed != nil {
		err = w.flush()
	}
	w.body.reset()
	return err
}

func (w *packWriter) finish() (err error) {
	if err = w.cut(&w.body); err != nil {
		return err
	}
	if w.pack.sealAt, err = w.addSeal(w.pack, w.pack.sealTime); err != nil {
		return err
	}
	if err = w.flush(); err != nil {
		return err
	}
	w.pack.size, w.pack.marks = w.end, [streams][]byte{}
	if _, err = w.file.WriteAt(fileHeader{w.id, w.end}.encode(), 0); err != nil {
		return err
	}
	return w.file.Sync()
}

func newCompressor(to io.Writer) (*zstd.Encoder, error) {
	return zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
}
