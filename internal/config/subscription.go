package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
)

// A Subscription is an administrative subscription of any Kind.
type Subscription struct {
	Kind Kind
	Label
	// TopicFilter is empty in the kinds that are named /N/F.
	TopicFilter string `key:"TopicFilter"`
	// The policy supplies the options that are unset here. A NonpersistentAdminSub
	// may name a topic policy, and the others a subscription policy.
	SubscriptionPolicy string `key:"SubscriptionPolicy"`
	TopicPolicy        string `key:"TopicPolicy"`

	MaxQualityOfService    *int   `key:"MaxQualityOfService"`
	AddRetainedMsgs        *bool  `key:"AddRetainedMsgs"` // nil means true
	QualityOfServiceFilter string `key:"QualityOfServiceFilter" oneof:"None QoS=0 QoS>0"`
	// Exclusive is for a NamedDurableAdminSub.
	Exclusive bool `key:"Exclusive"`
	Options
}

var owners = map[Kind]string{
	AdminSubscription:        engine.OwnerGroups,
	DurableNamespaceAdminSub: engine.OwnerSharedDurable,
	NonpersistentAdminSub:    engine.OwnerSharedNonDurable,
	NamedDurableAdminSub:     engine.OwnerNamed,
}

// Key is what the engine knows the subscription by.
func (s *Subscription) Key() engine.Key { return engine.Key{Owner: owners[s.Kind], Name: s.Name} }

func (s *Subscription) namesItsFilter() bool {
	return s.Kind == AdminSubscription || s.Kind == NamedDurableAdminSub
}

// Filter is the topic filter, wherever the kind keeps it.
func (s *Subscription) Filter() string {
	if !s.namesItsFilter() {
		return s.TopicFilter
	}
	_, filter, _ := strings.Cut(strings.TrimPrefix(s.Name, "/"), "/")
	return filter
}

func (s *Subscription) check() *fault {
	volatile := s.Kind == NonpersistentAdminSub
	switch qos := s.MaxQualityOfService; {
	case qos != nil && (*qos < 0 || *qos > 2):
		return badValue("MaxQualityOfService", *qos, errors.New("want 0, 1 or 2"))
	case s.Exclusive && s.Kind != NamedDurableAdminSub:
		return faultAt("Exclusive", "only a %s can be Exclusive", NamedDurableAdminSub)
	case volatile && s.SubscriptionPolicy != "":
		return faultAt("SubscriptionPolicy", "this kind takes a TopicPolicy, not a SubscriptionPolicy")
	case !volatile && s.TopicPolicy != "":
		return faultAt("TopicPolicy", "this kind takes a SubscriptionPolicy, not a TopicPolicy")
	}
	return cmp.Or(s.Label.check(), s.checkNameAndFilter(), s.Options.check())
}

func (s *Subscription) checkNameAndFilter() *fault {
	filter := s.Filter()
	err := checkFilter(filter)
	if strings.HasPrefix(filter, jms.QueuePrefix) || strings.HasPrefix(filter, jms.TemporaryQueuePrefix) {
		err = errors.New("a JMS queue takes no subscriptions")
	}
	if !s.namesItsFilter() {
		switch {
		case strings.Contains(s.Name, "/"):
			return badValue(nameKey, s.Name, errors.New("want a name without a slash"))
		case filter == "":
			return missing("TopicFilter")
		}
		return badValue("TopicFilter", filter, err)
	}
	rest, rooted := strings.CutPrefix(s.Name, "/")
	if name, _, _ := strings.Cut(rest, "/"); !rooted || name == "" || filter == "" || strings.ContainsAny(name, "+#") {
		err = errors.New("want /NAME/FILTER, such as /workers/jobs/#")
	} else if s.TopicFilter != "" && s.TopicFilter != filter {
		return faultAt("TopicFilter", "this kind takes its filter from its name, /NAME/FILTER")
	}
	return badValue(nameKey, s.Name, err)
}

// policyOf returns the policy that s names, or the zero one if it names none.
func (o Objects) policyOf(s *Subscription) (engine.Policy, *fault) {
	kind, name := SubscriptionPolicyKind, s.SubscriptionPolicy
	if s.Kind == NonpersistentAdminSub {
		kind, name = TopicPolicyKind, s.TopicPolicy
	}
	switch p := o.find(kind, name).(type) {
	case *TopicPolicy:
		return p.ForEngine(), nil
	case *SubscriptionPolicy:
		return p.ForEngine(), nil
	}
	if name == "" {
		return engine.Policy{}, nil
	}
	return engine.Policy{}, badValue(string(kind), name, fmt.Errorf("there is no such %s", kind))
}

// Spec is what Loop.Declare takes for one of o's subscriptions. A policy that is gone supplies nothing.
func (o Objects) Spec(s *Subscription, compile func(selector string) (engine.Selector, error)) (engine.Spec, error) {
	policy, _ := o.policyOf(s)
	spec := engine.Spec{
		Key: s.Key(), Filter: s.Filter(), Shared: true, Exclusive: s.Exclusive,
		Durable: s.Kind != NonpersistentAdminSub,
		Replay:  s.AddRetainedMsgs == nil || *s.AddRetainedMsgs,
		Terms:   s.Terms(), Policy: policy,
		QoSFilter: map[string]engine.QoSFilter{"QoS=0": engine.OnlyQoS0, "QoS>0": engine.AboveQoS0}[s.QualityOfServiceFilter],
	}
	if s.MaxQualityOfService != nil {
		spec.Terms.QoS = engine.AtMostQoS0 + engine.QoSLimit(*s.MaxQualityOfService)
	}
	var err error
	if s.Selector != "" {
		spec.Selector, err = compile(s.Selector)
	}
	return spec, err
}
