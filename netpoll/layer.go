package netpoll

import "cmp"

// encodeMax is how much output is encoded for one write. It bounds what a full
// socket keeps in both forms, and has room for a turn that just passed spillMax.
const encodeMax = spillMax + spillMax/2

// A Layer stands between a socket and its protocol, as TLS and WebSocket do.
// It never blocks, and keeps none of the slices that it is given.
type Layer interface {
	// Decode decodes input in place. plain is a start of input, and rest an end
	// of it that is offered again with more; rest must stay under 64 KiB. reply
	// is encoded output that the input called for. After an error, io.EOF for an
	// orderly end, plain and reply still count, and Decode is not called again.
	Decode(input []byte) (plain, rest, reply []byte, err error)
	// Encode appends the encoding of plain, which is not empty.
	Encode(dst, plain []byte) []byte
	// Finish appends what ends the output.
	Finish(dst []byte) []byte
}

type bufferSource interface {
	get() *buffer
	put(*buffer)
}

// unpooled supplies a greeting, which has no loop to take buffers from.
type unpooled struct{}

func (unpooled) get() *buffer { return new(buffer) }
func (unpooled) put(*buffer)  {}

// A stack is a connection's layers, nearest to the socket first. It belongs to
// the greeting's goroutine and then to the loop. Idle, it holds no buffer.
type stack struct {
	stages   []stage
	buffers  bufferSource
	wire     *buffer // encoded output that is not yet sent, or nil
	size     int     // the memory that the layers keep
	end      error   // why there is no more input
	finished bool    // there is no more output
}

type stage struct {
	Layer
	held *buffer // input that it could not decode yet, or nil
	rest []byte  // what keepRest is to hold
}

// decode passes input through the stages from first on. The result lives until
// keepRest, which must follow.
func (s *stack) decode(first int, input []byte) []byte {
	for i := first; i < len(s.stages); i++ {
		st := &s.stages[i]
		if st.held != nil {
			st.held.B = append(st.held.B, input...)
			input = st.held.B
		}
		plain, rest, reply, err := st.Decode(input)
		s.encode(i, reply)
		input, st.rest, s.end = plain, rest, cmp.Or(err, s.end)
	}
	return input
}

// keepRest goes downwards, since a stage's rest may lie in the buffer below it.
func (s *stack) keepRest(first int) {
	for i := len(s.stages) - 1; i >= first; i-- {
		st := &s.stages[i]
		if len(st.rest) == 0 {
			s.release(&st.held)
		} else {
			if st.held == nil {
				st.held = s.buffers.get()
			}
			st.held.B = append(st.held.B[:0], st.rest...)
		}
		st.rest = nil
	}
}

func (s *stack) heldBytes() (size int) {
	for i := range s.stages {
		if held := s.stages[i].held; held != nil {
			size += len(held.B)
		}
	}
	return size
}

// encode passes output through the lowest depth stages, and adds it to wire.
func (s *stack) encode(depth int, output []byte) {
	if len(output) == 0 || s.finished {
		return
	}
	if depth > 1 {
		encoded := s.buffers.get()
		encoded.B = s.stages[depth-1].Encode(encoded.B, output)
		s.encode(depth-1, encoded.B)
		s.buffers.put(encoded)
		return
	}
	if s.wire == nil {
		s.wire = s.buffers.get()
	}
	if depth == 0 {
		s.wire.B = append(s.wire.B, output...)
	} else {
		s.wire.B = s.stages[0].Encode(s.wire.B, output)
	}
}

// finish adds the end of each layer to wire.
func (s *stack) finish() {
	for i := len(s.stages) - 1; i >= 0 && !s.finished; i-- {
		s.encode(i, s.stages[i].Finish(nil))
	}
	s.finished = true
}

// write is writeSocket through the layers. What it reports as written may still
// be in wire, and then the error is EAGAIN.
func (s *stack) write(fd int, head, tail []byte) (written int, _ error) {
	for {
		if err := s.send(fd); err != nil || len(head)+len(tail) == 0 {
			return written, err
		}
		h := min(len(head), encodeMax)
		t := min(len(tail), encodeMax-h)
		s.encode(len(s.stages), head[:h])
		s.encode(len(s.stages), tail[:t])
		head, tail, written = head[h:], tail[t:], written+h+t
	}
}

func (s *stack) send(fd int) error {
	if s.wire == nil {
		return nil
	}
	n, err := writeSocket(fd, s.wire.B, nil)
	if err != nil {
		s.wire.B = s.wire.B[:copy(s.wire.B, s.wire.B[n:])]
		return err
	}
	s.release(&s.wire)
	return nil
}

func (s *stack) unsent() []byte {
	if s == nil || s.wire == nil {
		return nil
	}
	return s.wire.B
}

func (s *stack) release(b **buffer) {
	if *b != nil {
		s.buffers.put(*b)
		*b = nil
	}
}
