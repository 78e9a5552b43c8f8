package rig

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"
)

// A network relays what nodes send to each other's advertised addresses.
type network struct {
	t       testing.TB
	running sync.WaitGroup
	ctx     context.Context // ends after the nodes have stopped

	mu       sync.Mutex
	cuts     map[[2]netip.Addr]bool // from, to
	epoch    context.Context        // of the present connections
	endEpoch context.CancelFunc
}

func newNetwork(t testing.TB) *network {
	ctx, stop := context.WithCancel(context.Background())
	n := &network{t: t, ctx: ctx, cuts: map[[2]netip.Addr]bool{}}
	n.epoch, n.endEpoch = context.WithCancel(ctx)
	t.Cleanup(func() {
		stop()
		n.running.Wait()
	})
	return n
}

func (n *network) cut(from, to netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[[2]netip.Addr{from, to}] = true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
}

func (n *network) sever() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.endEpoch()
	n.epoch, n.endEpoch = context.WithCancel(n.ctx)
}

func (n *network) passes(from, to netip.Addr) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.cuts[[2]netip.Addr{from, to}]
}

// relay returns the address to advertise for a node that is bound to target.
func (n *network) relay(target netip.AddrPort) netip.AddrPort {
	n.t.Helper()
	front := FreePair(n.t)
	n.relayPackets(front, target)
	n.relayConnections(front, target)
	n.relayConnections(nextUp(front), nextUp(target))
	return front
}

// relayPackets has no way back: a node answers to the other's advertised address.
func (n *network) relayPackets(front, target netip.AddrPort) {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(front))
	if err != nil {
		n.t.Fatal(err)
	}
	context.AfterFunc(n.ctx, func() { _ = socket.Close() })
	n.running.Go(func() {
		packet := make([]byte, 1<<16)
		for n.ctx.Err() == nil {
			if size, from, err := socket.ReadFromUDPAddrPort(packet); err == nil && from != target && n.passes(from.Addr(), target.Addr()) {
				_, _ = socket.WriteToUDPAddrPort(packet[:size], target)
			}
		}
	})
}

func (n *network) relayConnections(front, target netip.AddrPort) {
	listener, err := net.Listen("tcp", front.String())
	if err != nil {
		n.t.Fatal(err)
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.running.Go(func() {
		for n.ctx.Err() == nil {
			if caller, err := listener.Accept(); err == nil {
				n.running.Go(func() { n.connect(caller, target) })
			}
		}
	})
}

func (n *network) connect(caller net.Conn, target netip.AddrPort) {
	n.mu.Lock()
	epoch := n.epoch
	n.mu.Unlock()
	ctx, stop := context.WithCancel(epoch)
	defer stop()
	context.AfterFunc(ctx, func() { _ = caller.Close() })
	from, to := caller.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(), target.Addr()
	if !n.passes(from, to) || !n.passes(to, from) {
		// Its handshake would not have got through, so the callee never hears of it.
		_, _ = io.Copy(io.Discard, caller)
		return
	}
	callee, err := net.Dial("tcp", target.String())
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = callee.Close() })
	var both sync.WaitGroup
	both.Go(func() { n.pump(ctx, caller, callee, from, to) })
	both.Go(func() { n.pump(ctx, callee, caller, to, from) })
	both.Wait()
}

// pump holds bytes, and their end, while the way is cut, as TCP would.
func (n *network) pump(ctx context.Context, source, sink net.Conn, from, to netip.Addr) {
	buffer := make([]byte, 64<<10)
	for {
		size, readErr := source.Read(buffer)
		for !n.passes(from, to) && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := sink.Write(buffer[:size]); err != nil {
			_ = source.Close()
			return
		}
		if readErr != nil {
			_ = sink.(*net.TCPConn).CloseWrite()
			return
		}
	}
}
