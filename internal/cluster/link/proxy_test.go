package link

import (
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"
)

type fault int

const (
	cut       fault = iota
	stall           // for less or more than brisk's silence; a cut comes later
	blackHole       // one direction swallows everything, and no close gets through
	faults
)

// A proxy passes TCP connections on to a target, and harms them.
type proxy struct {
	listener net.Listener
	target   string
	wg       sync.WaitGroup

	mu       sync.Mutex
	random   *rand.Rand // if set, each direction meets a fault at a point that it picks
	struck   [faults]int
	rate     int // bytes a second, or 0
	refusing bool
	deaf     int // the first this many connections are black holes
	conns    []net.Conn
}

func newProxy(t testing.TB, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{listener: listener, target: target}
	p.wg.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.serve(near)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.refuse(true)
		p.wg.Wait()
	})
	return p
}

// nowhere returns an address of this test at which no connection gets through.
func nowhere(t testing.TB) string {
	p := newProxy(t, "")
	p.refuse(true)
	return p.addr()
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// refuse cuts every connection, and says whether to cut new ones too.
func (p *proxy) refuse(refusing bool) {
	p.with(func() {
		p.refusing = refusing
		for _, conn := range p.conns {
			conn.Close()
		}
	})
}

// deafen makes black holes of the present connections.
func (p *proxy) deafen() { p.with(func() { p.deaf = len(p.conns) }) }

func (p *proxy) serve(near net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", p.target)
	if err != nil {
		near.Close()
		return
	}
	index := len(p.conns)
	p.conns = append(p.conns, near, far)
	for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
		after, kind, pause := math.MaxInt, cut, time.Duration(0)
		if p.random != nil {
			// From within the handshake up to a few megabytes.
			after, kind = p.random.IntN(2048<<p.random.IntN(13)), fault(p.random.IntN(int(faults)))
			pause = time.Duration(p.random.IntN(300)) * time.Millisecond
		}
		p.wg.Go(func() { p.copy(way[0], way[1], index, after, kind, pause) })
	}
}

func (p *proxy) copy(from, to net.Conn, index, after int, kind fault, pause time.Duration) {
	buffer := make([]byte, 32<<10)
	for {
		if after == 0 {
			p.with(func() { p.struck[kind]++ })
			switch kind {
			case cut:
				from.Close()
			case stall:
				time.Sleep(pause)
			default:
				return
			}
			after, kind = 1<<20, cut
		}
		n, err := from.Read(buffer[:min(len(buffer), after)])
		var deaf bool
		var rate int
		p.with(func() { deaf, rate = index < p.deaf, p.rate })
		if deaf {
			return
		}
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			from.Close()
			to.Close()
			return
		}
		if after -= n; rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
	}
}

// joinThrough is join, where only a can dial, and through a proxy.
func joinThrough(a, b *testNode) (ab, ba *Session, p *proxy) {
	a.t.Helper()
	p = newProxy(a.t, b.node.Addr)
	b.Add(a.at(nowhere(a.t)))
	a.Add(b.at(p.addr()))
	return a.awaitUp(), b.awaitUp(), p
}
