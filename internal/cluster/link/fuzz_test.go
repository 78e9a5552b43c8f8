package link

import (
	"bytes"
	"crypto/tls"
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
		if !errors.Is(err, errProtocol) && !errors.Is(err, ErrPeerEnded) && !isNetworkError(err) {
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

// FuzzHandshake plays a node that has the secret and sends anything, to a leader
// and to a follower. The mesh must drop it when it stops, and close cleanly.
func FuzzHandshake(f *testing.F) {
	records := func(records ...any) []byte {
		var b bytes.Buffer
		for _, record := range records {
			_ = writeRecord(&b, record)
		}
		return append(b.Bytes(), chunkFrame(frameChunk, 0, []byte("12345678"))...)
	}
	from := func(id uint64, use purpose) hello { return hello{spoken, process{id, 1}, process{2, 1}, use, 0} }
	f.Add(records(from(1, forSession), proposal{Serial: 1, Next: 1}))
	f.Add(records(from(1, forPosts), proposal{Serial: 1, Current: 1, Next: 1, Received: [channels]position{{5, 5}}}))
	f.Add(records(from(3, forPosts), choice{Session: 1}))
	f.Add(records(from(3, forSession), choice{Session: 1, Received: [channels]position{{0, 5}}}))
	f.Add(records(from(3, forStream), uint8(1)))
	f.Add(records(from(3, forCallback)))
	f.Add(records(from(2, 9)))
	const unreachable = "no port" // fails before any lookup or dial
	f.Fuzz(func(t *testing.T, input []byte) {
		s := setup{tuning: standard}
		calm(&s)
		m, err := listen(Options{Self: Node{ID: 2, Born: 1}, Bind: "127.0.0.1:0"}, genuine(), s.tuning)
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		m.Add(Node{ID: 1, Born: 1, Addr: unreachable})
		m.Add(Node{ID: 3, Born: 1, Addr: unreachable})
		m.OnStream(1, echo)
		raw, err := net.Dial("tcp", m.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer raw.Close()
		_ = raw.(*net.TCPConn).SetLinger(0) // or fuzzing runs out of ports
		conn := tls.Client(raw, genuine().config)
		_, _ = conn.Write(input)
		_ = conn.CloseWrite()
		expectClosed(t, conn)
	})
}
