package admin

import (
	"context"

	"github.com/rotamq/rota/internal/admin/api"
)

// A Backend is the broker as the API sees it. Its methods are safe for
// concurrent use, return once a change is synced, and refuse with an *api.Error.
type Backend interface {
	Figures() (api.Figures, error)
	// Warnings are the standing conditions that need an operator.
	Warnings() []string

	// Subscriptions visits each; the row dies with the call.
	Subscriptions(ctx context.Context, visit func(*Row)) error
	Subscription(id string) (api.SubscriptionDetail, error)
	DeleteSubscription(id string) error
	DeleteSubscriptionNamed(owner, name string) error
	Purge(id string) (purged int64, err error)
	Peek(id string, limit int) ([]api.Message, error)
	// Configure lets edit change the options that the subscription itself states.
	Configure(id string, edit func(*api.Options) error) error

	Clients(visit func(*api.Client)) error
	Disconnect(clientID string) error
	DeleteSession(clientID string) error

	// ObjectTypes and Objects list the configuration, policies in the order in which they are tried.
	ObjectTypes() []string
	Objects() []api.Object
	// PutObjects merges the fields of each into the object of its name, all or nothing.
	PutObjects([]api.Object) (warnings []string, err error)
	DeleteObject(objectType, name string, consent api.Consent) (warnings []string, err error)
	Reload(consent api.Consent) (warnings []string, err error)
}

// A Row is a subscription with what Amlen's listing adds.
type Row struct {
	api.Subscription
	Policy, ConfigType                          string
	BacklogHigh, MaxMessages, Rejected, Expired int64
	// Remote counts those of Consumers that are on other nodes.
	Remote int64
}
