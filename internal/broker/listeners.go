package broker

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/netpoll"
)

// listeners are the ports that clients connect to.
type listeners struct {
	mqtt net.Listener
	amqp net.Listener // nil if it is off
}

func (ls *listeners) open(settings config.Settings, _ *slog.Logger) (err error) {
	if ls.mqtt, err = netpoll.Listen(settings.MQTT); err != nil {
		return fmt.Errorf("MQTT port: %w", err)
	}
	if settings.AMQP != "" {
		if ls.amqp, err = netpoll.Listen(settings.AMQP); err != nil {
			return fmt.Errorf("AMQP port: %w", err)
		}
	}
	return nil
}

func (ls *listeners) serve(server *netpoll.Server, mqtt, amqp netpoll.Greeter) {
	server.Serve(ls.mqtt, mqtt)
	if ls.amqp != nil {
		server.Serve(ls.amqp, amqp)
	}
}

func (ls *listeners) close() {
	for _, listener := range []net.Listener{ls.mqtt, ls.amqp} {
		if listener != nil {
			_ = listener.Close() // the server may have closed it
		}
	}
}

// MQTTAddr is the address that the MQTT listener is bound to.
func (b *Broker) MQTTAddr() net.Addr { return b.listeners.mqtt.Addr() }

// AMQPAddr is the address that the AMQP listener is bound to, or nil if it is off.
func (b *Broker) AMQPAddr() net.Addr {
	if b.listeners.amqp == nil {
		return nil
	}
	return b.listeners.amqp.Addr()
}
