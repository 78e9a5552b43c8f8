package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Unlimited states that a limit of Terms does not apply, where 0 leaves it unset.
const Unlimited = -1

// Terms are the attributes of a subscription that can change while it lives.
// A zero field is unset. The values of their types are stored, and never change.
type Terms struct {
	// IdleExpiry is how many seconds the subscription outlives its last consumer.
	IdleExpiry    int64
	MaxDeliveries int64
	// MaxMessages bounds the backlog, and Overflow says what happens then.
	MaxMessages int64
	Overflow    Overflow
	Dispatch    Dispatch
	QoS         QoSLimit
}

// Or fills the unset fields of t from other.
func (t Terms) Or(other Terms) Terms {
	return Terms{
		IdleExpiry:    cmp.Or(t.IdleExpiry, other.IdleExpiry),
		MaxDeliveries: cmp.Or(t.MaxDeliveries, other.MaxDeliveries),
		MaxMessages:   cmp.Or(t.MaxMessages, other.MaxMessages),
		Overflow:      cmp.Or(t.Overflow, other.Overflow),
		Dispatch:      cmp.Or(t.Dispatch, other.Dispatch),
		QoS:           cmp.Or(t.QoS, other.QoS),
	}
}

// A Dispatch is how a shared subscription picks a member for a message.
type Dispatch uint8

// The modes after RoundRobin keep each key in order on one member.
const (
	RoundRobin Dispatch = iota + 1
	ByTopic
	ByClient
	ByKey
)

var dispatchNames = []string{"round-robin", "by-topic", "by-client", "by-key"}

func (d Dispatch) String() string { return dispatchNames[max(d, RoundRobin)-1] }

// ParseDispatch is the inverse of Dispatch.String.
func ParseDispatch(name string) (Dispatch, error) {
	if i := slices.Index(dispatchNames, name); i >= 0 {
		return Dispatch(i + 1), nil
	}
	return 0, errors.New("want round-robin, by-topic, by-client or by-key")
}

// An Overflow is what a full subscription does with a message above QoS 0.
// Unset, one in memory pauses its publishers and a durable one refuses.
type Overflow uint8

// The choices besides the default.
const (
	RejectNew Overflow = iota + 1
	DiscardOld
)

// A QoSLimit caps the QoS of a subscription's deliveries.
type QoSLimit uint8

// AtMostQoS2 is the same as no limit.
const (
	AtMostQoS0 QoSLimit = iota + 1
	AtMostQoS1
	AtMostQoS2
)

// A QoSFilter keeps messages out of a subscription by their QoS.
type QoSFilter uint8

// The zero QoSFilter keeps nothing out.
const (
	OnlyQoS0 QoSFilter = iota + 1
	AboveQoS0
)

// A Policy is what the policy that allows a subscription says about it. It
// supplies what the subscription's creator leaves unset.
type Policy struct {
	Name     string
	Terms    Terms
	Selector string
}

// ErrTermsMismatch refuses a joiner that states what the subscription does not have.
var ErrTermsMismatch = errors.New("the subscription exists with other options")

var defaultTerms = Terms{IdleExpiry: Unlimited, MaxDeliveries: Unlimited, Dispatch: RoundRobin}

// admits names the first option in which a joiner contradicts t.
func (t Terms) admits(stated Terms) error {
	t = t.Or(defaultTerms)
	mismatch := func(option string, has, wants any) error {
		return fmt.Errorf("%w: its %s is %v, not %v", ErrTermsMismatch, option, has, wants)
	}
	switch stated = stated.Or(t); {
	case stated.Dispatch != t.Dispatch:
		return mismatch("rota_dispatch", t.Dispatch, stated.Dispatch)
	case stated.IdleExpiry != t.IdleExpiry:
		return mismatch("rota_expiry", limitText(t.IdleExpiry), limitText(stated.IdleExpiry))
	case stated.MaxDeliveries != t.MaxDeliveries:
		return mismatch("rota_max_deliveries", limitText(t.MaxDeliveries), limitText(stated.MaxDeliveries))
	}
	return nil
}

func limitText(limit int64) string {
	if limit == Unlimited {
		return "unlimited"
	}
	return strconv.FormatInt(limit, 10)
}
