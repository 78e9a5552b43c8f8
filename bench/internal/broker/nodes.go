package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Nodes are the processes of a running broker: one, or those of its cluster.
type Nodes []*Process

// Start returns once every node accepts clients. The caller must Stop them.
func (b Broker) Start(ctx context.Context, settings Settings) (Nodes, error) {
	sites, err := newSites(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	var nodes Nodes
	for _, at := range sites {
		var p *Process
		if p, err = b.spawn(at); err != nil {
			break
		}
		nodes = append(nodes, p)
	}
	for i := 0; i < len(nodes) && err == nil; i++ {
		err = nodes[i].awaitReady(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Name, cmp.Or(nodes.Died(time.Millisecond), err)), nodes.Stop())
	}
	return nodes, nil
}

// Died says how a node ended, if one has or does within the wait.
func (n Nodes) Died(wait time.Duration) error {
	for _, p := range n {
		if err := p.died(wait); err != nil {
			return err
		}
	}
	return nil
}

// Stop kills the nodes, and removes their directories.
func (n Nodes) Stop() (err error) {
	for _, p := range n {
		err = errors.Join(err, p.stop())
	}
	return err
}

func newSites(ctx context.Context, settings Settings) ([]site, error) {
	var held reservation
	defer held.release()
	var shared *cluster
	if settings.Nodes > 1 {
		shared = newCluster()
	}
	sites := make([]site, max(settings.Nodes, 1))
	for i := range sites {
		sites[i] = site{Settings: settings, port: held.port(ctx), adminPort: held.port(ctx), node: i, cluster: shared}
		if shared != nil {
			shared.addrs = append(shared.addrs, loopback(held.pair(ctx)))
		}
	}
	return sites, held.err
}

// A reservation holds free ports until it is released, so that they differ.
type reservation struct {
	sockets []io.Closer
	err     error // the first
}

func (r *reservation) port(ctx context.Context) int {
	port, err := r.listen(ctx, 0)
	r.err = cmp.Or(r.err, err)
	return port
}

// pair returns a port that is free for TCP and UDP, and whose next is free for TCP.
func (r *reservation) pair(ctx context.Context) int {
	for r.err == nil {
		port := r.port(ctx)
		packets, err := new(net.ListenConfig).ListenPacket(ctx, "udp", loopback(port))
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

func (r *reservation) listen(ctx context.Context, port int) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(port))
	if err != nil {
		return 0, err
	}
	r.sockets = append(r.sockets, listener)
	if addr, ok := listener.Addr().(*net.TCPAddr); ok {
		port = addr.Port
	}
	return port, nil
}

func (r *reservation) release() {
	for _, socket := range r.sockets {
		_ = socket.Close() // nothing was written
	}
}
