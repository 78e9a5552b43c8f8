package mqtt

import (
	"slices"

	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/spare"
)

const (
	// pendingAcksMax waiting acknowledgements stop reading.
	pendingAcksMax = 65536
	ackSize        = 4
)

// A pendingAck is the answer to a publish that waits for the disk, or behind one that does.
type pendingAck struct {
	packet.Ack
	ticket  uint64
	refusal *packet.Error
}

var spareAcks spare.Slices[pendingAck]

// acknowledge answers a publisher once ticket, which may be 0, is durable and
// all earlier answers have gone.
func (c *conn) acknowledge(ack packet.Ack, refusal *packet.Error, ticket uint64) {
	if ticket == 0 && len(c.acks) == 0 {
		c.sendAck(ack, refusal)
		return
	}
	if c.await(ticket); c.acks == nil {
		c.acks = spareAcks.Get()
	}
	if c.acks = append(c.acks, pendingAck{ack, ticket, refusal}); len(c.acks) >= pendingAcksMax {
		c.updateReading()
	}
}

// sendAcks sends those that no longer wait.
func (c *conn) sendAcks(committed uint64) {
	done := 0
	for ; done < len(c.acks) && c.acks[done].ticket <= committed; done++ {
		c.sendAck(c.acks[done].Ack, c.acks[done].refusal)
	}
	c.acks = spareAcks.Shed(slices.Delete(c.acks, 0, done))
	c.socket.Replied(done * ackSize)
}

func (c *conn) sendAck(ack packet.Ack, refusal *packet.Error) {
	cause := ""
	if refusal != nil {
		ack.Reason, cause = refusal.Reason, refusal.Cause
	}
	if (ack.Type != packet.TypePubrec || refusal != nil) && c.unanswered > 0 {
		c.unanswered--
	}
	c.wrote(c.peer.AppendAck(c.output(), ack, cause))
}
