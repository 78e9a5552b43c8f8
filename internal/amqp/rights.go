package amqp

import (
	"time"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// unauthorized is what JMS clients report as JMSSecurityException. err may be nil.
func unauthorized(err error) *wire.Error {
	if err == nil {
		return nil
	}
	return wire.Errorf(wire.UnauthorizedAccess, "%v", err)
}

// checkClientID decides whether a connection may have the ID that it asks for.
func (h *Hub) checkClientID(p peer) *wire.Error {
	others := h.containers[p.clientID]
	switch {
	case len(others) > 0 && (others[0].sole || p.sole || others[0].rights.User() != p.rights.User()):
		return clientIDInUse(p.clientID)
	case !p.rights.MayTakeOver(h.engine.UserOf(p.clientID)):
		return wire.Errorf(wire.UnauthorizedAccess, "client ID %.64q has subscriptions that belong to another user", p.clientID)
	}
	return nil
}

func clientIDInUse(id string) *wire.Error { return badClientID("client ID %.64q is in use", id) }

// checkLogin says why a login that was good no longer is.
func (h *Hub) checkLogin(rights *access.Rights) *wire.Error {
	if expires := rights.Expires(); !expires.IsZero() && !h.sockets.Now().Before(expires) {
		return wire.Errorf(wire.UnauthorizedAccess, "the login's token has expired")
	}
	return unauthorized(rights.Revoked())
}

// mayPublish also returns the longest that a message may live there, or 0.
func (c *conn) mayPublish(topic []byte) (time.Duration, *wire.Error) {
	maxLife, ok := c.rights.Publish(topic)
	if !ok {
		return 0, unauthorized(access.PublishRefusal(topic))
	}
	return maxLife, nil
}

// checkUserID lets consumers rely on JMSXUserID, wherever logins are checked.
func (c *conn) checkUserID(userID []byte, properties wire.Map) *wire.Error {
	if !c.hub.options.Gate.HasLogins() {
		return nil
	}
	// Qpid JMS shows the property when there is no user-id.
	property, _ := properties.Get(jms.UserIDName).Text()
	for _, claimed := range [...][]byte{userID, property} {
		if len(claimed) > 0 && string(claimed) != c.rights.User() {
			return wire.Errorf(wire.UnauthorizedAccess, "the message's user-id %.64q is not its sender's", string(claimed))
		}
	}
	return nil
}

// Reauthorize ends the connections and links that the gate's rules no longer
// allow. Durable subscriptions stay, with their backlogs. The loop may take
// turns during each call of between.
func (h *Hub) Reauthorize(between func()) {
	for c := range h.conns {
		if err := h.checkLogin(c.rights); err != nil {
			c.expel(err)
			continue
		}
		for _, s := range c.sessions {
			s.reauthorize()
		}
		between()
	}
}

func (s *session) reauthorize() {
	c := s.conn
	for handle, l := range s.links {
		var err *wire.Error
		switch l := l.(type) {
		case *producer:
			err = l.recheck()
		case *consumer:
			err = l.recheck()
		}
		if err != nil {
			c.hub.warn("closed a link", c.clientID, c.socket.RemoteAddr(), err)
			s.endLink(handle, err)
		}
	}
}

func (p *producer) recheck() (err *wire.Error) {
	switch c := p.session.conn; {
	case p.creates != nil:
		err = unauthorized(c.rights.CreateTemporary())
	case !p.relays && !p.coordinates && p.destination.check() == nil:
		_, err = c.mayPublish(p.destination.topic)
	}
	return err
}

func (l *consumer) recheck() *wire.Error {
	rights := l.session.conn.rights
	if l.reads != nil {
		return unauthorized(rights.CreateTemporary())
	}
	return unauthorized(rights.KeepMember(l.member))
}
