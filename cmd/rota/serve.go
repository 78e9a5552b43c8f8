package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/broker"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/reclaim"
)

// adminStopTimeout is short, so that a running profile does not hold the exit up.
const adminStopTimeout = 500 * time.Millisecond

type serveCommand struct {
	Config string `placeholder:"FILE" help:"TOML file of settings."`

	kong.Plugins // one struct, made by newServeCommand
}

// newServeCommand makes a flag of each setting. The flags are pointers, to tell
// which were given, and stay text, for config to parse like any other source.
func newServeCommand() serveCommand {
	var fields []reflect.StructField
	for _, setting := range config.All() {
		help := setting.Help
		if setting.Zero != "" {
			help += " 0 means " + setting.Zero + "."
		}
		field := reflect.StructField{Name: setting.Variable(), Type: reflect.TypeFor[*bool]()}
		tag := fmt.Sprintf("name:%q help:%q", setting.Flag(), help)
		if !setting.IsSwitch() {
			field.Type = reflect.TypeFor[*string]()
			tag += fmt.Sprintf(" placeholder:%q", setting.Default)
		}
		field.Tag = reflect.StructTag(tag)
		fields = append(fields, field)
	}
	return serveCommand{Plugins: kong.Plugins{reflect.New(reflect.StructOf(fields)).Interface()}}
}

func (*serveCommand) Help() string {
	return "The values shown are the defaults. Each flag is also a variable (--max-inflight is ROTA_MAX_INFLIGHT) " +
		"and a key of the TOML file (max_inflight). Flags beat variables, which beat the file."
}

func (c *serveCommand) settings() (config.Settings, error) {
	given := map[string]string{}
	flags := reflect.ValueOf(c.Plugins[0]).Elem()
	for i, setting := range config.All() {
		if flag := flags.Field(i); !flag.IsNil() {
			given[setting.Key] = fmt.Sprint(flag.Elem())
		}
	}
	return config.Load(config.Sources{File: c.Config, Flags: given, Getenv: os.Getenv})
}

func (c *serveCommand) Run(ctx context.Context) error {
	settings, err := c.settings()
	if err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(settings.Memory))
	}
	go reclaim.Run(ctx)
	for log := newLogger(os.Stderr, settings); ; {
		// The next start gives the node a new identity, or its cluster's number of partitions.
		cause := serve(ctx, settings, c.settings, log)
		if !errors.Is(cause, meta.ErrForgotten) && !errors.Is(cause, cluster.ErrPartitions) || ctx.Err() != nil {
			return cause
		}
		log.Warn("starting again", "cause", cause)
		if settings, err = c.settings(); err != nil {
			return err
		}
	}
}

func newLogger(w io.Writer, settings config.Settings) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.LogLevel}
	if settings.LogFormat == config.LogJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// serve opens the admin port first and closes it last, so that probes get an
// answer throughout a long start or stop.
func serve(ctx context.Context, settings config.Settings, load func() (config.Settings, error), log *slog.Logger) error {
	// A SIGHUP during a long start waits for its end, and does not kill the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	guard, err := admin.LoadGuard(settings)
	if err != nil {
		return err
	}
	adminServer, err := admin.Start(settings.Admin, guard, log)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), adminStopTimeout)
		defer cancel()
		adminServer.Stop(ctx)
	}()
	b, err := broker.Start(settings, log)
	if err != nil {
		return err
	}

	fault := b.Administer(adminServer, guard, load)
	if fault == nil {
		logReady(log, b, adminServer)
		serving, stopReloading := context.WithCancel(ctx)
		go reloadOn(serving, hangups, b)
		select {
		case <-ctx.Done():
		case fault = <-b.Failed():
		case fault = <-adminServer.Failed():
		}
		stopReloading()
		adminServer.SetUnready()
		log.Info("stopping", "cause", cmp.Or(fault, context.Cause(ctx)))
	}

	stopCtx, cancel := context.WithTimeout(context.Background(), settings.ShutdownTimeout)
	defer cancel()
	if err := b.Stop(stopCtx); err != nil && fault == nil {
		return fmt.Errorf("stopping the broker: %w", err)
	}
	return fault
}

func logReady(log *slog.Logger, b *broker.Broker, adminServer *admin.Server) {
	var addresses []any
	add := func(name string, address net.Addr) {
		if address != nil {
			addresses = append(addresses, name, address.String())
		}
	}
	add("mqtt", b.MQTTAddr())
	add("admin", adminServer.Addr())
	add("amqp", b.AMQPAddr())
	log.Info("ready", append(addresses, "listeners", strings.Join(b.ListenerURLs(), ","))...)
}

// reloadOn has a goroutine of its own, as a reload that waits for the disk must not hold up a stop.
func reloadOn(ctx context.Context, signals <-chan os.Signal, b *broker.Broker) {
	for {
		select {
		case <-signals:
			_, _ = b.Reload(api.Consent{}) // it logs the outcome
		case <-ctx.Done():
			return
		}
	}
}
