package link

import (
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A reader decodes one connection's frames into a session.
type reader struct {
	session *Session
	from    io.Reader
	header  [headerSize]byte
	packed  []byte
}

// run returns why it can read no more.
func (r *reader) run() error {
	for {
		if _, err := io.ReadFull(r.from, r.header[:]); err != nil {
			return err
		}
		h, err := parseHeader(&r.header)
		if err != nil {
			return err
		}
		switch h.kind {
		case frameAck:
			err = r.ack(h)
		case frameEnd:
			err = errPeerEnded
		default:
			err = r.chunk(h)
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) ack(h header) error {
	for channel, done := range h.done {
		unblocked, relieved, err := r.session.acknowledge(Channel(channel), done)
		if err != nil {
			return err
		}
		if unblocked {
			signal(r.session.work)
		}
		if relieved {
			r.session.notify()
		}
	}
	return nil
}

func (r *reader) chunk(h header) (err error) {
	size := h.size
	if h.kind == frameS2Chunk {
		r.packed = slices.Grow(r.packed[:0], h.size)[:h.size]
		if _, err := io.ReadFull(r.from, r.packed); err != nil {
			return err
		}
		if size, err = s2.DecodedLen(r.packed); err != nil || size > maxChunk {
			return violation("a compressed chunk does not state a size of up to %d bytes", maxChunk)
		}
	}
	b, err := r.session.makeRoom(h, size)
	if err != nil {
		return err
	}
	room := b.B[len(b.B) : len(b.B)+size]
	if h.kind == frameS2Chunk {
		if _, err := s2.Decode(room, r.packed); err != nil {
			return violation("%v", err)
		}
	} else if _, err := io.ReadFull(r.from, room); err != nil {
		return err
	}
	r.session.received(h, size)
	if h.rest == 0 {
		r.session.notify()
	}
	return nil
}
