package link

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	headerSize = 17
	maxChunk   = 256 << 10 // before compression, and after it
)

const (
	frameChunk byte = 1 + iota
	frameS2Chunk
	frameAck
	frameEnd
)

var errProtocol = errors.New("the node broke the link protocol")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errProtocol, fmt.Sprintf(format, args...))
}

type header struct {
	kind byte

	// Of a chunk.
	channel  Channel
	size     int // on the wire
	rest     int // of the batch, after this chunk
	messages int

	// Of an ack.
	done [channels]uint64
}

func (h header) appendTo(dst []byte) []byte {
	dst = append(dst, h.kind)
	if h.kind == frameAck {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, h.done[Data]), h.done[Control])
	}
	for _, field := range [...]int{int(h.channel), h.size, h.rest, h.messages} {
		dst = binary.BigEndian.AppendUint32(dst, uint32(field))
	}
	return dst
}

func parseHeader(b *[headerSize]byte) (header, error) {
	h := header{kind: b[0]}
	switch h.kind {
	case frameChunk, frameS2Chunk:
		field := func(i int) uint32 { return binary.BigEndian.Uint32(b[1+4*i:]) }
		channel, size, rest := field(0), field(1), field(2)
		if channel >= channels || size > maxChunk || rest > MaxBatch {
			return h, violation("a chunk on channel %d has %d bytes, and %d to follow", channel, size, rest)
		}
		h.channel, h.size, h.rest, h.messages = Channel(channel), int(size), int(rest), int(field(3))
	case frameAck:
		h.done = [channels]uint64{binary.BigEndian.Uint64(b[1:]), binary.BigEndian.Uint64(b[9:])}
	case frameEnd:
	default:
		return h, violation("a frame is of the unknown kind %d", h.kind)
	}
	return h, nil
}
