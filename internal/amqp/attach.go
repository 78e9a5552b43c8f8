package amqp

import (
	"errors"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// onAttach answers with the client's own attach, as the link's kind has amended it.
func (s *session) onAttach(frame wire.Frame) *wire.Error {
	c, h := s.conn, s.conn.hub
	var request wire.Attach
	switch err, limit := request.Decode(frame), h.options.MaxSubscriptions+otherLinksMax; {
	case err != nil:
		return err
	case s.links[request.Handle] != nil:
		return wire.Errorf(wire.HandleInUse, "handle %d already has a link", request.Handle)
	case c.links >= limit:
		return wire.Errorf(wire.ResourceLimitExceeded, "the connection is at its limit of %d links", limit)
	}
	reply := wire.Attach{
		Name: request.Name, Handle: request.Handle, Role: !request.Role,
		SenderSettleMode: request.SenderSettleMode, ReceiverSettleMode: request.ReceiverSettleMode,
		Source: request.Source, Target: request.Target,
	}
	if reply.Role == wire.Sender {
		reply.InitialDeliveryCount = wire.Some[uint32](0)
	} else {
		reply.MaxMessageSize = uint64(h.options.MaxMessageSize)
	}
	l, refusal := s.attach(&request, &reply)
	if endsConnection(refusal) {
		return refusal
	}
	if refusal != nil {
		// A missing terminus tells the client to wait for the detach.
		if l = (tombstone{}); reply.Role == wire.Sender {
			reply.Source = nil
		} else {
			reply.Target, reply.Coordinator = nil, nil
		}
	}
	s.links[request.Handle] = l
	c.links++
	h.engine.ChargeState(linkOverhead)

	encoded := reply.Append(nil, s.channel)
	if len(encoded) > c.frameSize {
		return wire.Errorf(wire.FrameSizeTooSmall, "the answer to an attach takes %d bytes, past the client's limit of %d", len(encoded), c.frameSize)
	}
	c.wrote(append(c.output(), encoded...))
	if refusal != nil {
		c.logFault("refused a link", refusal)
		s.sendDetach(wire.Detach{Handle: request.Handle, Closed: true, Error: refusal})
	} else if p, ok := l.(*producer); ok {
		p.topUp()
	}
	return nil
}

func (s *session) attach(request, reply *wire.Attach) (link, *wire.Error) {
	switch c := s.conn; {
	case c.links >= allowanceWhenFull && c.hub.engine.StateFull():
		return nil, errMemoryFull
	case request.Role == wire.Sender:
		return s.attachProducer(request, reply)
	case request.Source == nil:
		return s.attachLookup(request, reply)
	}
	return s.attachConsumer(request, reply)
}

// engineRefusal gives one of the engine's errors its condition.
func engineRefusal(key engine.Key, err error) *wire.Error {
	condition := wire.ResourceLocked
	switch {
	case err == nil:
		return nil
	case errors.Is(err, access.ErrDenied):
		return unauthorized(err)
	case retryable(err) != nil:
		return retryable(err)
	case errors.Is(err, engine.ErrNotFound):
		condition = wire.NotFound
	case errors.Is(err, engine.ErrStoreFull), errors.Is(err, engine.ErrMemoryFull):
		condition = wire.ResourceLimitExceeded
	}
	return wire.Errorf(condition, "%.64q: %v", key.Name, err)
}
