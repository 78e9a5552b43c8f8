package broker

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/listener"
	"github.com/rotamq/rota/internal/listener/tlslayer"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

var errListenersChanged = errors.New("a listener was added, removed or moved, which takes a restart")

// listeners are the ports that clients connect to. The list is fixed once open.
type listeners struct {
	ports []port
	log   *slog.Logger
}

type port struct {
	*listener.Port
	socket net.Listener
}

// loadListeners also tells logins, which are not yet in force, of the client CAs.
func loadListeners(settings config.Settings, logins *access.Logins) ([]listener.Options, error) {
	all, err := listener.Load(settings)
	var authorities []*x509.Certificate
	for _, options := range all {
		authorities = append(authorities, options.Authorities...)
	}
	logins.TrustAuthorities(authorities)
	return all, err
}

func (ls *listeners) open(settings config.Settings, logins *access.Logins, log *slog.Logger) error {
	all, err := loadListeners(settings, logins)
	if err != nil {
		return err
	}
	ls.log = log
	// As many may finish as start, so handshakes get half of the processors.
	handshakes, quiet := tlslayer.NewServer(max(runtime.GOMAXPROCS(0)/4, 1)), quietlog.New(log)
	for _, options := range all {
		socket, err := netpoll.Listen(options.Address)
		if err != nil {
			return fmt.Errorf("%s port: %w", strings.ToUpper(options.Protocol), err)
		}
		ls.ports = append(ls.ports, port{listener.NewPort(options, handshakes, quiet), socket})
		ls.warnOf(options)
	}
	return nil
}

// prepare reads the listeners' files again, and changes nothing until commit.
// That applies all of their settings to new connections, and keeps open ones.
func (ls *listeners) prepare(settings config.Settings, logins *access.Logins) (commit func(), err error) {
	unmatched, err := loadListeners(settings, logins)
	if err != nil {
		return nil, err
	}
	var next []listener.Options
	for _, p := range ls.ports {
		now := p.Options()
		i := slices.IndexFunc(unmatched, func(o listener.Options) bool { return o.Protocol == now.Protocol && o.Address == now.Address })
		if i < 0 {
			return nil, fmt.Errorf("%s: %w", now.Address, errListenersChanged)
		}
		next, unmatched = append(next, unmatched[i]), slices.Delete(unmatched, i, i+1)
	}
	if len(unmatched) > 0 {
		return nil, fmt.Errorf("%s: %w", unmatched[0].Address, errListenersChanged)
	}
	return func() {
		for i, p := range ls.ports {
			p.Configure(next[i])
			ls.warnOf(next[i])
		}
	}, nil
}

func (ls *listeners) warnOf(options listener.Options) {
	if warning := options.Warning(time.Now()); warning != "" {
		ls.log.Warn("clients will refuse a certificate", "listener", options.Address, "cause", warning)
	}
}

func (ls *listeners) serve(server *netpoll.Server, mqtt, amqp netpoll.Greeter) {
	greeters := map[string]netpoll.Greeter{config.MQTT: mqtt, config.AMQP: amqp}
	for _, p := range ls.ports {
		server.Serve(p.socket, p.Setup, greeters[p.Options().Protocol])
	}
}

func (ls *listeners) close() {
	for _, p := range ls.ports {
		_ = p.socket.Close() // the server may have closed it
	}
}

func (ls *listeners) first(protocol string) net.Addr {
	for _, p := range ls.ports {
		if p.Options().Protocol == protocol {
			return p.socket.Addr()
		}
	}
	return nil
}

// MQTTAddr is the address that the first MQTT listener is bound to, or nil with none.
func (b *Broker) MQTTAddr() net.Addr { return b.listeners.first(config.MQTT) }

// AMQPAddr is the address that the first AMQP listener is bound to, or nil with none.
func (b *Broker) AMQPAddr() net.Addr { return b.listeners.first(config.AMQP) }

// ListenerURLs names every listener as it is bound, such as "mqtts://127.0.0.1:8883",
// in the order of the settings.
func (b *Broker) ListenerURLs() []string {
	var urls []string
	for _, p := range b.listeners.ports {
		urls = append(urls, p.Options().Scheme()+"://"+p.socket.Addr().String())
	}
	return urls
}
