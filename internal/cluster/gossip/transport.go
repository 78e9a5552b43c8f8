package gossip

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/rotamq/rota/internal/cluster/link"
)

const (
	// maxStreams bounds the connections to the control port. A new one displaces
	// the oldest, so idle ones cannot lock nodes out.
	maxStreams = 128
	// maxStreamBytes bounds what one can make memberlist hold before it is authenticated.
	maxStreamBytes = 256 << 10
	// labelByte starts all that memberlist sends under a label.
	labelByte = 244
	// errorPause keeps a socket that fails, as for want of descriptors, from spinning.
	errorPause = 50 * time.Millisecond
)

// A transport is the control port. Unlike memberlist's own it is shared with
// hellos, dials from the bound address, and limits what strangers can cost.
type transport struct {
	advertise netip.AddrPort
	tcp       net.Listener
	udp       *net.UDPConn
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	ctx       context.Context // ends at Shutdown
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu   sync.Mutex
	open []*stream // oldest first
}

func listen(bind string, advertise netip.AddrPort) (*transport, error) {
	tcp, err := net.Listen("tcp", bind)
	if err != nil {
		return nil, err
	}
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(tcp.Addr().(*net.TCPAddr).AddrPort()))
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	t := &transport{
		advertise: advertise, tcp: tcp, udp: udp,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t, nil
}

// serve gives answer the connections that are not memberlist's.
func (t *transport) serve(answer func(net.Conn)) {
	t.running.Go(t.readPackets)
	t.running.Go(func() {
		for t.ctx.Err() == nil {
			conn, err := t.tcp.Accept()
			if err != nil {
				pause(t.ctx, errorPause)
				continue
			}
			s := t.track(conn)
			t.running.Go(func() { t.route(s, answer) })
		}
	})
}

func (t *transport) route(s *stream, answer func(net.Conn)) {
	defer context.AfterFunc(t.ctx, func() { _ = s.Close() })()
	_ = s.SetDeadline(time.Now().Add(helloTimeout))
	switch first, err := s.reader.Peek(1); {
	case err != nil: // a port check
	case first[0] != labelByte:
		answer(s)
	default:
		select {
		case t.streams <- s:
			return
		case <-time.After(helloTimeout): // this node has yet to join
		case <-t.ctx.Done():
		}
	}
	_ = s.Close()
}

func (t *transport) readPackets() {
	buffer := make([]byte, 1<<16)
	for t.ctx.Err() == nil {
		n, from, err := t.udp.ReadFrom(buffer)
		if err != nil {
			pause(t.ctx, errorPause)
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

// A stream is an accepted connection.
type stream struct {
	net.Conn
	reader *bufio.Reader
	owner  *transport
}

func (s *stream) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *stream) Close() error {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	s.owner.open = slices.DeleteFunc(s.owner.open, func(other *stream) bool { return other == s })
	return s.Conn.Close()
}

func (t *transport) track(conn net.Conn) *stream {
	s := &stream{Conn: conn, reader: bufio.NewReader(io.LimitReader(conn, maxStreamBytes)), owner: t}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.open) == maxStreams {
		_ = t.open[0].Conn.Close()
		t.open = slices.Delete(t.open, 0, 1)
	}
	t.open = append(t.open, s)
	return s
}

func (t *transport) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: link.Source(t.tcp.Addr(), address)}
	return dialer.DialContext(ctx, "tcp", address)
}

// The rest implements memberlist.Transport.

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertise.Addr().AsSlice(), int(t.advertise.Port()), nil
}

func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = t.udp.WriteToUDPAddrPort(packet, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	return t.dial(ctx, address)
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.stop()
	err := errors.Join(t.tcp.Close(), t.udp.Close())
	t.running.Wait()
	return err
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
