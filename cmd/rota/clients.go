package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

type clientsCommand struct {
	remoteFlags

	List       clientsListCommand       `cmd:"" default:"withargs" help:"List connected clients and offline sessions (the default)."`
	Show       clientsShowCommand       `cmd:"" help:"Show a client and the subscriptions that it owns."`
	Disconnect clientsDisconnectCommand `cmd:"" help:"Close a client's connection. A persistent session stays."`
	Delete     clientsDeleteCommand     `cmd:"" help:"Delete an offline MQTT session, with its subscriptions and their backlog."`
}

type clientsListCommand struct {
	Search string `placeholder:"TEXT" help:"Only those with this text in the client ID, user or address."`
	Only   string `placeholder:"STATE" help:"connected or offline."`
	Sort   string `placeholder:"KEY" help:"ClientID (the default), User, Protocol, Address, Node, Since or Subscriptions."`
	pageFlags
}

func (c *clientsListCommand) Run(ctx context.Context, parent *clientsCommand) error {
	var page api.ClientPage
	if err := parent.get(ctx, "/api/v1/clients", c.query(c.Search, c.Only, c.Sort), &page); err != nil {
		return err
	}
	defer c.noteRest(len(page.Clients), page.Total)
	return parent.printPartial(page, page.Gaps, func(t *table) { t.clients(page.Clients) })
}

func (t *table) clients(clients []api.Client) {
	t.rowOn(nodeHeading(clients, func(c api.Client) string { return c.Node }), "CLIENT ID", "USER", "PROTOCOL", "ADDRESS", "STATE", "SINCE", "SUBSCRIPTIONS")
	for _, c := range clients {
		state, since := "offline", ""
		if c.Connected {
			state = "connected"
		}
		if !c.Since.IsZero() {
			since = c.Since.Local().Format(time.DateTime)
		}
		t.rowOn(c.Node, c.ClientID, c.User, c.Protocol, c.Address, state, since, c.Subscriptions)
	}
}

type clientArgument struct {
	ClientID string `arg:"" name:"client-id"`
}

func (a clientArgument) query() url.Values { return url.Values{"ClientID": {a.ClientID}} }

type clientsShowCommand struct{ clientArgument }

func (c *clientsShowCommand) Run(ctx context.Context, parent *clientsCommand) error {
	var found api.ClientPage
	if err := parent.get(ctx, "/api/v1/clients", c.query(), &found); err != nil {
		return err
	}
	if found.Total == 0 {
		return cmp.Or(incomplete(found.Gaps), fmt.Errorf("there is no client %q", c.ClientID))
	}
	var owned api.SubscriptionPage
	if err := parent.get(ctx, subscriptionsPath, url.Values{"Owner": {c.ClientID}, "Limit": {"10000"}}, &owned); err != nil {
		return err
	}
	if owned.Missing == nil {
		owned.Gaps = found.Gaps
	}
	return parent.printPartial(map[string]any{"Clients": found.Clients, "Subscriptions": owned.Subscriptions}, owned.Gaps, func(t *table) {
		t.clients(found.Clients)
		if owned.Total > 0 {
			t.row()
			t.subscriptions(owned.Subscriptions)
		}
	})
}

type clientsDisconnectCommand struct{ clientArgument }

func (c *clientsDisconnectCommand) Run(ctx context.Context, parent *clientsCommand) error {
	return parent.change(ctx, http.MethodDelete, "/api/v1/connection", c.query(), nil)
}

type clientsDeleteCommand struct{ clientArgument }

func (c *clientsDeleteCommand) Run(ctx context.Context, parent *clientsCommand) error {
	return parent.change(ctx, http.MethodDelete, "/api/v1/session", c.query(), nil)
}
