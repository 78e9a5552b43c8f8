package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

const subscriptionsPath = "/api/v1/subscriptions"

type subscriptionsCommand struct {
	remoteFlags

	List   subscriptionsListCommand   `cmd:"" default:"withargs" help:"List subscriptions (the default)."`
	Show   subscriptionsShowCommand   `cmd:"" help:"Show a subscription's members, options and drops."`
	Peek   subscriptionsPeekCommand   `cmd:"" help:"Print a subscription's oldest messages, and leave them there."`
	Set    subscriptionsSetCommand    `cmd:"" help:"Change a subscription's options, and keep its backlog."`
	Purge  subscriptionsPurgeCommand  `cmd:"" help:"Discard a subscription's backlog."`
	Delete subscriptionsDeleteCommand `cmd:"" help:"Delete a subscription that is not in use, with its backlog."`
}

type subscriptionsListCommand struct {
	Search string `placeholder:"TEXT" help:"Only those with this text in the owner, name or filter."`
	Only   string `placeholder:"KIND" help:"durable, non-durable, shared, administrative or backlogged."`
	Sort   string `placeholder:"KEY" help:"Name (the default), Owner, Filter, Node, Backlog, OldestSeconds, InFlight, Consumers, Published or Dropped."`
	pageFlags
}

func (c *subscriptionsListCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	var page api.SubscriptionPage
	if err := parent.get(ctx, subscriptionsPath, c.query(c.Search, c.Only, c.Sort), &page); err != nil {
		return err
	}
	defer c.noteRest(len(page.Subscriptions), page.Total)
	return parent.printPartial(page, page.Gaps, func(t *table) { t.subscriptions(page.Subscriptions) })
}

func (t *table) subscriptions(list []api.Subscription) {
	t.rowOn(nodeHeading(list, subscriptionNode), "OWNER", "NAME", "FILTER", "KIND", "CONSUMERS", "BACKLOG", "IN FLIGHT", "OLDEST", "DROPPED")
	for _, s := range list {
		t.rowOn(subscriptionNode(s), s.Owner, s.Name, s.Filter, kind(s), s.Consumers, s.Backlog, s.InFlight, oldest(s), s.Dropped)
	}
}

func subscriptionNode(s api.Subscription) string {
	if s.Spans {
		return "(all)"
	}
	return s.Node
}

func kind(s api.Subscription) string {
	var words []string
	for _, trait := range []struct {
		has  bool
		word string
	}{{s.Durable, "durable"}, {s.Shared, "shared"}, {s.Exclusive, "exclusive"}, {s.Administrative, "admin"}} {
		if trait.has {
			words = append(words, trait.word)
		}
	}
	return strings.Join(words, ",")
}

func oldest(s api.Subscription) string {
	if s.Backlog == 0 {
		return ""
	}
	return (time.Duration(s.OldestSeconds) * time.Second).String()
}

type subscriptionArguments struct {
	Owner string `arg:"" help:"The owner, as listed; or alone, the subscription's ID."`
	Name  string `arg:"" optional:"" help:"The name, as listed."`
}

// path looks the subscription up, and refuses to choose among several.
func (a subscriptionArguments) path(ctx context.Context, f *remoteFlags) (string, error) {
	if a.Name == "" {
		return subscriptionsPath + "/" + url.PathEscape(a.Owner), nil
	}
	var page api.SubscriptionPage
	if err := f.get(ctx, subscriptionsPath, url.Values{"Owner": {a.Owner}, "Name": {a.Name}}, &page); err != nil {
		return "", err
	}
	var ids []string
	for _, s := range page.Subscriptions {
		ids = append(ids, s.ID)
	}
	switch len(ids) {
	case 0:
		return "", cmp.Or(incomplete(page.Gaps), fmt.Errorf("%q has no subscription %q", a.Owner, a.Name))
	case 1:
		return subscriptionsPath + "/" + url.PathEscape(ids[0]), nil
	}
	return "", fmt.Errorf("%q has %d subscriptions named %q; give one of their IDs instead: %s", a.Owner, page.Total, a.Name, strings.Join(ids, ", "))
}

func (c *subscriptionsCommand) changeOne(ctx context.Context, which subscriptionArguments, method, suffix string, body any) error {
	path, err := which.path(ctx, &c.remoteFlags)
	if err != nil {
		return err
	}
	return c.change(ctx, method, path+suffix, nil, body)
}

