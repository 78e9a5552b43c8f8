package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/textfile"
)

const (
	// The password is never a flag, which other users of the machine could read.
	adminPasswordVariable = "ROTA_ADMIN_PASSWORD"
	remoteTimeout         = 5 * time.Minute // a purge of a large backlog is the slowest
)

// remoteFlags are those of every command that calls the admin API.
type remoteFlags struct {
	Admin  string `default:"127.0.0.1:9089" env:"ROTA_ADMIN" placeholder:"ADDR" help:"The admin port, as HOST:PORT or https://HOST:PORT (default: ${default})."`
	User   string `env:"ROTA_ADMIN_USER" placeholder:"NAME" help:"Log in, with the password in ROTA_ADMIN_PASSWORD."`
	CAFile string `name:"cafile" env:"ROTA_ADMIN_CAFILE" placeholder:"FILE" help:"Use TLS, and trust the certificates in this file."`
	JSON   bool   `help:"Print JSON."`
}

func (f *remoteFlags) remote() (*api.Remote, error) {
	address := strings.TrimSpace(f.Admin)
	switch {
	case strings.Contains(address, "://"):
	case f.CAFile != "":
		address = "https://" + address
	default:
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.User != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("--admin: want HOST:PORT or https://HOST:PORT, with no login in it")
	}
	if target.Hostname() == "" {
		target.Host = "localhost" + target.Host
	}
	transport := &http.Transport{}
	if f.CAFile != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if err := textfile.AddAuthorities(transport.TLSClientConfig.RootCAs, f.CAFile); err != nil {
			return nil, fmt.Errorf("--cafile: %w", err)
		}
		if target.Scheme != "https" {
			return nil, errors.New("--cafile is for https, but --admin says http")
		}
	}
	return &api.Remote{
		URL:      target.Scheme + "://" + target.Host + strings.TrimSuffix(target.EscapedPath(), "/"),
		User:     f.User,
		Password: os.Getenv(adminPasswordVariable),
		HTTP:     &http.Client{Transport: transport, Timeout: remoteTimeout},
	}, nil
}

func (f *remoteFlags) call(ctx context.Context, method, path string, query url.Values, body, result any) error {
	remote, err := f.remote()
	if err != nil {
		return err
	}
	err = remote.Call(ctx, method, path, query, body, result)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.NotAuthenticated {
		return fmt.Errorf("%w; pass --user, and set %s", err, adminPasswordVariable)
	}
	return err
}

func (f *remoteFlags) get(ctx context.Context, path string, query url.Values, result any) error {
	return f.call(ctx, http.MethodGet, path, query, nil, result)
}

// change makes a request whose reply is an outcome, and prints that.
func (f *remoteFlags) change(ctx context.Context, method, path string, query url.Values, body any) error {
	var outcome api.Outcome
	if err := f.call(ctx, method, path, query, body, &outcome); err != nil {
		return err
	}
	return f.print(outcome, func(t *table) {
		t.row(outcome.Message)
		for _, warning := range outcome.Warnings {
			t.row("Warning: " + warning)
		}
	})
}

// pageFlags are those of every listing.
type pageFlags struct {
	Reverse bool `help:"Sort the largest first."`
	Offset  int  `placeholder:"N" help:"Skip this many rows."`
	Limit   int  `default:"100" placeholder:"N" help:"Most rows, up to 10000 (default: ${default})."`
}

func (p pageFlags) query(search, only, sort string) url.Values {
	query := url.Values{"Search": {search}, "Only": {only}, "Sort": {sort}, "Offset": {strconv.Itoa(p.Offset)}, "Limit": {strconv.Itoa(p.Limit)}}
	if p.Reverse {
		query.Set("Order", "desc")
	}
	return query
}

// noteRest keeps a cut listing from passing for the whole.
func (pageFlags) noteRest(shown, total int) {
	if shown < total {
		fmt.Fprintf(os.Stderr, "Showing %d of %d; --limit and --offset give the rest.\n", shown, total)
	}
}
