package netpoll

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// A socket is written before the turn ends once it has spillMax bytes
	// waiting, or its share of turnOutputMax if that is less.
	spillMax      = 64 << 10
	spillMin      = 1 << 10
	turnOutputMax = 16 << 20

	// repliesMax is how much a peer that does not read may make us owe it
	// before it is no longer read either.
	repliesMax = 1 << 20

	// LendMin is the size from which Lend is cheaper than a copy.
	LendMin = 32 << 10
)

// A Lender owns bytes given to Lend.
type Lender interface {
	// Return is called once, on the loop, when the bytes are no longer needed.
	Return()
}

// A loan is a run of output that stays in its owner's memory.
type loan struct {
	offset int    // where it belongs in Conn.out
	data   []byte // what is left
	size   int
	lender Lender
}

// stall is the state of output that is not simply one buffer to write.
type stall struct {
	sent    int // of Conn.out
	loans   []loan
	replies int // bytes added by Receive while the socket was full
	charged int // to Loop.outputBytes
}

// Output returns the connection's unsent output, to append to. Give the
// result to Wrote before anything else is called on the loop.
func (c *Conn) Output() []byte {
	if c.out == nil {
		c.openOutput()
	}
	return c.out.B
}

// Backlog is the memory that waits for a full socket, lent bytes included.
func (c *Conn) Backlog() int {
	if !c.full {
		return 0
	}
	size := c.outputSize()
	for _, unsent := range c.stall.loans {
		size += unsent.size
	}
	return size
}

func (c *Conn) outputSize() int { return cap(c.out.B) + cap(c.layers.unsent()) }

func (c *Conn) unsent() int {
	if c.out == nil {
		return 0
	}
	return len(c.out.B)
}

func (c *Conn) openOutput() {
	c.out = c.loop.outBuffers.get()
	c.pushed = c.loop.reading != nil && c.loop.reading != c
	c.touch()
}

// Wrote takes back the slice from Output.
func (c *Conn) Wrote(output []byte) {
	c.out.B = output
	if len(output) >= c.loop.spillAt {
		c.write()
	}
}

// Send writes the output so far and then data, as far as the socket takes them
// at once, and returns what is left of data. That needs no loan if it is nothing.
func (c *Conn) Send(data []byte) (rest []byte) {
	if c.full || c.broken || c.layers != nil {
		return data
	}
	head := c.Output()
	n, _ := writeSocket(c.fd, head, data) // the next write meets the same error
	c.out.B = head[:copy(head, head[min(n, len(head)):])]
	return data[max(n-len(head), 0):]
}

// Lend sends data after the output so far, without copying it.
func (c *Conn) Lend(data []byte, lender Lender) {
	offset := len(c.Output())
	if c.stall == nil {
		c.stall = new(stall)
	}
	c.stall.loans = append(c.stall.loans, loan{offset, data, len(data), lender})
	c.write()
}

func (c *Conn) touch() {
	if c.touched {
		return
	}
	l := c.loop
	c.touched = true
	l.touched = append(l.touched, c)
	if len(l.touched)*l.spillAt > turnOutputMax {
		l.spillAt = max(l.spillAt/2, spillMin)
	}
}

// flush ends the connection's turn.
func (c *Conn) flush() {
	c.touched = false
	if c.pushed && c.loop.gathering && c.handler != nil && c.out != nil && len(c.out.B) < gatherBytes {
		c.touch()
		return
	}
	if c.out != nil {
		c.write()
	}
	if c.handler == nil && c.layers != nil {
		c.finishLayers()
	}
	if c.full {
		return
	}
	c.dropOutput()
	if c.handler == nil && !c.closed {
		c.hangUp()
	}
}

// write sends as much as the socket takes.
func (c *Conn) write() {
	if c.full {
		c.charge()
		return
	}
	if !c.broken {
		err := c.send()
		if errors.Is(err, unix.EAGAIN) {
			err = c.awaitDrain()
		}
		if c.full {
			return
		}
		if err != nil {
			// Input that came before the failure still counts, so it is left
			// to the reading side to end the connection.
			c.broken = true
			_ = unix.Shutdown(c.fd, unix.SHUT_RDWR)
			c.notify(true)
		}
	}
	if c.broken && c.layers != nil {
		c.layers.release(&c.layers.wire)
	}
	c.out.B = c.out.B[:0]
	c.returnLoans()
}

// send returns EAGAIN if it leaves something unsent.
func (c *Conn) send() error {
	s := c.stall
	if s == nil {
		n, err := c.transmit(c.out.B, nil)
		if errors.Is(err, unix.EAGAIN) {
			c.stall = &stall{sent: n}
		}
		return err
	}
	for len(s.loans) > 0 {
		next := &s.loans[0]
		head := c.out.B[s.sent:next.offset]
		n, err := c.transmit(head, next.data)
		s.sent += min(n, len(head))
		next.data = next.data[max(n-len(head), 0):]
		if err != nil {
			return err
		}
		next.lender.Return()
		s.loans = slices.Delete(s.loans, 0, 1)
	}
	n, err := c.transmit(c.out.B[s.sent:], nil)
	s.sent += n
	return err
}

func (c *Conn) transmit(head, tail []byte) (int, error) {
	if c.layers != nil {
		return c.layers.write(c.fd, head, tail)
	}
	return writeSocket(c.fd, head, tail)
}

// writeSocket writes head and tail, and takes a short write for EAGAIN.
func writeSocket(fd int, head, tail []byte) (n int, err error) {
	switch {
	case len(tail) > 0:
		n, err = unix.Writev(fd, [][]byte{head, tail})
	case len(head) > 0:
		n, err = writeNow(fd, head)
	}
	if err == nil && n < len(head)+len(tail) || errors.Is(err, unix.EINTR) {
		err = unix.EAGAIN
	}
	return max(n, 0), err
}

func (c *Conn) awaitDrain() error {
	if err := c.loop.drains.watch(c.fd); err != nil {
		return err
	}
	// What was sent must go, or a socket that never quite drains would grow
	// its buffer without end.
	s := c.stall
	c.out.B = c.out.B[:copy(c.out.B, c.out.B[s.sent:])]
	for i := range s.loans {
		s.loans[i].offset -= s.sent
	}
	s.sent = 0
	c.full = true
	c.loop.congested[c.fd] = c
	c.charge()
	c.notify(true)
	return nil
}

func (c *Conn) onDrained() {
	c.leaveCongested()
	c.write()
	if c.full {
		return
	}
	c.touch()
	c.stall.replies = 0
	c.unpause(pausedByReplies)
	if !c.broken {
		c.notify(false)
	}
}

func (c *Conn) notify(full bool) {
	if c.handler != nil {
		c.handler.Congested(full)
	}
}

func (c *Conn) charge() {
	c.loop.outputBytes += c.outputSize() - c.stall.charged
	c.stall.charged = c.outputSize()
}

func (c *Conn) leaveCongested() {
	c.full = false
	delete(c.loop.congested, c.fd)
	c.loop.outputBytes -= c.stall.charged
	c.stall.charged = 0
}

func (c *Conn) returnLoans() {
	s := c.stall
	if s == nil {
		return
	}
	for _, unsent := range s.loans {
		unsent.lender.Return()
	}
	clear(s.loans)
	s.loans, s.sent = s.loans[:0], 0
}

func (c *Conn) dropOutput() {
	if c.full {
		c.leaveCongested()
	}
	c.returnLoans()
	if c.out != nil {
		c.loop.outBuffers.put(c.out)
		c.out = nil
	}
}
