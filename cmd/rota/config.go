package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/client"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/listener"
)

type configCommand struct {
	Check configCheckCommand `cmd:"" help:"Check the settings and the files that they name, as a start or a reload would."`
}

type configCheckCommand struct {
	File   string `arg:"" optional:"" help:"TOML file of settings."`
	Config string `placeholder:"FILE" help:"The same, as rota serve takes it."`

	kong.Plugins // the flags of serve
}

func newConfigCommand() configCommand {
	return configCommand{configCheckCommand{Plugins: newServeCommand().Plugins}}
}

func (*configCheckCommand) Help() string {
	return "It takes the flags and variables of rota serve. It opens no port and leaves the data directory alone, so the broker may be running."
}

func (c *configCheckCommand) Run(context.Context) error {
	if c.File != "" && c.Config != "" {
		return errors.New("give the file once, with or without --config")
	}
	serve := serveCommand{Config: cmp.Or(c.File, c.Config), Plugins: c.Plugins}
	settings, err := serve.settings()
	if err != nil {
		return err
	}
	warnings, err := checkFiles(settings)
	if err != nil {
		return err
	}
	for _, warning := range append(warnings, settings.Warnings()...) {
		fmt.Fprintln(os.Stderr, "warning:", client.Escape(warning))
	}
	subject := cmp.Or(serve.Config, os.Getenv(config.FileVariable), "No file is given. The configuration")
	_, err = fmt.Printf("%s is valid. Listeners: %d. Policies and administrative subscriptions: %d.\n",
		client.Escape(subject), len(settings.AllListeners()), len(settings.Objects))
	return err
}

func checkFiles(settings config.Settings) (warnings []string, _ error) {
	if _, err := access.LoadLogins(settings); err != nil {
		return nil, err
	}
	if _, err := admin.LoadGuard(settings); err != nil {
		return nil, err
	}
	if _, err := settings.ClusterKey(os.Getenv); err != nil {
		return nil, err
	}
	listeners, err := listener.Load(settings)
	for _, l := range listeners {
		if warning := l.Warning(time.Now()); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings, err
}
