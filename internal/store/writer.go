package store

import (
	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/store/disk"
)

// stageBytes is how much is gathered for one write.
const stageBytes = 512 << 10

// frameWriter appends frames to a file. A failed flush can be tried again.
type frameWriter struct {
	file     disk.File
	id       fileID
	run      uint32
	previous uint32
	end      int64 // counting what is staged
	written  int64
	synced   int64
	staged   []byte
	borrowed []byte // a large body's data, which follows staged without a copy
}

// add stages a frame, completing its header, and returns its offset. Until the
// next flush, body.data must not change. On an error nothing was staged.
func (w *frameWriter) add(f *frame, body *sections) (int64, error) {
	if w.borrowed != nil || len(w.staged) >= stageBytes {
		if err := w.flush(); err != nil {
			return 0, err
		}
	}
	start := len(w.staged)
	w.staged = append(w.staged, make([]byte, frameHeaderSize)...)
	w.staged = append(append(w.staged, body.records...), body.sizes...)
	if len(body.data) < largeBlob {
		w.staged = append(w.staged, body.data...)
		f.bodySum = xxhash.Sum64(w.staged[start+frameHeaderSize:])
	} else {
		w.borrowed = body.data
		var sum xxhash.Digest
		sum.Reset()
		_, _ = sum.Write(w.staged[start+frameHeaderSize:])
		_, _ = sum.Write(body.data)
		f.bodySum = sum.Sum64()
	}
	if f.kind != framePackZstd { // which describes the body before compression
		f.count, f.recordsLen = uint32(body.count()), int64(len(body.records))
	}
	f.bodyLen, f.synced, f.previous, f.run = int64(body.len()), w.synced, w.previous, w.run
	offset := w.end
	f.encode(w.staged[start:], w.id, offset)
	w.previous, w.end = uint32(f.sum), offset+f.size()
	return offset, nil
}

func (w *frameWriter) flush() error {
	if w.written == w.end {
		return nil
	}
	if _, err := w.file.WriteAt(w.staged, w.written); err != nil {
		return err
	}
	if w.borrowed != nil {
		if _, err := w.file.WriteAt(w.borrowed, w.written+int64(len(w.staged))); err != nil {
			return err
		}
	}
	w.written, w.staged, w.borrowed = w.end, w.staged[:0], nil
	if cap(w.staged) > 4*stageBytes {
		w.staged = nil
	}
	return nil
}

// addSeal stages the frame that ends a file.
func (w *frameWriter) addSeal(f *dataFile, now int64) (int64, error) {
	var index sections
	for _, marks := range f.marks {
		index.records = append(index.records, marks...)
	}
	return w.add(&frame{kind: frameSeal, time: now}, &index)
}
