package mqtt

import (
	"github.com/valyala/bytebufferpool"

	"github.com/rotamq/rota/internal/mqtt/packet"
)

// heldBytesMax of paused publishes stop the reading of a connection. Until
// then its acknowledgements and pings get through.
const heldBytesMax = 1 << 20

// heldPublishes are the packets of a paused publisher, as they came.
type heldPublishes struct {
	buffer *bytebufferpool.ByteBuffer
	start  int
	count  int
	// aliasedMax is the longest topic that an alias in any of them stands for.
	aliasedMax int
}

// size is no less than the packets will take as messages, with whole topics.
func (h *heldPublishes) size() int { return len(h.buffer.B) - h.start + h.count*h.aliasedMax }

func (c *conn) hold(p *packet.Publish, frame packet.Frame) {
	if c.held == nil {
		c.held = &heldPublishes{buffer: bytebufferpool.Get()}
	}
	c.held.buffer.B = append(c.held.buffer.B, frame.Bytes...)
	if c.held.count++; p.Alias != 0 {
		c.held.aliasedMax = max(c.held.aliasedMax, len(p.Topic), len(c.useAliases().inbound[p.Alias]))
	}
	c.hub.sockets.ChargeInput(len(frame.Bytes))
	c.hub.repeatable = false
	c.updateReading()
}

func (c *conn) heldTooMuch() bool {
	h := c.hub
	return c.held != nil && (c.held.size() > heldBytesMax || h.loop.OverBudget() || h.sockets.InputFull())
}

// nextHeld decodes the oldest held packet, which was checked when it came.
func (c *conn) nextHeld() (*packet.Publish, packet.Frame) {
	frame, _ := packet.Split(c.held.buffer.B[c.held.start:], packet.MaxSize)
	_ = c.hub.decoded.Decode(frame, c.peer.Version)
	c.hub.repeatable = false
	return &c.hub.decoded, frame
}

func (c *conn) popHeld(frame packet.Frame) {
	held := c.held
	held.start += len(frame.Bytes)
	held.count--
	c.hub.sockets.ChargeInput(-len(frame.Bytes))
	switch {
	case held.start == len(held.buffer.B):
		bytebufferpool.Put(held.buffer)
		c.held = nil
	case held.start > len(held.buffer.B)/2:
		held.buffer.B = held.buffer.B[:copy(held.buffer.B, held.buffer.B[held.start:])]
		held.start = 0
	}
}

// Resume implements engine.Source.
func (c *conn) Resume() {
	for c.held != nil {
		p, frame := c.nextHeld()
		paused, err := c.publish(p, frame)
		if paused {
			break
		}
		c.popHeld(frame)
		if err != nil {
			c.fault(err)
		}
	}
	c.updateReading()
}

// abandonHeld follows the connection's end. What was never acknowledged is the
// client's to send again, but QoS 0 has no second chance, so it goes out now.
func (c *conn) abandonHeld(s *session) {
	for c.held != nil {
		p, frame := c.nextHeld()
		if c.resolveTopic(p) == nil && p.QoS == 0 {
			s.announce(p, c.rights)
		}
		c.popHeld(frame)
	}
}
