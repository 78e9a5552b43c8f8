package netpoll

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
)

// records is a Layer. A record is a kind, a length of two bytes, and text.
type records struct{}

const (
	textRecord = 't'
	pingRecord = 'p' // is answered with its text
	lastRecord = 'z'

	recordMax   = 16 << 10
	recordsSize = 100
)

func record(dst []byte, kind byte, text []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(dst, kind), uint16(len(text))), text...)
}

func (records) Decode(input []byte) (plain, rest, reply []byte, err error) {
	plain, rest = input[:0], input
	for len(rest) >= 3 && len(rest) >= 3+int(binary.BigEndian.Uint16(rest[1:])) {
		kind, text := rest[0], rest[3:3+int(binary.BigEndian.Uint16(rest[1:]))]
		switch rest = rest[3+len(text):]; kind {
		case textRecord:
			plain = append(plain, text...)
		case pingRecord:
			reply = record(reply, textRecord, text)
		default:
			return plain, rest, reply, io.EOF
		}
	}
	return plain, rest, reply, nil
}

func (records) Encode(dst, plain []byte) []byte {
	for text := range slices.Chunk(plain, recordMax) {
		dst = record(dst, textRecord, text)
	}
	return dst
}

func (records) Finish(dst []byte) []byte { return record(dst, lastRecord, nil) }

func lower(upper []byte) []byte { return records{}.Encode(nil, upper) }
func both(plain []byte) []byte  { return lower(lower(plain)) }

// A layeredRig has two layers of records on each connection.
type layeredRig struct {
	*rig
	state atomic.Int64
}

var proxied = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7}

// smallFlood is more than a connection holds after shrinkBuffers at both ends.
var smallFlood = sync.OnceValue(func() []byte { return noise(4 * repliesMax) })

func shrinkBuffers(socket net.Conn) {
	tcp := socket.(*net.TCPConn)
	_, _ = tcp.SetReadBuffer(128<<10), tcp.SetWriteBuffer(128<<10) // a test fails if they stay large
}

func newLayeredRig(t *testing.T) *layeredRig {
	r := new(layeredRig)
	r.rig = newRig(t, func(_ *LoopOptions, o *ServerOptions) {
		o.ChargeState = func(size int) { r.state.Add(int64(size)) }
	})
	var err error
	r.listener, err = Listen("127.0.0.1:0")
	r.must(err)
	r.server.Serve(r.listener, func(_ context.Context, s *Socket) bool {
		_, err := s.Peek(1) // so that Push finds input
		s.Client = proxied
		shrinkBuffers(s.Conn)
		s.Push(records{}, recordsSize)
		s.Push(records{}, recordsSize)
		return err == nil
	}, r.greet)
	return r
}

// connect writes encoded behind the greeting. The Socket reads through both layers.
func (r *layeredRig) connect(encoded ...byte) (*Socket, *probe) {
	r.Helper()
	client := &Socket{Conn: r.dial(append(both([]byte{hello}), encoded...)...)}
	shrinkBuffers(client.Conn)
	client.Push(records{}, 0)
	client.Push(records{}, 0)
	r.expect(client, []byte{welcome})
	return client, <-r.opened
}

func (r *layeredRig) expectNothingKept() {
	r.Helper()
	r.await("all memory is returned", func() bool {
		return r.server.Connections() == 0 && r.loop.inputBytes == 0 && r.loop.outputBytes == 0 && r.state.Load() == 0
	})
}

func TestLayersLoseNothingWhereverTheGreetingStops(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	// The upper record spans two lower ones.
	upper := lower([]byte("read ahead"))
	encoded := slices.Concat(lower(upper[:5]), lower(upper[5:]), both([]byte(" and more")))
	for cut := range encoded {
		client, p := r.connect(encoded[:cut]...)
		r.write(client.Conn, encoded[cut:])
		r.await("all arrives", func() bool { return string(p.taken) == "read ahead and more" })
		r.check("the address is the client's", func() bool { return p.conn.RemoteAddr() == proxied })
		r.must(client.Close())
	}
	r.expectNothingKept()
}

func TestLayersAreCharged(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, p := r.connect()
	r.check("an idle connection holds no buffer", func() bool {
		s := p.conn.layers
		return r.state.Load() == 2*recordsSize && s.wire == nil && s.stages[0].held == nil && s.stages[1].held == nil
	})
	r.write(client.Conn, both(noise(10_000))[:700])
	r.await("the bytes that came are counted", func() bool { return r.loop.inputBytes == 700 })
	r.must(client.Close())
	r.expectNothingKept()
}

