package netpoll

import (
	"errors"
	"slices"
	"time"
)

// largeFrame is the size from which unfinished input waits its turn when the
// loop is past its input limit.
const largeFrame = 64 << 10

// ErrSlowFrame ends a connection for LoopOptions.InputTimeout.
var ErrSlowFrame = errors.New("it sent a large packet too slowly while others waited for the memory")

// largeFrames lists, oldest first, the connections in the middle of a large
// frame. The oldest is read so that memory comes back, unless what handlers
// have set aside fills the limit by itself.
type largeFrames struct {
	conns   []*Conn
	waiting time.Time // since when others wait for the oldest, or zero
}

func (f *largeFrames) admit(c *Conn) {
	if !slices.Contains(f.conns, c) {
		f.conns = append(f.conns, c)
	}
	if l := c.loop; c.handler != nil && (l.asideFull() || l.InputFull() && f.conns[0] != c) {
		c.pauses |= pausedByMemory
		if f.waiting.IsZero() {
			f.waiting = l.now
		}
	}
}

func (f *largeFrames) remove(c *Conn) {
	i := slices.Index(f.conns, c)
	if i < 0 {
		return
	}
	if f.conns = slices.Delete(f.conns, i, i+1); i == 0 {
		f.resume(c.loop)
	}
}

// resume reads the oldest again, and the rest too if there is room.
func (f *largeFrames) resume(l *Loop) {
	if f.waiting.IsZero() || l.asideFull() {
		return
	}
	f.waiting = time.Time{}
	for n, c := range f.conns {
		if n > 0 && l.InputFull() {
			f.waiting = l.now
			return
		}
		c.unpause(pausedByMemory)
	}
}

func (f *largeFrames) expire(l *Loop) {
	switch {
	case f.waiting.IsZero():
	case len(f.conns) > 0 && f.conns[0].Paused():
		f.waiting = l.now // the wait is not its fault
	case len(f.conns) < 2:
		f.waiting = time.Time{}
	case l.now.Sub(f.waiting) >= l.options.InputTimeout:
		oldest := f.conns[0]
		oldest.fail(ErrSlowFrame)
		oldest.dropInput()
	}
}
