package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access/pattern"
	"github.com/rotamq/rota/internal/selector"
)

// A Limit is a positive number, Unlimited, or 0 if it is unset.
type Limit int64

// Unlimited is written "unlimited".
const Unlimited Limit = engine.Unlimited

const (
	maxLimit       = math.MaxInt32
	maxMaxMessages = 20_000_000
)

func (l Limit) String() string {
	if l == Unlimited {
		return "unlimited"
	}
	return strconv.FormatInt(int64(l), 10)
}

func parseLimit(text string) (Limit, error) {
	if strings.EqualFold(text, Unlimited.String()) {
		return Unlimited, nil
	}
	n, err := parseCount(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("want a whole number from 1 to %d, or unlimited", maxLimit)
	}
	return Limit(n), nil
}

// Options are what a policy or an administrator sets on a subscription.
type Options struct {
	MaxMessages         Limit  `key:"MaxMessages"`
	MaxMessagesBehavior string `key:"MaxMessagesBehavior" oneof:"RejectNewMessages DiscardOldMessages"`
	Dispatch            string `key:"rota_dispatch" oneof:"round-robin by-topic by-client by-key"`
	Expiry              Limit  `key:"rota_expiry"`
	MaxDeliveries       Limit  `key:"rota_max_deliveries"`
	Selector            string `key:"rota_selector"`
}

// Terms is all of the options but the selector.
func (o Options) Terms() engine.Terms {
	terms := engine.Terms{IdleExpiry: int64(o.Expiry), MaxDeliveries: int64(o.MaxDeliveries), MaxMessages: int64(o.MaxMessages)}
	terms.Dispatch, _ = engine.ParseDispatch(o.Dispatch) // unset, if it is empty
	switch {
	case o.MaxMessagesBehavior == "DiscardOldMessages":
		terms.Overflow = engine.DiscardOld
	case o.MaxMessagesBehavior != "" || o.MaxMessages > 0:
		terms.Overflow = engine.RejectNew
	}
	return terms
}

func (o Options) check() *fault {
	if o.MaxMessages > maxMaxMessages {
		return badValue("MaxMessages", o.MaxMessages, fmt.Errorf("want 1 to %d, or unlimited", maxMaxMessages))
	}
	return badValue("rota_selector", o.Selector, errorOf(selector.Compile(o.Selector)))
}

func errorOf[T any](_ T, err error) error { return err }

// Criteria say which clients a policy is for. All that are set must hold.
type Criteria struct {
	ClientID      string `key:"ClientID" longest:"1024"`
	UserID        string `key:"UserID" longest:"1024"`
	GroupID       string `key:"GroupID" longest:"1024"`
	CommonNames   string `key:"CommonNames" longest:"1024"`
	ClientAddress string `key:"ClientAddress" form:"LIST" longest:"8192"`
	Protocol      string `key:"Protocol" form:"LIST" longest:"1024"`
}

// An Audience is Criteria, parsed. A nil field admits everyone.
type Audience struct {
	ClientID, UserID, GroupID, CommonName pattern.Pattern
	Addresses                             []AddressRange
	Protocols                             []string // MQTT and AMQP
}

// Audience parses the criteria.
func (c Criteria) Audience() (Audience, error) {
	audience, fault := c.parse()
	if fault != nil {
		return Audience{}, fault
	}
	return audience, nil
}

func (c Criteria) parse() (a Audience, first *fault) {
	if c == (Criteria{}) {
		return a, &fault{cause: fmt.Errorf(`a criterion %w: give ClientID ("*" for everyone), UserID, GroupID, CommonNames, ClientAddress or Protocol`, ErrMissing)}
	}
	parse := func(key, text string, variables ...pattern.Kind) pattern.Pattern {
		p, err := pattern.Parse(text, variables...)
		first = cmp.Or(first, badValue(key, text, err))
		return p
	}
	a.ClientID = parse("ClientID", c.ClientID, pattern.UserID, pattern.CommonName)
	a.UserID, a.GroupID, a.CommonName = parse("UserID", c.UserID), parse("GroupID", c.GroupID), parse("CommonNames", c.CommonNames)
	list := func(key, text string, add func(item string) error) {
		if text == "" || text == "*" {
			return
		}
		for item := range strings.SplitSeq(text, ",") {
			first = cmp.Or(first, badValue(key, text, add(strings.TrimSpace(item))))
		}
	}
	list("ClientAddress", c.ClientAddress, func(item string) error {
		addresses, err := parseAddressRange(item)
		a.Addresses = append(a.Addresses, addresses)
		return err
	})
	list("Protocol", c.Protocol, func(item string) error {
		name, err := oneOf(item, "MQTT", "JMS", "AMQP")
		a.Protocols = append(a.Protocols, map[string]string{"MQTT": MQTT, "JMS": AMQP, "AMQP": AMQP}[name])
		return err
	})
	return a, first
}

