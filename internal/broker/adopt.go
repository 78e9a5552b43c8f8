package broker

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster/adopt"
)

// foundingTime bounds the wait of a node that founds a cluster alone, which only a stuck disk can make long.
const foundingTime = time.Minute

// adopt copies a single node's data into the cluster that this node founds.
func (b *Broker) adopt() error {
	ctx, cancel := context.WithTimeout(context.Background(), foundingTime)
	defer cancel()
	if err := b.cluster.FoundAlone(ctx); err != nil {
		return err
	}
	node := b.configuration.Load().settings.Node
	err := b.withMajority(func(ctx context.Context) error {
		return b.original.CopyTo(ctx, adopt.Target{
			Engine: b.engine, Catalog: b.cluster.Catalog(), Shards: b.cluster.Shards(), Retained: b.cluster.Meta(),
			Object: func(key, value []byte) ([]byte, bool, error) { return shareObject(node, key, value) },
		})
	})
	if errors.Is(err, errLeaseLost) {
		return errors.New("the node stalled for longer than its lease; start it again")
	}
	if err == nil {
		b.original = nil
	}
	return err
}

// shareObject takes what was in a single node's file to be in that of the node that it becomes.
func shareObject(node string, key, value []byte) (shared []byte, taken bool, err error) {
	var one catalog
	if taken, err := one.restoreObject(key, value); !taken || err != nil {
		return nil, taken, err
	}
	if one[0].source == api.FromFile {
		one[0].Nodes = []string{node}
	}
	shared, err = json.Marshal(one[0].record)
	return shared, true, err
}
