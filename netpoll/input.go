package netpoll

import "golang.org/x/sys/unix"

const (
	// readSize is that of gnet's buffer.
	readSize = 64 << 10
	// Frames from readAheadMin bytes are read past that buffer, up to readAheadMax at a time.
	readAheadMin = 32 << 10
	readAheadMax = 1 << 20
)

// pauseReason is a set of reasons not to read a socket.
type pauseReason uint8

const (
	pausedByHandler pauseReason = 1 << iota
	pausedByReplies             // the peer sends but does not read
	pausedByMemory
)

// Expect gives the size of the unfinished frame that Receive is about to leave
// unconsumed. It is optional, and spares copies.
func (c *Conn) Expect(size int) { c.expected = int32(size) }

// Pause stops calls of Receive, and reading, until Resume.
func (c *Conn) Pause() { c.pauses |= pausedByHandler }

// Resume undoes Pause. Unconsumed input is offered again in the next turn.
func (c *Conn) Resume() { c.unpause(pausedByHandler) }

// Paused reports whether the loop, and not the peer, is the cause of silence.
func (c *Conn) Paused() bool { return c.pauses&^pausedByReplies != 0 }

// ChargeInput counts input that a handler has set aside against the loop's
// limit; a negative size returns it.
func (l *Loop) ChargeInput(size int) {
	wasFull := l.asideFull()
	l.inputBytes += size
	l.asideBytes += size
	if wasFull && !l.asideFull() {
		l.large.resume(l)
	}
}

func (l *Loop) asideFull() bool { return l.asideBytes > l.options.InputLimit }

// InputFull reports whether the loop is past its input limit.
func (l *Loop) InputFull() bool { return l.inputBytes > l.options.InputLimit }

func (c *Conn) unpause(reason pauseReason) {
	if c.pauses&reason == 0 {
		return
	}
	c.pauses &^= reason
	if c.pauses == 0 && !c.reoffer {
		c.reoffer = true
		c.loop.resumed = append(c.loop.resumed, c)
		c.loop.Wake()
	}
}

func (c *Conn) offerAgain() {
	c.reoffer = false
	if c.in != nil {
		c.receive(nil)
	}
	c.endWithLayers()
	c.applyPause()
}

// applyPause brings the poller in line with c.pauses.
func (c *Conn) applyPause() {
	mute := c.pauses != 0
	if mute == c.muted || c.closed {
		return
	}
	c.muted = mute
	if err := setReading(c.loop.pollFD, c.fd, !mute); err != nil {
		c.fail(err)
	}
}

func (c *Conn) receive(input []byte) {
	if c.handler == nil {
		c.dropInput()
		return
	}
	if c.pauses != 0 {
		c.keepInput(input)
	} else {
		c.consume(input)
	}
	// Most pauses end before more input comes, so the system call that stops
	// reading is put off until there is input that a hang-up would destroy.
	if c.in != nil {
		c.applyPause()
	}
}

func (c *Conn) consume(input []byte) {
	if c.in == nil {
		if rest := input[c.offer(input):]; len(rest) > 0 {
			c.keepInput(rest)
		}
		return
	}
	// Only the end of an unfinished frame is copied. What follows is offered in place.
	kept := len(input)
	if missing := int(c.expected) - len(c.in.B); missing > 0 {
		kept = min(kept, missing)
	}
	c.keepInput(input[:kept])
	if c.offerKept(); kept < len(input) {
		c.receive(input[kept:])
	}
}

func (c *Conn) offerKept() {
	switch consumed := c.offer(c.in.B); {
	case consumed == len(c.in.B):
		c.dropInput()
	case consumed > 0:
		// A fresh buffer, so that a few bytes do not pin a large one.
		old := c.takeInput()
		c.keepInput(old.B[consumed:])
		c.loop.inBuffers.put(old)
	case len(c.in.B) > largeFrame:
		c.loop.large.admit(c)
	}
}

// readAhead follows a read that filled gnet's buffer. It reads large frames
// straight into c.in, which saves a copy and many system calls. Memory is
// taken only for bytes that have come, and an error is left to gnet's next read.
func (c *Conn) readAhead() {
	l, size := c.loop, int(c.expected)
	if size < readAheadMin || c.in == nil || c.handler == nil || c.pauses != 0 || l.InputFull() {
		return
	}
	// The frames behind it are likely to be of its size.
	wholeFrames := max(cachedBufferMax/size, 1) * size
	start := len(c.in.B)
	end := min(wholeFrames, start+min(unreadBytes(c.fd), readAheadMax))
	if end <= start {
		return
	}
	c.reserveInput(end)
	if n, _ := unix.Read(c.fd, c.in.B[start:end]); n > 0 {
		c.in.B = c.in.B[:start+n]
		l.inputBytes += n
		c.receive(nil)
	}
}

func unreadBytes(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unreadRequest)
	return n
}

func (c *Conn) offer(input []byte) int {
	wasFull, before := c.full, c.unsent()
	c.loop.reading, c.expected = c, 0
	consumed := c.handler.Receive(input)
	c.loop.reading = nil
	if c.unsent() == before {
		return consumed
	}
	c.pushed = false
	if wasFull {
		c.Replied(c.unsent() - before)
	}
	return consumed
}

// Replied counts output that answers the peer but was written outside Receive.
// A peer that lets too much of it pile up is not read until it has caught up.
func (c *Conn) Replied(size int) {
	if !c.full || c.handler == nil {
		return
	}
	if c.stall.replies += size; c.stall.replies > repliesMax {
		c.pauses |= pausedByReplies
	}
}

func (c *Conn) keepInput(input []byte) {
	if c.in == nil {
		c.in = c.loop.inBuffers.get()
		c.loop.inputRoom += cap(c.in.B)
	}
	c.reserveInput(len(c.in.B) + len(input))
	c.in.B = append(c.in.B, input...)
	c.loop.inputBytes += len(input)
}

// reserveInput makes room for size bytes in c.in. A frame's stated size is
// believed once a quarter of it has come, and while the room that this takes
// is within the input limit, which otherwise counts only bytes that have come.
func (c *Conn) reserveInput(size int) {
	if size <= cap(c.in.B) {
		return
	}
	l := c.loop
	l.inputRoom -= cap(c.in.B)
	if expected := int(c.expected); expected <= 4*size && l.inputRoom+expected <= l.options.InputLimit {
		size = max(size, expected)
	}
	c.in = l.inBuffers.grow(c.in, size)
	l.inputRoom += cap(c.in.B)
}

func (c *Conn) takeInput() *buffer {
	in := c.in
	c.in = nil
	c.loop.inputBytes -= len(in.B)
	c.loop.inputRoom -= cap(in.B)
	if len(in.B) > largeFrame {
		c.loop.large.remove(c)
	}
	return in
}

func (c *Conn) dropInput() {
	if c.in != nil {
		c.loop.inBuffers.put(c.takeInput())
	}
}