// The actions of an ActionList.
const (
	Publish   = "Publish"
	Subscribe = "Subscribe"
	Receive   = "Receive"
	Control   = "Control"
)

// A Policy is what topic and subscription policies have in common.
type Policy struct {
	Label
	Criteria
	ActionList string `key:"ActionList" form:"LIST" required:""`
	Options
	// DefaultSelectionRule is Amlen's name for rota_selector.
	DefaultSelectionRule string `key:"DefaultSelectionRule"`
}

// Grants reports whether an action is in the ActionList.
func (p Policy) Grants(action string) bool {
	return slices.ContainsFunc(splitList(p.ActionList), func(item string) bool { return strings.EqualFold(item, action) })
}

// ForEngine is what the policy says about the subscriptions that it allows.
func (p Policy) ForEngine() engine.Policy {
	return engine.Policy{Name: p.Name, Terms: p.Terms(), Selector: cmp.Or(p.Selector, p.DefaultSelectionRule)}
}

func (p Policy) checkWith(actions ...string) *fault {
	if len(splitList(p.ActionList)) == 0 {
		return missing("ActionList")
	}
	if p.Selector != "" && p.DefaultSelectionRule != "" {
		return faultAt("rota_selector", "give rota_selector or DefaultSelectionRule, which mean the same, not both")
	}
	_, criteriaFault := p.parse()
	return cmp.Or(
		p.Label.check(), criteriaFault, p.Options.check(),
		badValue("ActionList", p.ActionList, checkEach(splitList(p.ActionList), func(item string) error { return errorOf(oneOf(item, actions...)) })),
		badValue("DefaultSelectionRule", p.DefaultSelectionRule, errorOf(selector.Compile(p.DefaultSelectionRule))))
}

// A TopicPolicy grants Publish and Subscribe.
type TopicPolicy struct {
	Policy
	Topic string `key:"Topic" required:"" longest:"1024"`
	// MaxMessageTimeToLive is in seconds.
	MaxMessageTimeToLive           Limit `key:"MaxMessageTimeToLive" form:"TEXT"`
	DisconnectedClientNotification bool  `key:"DisconnectedClientNotification"`
}

// Pattern parses Topic.
func (p *TopicPolicy) Pattern() (pattern.Pattern, error) { return pattern.ParseTopic(p.Topic) }

func (p *TopicPolicy) check() *fault {
	if p.DisconnectedClientNotification {
		return badValue("DisconnectedClientNotification", true, errors.New("these notifications are not supported; want false"))
	}
	return cmp.Or(p.checkWith(Publish, Subscribe), badValue("Topic", p.Topic, cmp.Or(errorOf(p.Pattern()), checkNoPrefix(p.Topic))))
}

// A SubscriptionPolicy grants Control and Receive on global-shared durable subscriptions.
type SubscriptionPolicy struct {
	Policy
	Subscription string `key:"Subscription" required:"" longest:"1024"`
}

// Pattern parses Subscription.
func (p *SubscriptionPolicy) Pattern() (pattern.Pattern, error) {
	return pattern.Parse(p.Subscription, pattern.UserID, pattern.GroupID, pattern.CommonName)
}

func (p *SubscriptionPolicy) check() *fault {
	return cmp.Or(p.checkWith(Receive, Control), badValue("Subscription", p.Subscription, errorOf(p.Pattern())))
}
