package access

import (
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/internal/access/pattern"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/config"
)

// ErrDenied is wrapped by each error that says that no policy grants something.
var ErrDenied = errors.New("not authorized")

func denied(action, subject string) error {
	return fmt.Errorf("%w: no policy grants %s on %.100q", ErrDenied, action, subject)
}

// Rights are what one client may do. They belong to one goroutine at a time,
// and every answer is by the rules in force at the call.
type Rights struct {
	Identity
	clientID string
	sender   []byte
	rules    *rules
	standing *standing // nil if there are no policies, and the login holds
}

// A standing is a client's part in one set of rules.
type standing struct {
	revoked  error
	policies set
	values   pattern.Values
	// likely is the policy that granted the last publish. It is nil unless all
	// of the client's have one time to live, so that it does not matter which grants.
	likely  *policy
	uniform bool
	// granted is the last topic that these rules let it publish to, as most
	// clients repeat one, and timeToLive goes with it.
	granted    []byte
	timeToLive time.Duration
}

// Rights works out which policies apply, which is best done before the connection reaches its loop.
func (id Identity) Rights(clientID string) *Rights {
	r := &Rights{Identity: id, clientID: clientID}
	r.refresh()
	return r
}

func (r *Rights) current() *standing {
	if r.rules != r.gate.rules.Load() {
		r.refresh()
	}
	return r.standing
}

func (r *Rights) refresh() {
	r.rules, r.standing = r.gate.rules.Load(), nil
	revoked, all := r.rules.logins.recheck(r.login), r.rules.policies
	if revoked == nil && all == nil {
		return
	}
	s := &standing{revoked: revoked, uniform: true}
	if r.standing = s; all == nil {
		return
	}
	c := applicant{
		clientID: r.clientID, user: r.User(), protocol: config.MQTT,
		groups: r.rules.logins.groups(r.login), address: r.address, values: &s.values,
	}
	if r.amqp {
		c.protocol = config.AMQP
	}
	if r.login != nil {
		c.commonName = r.login.CommonName
	}
	s.values = pattern.NewValues(c.user, c.clientID, c.commonName, c.groups)
	s.policies = all.applyingTo(&c)
	for i := range s.policies.shared(all.publishing) {
		if s.likely == nil {
			s.likely = &all.list[i]
		} else if all.list[i].timeToLive != s.likely.timeToLive {
			s.likely, s.uniform = nil, false
			break
		}
	}
}

// Revoked says why the connection must end, if its login no longer holds. Ask
// when it reaches its loop and after each change of rules, before its subscriptions.
func (r *Rights) Revoked() error {
	if s := r.current(); s != nil && s.revoked != nil {
		return fmt.Errorf("%w: %w", ErrDenied, s.revoked)
	}
	return nil
}

// Publish reports whether the client may publish to a topic, and the longest that the message
// may live, or 0 for no limit. It allocates nothing, and locks only for a temporary destination.
func (r *Rights) Publish(topic []byte) (timeToLive time.Duration, ok bool) {
	switch {
	case r.rules != r.gate.rules.Load():
	case r.standing == nil:
		return 0, true
	case len(topic) > 0 && string(topic) == string(r.standing.granted):
		return r.standing.timeToLive, true
	}
	// The right to a temporary destination ends with it, so no "$" topic is remembered.
	timeToLive, ok = r.publish(topic)
	if s := r.standing; ok && s != nil && len(topic) > 0 && len(topic) <= grantedMax && topic[0] != '$' {
		s.granted, s.timeToLive = append(s.granted[:0], topic...), timeToLive
	}
	return timeToLive, ok
}

// grantedMax bounds what a connection keeps.
const grantedMax = 128

func (r *Rights) publish(topic []byte) (timeToLive time.Duration, ok bool) {
	s := r.current()
	switch {
	case s == nil:
		return 0, true
	case s.revoked != nil:
		return 0, false
	case s.likely != nil && pattern.MatchTopic(s.likely.pattern, topic, &s.values):
		return s.likely.timeToLive, true
	}
	all := r.rules.policies
	search := search{policies: all, client: s, topic: topic, first: len(all.list)}
	if search.walk(&all.published, topic); search.first < len(all.list) {
		granting := &all.list[search.first]
		if s.uniform {
			s.likely = granting
		}
		return granting.timeToLive, true
	}
	// A temporary destination's name cannot be guessed, so whoever has it was asked to reply.
	return 0, jms.IsTemporary(topic) && len(s.policies) > 0 && r.gate.temporaryExists(topic)
}

// PublishRefusal puts a refusal by Publish into words.
func PublishRefusal(topic []byte) error { return denied(config.Publish, string(topic)) }

// CreateTemporary allows a JMS temporary destination to any client that some policy is for.
func (r *Rights) CreateTemporary() error {
	if s := r.current(); s != nil && r.rules.policies != nil && len(s.policies) == 0 {
		return fmt.Errorf("%w: no policy is for this client", ErrDenied)
	}
	return r.Revoked()
}

// Sender names the publisher in its messages, for MayRead: by user and
// certificate, or if it is anonymous by client ID. It is nil while there are
// no policies. Only the first call allocates.
func (r *Rights) Sender() []byte {
	switch {
	case r.rules.policies == nil:
		return nil
	case r.sender != nil:
	case r.login == nil:
		r.sender = []byte("c" + r.clientID)
	default:
		r.sender = fmt.Appendf(nil, "u%d:%s%s", len(r.login.User), r.login.User, r.login.CommonName)
	}
	return r.sender
}
