package main

import (
	"context"
	"fmt"
	"os"
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/rotamq/rota/internal/client"
)

type pubCommand struct {
	client.PubOptions
}

func (c *pubCommand) Run(ctx context.Context) error {
	return hush(c.Quiet, client.Pub(ctx, c.PubOptions, standardStreams()))
}

func hush(quiet bool, err error) error {
	if quiet && err != nil {
		return errQuiet
	}
	return err
}

func standardStreams() client.Streams {
	// Other character devices count as terminals too; escaping does /dev/null no harm.
	info, err := os.Stdout.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	return client.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Terminal: terminal}
}

// decodeProperty reads the several words that follow -D.
func decodeProperty(ctx *kong.DecodeContext, target reflect.Value) error {
	return target.Addr().Interface().(*client.Properties).Read(func() (string, bool) {
		token := ctx.Scan.Pop()
		return fmt.Sprint(token.Value), !token.IsEOL()
	})
}
