package broker

import (
	"context"
	"errors"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
)

// leasePoll is how often a wait looks whether the lease has come or gone.
const leasePoll = 20 * time.Millisecond

var (
	errNoMajority = api.Errorf(api.Unavailable, "%v, so nothing is changed", engine.ErrNoMajority)
	errLeaseLost  = api.Errorf(api.Unavailable, "this node lost touch with the majority of its cluster, so a change may or may not have been made")
)

// withMajority runs work that needs the node's lease from start to end. Its context ends with the lease.
func (b *Broker) withMajority(work func(ctx context.Context) error) error {
	epoch := b.cluster.Epoch()
	if epoch == 0 {
		return errNoMajority
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		ticker := time.NewTicker(leasePoll)
		defer ticker.Stop()
		for b.cluster.Epoch() == epoch {
			select {
			case <-ticker.C:
			case <-b.stopped:
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	err := b.settle() // a loop takes up an epoch in its next turn
	if err == nil {
		err = work(ctx)
	}
	if _, refused := errors.AsType[*api.Error](err); !refused && (ctx.Err() != nil || b.cluster.Epoch() != epoch) {
		return errLeaseLost
	}
	return err
}

// confirm returns once the loops' changes of the cluster's catalog are in force on every node.
func (b *Broker) confirm(ctx context.Context) error {
	if err := b.settle(); err != nil {
		return err
	}
	return b.cluster.Catalog().Sync(ctx)
}
