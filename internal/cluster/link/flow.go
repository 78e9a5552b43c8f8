package link

// A position is how much of a channel has been received.
type position struct {
	Batches uint64
	Bytes   uint32 // of the batch after those
}

// An outbox holds a channel's batches until they are acknowledged.
type outbox struct {
	queue  batchQueue
	acked  uint64 // batches that have left the queue
	weight int    // of the queue

	written int // batches at the front of the queue that are on their way
	flying  int // their weight
	offset  int // bytes of the next one that are on their way
}

func (o *outbox) full() bool { return o.weight > Window }

func (o *outbox) push(b *Batch) {
	o.queue.push(b)
	o.weight += b.weight()
}

// rewind makes sending go on from what the peer has received.
func (o *outbox) rewind(to position) error {
	if to.Batches < o.acked || to.Batches-o.acked > uint64(o.queue.len()) {
		return violation("it resumes at batch %d, with %d acknowledged and %d queued", to.Batches, o.acked, o.queue.len())
	}
	written, offset := int(to.Batches-o.acked), int(to.Bytes)
	if offset != 0 && (written == o.queue.len() || uint(offset) >= uint(len(o.queue.at(written).B))) {
		return violation("it resumes at byte %d, which was never sent", to.Bytes)
	}
	o.written, o.offset, o.flying = written, offset, 0
	for i := range written {
		o.flying += o.queue.at(i).weight()
	}
	return nil
}

// An inbox holds a channel's batches until they are polled.
type inbox struct {
	queue    batchQueue
	received uint64
	done     uint64
	weight   int // of what is received and not done with
}

// positions says what has been received. No reader may be running.
func (s *Session) positions() (at [channels]position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for channel, partial := range s.partial {
		at[channel].Batches = s.in[channel].received
		if partial != nil {
			at[channel].Bytes = uint32(len(partial.B))
		}
	}
	return at
}

// attach readies the session for a new connection. No writer may be running.
func (s *Session) attach(theirs [channels]position, dialed bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	for channel, at := range theirs {
		if err := s.out[channel].rewind(at); err != nil {
			return err
		}
	}
	if s.wasOnline {
		s.stats.Reconnects++
	}
	s.wasOnline, s.dialed, s.ackDue = true, dialed, true
	s.setConnected(true)
	return nil
}

func (s *Session) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setConnected(false)
}

// answered reports whether the session has a connection that the peer dialed.
func (s *Session) answered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats.Connected && !s.dialed
}

// takeAck returns an ack if one is due, or if there is news and company for it.
func (s *Session) takeAck(accompanied bool) (ack header, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due := s.ackDue || accompanied && s.unacked > 0; !due || s.err != nil {
		return header{}, false
	}
	s.ackDue, s.unacked = false, 0
	return header{kind: frameAck, done: [channels]uint64{s.in[Data].done, s.in[Control].done}}, true
}

// nextChunk returns what to write next. The bytes are valid until wrote.
func (s *Session) nextChunk() (h header, chunk []byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, channel := range [...]Channel{Control, Data} {
		if out := &s.out[channel]; out.written < out.queue.len() && out.flying < Window {
			b := out.queue.at(out.written)
			left := b.B[out.offset:]
			size := min(len(left), maxChunk)
			return header{kind: frameChunk, channel: channel, size: size, rest: len(left) - size, messages: b.Messages}, left[:size], true
		}
	}
	return header{}, nil, false
}

// wrote moves past a chunk of size bytes. It must come before the chunk reaches
// the socket, and so before its ack.
func (s *Session) wrote(h header, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	s.stats.Sent.Bytes += uint64(size)
	s.stats.Sent.WireBytes += uint64(h.size)
	out := &s.out[h.channel]
	out.offset += size
	if h.rest == 0 {
		out.flying += out.queue.at(out.written).weight()
		out.written, out.offset = out.written+1, 0
	}
}

// acknowledge frees the batches that the peer is done with.
func (s *Session) acknowledge(channel Channel, done uint64) (unblocked, relieved bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return false, false, s.err
	}
	out := &s.out[channel]
	if done < out.acked || done-out.acked > uint64(out.written) {
		return false, false, violation("it acknowledges %d batches, with %d acknowledged and %d on their way", done, out.acked, out.written)
	}
	wasBlocked, wasFull := out.flying >= Window, out.full()
	for ; out.acked < done; out.acked++ {
		b := out.queue.pop()
		out.written--
		out.flying -= b.weight()
		out.weight -= b.weight()
		if channel == Data {
			s.lost -= b.Messages - b.Spared
		}
		s.hold(-cap(b.B))
		b.release()
	}
	return wasBlocked && out.flying < Window, wasFull && !out.full(), nil
}

// makeRoom returns the batch that is arriving, with room for size more bytes.
func (s *Session) makeRoom(h header, size int) (*Batch, error) {
	b := s.partial[h.channel]
	have, room := 0, 0
	if b != nil {
		have, room = len(b.B), cap(b.B)
	}
	if h.rest > MaxBatch-have-size {
		return nil, violation("a batch is over the limit of %d bytes", MaxBatch)
	}
	// What is still to come is only a claim, so it may limit growth but not cause it.
	switch want := have + size + min(h.rest, have+size); {
	case b == nil:
		b = newBatch(want)
	case have+size > room:
		b = b.resized(want)
	default:
		return b, nil
	}
	s.partial[h.channel] = b

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	if s.in[h.channel].weight >= Window {
		return nil, violation("it sends past the window")
	}
	s.hold(cap(b.B) - room)
	return b, nil
}

// received takes in the size bytes that were put after the batch's end.
func (s *Session) received(h header, size int) {
	b := s.partial[h.channel]
	b.B = b.B[:len(b.B)+size]

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Received.Bytes += uint64(size)
	s.stats.Received.WireBytes += uint64(h.size)
	if h.rest > 0 || s.err != nil {
		return
	}
	s.partial[h.channel] = nil
	b.whole, b.Messages = b.B, h.messages
	in := &s.in[h.channel]
	in.queue.push(b)
	in.received++
	in.weight += b.weight()
	if h.channel == Data {
		s.stats.Received.Messages += uint64(h.messages)
	}
}