func TestLayeredOutputWaitsForAStalledReader(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, p := r.connect()
	data := smallFlood()
	var returned countingLender
	r.on(func() {
		p.send(data[:100])
		p.conn.Lend(data[100:len(data)-100], &returned)
		p.send(data[len(data)-100:])
	})
	r.check("the loan is not encoded ahead, and what is encoded is charged", func() bool {
		unsent := p.conn.layers.unsent()
		return p.full && returned == 0 && len(unsent) > 0 && cap(unsent) < 2*encodeMax &&
			r.loop.OutputBytes() >= len(unsent) && p.conn.Backlog() >= len(data)-200+len(unsent)
	})
	r.expect(client, data)
	r.await("it has drained", func() bool { return !p.full && returned == 1 && r.loop.OutputBytes() == 0 })

	r.on(func() {
		p.send([]byte("bye"))
		p.conn.Close()
	})
	rest, err := io.ReadAll(client.Conn)
	want := slices.Concat(both([]byte("bye")), lower(records{}.Finish(nil)), records{}.Finish(nil))
	if r.must(err); !bytes.Equal(rest, want) {
		t.Errorf("the end is %q, want %q", rest, want)
	}
	r.must(client.Close())
	r.expectNothingKept()
}

func TestLayersAllocateNothing(t *testing.T) {
	const rounds = 200
	r := newLayeredRig(t)
	client, p := r.connect()
	r.on(func() {
		p.consume = func(input []byte) int {
			p.taken = p.taken[:0]
			p.send(input)
			return len(input)
		}
	})
	request := both(noise(1000))
	echo := make([]byte, len(request))
	count := alloctest.Count(func() {
		for range rounds {
			// In two writes, so that a layer often holds input.
			r.write(client.Conn, request[:500])
			r.write(client.Conn, request[500:])
			_, err := io.ReadFull(client.Conn, echo)
			r.must(err)
		}
	})
	if count > rounds/10 || !bytes.Equal(echo, request) { // gnet resizes its list of events now and then
		t.Errorf("%v allocations in %d rounds", count, rounds)
	}
}

type countingLender int

func (n *countingLender) Return() { *n++ }

func TestLayeredInputPauses(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, p := r.connect()
	r.on(p.conn.Pause)
	encoded := both(smallFlood())
	sent := r.writeUntilStuck(client.Conn, encoded)
	r.check("little is read", func() bool { return len(p.taken) == 0 && r.loop.inputBytes <= 128<<10 })
	r.on(p.conn.Resume)
	r.write(client.Conn, encoded[sent:])
	r.await("all arrives", func() bool { return len(p.taken) == len(smallFlood()) })
	r.check("it is intact", func() bool { return bytes.Equal(p.taken, smallFlood()) })
}

func TestTheEndOfALayerWaitsForAPausedHandler(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, p := r.connect()
	r.on(func() {
		p.consume = func([]byte) int {
			p.consume = nil
			p.conn.Pause()
			return 1
		}
	})
	r.write(client.Conn, slices.Concat(both([]byte("last words")), lower(records{}.Finish(nil)), both([]byte("too late"))))
	r.await("it pauses", func() bool { return len(p.taken) == 1 })
	r.rest()
	r.check("it is still open", func() bool { return len(p.causes) == 0 })
	r.on(p.conn.Resume)
	r.expectEnd(client)
	r.check("it took all, and then ended", func() bool {
		return string(p.taken) == "last words" && len(p.causes) == 1 && errors.Is(p.causes[0], io.EOF)
	})
}

func TestAnEndThatCameWithTheGreetingCloses(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, p := r.connect(slices.Concat(both([]byte("all")), records{}.Finish(nil))...)
	r.expectEnd(client)
	r.check("it took all", func() bool { return string(p.taken) == "all" && len(p.causes) == 1 })
}

func TestAPeerThatIgnoresALayersRepliesIsNotRead(t *testing.T) {
	t.Parallel()
	r := newLayeredRig(t)
	client, _ := r.connect()
	var pings []byte
	for text := range slices.Chunk(smallFlood(), 1000) {
		pings = record(pings, pingRecord, text)
	}
	r.writeUntilStuck(client.Conn, lower(pings))
	r.check("the replies are bounded and charged", func() bool {
		return r.loop.OutputBytes() > repliesMax && r.loop.OutputBytes() < 3*repliesMax
	})
	r.expect(client, smallFlood()[:repliesMax])
	r.must(client.Close())
	r.expectNothingKept()
}
