package netpoll

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const patience = 10 * time.Second

// A rig is a server and one loop on a loopback port. A client greets with one
// byte, and is answered with one.
type rig struct {
	*testing.T
	loop     *Loop
	server   *Server
	listener net.Listener
	opened   chan *probe
	stop     func()

	turns, ticks atomic.Int64
	pending      atomic.Int64 // turns that the driver still wants
	idle         atomic.Bool
}

const (
	hello      = 'h'
	helloEarly = 'e' // with three bytes of input behind it
	unwelcome  = 'u' // is refused on the loop
	welcome    = 'W'
	refused    = 'R'
	serverFull = 'F'
)

func newRig(t *testing.T, adjust ...func(*LoopOptions, *ServerOptions)) *rig {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	loopOptions := LoopOptions{InputLimit: 64 << 20, InputTimeout: time.Minute, Log: log}
	serverOptions := ServerOptions{GreetTimeout: patience, Log: log}
	for _, f := range adjust {
		f(&loopOptions, &serverOptions)
	}
	r := &rig{T: t, server: NewServer(serverOptions), opened: make(chan *probe, 1)}
	var err error
	r.loop, err = NewLoop(loopOptions)
	r.must(err)
	r.must(r.loop.Start(r))
	r.listener, err = Listen("127.0.0.1:0")
	r.must(err)
	r.server.Serve(r.listener, nil, r.greet)
	r.stop = sync.OnceFunc(func() {
		r.server.Stop()
		r.must(r.loop.Stop())
		r.loop.Close()
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) Turn()         { r.turns.Add(1) }
func (r *rig) Tick()         { r.ticks.Add(1) }
func (r *rig) Pending() bool { return r.pending.Load() > 0 && r.pending.Add(-1) >= 0 }

func (r *rig) Idle(time.Duration) bool { return r.idle.Load() }

func (r *rig) greet(socket net.Conn, full bool) (Admission, bool) {
	greeting := make([]byte, 4)
	if _, err := socket.Read(greeting[:1]); err != nil {
		return Admission{}, false
	}
	if full {
		_, _ = socket.Write([]byte{serverFull})
		return Admission{}, false
	}
	admission := Admission{Loop: r.loop, Open: func(c *Conn) Handler {
		if greeting[0] == unwelcome {
			c.Wrote(append(c.Output(), refused))
			return nil
		}
		c.Wrote(append(c.Output(), welcome))
		p := &probe{conn: c}
		r.opened <- p
		return p
	}}
	if greeting[0] == helloEarly {
		admission.Input = greeting[1:]
		_, _ = io.ReadFull(socket, admission.Input)
	}
	return admission, true
}

// A probe is a handler. Its fields belong to the loop.
type probe struct {
	conn *Conn
	// consume says how much input to take; nil takes it all.
	consume   func(input []byte) int
	onDrained func()

	taken   []byte
	offered int // the length of the last input
	full    bool
	fills   int
	causes  []error
}

func (p *probe) Receive(input []byte) int {
	n := len(input)
	if p.offered = n; p.consume != nil {
		n = p.consume(input)
	}
	p.taken = append(p.taken, input[:n]...)
	return n
}

func (p *probe) Congested(full bool) {
	if p.full = full; full {
		p.fills++
	} else if p.onDrained != nil {
		p.onDrained()
	}
}

func (p *probe) Closed(cause error) { p.causes = append(p.causes, cause) }

func (p *probe) send(data []byte) { p.conn.Wrote(append(p.conn.Output(), data...)) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) dial(greeting ...byte) *net.TCPConn {
	r.Helper()
	client, err := net.DialTCP("tcp", nil, r.listener.Addr().(*net.TCPAddr))
	r.must(err)
	r.Cleanup(func() { _ = client.Close() })
	r.must(client.SetDeadline(time.Now().Add(2 * patience)))
	r.write(client, greeting)
	return client
}

func (r *rig) connect() (*net.TCPConn, *probe) {
	r.Helper()
	client := r.dial(hello)
	r.expect(client, []byte{welcome})
	return client, <-r.opened
}

func (r *rig) write(client net.Conn, data []byte) {
	r.Helper()
	_, err := client.Write(data)
	r.must(err)
}

// writeUntilStuck returns how much of data went before the socket stayed full.
func (r *rig) writeUntilStuck(client net.Conn, data []byte) (sent int) {
	r.Helper()
	for sent < len(data) {
		r.must(client.SetWriteDeadline(time.Now().Add(3 * TickInterval)))
		n, err := client.Write(data[sent:])
		if sent += n; n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
			r.must(client.SetWriteDeadline(time.Now().Add(patience)))
			return sent
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			r.must(err)
		}
	}
	r.Fatalf("all %d bytes were taken", sent)
	return sent
}

func (r *rig) expect(client net.Conn, want []byte) {
	r.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(client, got)
	if r.must(err); !bytes.Equal(got, want) {
		r.Fatalf("got %.40q, want %.40q (%d bytes)", got, want, len(want))
	}
}

func (r *rig) expectEnd(client net.Conn) {
	r.Helper()
	if n, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		r.Fatalf("read %d bytes and %v, want the end", n, err)
	}
}

// on runs task on the loop and waits for it.
func (r *rig) on(task func()) {
	r.Helper()
	done := make(chan struct{})
	r.loop.Do(func() {
		defer close(done)
		task()
	})
	select {
	case <-done:
	case <-time.After(patience):
		r.Fatal("the loop runs no task")
	}
}

// check and await evaluate a condition on the loop.
func (r *rig) check(what string, condition func() bool) {
	r.Helper()
	var ok bool
	if r.on(func() { ok = condition() }); !ok {
		r.Fatalf("not true: %s", what)
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	var ok bool
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if r.on(func() { ok = condition() }); ok {
			return
		}
	}
	r.Fatalf("never true: %s", what)
}

// rest gives the loop time to do what it should not.
func (r *rig) rest() {
	r.Helper()
	until := r.ticks.Load() + 2
	r.await("the loop ticks", func() bool { return r.ticks.Load() >= until })
}

// noise is data in which any lost, repeated or moved byte shows.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// beyondKernel is more than the kernel buffers of a loopback connection hold.
const beyondKernel = 48 << 20

var flood = sync.OnceValue(func() []byte { return noise(beyondKernel) })
