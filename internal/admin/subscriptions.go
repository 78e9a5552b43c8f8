package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

func by[T any, K cmp.Ordered](key func(*T) K) func(a, b *T) int {
	return func(a, b *T) int { return cmp.Compare(key(a), key(b)) }
}

type subscription = api.Subscription

func bySubscriptionName(a, b *Row) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Owner, b.Owner), strings.Compare(a.ID, b.ID))
}

var subscriptionSorts = map[string]func(a, b *Row) int{
	"Name":          bySubscriptionName,
	"Owner":         by(func(s *Row) string { return s.Owner }),
	"Filter":        by(func(s *Row) string { return s.Filter }),
	"Node":          by(func(s *Row) string { return s.Node }),
	"Backlog":       by(func(s *Row) int64 { return s.Backlog }),
	"OldestSeconds": by(func(s *Row) float64 { return s.OldestSeconds }),
	"InFlight":      by(func(s *Row) int64 { return s.InFlight }),
	"Consumers":     by(func(s *Row) int64 { return s.Consumers }),
	"Published":     by(func(s *Row) int64 { return s.Published }),
	"Dropped":       by(func(s *Row) int64 { return s.Dropped }),
}

func isDurable(s *Row) bool        { return s.Durable }
func isNonDurable(s *Row) bool     { return !s.Durable }
func isAdministrative(s *Row) bool { return s.Administrative }

var subscriptionKinds = map[string]func(*Row) bool{
	"durable":        isDurable,
	"non-durable":    isNonDurable,
	"administrative": isAdministrative,
	"shared":         func(s *Row) bool { return s.Shared },
	"backlogged":     func(s *Row) bool { return s.Backlog > 0 },
}

func (c *call) subscriptionSelection() selection[Row] {
	found, owner, name := c.search(), c.exactly("Owner"), c.exactly("Name")
	return selection[Row]{
		page:   pageOf(c, bySubscriptionName, subscriptionSorts),
		named:  func(r *Row) bool { return owner(r.Owner) && name(r.Name) && found(r.Owner, r.Name, r.Filter) },
		wanted: choose(c, "Only", all, subscriptionKinds),
	}
}

func (c *call) listSubscriptions() (any, error) {
	s := c.subscriptionSelection()
	gaps, err := c.selectSubscriptions(s)
	list := []subscription{}
	for _, row := range s.rows() {
		list = append(list, row.Subscription)
	}
	return api.SubscriptionPage{Total: s.total, Subscriptions: list, Gaps: gaps}, err
}

func (c *call) showSubscription() (any, error) { return c.backend.Subscription(c.PathValue("ID")) }

const subscriptionDeleted = "The subscription is deleted."

func (c *call) deleteSubscription() (any, error) {
	return done(subscriptionDeleted, nil, c.backend.DeleteSubscription(c.PathValue("ID")))
}

func (c *call) deleteSubscriptionNamed() (any, error) {
	return done(subscriptionDeleted, nil, c.backend.DeleteSubscriptionNamed(c.PathValue("ClientID"), c.PathValue("SubName")))
}

func (c *call) purge() (any, error) {
	purged, err := c.backend.Purge(c.PathValue("ID"))
	return purgeOutcome(purged), err
}

func purgeOutcome(purged int64) api.Outcome {
	return api.Outcome{Version: api.Version, Code: api.Success, Message: fmt.Sprintf("Messages purged: %d.", purged), Purged: &purged}
}

func (c *call) peekLimit() int { return c.number("Limit", 10, 1, 100) }

func (c *call) peek() (any, error) {
	limit := c.peekLimit()
	if c.invalid != nil {
		return nil, c.invalid
	}
	messages, err := c.backend.Peek(c.PathValue("ID"), limit)
	return api.Messages{Messages: append([]api.Message{}, messages...)}, err
}

func (c *call) configureSubscription() (any, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	changes, err := members(body, "the body")
	if err != nil {
		return nil, err
	}
	return done("The options are changed.", nil, c.backend.Configure(c.PathValue("ID"), func(o *api.Options) error {
		for _, change := range changes {
			if err := setOption(o, change); err != nil {
				return err
			}
		}
		return nil
	}))
}

func setOption(o *api.Options, change member) error {
	switch change.name {
	case "Dispatch":
		return assign(&o.Dispatch, change)
	case "IdleExpiry":
		return assign(&o.IdleExpiry, change)
	case "MaxDeliveries":
		return assign(&o.MaxDeliveries, change)
	case "MaxMessages":
		return assign(&o.MaxMessages, change)
	case "MaxMessagesBehavior":
		return assign(&o.MaxMessagesBehavior, change)
	}
	return api.Errorf(api.BadName, "%.100q cannot be changed; Dispatch, IdleExpiry, MaxDeliveries, MaxMessages and MaxMessagesBehavior can", change.name)
}

// assign unsets the option for null. A zero would unset it too, which its sender cannot have meant.
func assign[T string | int64](option *T, change member) error {
	var zero T
	*option = zero
	if err := json.Unmarshal(change.value, option); err != nil || *option == zero && string(change.value) != "null" {
		return api.Errorf(api.BadValue, "%s cannot be %.100s; null unsets an option, and -1 lifts a limit", change.name, change.value)
	}
	return nil
}
