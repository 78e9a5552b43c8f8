package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/gorilla/websocket"
)

// A webSocketConn is the stream of bytes in a WebSocket's binary messages. One
// goroutine at a time may read, and one write.
type webSocketConn struct {
	net.Conn // underneath
	frames   *websocket.Conn
	message  io.Reader // nil between messages
}

// startWebSocket upgrades conn, which has its TLS already if it needs any.
func startWebSocket(conn net.Conn, address, path string) (net.Conn, error) {
	dialer := websocket.Dialer{
		NetDial:      func(string, string) (net.Conn, error) { return conn, nil },
		Subprotocols: []string{"mqtt"},
	}
	frames, response, err := dialer.Dial("ws://"+address+path, nil)
	switch {
	case err == nil:
		return &webSocketConn{Conn: conn, frames: frames}, nil
	case response != nil:
		return nil, fmt.Errorf("WebSocket refused: HTTP %s", Escape(response.Status))
	default:
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	}
}

func (c *webSocketConn) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if c.message == nil {
			_, c.message, err = c.frames.NextReader()
		} else if n, err = c.message.Read(p); errors.Is(err, io.EOF) {
			c.message, err = nil, nil
		}
	}
	if _, closed := errors.AsType[*websocket.CloseError](err); closed {
		err = io.EOF
	}
	return n, err
}

func (c *webSocketConn) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := c.frames.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite starts the closing handshake.
func (c *webSocketConn) CloseWrite() error {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	return c.frames.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(closeTimeout))
}
