package broker

import (
	"context"

	"github.com/rotamq/rota/internal/admin/api"
)

func (b *Broker) reauthorize(i int) {
	b.mqtt.Hub(i).Reauthorize()
	b.amqp.Hub(i).Reauthorize()
}

// Clients implements admin.Backend.
func (b *Broker) Clients(context.Context, func(*api.Client)) error { return errNoClients }

// Disconnect implements admin.Backend.
func (b *Broker) Disconnect(string) error { return errNoClients }

// DeleteSession implements admin.Backend.
func (b *Broker) DeleteSession(string) error { return errNoClients }

var errNoClients = api.Errorf(api.Unavailable, "the protocols do not list their clients yet")
