package mqtt

import (
	"errors"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
)

// onSubscribe takes a SUBSCRIBE or an UNSUBSCRIBE.
func (c *conn) onSubscribe(frame packet.Frame) *packet.Error {
	request, err := packet.DecodeSubscribe(frame, c.peer.Version)
	switch {
	case err != nil:
		return err
	case request.Type == packet.TypeUnsubscribe:
		c.unsubscribe(&request)
	default:
		c.subscribe(&request)
	}
	return nil
}

// subscribe answers once every loop concerned knows. Until then it takes no
// packet, so that the client's next publish meets its new subscriptions.
func (c *conn) subscribe(request *packet.Subscribe) {
	s, packetID := c.session, request.PacketID
	var (
		reasons []packet.Reason
		cause   string
		waiting = 1
		stored  = s.persistent
	)
	inForce := func() {
		if waiting--; waiting > 0 || c.session == nil {
			return
		}
		if stored {
			c.syncFirst()
		}
		c.wrote(c.peer.AppendSuback(c.output(), packet.TypeSuback, packetID, reasons, cause))
		c.joining = false
		c.updateReading()
	}
	c.noteJoining("")
	// Once set, a refusal answers every filter that follows.
	stated, refusal := c.hub.subscribeOptions(request)
	for f := range request.Filters() {
		options := engine.MemberOptions{Tag: request.SubscriptionID, MaxQoS: f.QoS, NoLocal: f.NoLocal}
		if f.RetainAsPublished {
			options.Tag |= uint32(tagRetain)
		}
		if limit := c.hub.options.MaxSubscriptions; len(reasons) == limit && refusal == nil {
			refusal = packet.Errorf(packet.QuotaExceeded, "SUBSCRIBE has more filters than the limit of %d subscriptions", limit)
		}
		var member *engine.Member
		err := refusal
		if waiting++; err == nil {
			member, err = s.join(f, stated, options, inForce)
		}
		if err != nil && err.Reason == packet.ServerUnavailable {
			c.expel(err)
			return
		}
		if err != nil {
			waiting--
			if reasons = append(reasons, err.Reason); cause == "" {
				cause = err.Cause
				c.hub.logFault("refused a subscription", s.clientID, c.socket.RemoteAddr(), err)
			}
			continue
		}
		s.saveSubscription(f.Text, member)
		spec := member.Spec()
		qos := grantedQoS(f.QoS, spec)
		reasons, stored = append(reasons, packet.Reason(qos)), stored || spec.Durable
		if qos == 0 && spec.Shared && spec.Durable {
			c.hub.log.Warn("a QoS 0 member joined a durable group; what is written to it counts as consumed",
				"client", quietlog.Clip(s.clientID), "filter", quietlog.Clip(f.Text))
		}
	}
	c.joining = true
	inForce()
	c.updateReading()
}

func grantedQoS(asked uint8, spec engine.Spec) uint8 {
	if limit := spec.Terms.Or(spec.Policy.Terms).QoS; limit != 0 {
		return min(asked, uint8(limit-engine.AtMostQoS0))
	}
	return asked
}

// join finds or makes the session's share in a subscription, and attaches it.
// If it refuses, it has changed nothing and will not call inForce.
func (s *session) join(f packet.Filter, stated engine.Spec, options engine.MemberOptions, inForce func()) (*engine.Member, *packet.Error) {
	spec, refusal := s.specFor(f, stated)
	if refusal != nil {
		return nil, refusal
	}
	if member := s.subscriptions.find(f.Text); member != nil && member.Ended() {
		s.forgetEnded()
	}
	if i := s.subscriptions.position(f.Text); i >= 0 {
		sub := &s.subscriptions.list[i]
		if err := s.rejoin(sub, spec, options, inForce); err != nil {
			return nil, refusalOf(f.Text, err)
		}
		if !spec.Shared && f.RetainHandling == packet.SendRetained {
			sub.member.Replay()
		}
		return sub.member, nil
	}
	if limit := s.hub.options.MaxSubscriptions; len(s.subscriptions.list) >= limit {
		return nil, packet.Errorf(packet.QuotaExceeded, "the client is at its limit of %d subscriptions", limit)
	}
	if _, err := s.conn.rights.Subscribe(&spec); err != nil {
		return nil, refusalOf(f.Text, err)
	}
	for {
		member, err := s.consumer.Subscribe(spec, options)
		if err != nil {
			return nil, refusalOf(f.Text, err)
		}
		if spec.Key.Owner == engine.OwnerGroups && !spec.Durable {
			s.conn.vetLater(member)
		}
		if err = member.Attach(options, inForce); err == nil {
			s.subscriptions.add(f.Text, member)
			s.conn.noteJoining(f.Text)
			return member, nil
		}
		delete(s.conn.unvetted, member)
		// Another loop has just ended the subscription, or taken an exclusive one.
		if member.Unsubscribe(); !errors.Is(err, engine.ErrNotFound) {
			return nil, refusalOf(f.Text, err)
		}
	}
}

// rejoin takes a SUBSCRIBE for a filter that the session has.
func (s *session) rejoin(sub *subscription, spec engine.Spec, options engine.MemberOptions, inForce func()) error {
	if err := s.mayKeep(sub.member); err != nil {
		return err
	}
	if err := sub.member.Admits(spec); err != nil {
		return err
	}
	if err := sub.member.Attach(options, inForce); err != nil {
		return err
	}
	sub.suspended = false
	return nil
}

// refusalOf puts the engine's answer about a filter in MQTT's terms.
func refusalOf(filter string, err error) *packet.Error {
	switch {
	case retryable(err) != nil:
		return retryable(err)
	case errors.Is(err, access.ErrDenied):
		return notAuthorized(err)
	case errors.Is(err, engine.ErrStoreFull), errors.Is(err, engine.ErrMemoryFull):
		return packet.Errorf(packet.QuotaExceeded, "%v", err)
	case errors.Is(err, engine.ErrKindMismatch) && kindOf(filter) == durablePrefix:
		err = errIsExclusive
	case errors.Is(err, engine.ErrKindMismatch) && kindOf(filter) == exclusivePrefix:
		err = errIsShared
	}
	return packet.Errorf(packet.ImplementationSpecific, "%.64q: %v", filter, err)
}

var (
	errIsExclusive = errors.New("the subscription is exclusive, not shared: use " + exclusivePrefix)
	errIsShared    = errors.New("the subscription is shared, not exclusive: use " + durablePrefix)
)
