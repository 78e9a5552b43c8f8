package broker

import (
	"context"
	"errors"
	"iter"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/mqtt"
)

// Clients implements admin.Backend. It takes each loop's clients a step at a
// time, by suspending the walk of the hubs' maps, which may change meanwhile.
func (b *Broker) Clients(visit func(*api.Client)) error {
	for loop := range b.loops {
		var next func() ([]access.Client, bool)
		for more := true; more; {
			var step []access.Client
			err := b.onLoop(loop, func() error {
				if next == nil {
					next, _ = iter.Pull(b.clientSteps(loop)) // it runs to its end, unless the broker stops
				}
				step, more = next()
				return nil
			})
			if err != nil {
				return err
			}
			var row api.Client
			for _, c := range step {
				row = api.Client{
					ClientID: c.ID, User: c.User, Protocol: c.Protocol, Address: c.Address,
					Connected: c.Connected, Persistent: c.Persistent, Since: c.Since.UTC(), Subscriptions: c.Subscriptions,
				}
				visit(&row)
			}
		}
	}
	return nil
}

// clientSteps yields a slice that lasts until the next.
func (b *Broker) clientSteps(loop int) iter.Seq[[]access.Client] {
	return func(yield func([]access.Client) bool) {
		var step []access.Client
		wanted := true
		add := func(c access.Client) {
			if step = append(step, c); len(step) == listingStep {
				wanted, step = wanted && yield(step), step[:0]
			}
		}
		b.mqtt.Hub(loop).Clients(add)
		b.amqp.Hub(loop).Clients(add)
		if wanted {
			yield(step)
		}
	}
}

// Disconnect implements admin.Backend. An MQTT and a JMS client may have one ID; both go.
func (b *Broker) Disconnect(clientID string) error {
	loop := b.engine.LoopFor(clientID)
	return b.durably(loop, func() error {
		if inMQTT, inAMQP := b.mqtt.Hub(loop).Disconnect(clientID), b.amqp.Hub(loop).Disconnect(clientID); !inMQTT && !inAMQP {
			return api.Errorf(api.NotFound, "no client %.256q is connected", clientID)
		}
		return nil
	})
}

// DeleteSession implements admin.Backend.
func (b *Broker) DeleteSession(clientID string) error {
	if b.cluster == nil || !b.hasStoredSession(clientID) {
		return b.deleteSession(clientID)
	}
	return b.withMajority(func(ctx context.Context) error {
		if err := b.deleteSession(clientID); err != nil {
			return err
		}
		return b.confirm(ctx)
	})
}

func (b *Broker) hasStoredSession(clientID string) bool {
	_, found := b.cluster.Catalog().Session(clientID)
	return found
}

func (b *Broker) deleteSession(clientID string) error {
	loop := b.engine.LoopFor(clientID)
	return b.durably(loop, func() error {
		err := b.mqtt.Hub(loop).DeleteSession(clientID)
		switch {
		case errors.Is(err, mqtt.ErrConnected):
			return api.Errorf(api.Connected, "the client %.256q is connected; disconnect it first", clientID)
		case errors.Is(err, mqtt.ErrNoSession):
			return api.Errorf(api.NotFound, "there is no MQTT session %.256q", clientID)
		}
		return err
	})
}
