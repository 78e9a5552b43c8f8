package meta

import (
	"errors"
	"fmt"
)

// EpochBits is the room that the IDs of queues and owners have for an epoch.
const EpochBits = 21

const (
	lastEpoch = 1<<EpochBits - 1
	// From scarceEpochs on, each new lease comes with a warning.
	scarceEpochs = 2_000_000
)

var errNoEpochLeft = errors.New("the cluster has used up its leases")

// Epoch is that of this node's lease, or 0 without one. Once it has been 0 it
// never has its old value again.
func (g *Group) Epoch() uint64 {
	epoch := g.epoch.Load()
	if epoch != 0 && !g.HasLease() {
		g.epoch.CompareAndSwap(epoch, 0)
		return 0
	}
	return epoch
}

// vetEpoch comes before the node takes up a new one. Past the last, its IDs would repeat
// those of old queues and sessions, and mix up their messages.
func (g *Group) vetEpoch(epoch uint64) error {
	if epoch > lastEpoch {
		return fmt.Errorf("%w: it can grant %d in its life, one for each start or return of a node; "+
			"nodes that still have theirs go on, so move the clients to a new cluster", errNoEpochLeft, lastEpoch)
	}
	if epoch >= scarceEpochs {
		g.log.Warn("the cluster is running out of leases, after which no node can start or return: "+
			"look for one that keeps restarting or losing its majority", "left", lastEpoch-epoch)
	}
	return nil
}
