package amqp

import (
	"errors"
	"strconv"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt"
)

// A wish is the subscription that a consuming link asks for, and its part in it.
type wish struct {
	spec      engine.Spec
	member    engine.MemberOptions
	temporary *temporary // that it reads, or nil
}

func (s *session) attachConsumer(request, reply *wire.Attach) (_ link, err *wire.Error) {
	c, h, source := s.conn, s.conn.hub, request.Source
	if limit := h.options.MaxSubscriptions; len(c.consumers) >= limit || len(c.lingering) >= limit {
		return nil, wire.Errorf(wire.ResourceLimitExceeded, "the connection is at its limit of %d consumers", limit)
	}
	l := &consumer{
		session: s, handle: request.Handle, sizeMax: request.MaxMessageSize,
		presettles: request.SenderSettleMode == wire.SendSettled,
		byDefault:  outcomeOf(&source.DefaultOutcome, engine.Failed),
	}
	if source.Dynamic {
		if l.creates, err = c.createTemporary(&source.Terminus); err != nil {
			return nil, err
		}
	}
	w, err := c.wishFor(string(request.Name), reply.Source)
	if err == nil {
		h.loop.InitConsumer(&l.room, c.clientID, l)
		err = c.despiteLingerers(w.spec.Key, func() (err error) {
			l.member, err = l.room.Subscribe(w.spec, w.member)
			return err
		})
	}
	if err != nil {
		l.creates.remove()
		return nil, err
	}
	if l.reads = w.temporary; w.spec.Pinned && w.spec.Key.Owner != engine.OwnerQueues {
		l.durable = &w.spec.Key
	}
	if selector := w.member.Selector; selector != nil {
		l.selectorCost = engine.SelectorCost(selector)
		h.engine.ChargeState(l.selectorCost)
	}
	c.consumers[l] = true
	l.updateRoom()
	// Routing is in force already, and credit follows this call to the owner.
	l.member.Attach(w.member, func() {})
	if w.spec.Durable {
		c.syncFirst()
	}
	return l, nil
}

// wishFor reads a source, and leaves in it only the filters that are applied.
func (c *conn) wishFor(linkName string, source *wire.Source) (w wish, err *wire.Error) {
	h, address, kind := c.hub, source.Address, kindOf(&source.Terminus)
	if err := checkAddress(kind, address); err != nil {
		return w, err
	}
	queue := kind == jms.Queue
	if kind == jms.TemporaryTopic || kind == jms.TemporaryQueue || isTemporary(address) {
		if w.temporary, err = h.temporaries.find(address); err != nil {
			return w, err
		}
		if w.temporary.owner != c {
			return w, wire.Errorf(wire.NotAllowed, "only the connection that made %q may consume from it", address)
		}
		queue = w.temporary.queue
	}
	selector, noLocal, err := h.readFilters(source, !queue)
	if err != nil {
		return w, err
	}
	w.member = engine.MemberOptions{MaxQoS: 1, SettlesAll: true}
	switch {
	case !queue:
		w.spec, err = c.topicSpec(linkName, source, selector, noLocal)
		if err == nil && w.spec.Durable && w.temporary != nil {
			err = badAddress("a temporary topic cannot have a durable subscription")
		}
		return w, err
	case w.temporary != nil:
		w.spec = w.temporary.spec()
	default:
		var d destination
		err = h.resolve(&d, jms.Queue, address)
		w.spec = queueSpec(string(address), string(d.topic))
	}
	w.member.Selector, w.member.Browses = selector, string(source.DistributionMode) == "copy"
	return w, err
}

// readFilters goes by descriptor, since the names are the client's own.
func (h *Hub) readFilters(source *wire.Source, topic bool) (selector engine.Selector, noLocal bool, _ *wire.Error) {
	if source.Filter == nil {
		return nil, false, nil
	}
	applied, mark := wire.BeginMap(nil)
	for name, filter := range source.Filter.All() {
		switch kind, value := filter.Described(); {
		case kind == wire.KindNoLocalFilter && topic:
			noLocal = true
		case kind == wire.KindSelectorFilter:
			text, ok := value.Text()
			if !ok || selector != nil {
				return nil, false, wire.Errorf(wire.InvalidField, "a source takes one selector, which is a string")
			}
			var err error
			if selector, err = h.options.CompileSelector(string(text)); err != nil {
				return nil, false, wire.Errorf(wire.InvalidField, "invalid selector: %.300v", err)
			}
		default:
			continue
		}
		applied = append(append(applied, name...), filter...)
	}
	source.Filter = mark.End(applied)
	return selector, noLocal, nil
}

// topicSpec tells the six types of subscription apart.
func (c *conn) topicSpec(linkName string, source *wire.Source, selector engine.Selector, noLocal bool) (engine.Spec, *wire.Error) {
	h := c.hub
	name, _, _ := strings.Cut(linkName, "|")
	durable, shared := source.Durable != wire.DurableNone, source.Capabilities.Has("shared")
	global := shared && source.Capabilities.Has("global")
	spec := engine.Spec{
		Key: engine.Key{Owner: c.clientID, Name: name}, Filter: string(source.Address), Selector: selector, NoLocal: noLocal,
		Shared: true, Exclusive: !shared, Durable: durable, Pinned: durable, Volatile: !durable && !global,
	}
	switch err := mqtt.CheckFilter(spec.Filter, h.options.MaxTopicDepth); {
	case err != nil:
		return spec, badAddress("%v", err)
	case !durable && !shared:
		// No other name has a bar in it.
		h.serial++
		spec.Key.Name = spec.Filter + "|" + strconv.FormatUint(h.serial, 10)
	case name == "" || len(name) > nameMax:
		return spec, wire.Errorf(wire.InvalidField, "a subscription name must have 1 to %d bytes, and this has %d", nameMax, len(name))
	case shared && noLocal:
		return spec, wire.Errorf(wire.NotAllowed, "a shared subscription cannot have no-local")
	case global && durable:
		spec.Key.Owner = engine.OwnerSharedDurable
	case global:
		spec.Key.Owner = engine.OwnerSharedNonDurable
	case !durable:
		spec.Key.Name = "_" + name
	}
	return spec, nil
}

// despiteLingerers runs an operation on a subscription. If detached links of
// this connection are in the way, their time is up and it is run again.
func (c *conn) despiteLingerers(key engine.Key, operation func() error) *wire.Error {
	err := operation()
	if errors.Is(err, engine.ErrInUse) || errors.Is(err, engine.ErrFilterMismatch) {
		for l := range c.lingering {
			if l.durable != nil && *l.durable == key {
				l.session.settleByDefault(l)
			}
		}
		err = operation()
	}
	return engineRefusal(key, err)
}

// unsubscribe deletes a durable subscription.
func (c *conn) unsubscribe(key engine.Key) *wire.Error {
	err := c.despiteLingerers(key, func() error { return c.hub.loop.Unpin(key) })
	if err != nil {
		c.logFault("refused to unsubscribe", err)
	} else {
		c.syncFirst()
	}
	return err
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
