package amqp

import (
	"github.com/valyala/bytebufferpool"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// producerCredit is granted afresh whenever half of it is used.
const producerCredit = 2048

// refusals are the engine's, for messages that are not to be retained.
var refusals = [...]*wire.Error{
	engine.StoreFull:        wire.Errorf(wire.ResourceLimitExceeded, "the store is full"),
	engine.SubscriptionFull: wire.Errorf(wire.ResourceLimitExceeded, "a subscription is full, and its policy or its lack of a consumer rules out waiting"),
	engine.NoMajority:       errNoMajority,
}

// A producer is a link on which the client sends.
type producer struct {
	session *session
	handle  uint32

	relays      bool // each message says where it goes
	coordinates bool // its messages declare and discharge transactions
	settles     bool // false if the client is to settle first
	released    bool
	destination destination
	creates     *temporary // the node that ends with it, or nil

	count, credit uint32
	held          int // of its transfers; it gets no credit meanwhile

	head lastHead

	current transfer
	partial *bytebufferpool.ByteBuffer // nil unless more frames of current are to come
}

// A transfer is a delivery from a client, without its message.
type transfer struct {
	from    *producer
	txn     uint64 // or 0
	id      uint32
	settled bool
}

func (s *session) attachProducer(request, reply *wire.Attach) (_ link, err *wire.Error) {
	c := s.conn
	p := &producer{
		session: s, handle: request.Handle, count: request.InitialDeliveryCount.Value,
		settles: request.ReceiverSettleMode == wire.SettleFirst,
	}
	switch target := request.Target; {
	case request.Coordinator != nil:
		p.coordinates = true
		reply.Coordinator = &wire.Coordinator{Capabilities: coordinatorCapabilities}
	case target == nil:
		err = wire.Errorf(wire.InvalidField, "a sending link needs a target")
	case target.Dynamic:
		p.creates, err = c.createTemporary(&target.Terminus)
		p.destination = destination{topic: target.Address, temporary: p.creates}
	case len(target.Address) == 0:
		p.relays = true
	default:
		kind := kindOf(&target.Terminus)
		if err = c.hub.resolve(&p.destination, kind, target.Address); err == nil {
			_, err = c.reach(&p.destination, target.Address)
		}
		if err == nil && kind == jms.Queue && p.destination.temporary == nil {
			c.syncFirst()
		}
	}
	return p, err
}

func (p *producer) onFlow(flow *wire.Flow) {
	if flow.Echo {
		p.session.sendLinkFlow(p.handle, p.count, p.credit, false)
	}
}

func (p *producer) topUp() {
	if p.credit <= producerCredit/2 && p.held == 0 && !p.released {
		p.credit = producerCredit
		p.session.sendLinkFlow(p.handle, p.count, p.credit, false)
	}
}

// release leaves its held messages to be published, though not answered.
func (p *producer) release(bool) *wire.Error {
	p.released = true
	p.dropPartial()
	p.creates.remove()
	if p.coordinates {
		p.session.conn.rollBackAll(p)
	}
	return nil
}

// fail ends the link for something that the client sent on it.
func (p *producer) fail(err *wire.Error) {
	c := p.session.conn
	if txn := c.transactions[p.current.txn]; txn != nil {
		txn.doom(err)
	}
	c.logFault("closed a link", err)
	p.session.endLink(p.handle, err)
}

func (p *producer) onTransfer(t *wire.Transfer) *wire.Error {
	size := len(t.Payload)
	switch {
	case p.partial != nil && t.DeliveryID.Or(p.current.id) != p.current.id:
		return wire.Errorf(wire.IllegalState, "delivery %d starts before the last frame of %d", t.DeliveryID.Value, p.current.id)
	case p.partial != nil:
		size += p.partial.Len()
	case !t.DeliveryID.Set:
		return wire.Errorf(wire.InvalidField, "the first transfer of a delivery lacks its delivery-id")
	default:
		p.current = transfer{from: p, id: t.DeliveryID.Value}
	}
	if p.current.settled = p.current.settled || t.Settled; t.State.TxnID != nil {
		p.current.txn = decodeTxnID(t.State.TxnID)
	}
	if err := p.admit(t, size); err != nil {
		p.fail(err)
		return nil
	}
	switch {
	case t.Aborted:
		p.dropPartial()
	case t.More:
		return p.keepPartial(t.Payload)
	case p.partial != nil:
		whole := p.takePartial()
		whole.B = append(whole.B, t.Payload...)
		p.onMessage(whole.B)
		bytebufferpool.Put(whole)
	default:
		p.onMessage(t.Payload)
	}
	p.topUp()
	return nil
}

// admit checks a frame that brings its message to size, and takes a new delivery's credit.
func (p *producer) admit(t *wire.Transfer, size int) *wire.Error {
	switch limit := p.session.conn.hub.options.MaxMessageSize; {
	case size > limit:
		return wire.Errorf(wire.MessageSizeExceeded, "a message is past the limit of %d bytes", limit)
	case t.MessageFormat.Value != 0:
		return wire.Errorf(wire.NotImplemented, "message-format %#x is not supported", t.MessageFormat.Value)
	case p.partial != nil:
	case p.credit == 0:
		return wire.Errorf(wire.TransferLimitExceeded, "a transfer came on a link that has no credit")
	default:
		p.credit--
		p.count++
	}
	return nil
}

func (p *producer) onMessage(encoded []byte) {
	c, t := p.session.conn, p.current
	var sections wire.Message
	var properties wire.Properties
	if err := p.decode(encoded, &sections, &properties); err != nil {
		p.fail(err)
		return
	}
	if p.coordinates {
		t.onControl(&sections.Body)
		return
	}
	switch m, err := p.message(encoded, &sections, &properties); {
	case err != nil:
		t.reject(err)
	case t.txn != 0:
		t.enlist(m)
	case c.held.len() > 0 || !t.publish(m):
		c.hold(heldTransfer{transfer: t}, m)
	}
}

// publish reports false, having done nothing, if the publisher is paused.
func (t transfer) publish(m *engine.Message) bool {
	c := t.from.session.conn
	if c.holdsSends() {
		return false
	}
	switch status, ticket := c.hub.loop.Publish(&c.publisher, m); status {
	case engine.Paused:
		return false
	case engine.StoreFull, engine.SubscriptionFull, engine.NoMajority:
		t.reject(refusals[status])
	default:
		t.answer(verdict{outcome: wire.KindAccepted, ticket: c.await(ticket)})
	}
	return true
}

func (t transfer) answer(v verdict) {
	if p := t.from; !t.settled && !p.released {
		v.role, v.settled = wire.Receiver, p.settles
		p.session.answer(t.id, v)
	}
}

// reject ends the link if that is the only way to tell the client.
func (t transfer) reject(err *wire.Error) {
	p, c := t.from, t.from.session.conn
	if endsConnection(err) {
		c.abort(err)
		return
	}
	v := verdict{outcome: wire.KindRejected, refusal: err}
	if txn := c.transactions[t.txn]; txn != nil {
		txn.doom(err)
		v.txn = t.txn
	}
	c.logFault("refused a publish", err)
	if t.answer(v); t.settled && !p.released {
		p.session.endLink(p.handle, err)
	}
}
