package main

import (
	"context"
	"fmt"
	"os"

	"github.com/rotamq/rota/bench"
)

// benchCommand leaves its flags, --help among them, to package bench.
type benchCommand struct {
	Args []string `arg:"" optional:"" name:"scenario"`
}

// Run measures brokers and prints the results.
func (c *benchCommand) Run(ctx context.Context) error {
	executable, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find the rota binary: %w", err)
	}
	return bench.Run(ctx, executable, c.Args, os.Stdout, os.Stderr)
}
