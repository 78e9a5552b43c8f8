// Package linger ends a connection that is refused during its greeting.
//
// Closing a socket with unread input resets it, and the client may then never
// see why it was refused.
package linger

import (
	"io"
	"net"
	"time"

	"github.com/rotamq/rota/netpoll"
)

// timeMax is how long a refused client has to read why, and to hang up.
const timeMax = 250 * time.Millisecond

// Refuse sends reply, which may be empty, ends the output, and discards input
// until the client hangs up or its time is over. The caller closes the socket.
func Refuse(socket net.Conn, reply []byte) {
	// The connection is over whatever these calls come to.
	_ = socket.SetDeadline(time.Now().Add(timeMax))
	if len(reply) > 0 {
		_, _ = socket.Write(reply)
	}
	if half, ok := socket.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		return
	}
	if layered, ok := socket.(*netpoll.Socket); ok {
		socket = layered.Conn // a layer that has failed reads no more
	}
	_, _ = io.Copy(io.Discard, socket)
}
