package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
)

func chunkFrame(kind byte, rest int, body []byte) []byte {
	return append(header{kind: kind, size: len(body), rest: rest, messages: 1}.appendTo(nil), body...)
}

func ackFrame(done uint64) []byte {
	return header{kind: frameAck, done: [channels]uint64{done}}.appendTo(nil)
}

// decode feeds input to a session that has one batch on its way, and one queued.
func decode(input []byte) (*Session, error) {
	s := newSession(Node{}, 1, 1)
	s.ackTimer.Stop()
	for range 2 {
		s.Send(Data, &Batch{B: []byte("x"), Messages: 1})
	}
	h, chunk, _ := s.nextChunk()
	s.wrote(h, len(chunk))
	r := reader{session: s, from: bytes.NewReader(input)}
	return s, r.run()
}

var badFrames = map[string][]byte{
	"unknown kind":    header{kind: 9}.appendTo(nil),
	"unknown channel": header{kind: frameChunk, channel: 2}.appendTo(nil),
	"long chunk":      header{kind: frameChunk, size: maxChunk + 1}.appendTo(nil),
	"long batch":      chunkFrame(frameChunk, MaxBatch, []byte("x")),
	"long s2 chunk":   chunkFrame(frameS2Chunk, 0, binary.AppendUvarint(nil, 1<<31)),
	"broken s2 chunk": chunkFrame(frameS2Chunk, 0, []byte{9, 0xff}),
	"ack of unsent":   ackFrame(2),
	"ack going back":  append(ackFrame(1), ackFrame(0)...),
}

func TestBadFramesAreViolations(t *testing.T) {
	for name, input := range badFrames {
		if _, err := decode(input); !errors.Is(err, errProtocol) {
			t.Errorf("%s: %v", name, err)
		}
	}
	flood := bytes.Repeat(chunkFrame(frameChunk, 0, nil), Window/batchOverhead+1)
	if s, err := decode(flood); !errors.Is(err, errProtocol) || s.Buffered() > Window+100 {
		t.Errorf("past the window it holds %d bytes: %v", s.Buffered(), err)
	}
}

func TestMemoryFollowsBytesReceived(t *testing.T) {
	s, err := decode(chunkFrame(frameChunk, MaxBatch-1000, noise[:1000]))
	if !errors.Is(err, io.EOF) || s.Buffered() > 4000 {
		t.Errorf("1000 bytes hold %d: %v", s.Buffered(), err)
	}
}

func FuzzFrames(f *testing.F) {
	for _, input := range badFrames {
		f.Add(input)
	}
	f.Add(slices.Concat(chunkFrame(frameChunk, 999, []byte("abc")), ackFrame(1),
		chunkFrame(frameS2Chunk, 0, s2.Encode(nil, prose[:999])), header{kind: frameEnd}.appendTo(nil)))
	f.Fuzz(func(t *testing.T, input []byte) {
		s, err := decode(input)
		if !errors.Is(err, errProtocol) && !errors.Is(err, errPeerEnded) && !isNetworkError(err) {
			t.Fatal("it ended with", err)
		}
		received := int(s.Stats().Received.Bytes)
		if held := s.Buffered(); held > 4*(received+maxChunk)+len(input)/headerSize*batchOverhead {
			t.Fatalf("%d bytes hold %d", received, held)
		}
		for channel := range Channel(channels) {
			for b := s.Poll(channel); b != nil; b = s.Poll(channel) {
				received -= len(b.B)
			}
			received -= int(s.positions()[channel].Bytes)
		}
		if received != 0 {
			t.Fatalf("%d bytes are not accounted for", received)
		}
	})
}

// A recording is a connection that reads what it was given, and drops writes.
type recording struct {
	net.Conn
	input *bytes.Reader
}

func (r recording) Read(p []byte) (int, error)  { return r.input.Read(p) }
func (r recording) Write(p []byte) (int, error) { return len(p), nil }

// FuzzHandshake plays what follows TLS to node 2, which follows node 1 and leads
// node 3. It has session 7 with each, and a batch queued.
func FuzzHandshake(f *testing.F) {
	for _, seed := range [][]any{
		{hello{spoken, process{1, 1}, process{2, 1}, forSession, 0}, proposal{1, 7, 8, [channels]position{{0, 2}}}},
		{hello{spoken, process{3, 1}, process{2, 1}, forPosts, 0}, choice{7, [channels]position{{1, 0}}}},
		{hello{spoken, process{3, 1}, process{2, 1}, forSession, 0}, choice{7, [channels]position{{0, 5}}}},
		{hello{spoken, process{3, 2}, process{2, 1}, forStream, 0}},
		{hello{versions{2, 3}, process{2, 1}, process{4, 1}, 9, 0}},
	} {
		var input bytes.Buffer
		for _, record := range seed {
			_ = writeRecord(&input, record)
		}
		f.Add(input.Bytes())
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		m := &Mesh{self: Node{ID: 2, Born: 1}, tuning: standard, ctx: t.Context(), peers: map[uint64]*peer{}}
		for _, id := range []uint64{1, 3} {
			m.peers[id] = newPeer(m, Node{ID: id, Born: 1})
		}
		c := candidate{connection: &connection{tls: recording{input: bytes.NewReader(input)}}}
		var theirs hello
		p, err := m.answer(c.connection, &theirs)
		if err != nil {
			return
		}
		if theirs.From != p.node().process() || theirs.To != m.self.process() || c.version != 1 || theirs.Purpose > forCallback {
			t.Fatalf("it accepted %+v", theirs)
		}
		if theirs.Purpose >= lanes {
			return
		}

		s := newSession(p.node(), 7, 1)
		s.ackTimer.Stop()
		s.Send(Data, &Batch{B: []byte("12345")})
		l := p.lanes[theirs.Purpose]
		l.session.Store(s)
		agree := l.lead
		if !p.leads {
			if agree = l.follow; readRecord(c.tls, &c.proposal) != nil {
				return
			}
		}
		if id, at, err := agree(c); err == nil && id == s.id && s.attach(at, false) == nil {
			if _, chunk, _ := s.nextChunk(); len(chunk) != 5*(1-int(at[Data].Batches))-int(at[Data].Bytes) {
				t.Fatalf("from %+v it sends %q", at, chunk)
			}
		}
	})
}
