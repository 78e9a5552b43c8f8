package netpoll

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rotamq/rota/ring"
)

const drainBatch = 256

// A drainPoller reports full sockets that can be written again.
type drainPoller struct {
	fd      int
	alarm   [2]int // an empty pipe: watching its writing end interrupts run
	ready   *ring.SPSC[int]
	closing atomic.Bool
}

func openDrainPoller() (*drainPoller, error) {
	fd, err := openPoller()
	if err != nil {
		return nil, fmt.Errorf("open poller: %w", err)
	}
	p := &drainPoller{fd: fd, ready: ring.NewSPSC[int](drainBatch)}
	if err := unix.Pipe(p.alarm[:]); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("open poller: %w", err)
	}
	return p, nil
}

// watch asks for one report when fd can be written.
func (p *drainPoller) watch(fd int) error { return watchWritable(p.fd, fd) }

// run fills p.ready until interrupt is called.
func (p *drainPoller) run(wake func()) {
	events := make([]pollEvent, drainBatch)
	for !p.closing.Load() {
		n, err := waitForEvents(p.fd, events)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			panic(fmt.Sprintf("netpoll: wait on own poller: %v", err))
		}
		for i := range events[:n] {
			for !p.ready.Push(descriptorOf(&events[i])) && !p.closing.Load() {
				wake()
				time.Sleep(time.Millisecond)
			}
		}
		wake()
	}
}

func (p *drainPoller) interrupt() error {
	p.closing.Store(true)
	return p.watch(p.alarm[1])
}

func (p *drainPoller) close() {
	for _, fd := range []int{p.fd, p.alarm[0], p.alarm[1]} {
		_ = unix.Close(fd)
	}
}
