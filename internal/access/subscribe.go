package access

import (
	"bytes"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access/pattern"
	"github.com/rotamq/rota/internal/config"
)

// Subscribe checks a subscription that the client asks for, and sets the spec's Policy and Permit.
// The spec must go to the engine next, which through Permit may refuse with ErrDenied too.
// If it is guarded, each delivery must pass MayRead.
func (r *Rights) Subscribe(spec *engine.Spec) (guarded bool, err error) {
	if err := r.Revoked(); err != nil || r.rules.policies == nil {
		return false, err
	}
	v := r.view()
	if spec.Policy, guarded, err = v.read(spec.Filter); err != nil || !isGlobal(spec.Key) {
		return guarded, err
	}
	name := policyName(spec.Key)
	control, receive := v.named(v.all.controlling, name), v.named(v.all.receiving, name)
	spec.Permit = func(creates bool) error {
		switch {
		case creates && control == nil:
			return denied(config.Control, name)
		case receive == nil:
			return denied(config.Receive, name)
		}
		return nil
	}
	if spec.Durable && control != nil {
		spec.Policy = control.forEngine
	} else if spec.Durable && receive != nil {
		spec.Policy = receive.forEngine
	}
	return false, nil
}

// Keep checks a subscription that the client already has: when its session
// resumes, and after each change of rules. It leaves the login to Revoked, so
// that a new password does not cost a session its subscriptions.
func (r *Rights) Keep(spec engine.Spec) (guarded bool, err error) {
	if r.current(); r.rules.policies == nil {
		return false, nil
	}
	v := r.view()
	if _, guarded, err = v.read(spec.Filter); err == nil && spec.Durable && isGlobal(spec.Key) {
		err = v.require(v.all.receiving, config.Receive, spec.Key)
	}
	return guarded, err
}

// KeepMember is Keep for a member's subscription. If that has lost its policy,
// or never had one, it takes the one that allows the client now.
func (r *Rights) KeepMember(member *engine.Member) error {
	spec := member.Spec()
	if _, err := r.Keep(spec); err != nil || spec.Policy.Name != "" {
		return err
	}
	old := spec.Policy
	spec.Policy = engine.Policy{}
	if _, err := r.Subscribe(&spec); err == nil && spec.Policy != old {
		member.Adopt(spec.Policy)
	}
	return nil
}

// Delete checks that the client may delete a durable subscription outright. Leaving one takes no right.
func (r *Rights) Delete(key engine.Key) error {
	if err := r.Revoked(); err != nil || r.rules.policies == nil || !isGlobal(key) {
		return err
	}
	v := r.view()
	return v.require(v.all.controlling, config.Control, key)
}

// MayRead checks one delivery of a guarded subscription. sender is the Sender of
// the message that a failure notice is about. It allocates nothing.
func (r *Rights) MayRead(topic, sender []byte) bool {
	s := r.current()
	if r.rules.policies == nil || !bytes.HasPrefix(topic, []byte(engine.NoticePrefix)) || len(sender) > 0 && bytes.Equal(sender, r.Sender()) {
		return true
	}
	all := r.rules.policies
	for i := range s.policies.shared(all.subscribing) {
		if all.list[i].readable.Has(topic[len(engine.NoticePrefix):], &s.values) {
			return true
		}
	}
	return false
}

// isGlobal reports whether subscription policies apply, if the subscription is durable.
func isGlobal(key engine.Key) bool {
	return key.Owner == engine.OwnerSharedDurable || key.Owner == engine.OwnerGroups || key.Owner == engine.OwnerNamed
}

// policyName is what a policy's Subscription is matched against: N, or N/F.
func policyName(key engine.Key) string {
	if key.Owner == engine.OwnerSharedDurable {
		return key.Name
	}
	return strings.TrimPrefix(key.Name, "/")
}

// A view is the policies as one client sees them.
type view struct {
	all    *policies
	client *standing
}

func (r *Rights) view() view { return view{r.rules.policies, r.standing} }

// first returns the client's first policy among some that suits, or nil.
func (v view) first(among set, suits func(*policy) bool) *policy {
	for i := range v.client.policies.shared(among) {
		if p := &v.all.list[i]; suits == nil || suits(p) {
			return p
		}
	}
	return nil
}

func (v view) named(among set, name string) *policy {
	return v.first(among, func(p *policy) bool { return pattern.Match(p.pattern, name, &v.client.values) })
}

func (v view) require(among set, action string, key engine.Key) error {
	if v.named(among, policyName(key)) == nil {
		return denied(action, policyName(key))
	}
	return nil
}

func (v view) covering(filter pattern.Filter) *policy {
	return v.first(v.all.subscribing, func(p *policy) bool { return p.readable.Covers(filter, &v.client.values) })
}

// read finds the topic policy for a subscription's filter.
func (v view) read(text string) (_ engine.Policy, guarded bool, _ error) {
	var granting *policy
	switch filter, valid := pattern.ParseFilter(text); {
	case !valid:
	case filter.Under(engine.NoticePrefix):
		granting, guarded = v.readNotices(filter)
	default:
		granting = v.covering(filter)
		guarded = filter.MayReach(engine.NoticePrefix) && v.first(v.all.readingAll, nil) == nil
	}
	if granting == nil {
		return engine.Policy{}, false, denied(config.Subscribe, text)
	}
	return granting.forEngine, guarded, nil
}

// readNotices goes by the rights to the original topics alone. A grant of the notices' own topics counts for nothing.
func (v view) readNotices(filter pattern.Filter) (_ *policy, guarded bool) {
	if originals, ok := filter.Cut(engine.NoticePrefix); ok {
		if p := v.covering(originals); p != nil {
			return p, false
		}
	}
	if p := v.first(v.all.readingAll, nil); p != nil {
		return p, false
	}
	// It still takes some grant, whose limits bound the backlog.
	for _, among := range []set{v.all.subscribing, v.all.publishing} {
		if p := v.first(among, nil); p != nil {
			return &policy{forEngine: engine.Policy{Name: p.forEngine.Name, Terms: p.forEngine.Terms}}, true
		}
	}
	return nil, false
}
