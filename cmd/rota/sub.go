package main

import (
	"context"

	"github.com/rotamq/rota/internal/client"
)

type subCommand struct {
	client.SubOptions
}

func (c *subCommand) Run(ctx context.Context) error {
	return hush(c.Quiet, client.Sub(ctx, c.SubOptions, standardStreams()))
}
