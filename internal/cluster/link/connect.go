package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	maxHandshakes = 128
	acceptPause   = 50 * time.Millisecond
)

var errNotAdded = errors.New("the node does not know this one yet")

// A connection is one whose peer is authenticated. Until it is put to use, it
// keeps the handshake's deadline.
type connection struct {
	socket  *socket
	tls     net.Conn // over socket
	dialed  bool
	version int
}

// close sends no TLS alert, which could wait for a dead peer.
func (c *connection) close() { _ = c.socket.Close() }

// secure runs TLS on raw, and checks the peer's key.
func (m *Mesh) secure(raw net.Conn, dialed bool) (*connection, error) {
	_ = raw.SetDeadline(time.Now().Add(m.tuning.handshake))
	c := &connection{socket: &socket{Conn: raw}, dialed: dialed}
	wrap := tls.Server
	if dialed {
		wrap = tls.Client
	}
	secured := wrap(c.socket, m.credentials.config)
	c.tls = secured
	if err := secured.Handshake(); isNetworkError(err) {
		return nil, err
	} else if err != nil {
		return nil, refuse(refusedGarbage, "%.200v", err)
	}
	return c, m.credentials.check(secured.ConnectionState())
}

// dial connects to the peer, and exchanges hellos.
func (p *peer) dial(ctx context.Context, use purpose, call uint64) (*connection, error) {
	address := p.node().Addr
	dialer := net.Dialer{Timeout: p.mesh.tuning.handshake, LocalAddr: Source(p.mesh.Addr(), address)}
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer closeOnCancel(ctx, raw)()
	c, err := p.mesh.secure(raw, true)
	if err == nil {
		err = p.greet(c, use, call)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return c, nil
}

// Source returns the address to dial target from, so that firewalls see one IP
// for a node: the bound one, if it is a single IP that can reach target, or nil.
func Source(bound net.Addr, target string) net.Addr {
	from := bound.(*net.TCPAddr).AddrPort().Addr().Unmap()
	to, err := netip.ParseAddrPort(target)
	if err != nil || from.IsUnspecified() || from.Is4() != to.Addr().Unmap().Is4() || from.IsLoopback() != to.Addr().IsLoopback() {
		return nil
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0))
}

func (p *peer) greet(c *connection, use purpose, call uint64) (err error) {
	m, node := p.mesh, p.node()
	if err := writeRecord(c.tls, hello{m.tuning.versions, m.self.process(), node.process(), use, call}); err != nil {
		return err
	}
	var answer hello
	if err := readRecord(c.tls, &answer); err != nil {
		return err
	}
	if c.version, err = m.tuning.versions.agree(answer.Versions); err != nil {
		return err
	}
	switch {
	case answer.From.ID != node.ID:
		return refuse(refusedNode, "node %x answers at the address of %q, which is node %x", answer.From.ID, node.Name, node.ID)
	case answer.From.Born != node.Born:
		return errRestarted
	case answer.To != m.self.process():
		return errNotAdded
	}
	return nil
}

func (m *Mesh) acceptAll() {
	for {
		raw, err := m.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			m.log.Warn("cluster link cannot accept a connection", "cause", err)
			time.Sleep(acceptPause)
			continue
		}
		if oldest := m.lobby.enter(raw); oldest != nil {
			_ = oldest.Close()
			m.refusals.report(refuse(refusedCrowd, "it was the oldest of %d", maxHandshakes), oldest.RemoteAddr().String())
		}
		m.goroutines.Go(func() { m.accept(raw) })
	}
}

func (m *Mesh) accept(raw net.Conn) {
	keep := closeOnCancel(m.ctx, raw)
	c, err := m.secure(raw, false)
	m.lobby.leave(raw)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = refuse(refusedSlow, "it has %v", m.tuning.handshake)
	}
	var theirs hello
	var p *peer
	if err == nil {
		p, err = m.answer(c, &theirs)
	}
	keep()
	if err != nil {
		m.refusals.report(err, raw.RemoteAddr().String())
		_ = raw.Close()
		return
	}
	switch theirs.Purpose {
	case forStream:
		p.serveStream(c)
	case forCallback:
		p.calledBack(theirs.Call, c)
	default:
		p.lanes[theirs.Purpose].offer(c)
	}
}

// answer exchanges hellos with a dialer. It answers even one that it refuses,
// so that both can say why.
func (m *Mesh) answer(c *connection, theirs *hello) (p *peer, err error) {
	if err := readRecord(c.tls, theirs); err != nil {
		return nil, err
	}
	ours := hello{Versions: m.tuning.versions, From: m.self.process()}
	if c.version, err = ours.Versions.agree(theirs.Versions); err == nil {
		p, err = m.recognize(theirs)
	}
	if err == nil {
		ours.To = theirs.From
	}
	return p, errors.Join(err, writeRecord(c.tls, ours))
}

func (m *Mesh) recognize(theirs *hello) (*peer, error) {
	switch {
	case theirs.From.ID == m.self.ID:
		return nil, refuse(refusedNode, "it has this node's own ID, %x: a data directory was copied, or an address is wrong", m.self.ID)
	case theirs.To.ID != m.self.ID:
		return nil, refuse(refusedNode, "node %x looks for node %x here, but this is node %x", theirs.From.ID, theirs.To.ID, m.self.ID)
	case theirs.Purpose > forCallback:
		return nil, refuse(refusedGarbage, "its connection has the unknown purpose %d", theirs.Purpose)
	}
	p := m.peer(theirs.From.ID)
	if p == nil {
		return nil, errNotAdded
	}
	born := p.node().Born
	if theirs.From.Born > born {
		p.sawSuccessor()
	}
	if theirs.From.Born != born || theirs.To.Born != m.self.Born {
		return nil, errNotAdded
	}
	return p, nil
}

// closeOnCancel closes conn when ctx ends, unless keep is called first.
func closeOnCancel(ctx context.Context, conn net.Conn) (keep func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// A lobby holds the connections that are not authenticated yet. When it is full
// the oldest goes, so that idle ones cannot keep a node out.
type lobby struct {
	mu      sync.Mutex
	waiting []net.Conn
}

func (l *lobby) enter(conn net.Conn) (evicted net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == maxHandshakes {
		evicted = l.waiting[0]
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, conn)
	return evicted
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(c net.Conn) bool { return c == conn })
}
