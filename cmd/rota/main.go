// Command rota is a publish/subscribe broker and its tools.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/rotamq/rota/internal/argtext"
	"github.com/rotamq/rota/internal/client"
)

type commandLine struct {
	Help helpFlag `help:"Show help."`

	Serve         serveCommand         `cmd:"" help:"Run the broker."`
	Bench         benchCommand         `cmd:"" passthrough:"" help:"Measure a broker's throughput and latency."`
	Pub           pubCommand           `cmd:"" help:"Publish MQTT messages."`
	Sub           subCommand           `cmd:"" help:"Subscribe, and print MQTT messages."`
	Status        statusCommand        `cmd:"" help:"Show a running broker's state and totals."`
	Subscriptions subscriptionsCommand `cmd:"" help:"List, show, peek at, change, purge or delete a running broker's subscriptions."`
	Clients       clientsCommand       `cmd:"" help:"List, show, disconnect or delete a running broker's clients."`
	Cluster       clusterCommand       `cmd:"" help:"Show a cluster, drain or remove a node, or recover from a lost majority."`
	Store         storeCommand         `cmd:"" help:"Verify, inspect, repair, back up or restore a data directory."`
	Passwd        passwdCommand        `cmd:"" help:"Add, change, delete or list the users of a password file."`
	Config        configCommand        `cmd:"" help:"Check a configuration."`
	Version       versionCommand       `cmd:"" help:"Print the version and the commit."`
}

// errQuiet is a failure that the user asked not to be told about.
var errQuiet = errors.New("failed")

func main() {
	if err := run(signalContext(), os.Args[1:]); err != nil {
		if !errors.Is(err, errQuiet) {
			fmt.Fprintln(os.Stderr, errorLine(err))
		}
		os.Exit(1)
	}
}

func errorLine(err error) string {
	return "rota: " + client.Escape(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
}

func run(ctx context.Context, args []string) error {
	_, selected, err := parse(args)
	if err != nil {
		return err
	}
	selected.BindTo(ctx, (*context.Context)(nil))
	return selected.Run()
}

func parse(args []string) (*commandLine, *kong.Context, error) {
	cli := &commandLine{Serve: newServeCommand(), Config: newConfigCommand()}
	parser, err := kong.New(cli,
		kong.Name("rota"),
		kong.Description("Rota is a publish/subscribe broker."),
		kong.NoDefaultHelp(), // it would take -h, which is the host in pub and sub
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.WithHyphenPrefixedParameters(true), // as in -x -1 and -m -40
		argtext.Verbatim(),
		kong.TypeMapper(reflect.TypeFor[client.Properties](), kong.MapperFunc(decodeProperty)),
	)
	if err != nil {
		return nil, nil, err
	}
	switch {
	case len(args) == 0, len(args) == 1 && args[0] == "-h":
		args = []string{"--help"}
	case len(args) == 2 && args[1] == "-h":
		args = []string{args[0], "--help"}
	}
	selected, err := parser.Parse(args)
	return cli, selected, err
}

type helpFlag bool

func (helpFlag) BeforeReset(ctx *kong.Context) error {
	// Help for a default subcommand that was not asked for would hide the others.
	if node := ctx.Selected(); node != nil && node.Parent.DefaultCmd == node && !slices.Contains(ctx.Args, node.Name) {
		ctx.Path = slices.DeleteFunc(ctx.Path, func(p *kong.Path) bool { return p.Command == node })
	}
	if err := ctx.PrintUsage(false); err != nil {
		return err
	}
	ctx.Exit(0)
	return nil
}

// signalContext ends at the first SIGINT or SIGTERM. A second ends the process.
func signalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		cancel(signalError{<-signals})
		<-signals
		fmt.Fprintln(os.Stderr, "rota: stopped at once by a second signal")
		os.Exit(1)
	}()
	return ctx
}

// signalError is a cancellation that names its signal.
type signalError struct{ signal os.Signal }

func (e signalError) Error() string { return "signal: " + e.signal.String() }
func (signalError) Unwrap() error   { return context.Canceled }
