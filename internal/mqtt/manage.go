package mqtt

import (
	"errors"
	"time"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
)

// The reasons for which DeleteSession refuses.
var (
	ErrNoSession = errors.New("the client ID has no session")
	ErrConnected = errors.New("the client is connected")
)

var errAdministrative = packet.Errorf(packet.AdministrativeAction, "an administrator ended the connection")

// Clients yields every session, connected or not, in no order.
func (h *Hub) Clients(yield func(access.Client)) {
	for _, s := range h.sessions {
		client := access.Client{
			ID: s.clientID, User: s.user, Protocol: config.MQTT, Persistent: s.persistent,
			Since: time.UnixMilli(s.leftAt), Subscriptions: len(s.subscriptions.list),
		}
		if c := s.conn; c != nil {
			client.Connected, client.Since = true, time.UnixMilli(c.openedAt)
			client.Address = quietlog.Address(c.socket.RemoteAddr())
		}
		yield(client)
	}
}

// Disconnect reports whether the client was connected. Its will is published,
// and its session stays, as when a connection is lost.
func (h *Hub) Disconnect(clientID string) bool {
	s := h.sessions[clientID]
	if s == nil || s.conn == nil {
		return false
	}
	s.conn.expel(errAdministrative)
	return true
}

// DeleteSession ends an offline session as if it had expired. That is durable
// with the loop's next Ticket.
func (h *Hub) DeleteSession(clientID string) error {
	switch s := h.sessions[clientID]; {
	case s == nil:
		return ErrNoSession
	case s.conn != nil:
		return ErrConnected
	default:
		s.end()
		return nil
	}
}

// Forget takes the subscriptions that were deleted out of a client's session.
func (h *Hub) Forget(clientID string) {
	if s := h.sessions[clientID]; s != nil {
		s.forgetEnded()
	}
}
