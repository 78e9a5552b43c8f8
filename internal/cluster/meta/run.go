package meta

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/cluster/consensus"
	"github.com/rotamq/rota/internal/cluster/link"
	"github.com/rotamq/rota/internal/store/disk"
)

const (
	// service is the group's among a mesh's posts and streams.
	service = 1
	// inboxSize messages may wait for the group, which then holds up their senders.
	inboxSize = 256
	// A snapshot has streamTime to cross, and at most snapshotMax bytes.
	streamTime  = 2 * time.Minute
	snapshotMax = 1<<31 - 1
	// leaveTime bounds the wait for the others to hear that this node is stopping.
	leaveTime = time.Second
)

type message struct {
	from uint64
	data []byte
}

// A runner is what ties a group to its goroutine.
type runner struct {
	bell    chan struct{}
	inbox   chan message
	ctx     context.Context
	stop    context.CancelFunc
	running *sync.WaitGroup
}

func newRunner() runner {
	ctx, stop := context.WithCancel(context.Background())
	return runner{make(chan struct{}, 1), make(chan message, inboxSize), ctx, stop, new(sync.WaitGroup)}
}

func (r runner) wake() {
	select {
	case r.bell <- struct{}{}:
	default:
	}
}

func (r runner) deliver(from uint64, data []byte) {
	select {
	case r.inbox <- message{from, data}:
	case <-r.ctx.Done():
	}
}

// Open finds out which cluster the directory belongs to. The group has no lease before Start.
func Open(options Options) (*Group, error) {
	dir, err := disk.Make(options.Dir)
	if err != nil {
		return nil, err
	}
	start := time.Now().Add(-time.Nanosecond)
	g, err := newGroup(options, dir, func() time.Duration { return time.Since(start) })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", options.Dir, err), dir.Close())
	}
	return g, nil
}

// Start recovers the log and joins in. After a call of failed the node must be stopped.
func (g *Group) Start(mesh *link.Mesh, hooks Hooks, failed func(error)) error {
	if err := g.recover(meshNetwork{mesh, g.runner}, hooks, 0); err != nil {
		return explain(err)
	}
	mesh.OnPost(service, g.deliver)
	mesh.OnStream(service, g.receiveStream)
	g.running.Go(func() {
		defer g.stop()
		err := g.run()
		g.leaseEnd.Store(0)
		if err = errors.Join(err, g.replica.Close()); err != nil {
			failed(explain(err))
		}
	})
	return nil
}

func explain(err error) error {
	if errors.Is(err, errRetired) {
		return err
	}
	return fmt.Errorf("cluster metadata: %w", err)
}

func (g *Group) run() (err error) {
	ticker := time.NewTicker(consensus.TickInterval)
	defer ticker.Stop()
	for handingOver := false; err == nil; {
		if err := g.turn(); err != nil {
			return err
		}
		resigned := g.batch.resigns && g.batch.entry == nil
		if resigned && g.replica.Status().Leader != g.self.ID {
			return nil
		}
		if resigned && !handingOver {
			if handingOver = g.replica.HandOver(func(uint64) bool { return true }); !handingOver {
				return nil
			}
			g.wake()
		}
		select {
		case <-g.ctx.Done():
			return nil
		case <-g.bell:
		case <-ticker.C:
			err = g.tick()
		case m := <-g.inbox:
			err = g.receive(m.from, m.data)
		}
		for n := len(g.inbox); n > 0 && err == nil; n-- {
			m := <-g.inbox
			err = g.receive(m.from, m.data)
		}
	}
	return err
}

// Close gives up the lease, so that the others free this node's client IDs and
// publish their wills at once. It comes before the mesh is closed.
func (g *Group) Close() {
	if g.HasLease() {
		g.do(g.leave)
		select {
		case <-g.ctx.Done():
		case <-time.After(leaveTime):
		}
	}
	g.stop()
	g.running.Wait()
	_ = g.dir.Close() // nothing in it is unsynced
}

func (g *Group) leave() {
	g.leaving = true
	g.leaseEnd.Store(0)
}

type meshNetwork struct {
	mesh *link.Mesh
	runner
}

func (n meshNetwork) post(to uint64, message []byte) bool { return n.mesh.Post(to, service, message) }

func (n meshNetwork) background(work func()) { n.running.Go(work) }

func (n meshNetwork) stream(to uint64, encode func() ([]byte, error), done func(arrived bool)) {
	n.background(func() { done(n.send(to, encode) == nil) })
}

// send writes a length and the message, and waits for a byte in answer.
func (n meshNetwork) send(to uint64, encode func() ([]byte, error)) error {
	ctx, cancel := context.WithTimeout(n.ctx, streamTime)
	defer cancel()
	stream, err := n.mesh.Open(ctx, to, service)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	message, err := encode()
	if err != nil {
		return err
	}
	if _, err := (&net.Buffers{binary.LittleEndian.AppendUint64(nil, uint64(len(message))), message}).WriteTo(stream); err != nil {
		return err
	}
	_, err = io.ReadFull(stream, make([]byte, 1))
	return err
}

func (g *Group) receiveStream(from uint64, stream net.Conn) {
	ctx, cancel := context.WithTimeout(g.ctx, streamTime)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	var length [8]byte
	if _, err := io.ReadFull(stream, length[:]); err != nil || binary.LittleEndian.Uint64(length[:]) > snapshotMax {
		return
	}
	data := make([]byte, binary.LittleEndian.Uint64(length[:]))
	if _, err := io.ReadFull(stream, data); err == nil {
		g.deliver(from, data)
		_, _ = stream.Write([]byte{0}) // without it the sender tries again
	}
}
