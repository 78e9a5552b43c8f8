package mqtt

import (
	"testing"

	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/netpoll"
)

func TestConnectionKeepsNoRoomForABurstOfAcknowledgements(t *testing.T) {
	const burst = 1000
	c := &conn{socket: new(netpoll.Conn), gate: new(outgate.Gate), awaited: burst}
	for id := uint16(1); id <= burst; id++ {
		c.acknowledge(packet.Ack{Type: packet.TypePuback, PacketID: id}, nil, uint64(id))
	}
	if c.sendAcks(burst - 1); len(c.acks) != 1 || c.acks[0].PacketID != burst {
		t.Fatalf("%+v wait, want only the last", c.acks)
	}
	if c.sendAcks(burst); len(c.gate.Bytes) != burst*ackSize || cap(c.acks) > 0 {
		t.Errorf("sent %d bytes, and kept room for %d acknowledgements", len(c.gate.Bytes), cap(c.acks))
	}
}
