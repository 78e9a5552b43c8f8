// Package freeport finds ports on 127.0.0.1 for servers that cannot choose their own.
package freeport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
)

// Addr is a port's address.
func Addr(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// A Reservation holds free ports until it is released, so that they differ.
type Reservation struct {
	sockets []io.Closer
	err     error // the first
}

// The ports lie below those that the kernel gives out, which any new socket could take after Release.
const (
	lowest, highest = 10000, 32000
	attempts        = 1000
)

// Port returns one that is free for TCP.
func (r *Reservation) Port(ctx context.Context) int {
	var err error
	for range attempts {
		port := lowest + rand.IntN(highest-lowest)
		if err = r.listen(ctx, port); err == nil {
			return port
		}
	}
	r.err = cmp.Or(r.err, err)
	return 0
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
		if r.listen(ctx, port+1) == nil {
			return port
		}
	}
	return 0
}

func (r *Reservation) listen(ctx context.Context, port int) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Addr(port))
	if err == nil {
		r.sockets = append(r.sockets, listener)
	}
	return err
}

// Release frees the ports for use, and returns the first error in finding them.
func (r *Reservation) Release() error {
	for _, socket := range r.sockets {
		_ = socket.Close() // nothing was written
	}
	return r.err
}
