// Package listener takes a new connection through what comes before its
// protocol: a PROXY header, a TLS handshake and a WebSocket request, in that order.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/rotamq/rota/internal/linger"
	"github.com/rotamq/rota/internal/listener/proxy"
	"github.com/rotamq/rota/internal/listener/tlslayer"
	"github.com/rotamq/rota/internal/listener/websocket"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// webSocketSize is about what that layer keeps for a connection.
const webSocketSize = 256

// Older clients of MQTT 3.1 ask for the second.
var mqttSubprotocols = []string{"mqtt", "mqttv3.1"}

// errSilent is a socket that closed without a word, as health checks do.
var errSilent = errors.New("closed before it spoke")

// A Port prepares the connections of one listener. It is safe for concurrent use.
type Port struct {
	options    atomic.Pointer[Options]
	handshakes *tlslayer.Server
	log        *quietlog.Logger
}

// NewPort returns a port that shares handshakes and log with the others.
func NewPort(options Options, handshakes *tlslayer.Server, log *quietlog.Logger) *Port {
	p := &Port{handshakes: handshakes, log: log}
	p.Configure(options)
	return p
}

// Configure applies to connections accepted from now on.
func (p *Port) Configure(options Options) { p.options.Store(&options) }

// Options returns those in force.
func (p *Port) Options() Options { return *p.options.Load() }

// Setup is the port's netpoll.Setup.
func (p *Port) Setup(ctx context.Context, socket *netpoll.Socket) bool {
	o := p.options.Load()
	var err error
	if peer := addressOf(socket); slices.ContainsFunc(o.ProxyFrom, func(n netip.Prefix) bool { return n.Contains(peer) }) {
		err = readProxyHeader(socket)
	}
	if err == nil && o.tls != nil {
		err = p.acceptTLS(ctx, socket, o.tls)
	}
	switch {
	case err != nil:
	case o.WebSocket:
		err = p.acceptWebSocket(socket, o)
	default:
		// The protocol reports silence, and a wrong start that is no layer's.
		input, _ := socket.Peek(1)
		if other := recognize(input); other == speaksTLS || other == speaksProxy || other == speaksWebSocket {
			err = mismatch(other, "plain "+strings.ToUpper(o.Protocol))
		}
	}
	if err != nil {
		p.refuse(socket, err)
	}
	return err == nil
}

func addressOf(socket net.Conn) netip.Addr {
	if tcp, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

func readProxyHeader(socket *netpoll.Socket) error {
	for input := socket.Unread(); ; {
		client, size, err := proxy.Parse(input)
		switch {
		case errors.Is(err, proxy.ErrMissing):
			return fmt.Errorf("%w, and this address is in the listener's proxy_from", err)
		case err != nil:
			return err
		case size > 0:
			if socket.Discard(size); client.IsValid() {
				socket.Client = net.TCPAddrFromAddrPort(client)
			}
			return nil
		}
		if input, err = socket.Peek(len(input) + 1); err != nil {
			return cutShort("PROXY header", len(input) > 0, err)
		}
	}
}

func (p *Port) acceptTLS(ctx context.Context, socket *netpoll.Socket, config *tls.Config) error {
	input, err := socket.Peek(1)
	if err != nil {
		return cutShort("TLS handshake", false, err)
	}
	if other := recognize(input); other != speaksTLS {
		return mismatch(other, speaksTLS)
	}
	layer, size, err := p.handshakes.Accept(ctx, socket, config)
	if err != nil {
		return cutShort("TLS handshake", true, err)
	}
	socket.Push(p.watch(layer, socket), size)
	return nil
}

func (p *Port) acceptWebSocket(socket *netpoll.Socket, o *Options) error {
	for searched := 0; ; {
		input, err := socket.Peek(searched + 1)
		if err != nil {
			return cutShort("HTTP request", searched > 0, err)
		}
		if other := recognize(input); other != speaksWebSocket && other != speaksHTTP && other != speaksUnknown {
			return mismatch(other, speaksWebSocket)
		}
		size, refusal := websocket.RequestSize(input, searched)
		if searched = len(input); size == 0 && refusal == nil {
			continue
		}
		var response []byte
		if refusal == nil {
			origins := websocket.Origins{Allowed: o.Origins, Local: addressOf(socket).IsLoopback(), Secure: o.tls != nil}
			response, refusal = websocket.Accept(input[:size], mqttSubprotocols, origins)
		}
		if refusal != nil {
			return refusal
		}
		socket.Discard(size)
		_, _ = socket.Write(response) // the next read notices a broken socket
		socket.Push(p.watch(new(websocket.Layer), socket), webSocketSize)
		return nil
	}
}

// cutShort explains why a step that the client may have begun did not finish.
func cutShort(step string, begun bool, err error) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the %s did not finish within the connect timeout", step)
	case hungUp && !begun || errors.Is(err, net.ErrClosed) || errors.Is(err, context.Canceled):
		return errSilent
	case hungUp:
		return fmt.Errorf("the client hung up during the %s", step)
	}
	// Some errors of crypto/tls repeat a list that the client sent.
	return fmt.Errorf("the %s failed: %.300s", step, err.Error())
}

func (p *Port) refuse(socket *netpoll.Socket, err error) {
	if errors.Is(err, errSilent) {
		return
	}
	p.log.Warn("refused a connection", "listener", socket.LocalAddr().String(), "address", socket.RemoteAddr().String(), "cause", err.Error())
	var reply []byte
	if refusal, ok := errors.AsType[*websocket.Refusal](err); ok {
		reply = refusal.Response()
	}
	linger.Refuse(socket, reply)
}

// A watched layer logs its own fault, which to the protocol is a lost connection.
type watched struct {
	netpoll.Layer
	log    *quietlog.Logger
	client net.Addr
}

func (p *Port) watch(layer netpoll.Layer, socket net.Conn) netpoll.Layer {
	return &watched{layer, p.log, socket.RemoteAddr()}
}

func (w *watched) Decode(input []byte) (plain, rest, reply []byte, err error) {
	plain, rest, reply, err = w.Layer.Decode(input)
	if err != nil && !errors.Is(err, io.EOF) {
		w.log.Warn("closed a connection", "address", w.client.String(), "cause", err.Error())
	}
	return plain, rest, reply, err
}
