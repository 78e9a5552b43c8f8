package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/bench/internal/broker"
	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
)

// contender is a broker to be measured.
type contender struct {
	broker.Broker
	addrs   []string // set if it is already running
	opts    options  // the run's, with a variant's changes
	variant bool
}

func ownContender(opts options) contender {
	c := contender{Broker: broker.Rota(opts.executable), opts: opts}
	c.AMQP = opts.amqp
	return c
}

// findPeers adds those that are installed. durable says whether any load is persistent.
func (r *runner) findPeers(ctx context.Context, durable bool) error {
	peers := slices.DeleteFunc(broker.Peers(), func(p broker.Peer) bool {
		return p.AMQP != r.opts.amqp || r.opts.Nodes > 1 && !p.Clusters || p.DurableOnly && !durable
	})
	if len(peers) == 0 {
		return errors.New("no peer can be started as a cluster for this protocol")
	}
	var names []string
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	for _, name := range r.opts.Peers {
		if !slices.Contains(names, name) {
			return fmt.Errorf("no peer %q: for this protocol, load and number of nodes, choose from %s", name, strings.Join(names, ", "))
		}
	}
	for _, peer := range peers {
		if len(r.opts.Peers) > 0 && !slices.Contains(r.opts.Peers, peer.Name) {
			continue
		}
		if found, ok := peer.Find(ctx); ok {
			r.contenders = append(r.contenders, contender{Broker: found, opts: r.opts})
		} else if !slices.Contains(r.notFound, peer.Program) {
			r.notFound = append(r.notFound, peer.Program)
		}
	}
	if len(r.notFound) == 0 {
		return nil
	}
	missing := "not found on PATH: " + strings.Join(r.notFound, ", ")
	if len(r.contenders) == 1+len(r.opts.Variants) {
		return errors.New("nothing to compare with; " + missing)
	}
	r.progress.line(missing)
	return nil
}

// entrants leaves out the peers that have no equivalent of a scenario.
func (r *runner) entrants(t trial) []contender {
	entrants := []contender{r.contenders[0]}
	for _, c := range r.contenders[1:] {
		if c.DurableOnly && !t.spec.Persistent {
			continue
		}
		if err := c.lacks(t.spec); err != nil {
			r.progress.line(fmt.Sprintf("%s on %s: left out: %v", t.name, c.Name, err))
			continue
		}
		entrants = append(entrants, c)
	}
	return entrants
}

// lacks says why a peer has no equivalent of a load, if it has none.
func (c contender) lacks(spec load.Spec) error {
	switch {
	case c.variant:
	case spec.IdleGlobs > 0 || spec.Keyed():
		return errors.New("globs and keyed dispatch are Rota's own")
	case c.NoTLS && c.opts.TLS:
		return errors.New("bench does not set it up for TLS")
	case c.NATS && spec.Keys > 0:
		return errors.New("NATS has no user properties")
	case c.NATS && spec.Replicas > client.NATSReplicasMax:
		return fmt.Errorf("NATS keeps at most %d replicas", client.NATSReplicasMax)
	case c.NATS:
		return client.NATSSupports(spec.QoS, spec.Persistent)
	}
	return nil
}
