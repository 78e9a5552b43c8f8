package amqp

import (
	"testing"

	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/netpoll"
)

func TestConnectionKeepsNoRoomForABurstOfAnswers(t *testing.T) {
	const burst = 1000
	c := &conn{socket: new(netpoll.Conn), gate: new(outgate.Gate)}
	s := &session{conn: c}
	for id := uint32(1); id <= burst; id++ {
		s.answer(id, verdict{outcome: wire.KindAccepted, ticket: uint64(id)})
	}
	if c.sendAnswers(burst - 1); len(c.answers) != 1 || c.answers[0].first != burst {
		t.Fatalf("%+v wait, want only the last", c.answers)
	}
	if c.sendAnswers(burst); cap(c.answers) > 0 {
		t.Errorf("kept room for %d answers", cap(c.answers))
	}
}
