package amqp

import (
	"encoding/binary"

	"github.com/valyala/bytebufferpool"

	"github.com/rotamq/rota/engine"
)

// A spool is a series of messages that wait to be published, each in the
// engine's stored form after its length.
type spool struct {
	buffer *bytebufferpool.ByteBuffer // nil while empty
}

const spoolLengthSize = 4

func (s *spool) bytes() []byte {
	if s.buffer == nil {
		return nil
	}
	return s.buffer.B
}

// add returns the number of bytes that m took.
func (s *spool) add(m *engine.Message) int {
	if s.buffer == nil {
		s.buffer = bytebufferpool.Get()
	}
	start := s.buffer.Len()
	b := append(m.AppendHead(binary.LittleEndian.AppendUint32(s.buffer.B, 0)), m.Payload...)
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start))
	s.buffer.B = b
	return len(b) - start
}

// read makes view show the message at offset, and returns the next offset.
func (s *spool) read(offset int, view *engine.Message) (next int) {
	next = offset + int(binary.LittleEndian.Uint32(s.buffer.B[offset:]))
	_ = view.Decode(s.buffer.B[offset+spoolLengthSize : next]) // add encoded it
	return next
}

func (s *spool) clear() {
	if s.buffer != nil {
		bytebufferpool.Put(s.buffer)
		s.buffer = nil
	}
}
