// Package freeport finds ports on 127.0.0.1 for servers that cannot choose their own.
package freeport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
)

// Addr is a port's address.
func Addr(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// A Reservation holds free ports until it is released, so that they differ.
type Reservation struct {
	sockets []io.Closer
	err     error // the first
}

// Port returns one that is free for TCP.
func (r *Reservation) Port(ctx context.Context) int {
	port, err := r.listen(ctx, 0)
	r.err = cmp.Or(r.err, err)
	return port
}

// Pair returns a port that is free for TCP and UDP, and whose next is free for TCP.
func (r *Reservation) Pair(ctx context.Context) int {
	for r.err == nil {
		port := r.Port(ctx)
		packets, err := new(net.ListenConfig).ListenPacket(ctx, "udp", Addr(port))
		if err != nil {
			continue
		}
		r.sockets = append(r.sockets, packets)
		if _, err := r.listen(ctx, port+1); err == nil {
			return port
		}
	}
	return 0
}

func (r *Reservation) listen(ctx context.Context, port int) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Addr(port))
	if err != nil {
		return 0, err
	}
	r.sockets = append(r.sockets, listener)
	if addr, ok := listener.Addr().(*net.TCPAddr); ok {
		port = addr.Port
	}
	return port, nil
}

// Release frees the ports for use, and returns the first error in finding them.
func (r *Reservation) Release() error {
	for _, socket := range r.sockets {
		_ = socket.Close() // nothing was written
	}
	return r.err
}
