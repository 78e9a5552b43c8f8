package amqp

import (
	"cmp"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// unsubscribe deletes a durable subscription.
func (c *conn) unsubscribe(key engine.Key) *wire.Error {
	err := c.mayDelete(key)
	if err == nil {
		err = c.despiteLingerers(key, func() error { return c.hub.loop.Unpin(key) })
	}
	if err == nil {
		c.syncFirst()
	} else if !endsConnection(err) {
		c.logFault("refused to unsubscribe", err)
	}
	return err
}

func (c *conn) mayDelete(key engine.Key) *wire.Error {
	return cmp.Or(unauthorized(c.rights.Delete(key)), c.mayUseDurable(key))
}

// A lookup is a link without a source. It finds a durable subscription by its
// name, so that closing the link can delete it.
type lookup struct {
	session *session
	handle  uint32
	key     engine.Key
}

func (s *session) attachLookup(request, reply *wire.Attach) (link, *wire.Error) {
	name, suffix, _ := strings.Cut(string(request.Name), "|")
	key := engine.Key{Owner: s.conn.clientID, Name: name}
	if request.DesiredCapabilities.Has("global") || strings.HasPrefix(suffix, "global") {
		key.Owner = engine.OwnerSharedDurable
	}
	// Before the lookup, whose answer tells the filter.
	if err := s.conn.mayDelete(key); err != nil {
		return nil, err
	}
	spec, ok := s.conn.hub.loop.Pinned(key)
	if !ok {
		return nil, engineRefusal(key, engine.ErrNotFound)
	}
	reply.Source = &wire.Source{Terminus: wire.Terminus{
		Address: []byte(spec.Filter), Durable: wire.DurableUnsettledState, ExpiryPolicy: wire.ExpireNever,
		Capabilities: wire.MakeSymbols("topic"),
	}}
	return &lookup{s, request.Handle, key}, nil
}

// onFlow says no to a client that would otherwise wait for messages forever.
func (l *lookup) onFlow(flow *wire.Flow) {
	if flow.LinkCredit.Value > 0 {
		l.session.endLink(l.handle, wire.Errorf(wire.NotImplemented, "a link without a source cannot consume"))
	}
}

func (l *lookup) release(closed bool) *wire.Error {
	if !closed {
		return nil
	}
	return l.session.conn.unsubscribe(l.key)
}
