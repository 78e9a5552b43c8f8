package mqtt

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

var (
	errOtherUser    = packet.Errorf(packet.NotAuthorized, "the client ID belongs to another user")
	errTokenExpired = packet.Errorf(packet.NotAuthorized, "the token has expired")
)

func notAuthorized(err error) *packet.Error { return packet.Errorf(packet.NotAuthorized, "%v", err) }

// login may wait until the deadline, so it is for the greeting.
func (s *Server) login(deadline time.Time, socket net.Conn, connect *packet.Connect) (access.Identity, *packet.Error) {
	identity, err := s.options.Gate.Login(deadline, access.Credentials{
		Protocol: config.MQTT, Address: socket.RemoteAddr(), Certificate: netpoll.PeerCertificate(socket),
		Authority: netpoll.PeerAuthority(socket), User: string(connect.Username), Password: connect.Password,
	})
	switch {
	case err == nil:
		return identity, nil
	case errors.Is(err, access.ErrBadLogin):
		return identity, packet.Errorf(packet.BadLogin, "%v", err)
	case errors.Is(err, access.ErrBusy):
		return identity, packet.Errorf(packet.ServerBusy, "%v", err)
	}
	return identity, notAuthorized(err)
}

// setOwner makes the session the user's.
func (s *session) setOwner(user string) {
	s.hub.engine.ChargeState(len(user) - len(s.user))
	s.user = user
}

// Reauthorize holds the connected clients to the rules now in force. The other
// sessions are checked when they resume, and their wills when they are due.
// The loop may take turns during each call of between.
func (h *Hub) Reauthorize(between func()) {
	for _, s := range h.sessions {
		if c := s.conn; c != nil {
			if refusal := s.reauthorize(); refusal != nil {
				c.expel(refusal)
			}
			between()
		}
	}
}

// reauthorize refuses the whole connection for one subscription, since MQTT has
// no other way to tell a client that its messages have stopped.
func (s *session) reauthorize() *packet.Error {
	if err := s.conn.rights.Revoked(); err != nil {
		return notAuthorized(err)
	}
	for _, sub := range s.subscriptions.list {
		if sub.suspended {
			continue
		}
		if err := s.mayKeep(sub.member); err != nil {
			return notAuthorized(err)
		}
	}
	if refusal := s.reattach(func(sub subscription) bool { return sub.suspended }); refusal != nil {
		return refusal
	}
	s.resendWithheld()
	return nil
}

func (s *session) mayKeep(member *engine.Member) error { return s.conn.rights.KeepMember(member) }

func (c *conn) vetLater(member *engine.Member) {
	if c.unvetted == nil {
		c.unvetted = make(map[*engine.Member]bool)
	}
	c.unvetted[member] = true
}

// vet reports whether a member of a durable subscription may have a delivery. One
// that joined a group before it became durable has yet to show its right to that.
func (c *conn) vet(member *engine.Member) bool {
	if !c.unvetted[member] {
		return true
	}
	err := c.session.mayKeep(member)
	if err == nil {
		delete(c.unvetted, member)
		return true
	}
	// The group is dispatching, so the member cannot leave it here.
	c.session.consumer.SetBlocked(true)
	c.hub.sockets.Do(func() {
		if c.session != nil {
			c.expel(notAuthorized(err))
		}
	})
	return false
}

// reattach starts the deliveries of some subscriptions that have none. One that
// the client may not read is suspended instead of ended, so that a mistake in
// the policies costs no backlog. If reattach refuses, the connection must end.
func (s *session) reattach(picks func(subscription) bool) *packet.Error {
	defer s.forgetEnded()
	for i := range s.subscriptions.list {
		sub := &s.subscriptions.list[i]
		if !picks(*sub) {
			continue
		}
		err := s.mayKeep(sub.member)
		if sub.suspended = err != nil; sub.suspended {
			s.hub.log.Warn("suspended a subscription", "client", quietlog.Clip(s.clientID),
				"filter", quietlog.Clip(sub.filter), "cause", err)
		} else if err := sub.member.Attach(sub.member.Options(), func() {}); errors.Is(err, engine.ErrExclusive) || retryable(err) != nil {
			return refusalOf(sub.filter, err)
		}
	}
	return nil
}

// mayResend reports whether the client may still read a message that its session took.
func (s *session) mayResend(f *flight, m *engine.Message) bool {
	// QoS 2 may be from a group, which takes more than the right to its topic. A
	// restart forgets which, and then any suspended one counts.
	if f.awaits == packet.TypePubrec && slices.ContainsFunc(s.subscriptions.list, func(sub subscription) bool {
		return sub.suspended && sub.member.Shared() && (f.receipt.Member == nil || f.receipt.Member.Is(sub.member))
	}) {
		return false
	}
	if m.IsNotice() {
		return s.conn.rights.MayRead(m.Topic, m.Sender())
	}
	_, err := s.conn.rights.Keep(engine.Spec{Filter: string(m.Topic)})
	return err == nil
}
