package netpoll

// adoptLayers takes over the layers of a greeting, with the input that they hold.
func (c *Conn) adoptLayers(s *stack) {
	c.layers, s.buffers = s, &c.loop.outBuffers
	c.loop.inputBytes += s.heldBytes()
	c.server.chargeState(s.size)
}

// receiveEncoded is receive for a connection with layers. It decodes while
// paused too, so that all input which waits for the handler is in c.in.
func (c *Conn) receiveEncoded(input []byte) {
	s := c.layers
	if c.handler == nil || s.end != nil {
		// After the end only the hang-up can come, and it has to wait for the handler.
		c.receive(nil)
		c.endWithLayers()
		return
	}
	held, unsent := s.heldBytes(), len(s.unsent())
	plain := s.decode(0, input)
	if replies := len(s.unsent()) - unsent; replies > 0 {
		c.Output() // so that the turn writes the socket
		if c.Replied(replies); c.full {
			c.charge()
		}
	}
	if len(plain) > 0 || c.pauses != 0 || s.end != nil {
		c.receive(plain)
	}
	s.keepRest(0)
	c.loop.inputBytes += s.heldBytes() - held
	c.endWithLayers()
}

// endWithLayers closes a connection whose layers have ended, once its handler
// has been offered all that came before.
func (c *Conn) endWithLayers() {
	if s := c.layers; s != nil && s.end != nil && (c.in == nil || c.pauses == 0) {
		c.fail(s.end)
	}
}

// finishLayers follows the last output of a closed connection.
func (c *Conn) finishLayers() {
	if s := c.layers; !s.finished && !c.full && !c.broken {
		s.finish()
		c.Output()
		c.write()
	}
}

func (c *Conn) dropLayers() {
	s := c.layers
	c.loop.inputBytes -= s.heldBytes()
	c.server.chargeState(-s.size)
	for i := range s.stages {
		s.release(&s.stages[i].held)
	}
	s.release(&s.wire)
	c.layers = nil
}
