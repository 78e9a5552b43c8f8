package partition

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// A stream is a note, and then a snapshot or a post, all in chunks: a length
// of 4 bytes and that many, up to an empty one. The answer is a byte, 1 for yes.
const (
	// sendsMost snapshots leave a node at once, which bounds the memory for compression.
	sendsMost = 2
	chunkMost = 1 << 20
	// A stream ends when no byte has moved for streamSilence. The receiver has answerTime to open the store.
	streamSilence = 30 * time.Second
	answerTime    = 10 * time.Minute
)

func (r *runner) stream(ctx context.Context, node uint64, head note, write func(io.Writer) error, done func(error)) {
	var err error
	r.background(func() { err = r.set.sendStream(ctx, node, head, write) }, func() { done(err) })
}

func (s *Set) sendStream(ctx context.Context, node uint64, head note, write func(io.Writer) error) error {
	if head.kind == kindOffer {
		select {
		case s.sends <- struct{}{}:
			defer func() { <-s.sends }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	opening, cancel := context.WithTimeout(ctx, streamSilence)
	defer cancel()
	conn, err := s.mesh.Open(opening, node, service)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	out := chunkWriter{conn}
	if _, err := out.Write(head.appendTo(nil)); err != nil {
		return err
	}
	// The receiver may answer, and close the stream, before it has read it all.
	answered := make(chan error, 1)
	go func() {
		var answer [1]byte
		_, err := io.ReadFull(conn, answer[:])
		if err == nil && answer[0] != 1 {
			err = errRefused
		}
		_ = conn.Close()
		answered <- err
	}()
	if err = write(out); err == nil {
		err = out.chunk(nil)
	}
	if err != nil {
		_ = conn.Close()
	} else {
		_ = conn.SetReadDeadline(time.Now().Add(answerTime))
	}
	answer := <-answered
	if answer == nil || errors.Is(answer, errRefused) {
		return answer
	}
	return cmp.Or(err, answer)
}

func (s *Set) receiveStream(from uint64, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	in := &chunkReader{conn: conn}
	encoded := make([]byte, noteSize)
	if _, err := io.ReadFull(in, encoded); err != nil {
		return
	}
	head, _ := decodeNote(encoded)
	r := s.runner(head.partition)
	answer := make(chan bool, 1)
	switch {
	case r != nil && head.kind == kindOffer:
		r.deliver(input{call: func() { r.replica.receiveSnapshot(from, head, in, func(taken bool) { answer <- taken }) }})
	case r != nil && head.kind == kindBulk && head.index <= bulkMost:
		post := make([]byte, head.index)
		_, err := io.ReadFull(in, post)
		if answer <- err == nil; err == nil {
			r.deliver(input{from: from, post: post})
		}
	default:
		return
	}
	select {
	case taken := <-answer:
		reply := []byte{0}
		if taken {
			reply[0] = 1
		}
		_ = conn.SetDeadline(time.Now().Add(streamSilence))
		if _, err := conn.Write(reply); err == nil { // without it the sender tries again
			_, _ = io.Copy(io.Discard, conn) // closing with bytes unread could lose the answer
		}
	case <-s.ctx.Done():
	}
}

type chunkWriter struct{ conn net.Conn }

func (w chunkWriter) Write(data []byte) (n int, err error) {
	for n < len(data) {
		size := min(len(data)-n, chunkMost)
		if err := w.chunk(data[n:][:size]); err != nil {
			return n, err
		}
		n += size
	}
	return n, nil
}

func (w chunkWriter) chunk(data []byte) error {
	_ = w.conn.SetWriteDeadline(time.Now().Add(streamSilence)) // the write fails too
	_, err := (&net.Buffers{little.AppendUint32(nil, uint32(len(data))), data}).WriteTo(w.conn)
	return err
}

// A chunkReader tells the end of a stream from its breaking.
type chunkReader struct {
	conn  net.Conn
	left  int // of this chunk
	ended bool
}

func (r *chunkReader) Read(into []byte) (n int, err error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(streamSilence)) // the read fails too
	if r.left == 0 && !r.ended {
		var length [4]byte
		if _, err = io.ReadFull(r.conn, length[:]); err == nil {
			r.left = int(little.Uint32(length[:]))
			r.ended = r.left == 0
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	if err == nil {
		n, err = r.conn.Read(into[:min(len(into), r.left)])
		r.left -= n
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (r *chunkReader) Close() error { return r.conn.Close() }
