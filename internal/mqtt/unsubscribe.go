package mqtt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
)

// forgetEnded drops the subscriptions that were deleted or idled out while the
// session was not attached to them.
func (s *session) forgetEnded() {
	// Backwards, since a removal moves the last one.
	for _, sub := range slices.Backward(s.subscriptions.list) {
		if sub.member.Ended() {
			s.logLostSubscription(sub.filter)
			s.takeSubscription(sub.filter).Unsubscribe()
		}
	}
}

func (s *session) logLostSubscription(filter string) {
	s.hub.log.Info("a session lost a subscription that was deleted or idled out",
		"client", quietlog.Clip(s.clientID), "filter", quietlog.Clip(filter))
}

func (c *conn) unsubscribe(request *packet.Subscribe) {
	s := c.session
	var (
		reasons []packet.Reason
		remark  string
		stored  bool
	)
	for f := range request.Filters() {
		member := s.takeSubscription(f.Text)
		if member == nil {
			reasons = append(reasons, packet.NoSubscriptionExisted)
			continue
		}
		reasons = append(reasons, packet.Success)
		delete(c.unvetted, member)
		if member.Spec().Key.Owner != engine.OwnerNamed {
			stored = member.Unsubscribe() || stored || s.persistent
			continue
		}
		stored = true
		if err := s.cancel(member); err != nil && remark == "" {
			remark = fmt.Sprintf("%.64q stays: %v", f.Text, err)
		}
	}
	if stored {
		c.syncFirst()
	}
	c.wrote(c.peer.AppendSuback(c.output(), packet.TypeUnsuback, request.PacketID, reasons, remark))
}

var errStillWanted = errors.New("it has other consumers, or an administrator declared it")

// cancel leaves a named durable, and deletes it or says why not.
func (s *session) cancel(member *engine.Member) error {
	err := s.conn.rights.Delete(member.Spec().Key)
	if err == nil {
		err = s.mayKeep(member)
	}
	if err != nil {
		member.Unsubscribe()
		return err
	}
	if member.Cancel(); !member.Ended() {
		return errStillWanted
	}
	return nil
}

func (s *session) dropSubscriptions() {
	for _, sub := range s.subscriptions.list {
		s.eraseSubscription(sub.filter)
		sub.member.Unsubscribe()
	}
	s.subscriptions = subscriptionSet{}
}

// takeSubscription removes a filter from the session. It returns the member,
// which has yet to leave, or nil.
func (s *session) takeSubscription(filter string) *engine.Member {
	member := s.subscriptions.remove(filter)
	if member != nil {
		s.eraseSubscription(filter)
	}
	return member
}
