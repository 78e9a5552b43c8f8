package netpoll

import (
	"fmt"
	"log/slog"
	"reflect"

	"github.com/panjf2000/gnet/v2"
)

// events passes gnet's callbacks to a Loop.
type events struct {
	gnet.BuiltinEventEngine
	loop *Loop
}

func (e *events) OnOpen(socket gnet.Conn) ([]byte, gnet.Action) {
	l := e.loop
	a, ok := socket.Context().(*arrival)
	if !ok {
		l.pollFD = pollerOf(socket)
		return nil, gnet.None
	}
	l.beginEvent()
	c := &Conn{loop: l, socket: socket, fd: socket.Fd(), server: a.server, client: a.client}
	socket.SetContext(c)
	a.opened = true
	if a.layers != nil {
		c.adoptLayers(a.layers)
	}
	if c.handler = a.Open(c); c.handler == nil {
		c.linger()
	} else if len(a.Input) > 0 {
		c.receive(a.Input)
	}
	c.endWithLayers()
	l.Wake()
	return nil, gnet.None
}

func (e *events) OnTraffic(socket gnet.Conn) gnet.Action {
	l := e.loop
	// Taking everything keeps gnet from buffering, and cannot fail.
	input, _ := socket.Next(-1)
	c, ok := socket.Context().(*Conn)
	if !ok {
		l.onBell()
		return gnet.None
	}
	l.beginEvent()
	if c.layers != nil {
		c.receiveEncoded(input)
	} else if c.receive(input); len(input) == readSize {
		c.readAhead()
	}
	l.afterRead()
	return gnet.None
}

func (e *events) OnClose(socket gnet.Conn, err error) gnet.Action {
	if c, ok := socket.Context().(*Conn); ok {
		e.loop.beginEvent()
		c.onClosed(err)
		e.loop.Wake()
	}
	return gnet.None
}

// pollerOf digs out the descriptor of gnet's poller. gnet has no call that
// pauses reading, so its version is pinned and a test covers this.
func pollerOf(socket gnet.Conn) int {
	loop := reflect.ValueOf(socket.EventLoop()).Elem()
	return int(loop.FieldByName("poller").Elem().FieldByName("fd").Int())
}

// gnetLogger keeps gnet's chatter at debug level.
type gnetLogger struct{ log *slog.Logger }

func (g gnetLogger) Debugf(string, ...any) {}
func (g gnetLogger) Infof(string, ...any)  {}

func (g gnetLogger) Warnf(format string, args ...any) {
	g.log.Debug("event loop", "detail", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Errorf(format string, args ...any) {
	g.log.Error("event loop", "error", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Fatalf(format string, args ...any) { g.Errorf(format, args...) }