type subscriptionsShowCommand struct{ subscriptionArguments }

func (c *subscriptionsShowCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	path, err := c.path(ctx, &parent.remoteFlags)
	if err != nil {
		return err
	}
	var s api.SubscriptionDetail
	if err := parent.get(ctx, path, nil, &s); err != nil {
		return err
	}
	return parent.printPartial(s, s.Gaps, func(t *table) {
		t.row("ID", s.ID)
		t.row("Owner", s.Owner)
		t.row("Name", s.Name)
		t.row("Filter", s.Filter)
		t.row("Selector", s.Selector)
		t.row("Kind", kind(s.Subscription))
		if s.Node != "" {
			t.row("Node", s.Node)
		}
		t.row("Policy", s.Policy)
		t.row("Dispatch", s.Options.Dispatch)
		t.row("IdleExpiry", limit(s.Options.IdleExpiry))
		t.row("MaxDeliveries", limit(s.Options.MaxDeliveries))
		t.row("MaxMessages", limit(s.Options.MaxMessages))
		t.row("MaxMessagesBehavior", s.Options.MaxMessagesBehavior)
		t.row("Backlog", s.Backlog)
		t.row("In flight", s.InFlight)
		t.row("Oldest", oldest(s.Subscription))
		t.row("Published", s.Published)
		t.row("Rejected", s.Rejected)
		for _, reason := range slices.Sorted(maps.Keys(s.Drops)) {
			t.row("Dropped, "+reason, s.Drops[reason])
		}
		for _, part := range s.Parts {
			t.row("On "+part.Node, fmt.Sprintf("members %d, backlog %d, in flight %d", part.Consumers, part.Backlog, part.InFlight))
		}
		for _, member := range s.Members {
			t.row("Member", member)
		}
	})
}

func limit(n int64) string {
	if n <= 0 {
		return "none"
	}
	return strconv.FormatInt(n, 10)
}

type subscriptionsPeekCommand struct {
	subscriptionArguments
	Limit int `default:"10" placeholder:"N" help:"Most messages, up to 100 (default: ${default})."`
}

func (c *subscriptionsPeekCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	path, err := c.path(ctx, &parent.remoteFlags)
	if err != nil {
		return err
	}
	var reply api.Messages
	if err := parent.get(ctx, path+"/messages", url.Values{"Limit": {strconv.Itoa(c.Limit)}}, &reply); err != nil {
		return err
	}
	return parent.printPartial(reply, reply.Gaps, func(t *table) {
		t.row("TOPIC", "QOS", "BYTES", "PAYLOAD")
		for _, m := range reply.Messages {
			if m.Encoding != "text" {
				m.Payload = m.Encoding + ":" + m.Payload
			}
			if m.Truncated {
				m.Payload += "…"
			}
			t.row(m.Topic, m.QoS, m.Size, m.Payload)
		}
	})
}

type subscriptionsSetCommand struct {
	subscriptionArguments
	Option []string `short:"o" required:"" sep:"none" placeholder:"NAME=VALUE" help:"Dispatch, IdleExpiry, MaxDeliveries, MaxMessages or MaxMessagesBehavior. An empty value unsets it. Repeatable."`
}

func (c *subscriptionsSetCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	options := map[string]any{}
	for _, option := range c.Option {
		name, value, found := strings.Cut(option, "=")
		switch number, err := strconv.ParseInt(value, 10, 64); {
		case !found:
			return errors.New("--option: want NAME=VALUE")
		case value == "":
			options[name] = nil
		case err == nil:
			options[name] = number
		default:
			options[name] = value
		}
	}
	return parent.changeOne(ctx, c.subscriptionArguments, http.MethodPatch, "", options)
}

type subscriptionsPurgeCommand struct{ subscriptionArguments }

func (c *subscriptionsPurgeCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	return parent.changeOne(ctx, c.subscriptionArguments, http.MethodDelete, "/messages", nil)
}

type subscriptionsDeleteCommand struct{ subscriptionArguments }

func (c *subscriptionsDeleteCommand) Run(ctx context.Context, parent *subscriptionsCommand) error {
	return parent.changeOne(ctx, c.subscriptionArguments, http.MethodDelete, "", nil)
}
