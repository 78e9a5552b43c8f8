package mqtt

import (
	"errors"
	"slices"

	"github.com/rotamq/rota/engine"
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
	)
	inForce := func() {
		if waiting--; waiting > 0 || c.session == nil {
			return
		}
		if s.persistent {
			c.syncFirst()
		}
		c.wrote(c.peer.AppendSuback(c.output(), packet.TypeSuback, packetID, reasons, cause))
		c.joining = false
		c.updateReading()
	}
	// Once set, it answers every filter that follows.
	refusal := checkOptions(request)
	for f := range request.Filters() {
		options := engine.MemberOptions{Tag: request.SubscriptionID, MaxQoS: f.QoS, NoLocal: f.NoLocal}
		if f.RetainAsPublished {
			options.Tag |= uint32(tagRetain)
		}
		var member *engine.Member
		if limit := c.hub.options.MaxSubscriptions; len(reasons) == limit && refusal == nil {
			refusal = packet.Errorf(packet.QuotaExceeded, "SUBSCRIBE has more filters than the limit of %d subscriptions", limit)
		}
		err := refusal
		if err == nil {
			member, err = s.memberFor(f, options)
		}
		if err != nil {
			if reasons = append(reasons, err.Reason); cause == "" {
				cause = err.Cause
				c.hub.logFault("refused a subscription", s.clientID, c.socket.RemoteAddr(), err)
			}
			continue
		}
		reasons = append(reasons, packet.Reason(f.QoS))
		waiting++
		member.Attach(options, inForce)
		s.saveSubscription(f.Text, member)
		if f.QoS == 0 && member.Shared() && member.Queue() != 0 {
			c.hub.log.Warn("a QoS 0 member joined a durable group; what is written to it counts as consumed",
				"client", quietlog.Clip(s.clientID), "filter", quietlog.Clip(f.Text))
		}
	}
	c.joining = true
	inForce()
	c.updateReading()
}

// memberFor finds or makes the session's share in a subscription.
func (s *session) memberFor(f packet.Filter, options engine.MemberOptions) (*engine.Member, *packet.Error) {
	spec, refusal := s.specFor(f)
	if refusal != nil {
		return nil, refusal
	}
	if member := s.subscriptions.find(f.Text); member != nil {
		if !spec.Shared && f.RetainHandling == packet.SendRetained {
			member.Replay()
		}
		return member, nil
	}
	if limit := s.hub.options.MaxSubscriptions; len(s.subscriptions.list) >= limit {
		return nil, packet.Errorf(packet.QuotaExceeded, "the client is at its limit of %d subscriptions", limit)
	}
	member, err := s.consumer.Subscribe(spec, options)
	switch {
	case errors.Is(err, engine.ErrFilterMismatch), errors.Is(err, engine.ErrKindMismatch):
		return nil, packet.Errorf(packet.ImplementationSpecific, "%.64q: %v", f.Text, err)
	case err != nil:
		return nil, packet.Errorf(packet.QuotaExceeded, "%v", err)
	}
	s.subscriptions.add(f.Text, member)
	return member, nil
}

func (c *conn) unsubscribe(request *packet.Subscribe) {
	s := c.session
	var reasons []packet.Reason
	stored := false
	for f := range request.Filters() {
		member := s.subscriptions.remove(f.Text)
		if member == nil {
			reasons = append(reasons, packet.NoSubscriptionExisted)
			continue
		}
		reasons = append(reasons, packet.Success)
		stored = s.dropSubscription(subscription{f.Text, member}) || stored
	}
	if stored {
		c.syncFirst()
	}
	c.wrote(c.peer.AppendSuback(c.output(), packet.TypeUnsuback, request.PacketID, reasons, ""))
}

func (s *session) dropSubscriptions() {
	for _, sub := range s.subscriptions.list {
		s.dropSubscription(sub)
	}
	s.subscriptions = subscriptionSet{}
}

// dropSubscription reports whether it wrote to the store.
func (s *session) dropSubscription(sub subscription) bool {
	if s.persistent {
		s.hub.journal.Delete(s.hub.subscriptionKey(s.id, sub.filter))
	}
	return sub.member.Unsubscribe() || s.persistent
}

type subscription struct {
	filter string // as the client wrote it
	member *engine.Member
}

// A subscriptionSet is a session's subscriptions. Most sessions have very few,
// and a map would be the largest thing in them.
type subscriptionSet struct {
	list  []subscription
	index map[string]int // nil until there are more than unindexedMax
}

const unindexedMax = 8

func (set *subscriptionSet) position(filter string) int {
	if set.index == nil {
		return slices.IndexFunc(set.list, func(sub subscription) bool { return sub.filter == filter })
	}
	if i, ok := set.index[filter]; ok {
		return i
	}
	return -1
}

func (set *subscriptionSet) find(filter string) *engine.Member {
	if i := set.position(filter); i >= 0 {
		return set.list[i].member
	}
	return nil
}

func (set *subscriptionSet) add(filter string, member *engine.Member) {
	set.list = append(set.list, subscription{filter, member})
	switch {
	case set.index != nil:
		set.index[filter] = len(set.list) - 1
	case len(set.list) > unindexedMax:
		set.index = make(map[string]int)
		for i, sub := range set.list {
			set.index[sub.filter] = i
		}
	}
}

func (set *subscriptionSet) remove(filter string) *engine.Member {
	i, last := set.position(filter), len(set.list)-1
	if i < 0 {
		return nil
	}
	member := set.list[i].member
	set.list[i] = set.list[last]
	if set.index != nil {
		set.index[set.list[i].filter] = i
		delete(set.index, filter)
	}
	set.list = slices.Delete(set.list, last, last+1)
	return member
}
