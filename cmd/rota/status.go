package main

import (
	"context"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

type statusCommand struct{ remoteFlags }

func (c *statusCommand) Run(ctx context.Context) error {
	var status struct {
		Server  api.ServerStatus
		Figures api.Figures
	}
	if err := c.get(ctx, "/ima/v1/service/status/Server", nil, &status); err != nil {
		return err
	}
	if err := c.get(ctx, "/api/v1/figures", nil, &status.Figures); err != nil {
		return err
	}
	return c.printPartial(status, status.Figures.Gaps, func(t *table) {
		server, f := status.Server, status.Figures
		store := mebibytes(f.StoreBytes)
		if f.StoreFull {
			store += ", full"
		}
		t.row("Server", server.Name)
		t.row("Version", server.Version)
		t.row("Up for", time.Duration(server.UpTimeSeconds)*time.Second)
		if f.Nodes != nil {
			t.row("Totals of", strings.Join(f.Nodes, ", "))
		}
		t.row("Clients", f.Clients)
		t.row("Sessions", f.Sessions)
		t.row("Subscriptions", f.Subscriptions)
		t.row("Backlog", f.Backlog)
		t.row("Retained", f.Retained)
		t.row("Published", f.Published)
		t.row("Delivered", f.Delivered)
		t.row("Dropped", f.Dropped)
		t.row("Refused", f.Refused)
		t.row("Paused publishers", f.PausedPublishers)
		t.row("Memory", mebibytes(f.MemoryBytes)+" of "+mebibytes(f.MemoryLimit))
		t.row("Store", store)
		for _, warning := range server.Warnings {
			t.row("Warning", warning)
		}
	})
}
