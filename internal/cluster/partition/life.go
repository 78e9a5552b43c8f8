package partition

import (
	"errors"
	"fmt"

	"github.com/rotamq/rota/internal/store"
	"github.com/rotamq/rota/internal/store/disk"
)

// This file opens, closes, sets aside and deletes a node's copy of a partition.

var (
	errForgotten = errors.New("the replica lacks entries that it has acknowledged")
	errDiverged  = errors.New("the replica has applied entries that the others have lost")
	errDismissed = errors.New("the replica is no longer a member")
	errForeign   = errors.New("the replica is another node's, or was repaired")
)

// spoiled reports whether err is the fault of one replica's contents, and not of the node.
func spoiled(err error) bool {
	return store.IsDamage(err) || errors.Is(err, errForgotten) || errors.Is(err, errDiverged) ||
		errors.Is(err, errDismissed) || errors.Is(err, errForeign)
}

// check replaces a spoiled copy by an empty one, and waits out a shortage. Any other error stops the replica.
func (r *replica) check(err error) {
	if spoiled(err) {
		if err = r.putAside(err); err == nil {
			err = r.provide()
		}
	}
	if errors.Is(err, store.ErrShortage) || disk.Shortage(err) {
		r.log.Warn("cannot open the replica, and keeps trying", "error", err)
		_ = r.closeGroup() // a failure shows again when it is opened
		r.reopenAt = r.now + stallTicks
	} else if err != nil && !r.stopped {
		r.options.Failed(fmt.Errorf("partition %d: %w", r.partition, err))
		_ = r.stop() // it can only fail in the same way
	}
}

func (r *replica) folder() string { return folderName(r.partition) }

// asideFolder names the founding, so that a copy outlasts a partition that is founded anew without it.
func (r *replica) asideFolder() string {
	var founder uint64
	if len(r.placement.Founders) > 0 {
		founder = r.placement.Founders[0]
	}
	return fmt.Sprintf("%s%s-%x", r.folder(), aside, founder)
}

// findFolders opens what an earlier run has left.
func (r *replica) findFolders() (err error) {
	if err := tidy(r.world, r.folder()); err != nil {
		return err
	}
	if r.setAside, err = r.world.has(r.asideFolder()); err != nil {
		return err
	}
	if present, err := r.world.has(r.folder()); !present {
		return err
	}
	return r.open()
}

// provide makes an empty copy if the plan wants one here.
func (r *replica) provide() error {
	if r.stopped || r.group != nil || r.installation != nil || r.reopenAt != 0 || !r.wants(r.options.Self) {
		return nil
	}
	return r.open()
}

// hosted counts this replica, and the others that the plan wants on its node.
func (r *replica) hosted() (count int) {
	for partition, placement := range r.plan.Partitions {
		if partition == int(r.partition) || placement.has(r.options.Self) {
			count++
		}
	}
	return count
}

// resize opens the store anew if its part of the node's limit has changed, as its segments must suit that.
func (r *replica) resize() error {
	if r.options.Store.Limit == 0 || r.group == nil || !r.wants(r.options.Self) || r.hosted() == r.sharers {
		return nil
	}
	r.log.Info("reopening the replica with its new part of the store limit", "replicas", r.hosted())
	if err := r.closeGroup(); err != nil {
		return err
	}
	return r.open()
}

// storeOptions opens the folder. A new store in it gets a new Raft ID.
func (r *replica) storeOptions() (o store.Options, err error) {
	hosted := r.hosted()
	r.sharers = hosted
	o = r.options.Store
	if o.Limit != 0 {
		o.Limit = max(o.Limit/int64(hosted), store.MinReplicaLimit)
	}
	o.Memory /= int64(hosted)
	o.Replicated, o.Sharers, o.Log = true, hosted, r.log
	o.ReplicaID = raftID(r.plan.number(r.options.Self), r.random.Uint32())
	o.Dir = r.world.path(r.folder())
	o.Disk, err = r.world.open(r.folder())
	return o, err
}

func (r *replica) open() error {
	options, err := r.storeOptions()
	if err != nil {
		return err
	}
	s, err := store.Open(options)
	if err != nil {
		return err
	}
	return r.adopt(s)
}

func (r *replica) adopt(s *store.Store) error {
	r.group, r.stale = newGroup(r, s), true
	r.store.Store(s)
	if number := r.plan.number(r.options.Self); number != 0 && number != numberOf(s.ReplicaID()) {
		return errForeign
	}
	return r.group.followPlan()
}

func (r *replica) closeGroup() error {
	g := r.group
	if g == nil {
		return nil
	}
	r.group, r.stale = nil, true
	r.store.Store(nil)
	return g.close()
}

// putAside keeps the first spoiled copy and the latest, until the partition is whole again.
func (r *replica) putAside(cause error) error {
	_ = r.closeGroup() // cause says more
	name := r.asideFolder()
	if taken, err := r.world.has(name); err != nil {
		return err
	} else if taken {
		name += again
	}
	reason := cause.Error()
	if damage := new(store.DamageError); errors.As(cause, &damage) {
		reason = "the replica is damaged: " + damage.Place()
	}
	say := r.log.Error
	if errors.Is(cause, errDismissed) {
		say = r.log.Info // a plan took the partition from this node, and the next gave it back
	}
	say("replica set aside; a majority of the others is needed to rebuild it", "reason", reason, "folder", r.world.path(name))
	if err := r.world.remove(name); err != nil {
		return err
	}
	r.setAside, r.stale = true, true
	return r.world.rename(r.folder(), name)
}

// dropSetAside is for a settled partition that this node no longer owes a copy.
func (r *replica) dropSetAside() error {
	if g := r.group; r.wants(r.options.Self) && (g == nil || !g.isVoter(g.id)) {
		return nil
	}
	r.setAside, r.stale = false, true
	return errors.Join(r.world.remove(r.asideFolder()+again), r.world.remove(r.asideFolder()))
}

// hearDismissal believes a leader only if its committed log reaches as far as this one.
func (r *replica) hearDismissal(n note) error {
	g := r.group
	if g == nil || g.id != n.replica || g.last().after(n.position) {
		return nil
	}
	if r.wants(r.options.Self) {
		if g.last().index == 0 {
			return nil // the leader has yet to see the plan
		}
		return errDismissed
	}
	_ = r.closeGroup() // nothing in it matters
	r.log.Info("replica deleted, as other nodes keep the partition")
	return r.world.remove(r.folder())
}

// stop closes the store, after waiting for any work on it in the background.
func (r *replica) stop() error {
	r.stopped = true
	err := errors.Join(r.abandonInstallation(), r.closeGroup())
	r.setLeader(0, 0)
	r.publish()
	return err
}
