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
		err = c.authorize(&w)
	}
	if err == nil && w.spec.Durable {
		err = c.mayUseDurable(w.spec.Key)
	}
	if err == nil {
		h.loop.InitConsumer(&l.room, c.clientID, l)
		err = c.despiteLingerers(w.spec.Key, func() error { return l.join(w) })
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
	if l.stores = w.spec.Durable; l.stores {
		c.syncFirst()
	}
	if !l.seated {
		// Or it could miss a message for all members, sent once the client has its answer.
		c.needGate().AwaitFlag(&l.seated)
	}
	return l, nil
}

func (l *consumer) join(w wish) (err error) {
	if l.member, err = l.room.Subscribe(w.spec, w.member); err != nil {
		return err
	}
	if err = l.member.Attach(w.member, l.onSeated); err != nil {
		l.member.Unsubscribe()
	}
	return err
}

func (l *consumer) onSeated() { l.session.conn.nowInForce(&l.seated) }

// authorize also gives a wish what its policy says.
func (c *conn) authorize(w *wish) *wire.Error {
	if w.temporary != nil {
		return nil // it is the client's own
	}
	_, err := c.rights.Subscribe(&w.spec)
	if err != nil {
		return unauthorized(err)
	}
	// A queue keeps every message, so there the selector is the consumer's.
	if policy := &w.spec.Policy; w.spec.Key.Owner == engine.OwnerQueues {
		if w.member.Selector == nil {
			w.member.Selector, err = c.hub.options.CompileSelector(policy.Selector)
		}
		policy.Selector = ""
	}
	return engineRefusal(w.spec.Key, err)
}

// wishFor reads a source, and leaves in it only the filters that are applied.
func (c *conn) wishFor(linkName string, source *wire.Source) (w wish, err *wire.Error) {
	h, address, kind := c.hub, source.Address, kindOf(&source.Terminus)
	if err := checkAddress(kind, address); err != nil {
		return w, err
	}
	queue := kind == jms.Queue
	if kind == jms.TemporaryTopic || kind == jms.TemporaryQueue || jms.IsTemporary(address) {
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
	if !durable && !shared && mqtt.NamesDurable(spec.Filter) {
		return h.namedSpec(spec)
	}
	switch err := mqtt.CheckFilter(spec.Filter, h.options.MaxTopicDepth); {
	case err != nil:
		return spec, badAddress("%v", err)
	case !durable && !shared:
		spec.Key.Name = c.plainName(spec.Filter)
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
	default:
		spec.User = c.rights.User()
	}
	return spec, nil
}

// plainName is the topic, numbered if another consumer of the client has that
// name or could come to need it. No name that a client chooses has a bar in it.
func (c *conn) plainName(topic string) string {
	key := engine.Key{Owner: c.clientID, Name: topic}
	if !strings.HasPrefix(topic, "_") && !strings.Contains(topic, "|") && !c.hub.engine.HasVolatile(key) {
		return topic
	}
	c.hub.serial++
	return topic + "|" + strconv.FormatUint(c.hub.serial, 10)
}

// namedSpec turns a plain consumer's spec into that of the named durable in its filter.
func (h *Hub) namedSpec(plain engine.Spec) (engine.Spec, *wire.Error) {
	spec, err := mqtt.NamedSpec(plain.Filter, h.options.MaxTopicDepth)
	switch spec.Selector, spec.AnySelector = plain.Selector, true; {
	case jms.IsTemporary([]byte(spec.Filter)) || strings.HasPrefix(spec.Filter, jms.QueuePrefix):
		return spec, badAddress("a queue or a temporary destination cannot have a named durable")
	case err != nil:
		return spec, badAddress("%v", err)
	case plain.NoLocal:
		return spec, wire.Errorf(wire.NotAllowed, "a named durable cannot have no-local")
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
