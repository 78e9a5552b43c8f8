package workload

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// PingTime is how often a client that Pings does so. The answers are its clock.
const PingTime = 100 * time.Millisecond

// A Role is a client's protocol state, which outlives its connections. It changes
// before the packet that speaks of it is written, so it is right wherever one breaks.
type Role interface {
	// Resume returns what to send on a new connection.
	Resume(v rig.Version) []byte
	// Answer returns what to send for a packet. It gets the PINGRESPs too.
	Answer(p rig.Packet) ([]rig.Packet, error)
}

// A Client plays a role over one connection after another. A persistent one's
// session must exist already.
type Client struct {
	Connect rig.Connect
	Role    Role
	Pings   bool
}

// A Refusal is a CONNACK or SUBACK that says no, or the broker's DISCONNECT.
type Refusal struct{ rig.Packet }

func (r Refusal) Error() string { return "the broker sent " + r.String() }

// Is lets errors.Is compare a refusal's packet type and reason code.
func (r Refusal) Is(target error) bool {
	other, ok := target.(Refusal)
	return ok && other.Type == r.Type && other.Reason == r.Reason
}

// ErrTakenOver ends a connection whose client ID another has used.
var ErrTakenOver = Refusal{rig.Packet{Type: packets.DISCONNECT, Reason: packets.DisconnectSessionTakenOver}}

// Broken reports whether an error is that of a socket.
func Broken(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
}

// Converse connects over a socket, which the caller closes, and plays the role
// until there is an error. From a successful CONNACK on, observe sees each packet
// before the role does, and may return an error of its own.
func (c *Client) Converse(conn *rig.Raw, observe func(rig.Packet) error) error {
	if err := conn.Write(c.Connect.Encode()); err != nil {
		return err
	}
	connack, err := conn.Read()
	switch {
	case err != nil:
		return err
	case connack.Type == packets.CONNACK && connack.Reason != 0:
		return Refusal{connack}
	case connack.Type != packets.CONNACK || connack.SessionPresent != c.Connect.Resume:
		return fmt.Errorf("got %v with Session Present %t", connack, connack.SessionPresent)
	}
	if err := observe(connack); err != nil {
		return err
	}
	if c.Pings {
		go func() {
			for conn.Write([]byte{packets.PINGREQ << 4, 0}) == nil {
				time.Sleep(PingTime)
			}
		}()
	}
	for out := c.Role.Resume(conn.Version); ; {
		// Packets that came together are answered together.
		if len(out) > 0 && conn.Buffered() == 0 {
			if err := conn.Write(out); err != nil {
				return err
			}
			out = nil
		}
		p, err := conn.Read()
		if err != nil {
			return err
		}
		if p.Type == packets.DISCONNECT {
			return Refusal{p}
		}
		if err := observe(p); err != nil {
			return err
		}
		replies, err := c.Role.Answer(p)
		if err != nil {
			return err
		}
		out = append(out, conn.Encode(replies...)...)
	}
}
