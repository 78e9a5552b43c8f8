package broker

import (
	"context"
	"slices"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster"
)

// In a cluster a change of the objects is committed first, on condition that no
// other came between. Every node then installs the policies and the
// subscriptions in memory, and the node that made it sees to the durable ones.
// Each node does that again with each new lease, which finishes what a crash left.

// installShared puts the cluster's objects in force on this node.
func (b *Broker) installShared() error {
	b.changing.Lock()
	defer b.changing.Unlock()
	values, version := b.cluster.Catalog().Objects()
	next := *b.configuration.Load()
	if next.shared.current && version == next.shared.version {
		return nil
	}
	var err error
	if next.shared, err = decodeShared(values, version); err != nil {
		return err
	}
	if err := b.cluster.RememberObjects(cluster.Objects{Version: version, Values: values}); err != nil {
		return err
	}
	next.shared.current = true
	next.takeFile(nil)
	return b.apply(&change{next: next, committed: true})
}

// amendShared is amend in a cluster.
func (b *Broker) amendShared(build func(*configuration) (*change, error)) (warnings []string, err error) {
	b.sharing.Lock()
	defer b.sharing.Unlock()
	err = b.withMajority(func(ctx context.Context) error {
		err := b.editShared(ctx, func(current *configuration) (edits, error) {
			c, err := build(current)
			if err == nil {
				err = c.plan(current.catalog, b.selectors.Compile)
			}
			if err == nil {
				err = b.checkShared(c)
			}
			if err != nil {
				return nil, err
			}
			c.next.troubles = c.next.standingWarnings()
			c.noteEffects(current)
			warnings = c.warnings
			return c.edits(current), nil
		})
		if err != nil {
			return err
		}
		return b.converge(ctx)
	})
	return slices.Concat(warnings, b.unmetDeclarations()), err
}

func (b *Broker) checkShared(c *change) error {
	// A subscription that already fails does not hold up changes to others.
	c.declared = slices.DeleteFunc(c.declared, func(d declaration) bool { return d.source != api.FromAPI })
	err := b.onLoop(0, func() error { return c.check(b.engine.Loop(0)) })
	if err != nil || !c.discardSharers || c.deleted.subscription() == nil {
		return err
	}
	inUse := false
	err = b.onEveryLoop(func(i int) {
		for _, h := range b.engine.Loop(i).Find(c.deleted.subscription().Key()) {
			inUse = inUse || h.Info().Consumers > 0
		}
	})
	if err == nil && inUse {
		return api.Errorf(api.InUse, "%v", engine.ErrInUse)
	}
	return err
}

// editShared commits what edit makes of the newest objects, and returns once that is in force on every node.
func (b *Broker) editShared(ctx context.Context, edit func(*configuration) (edits, error)) error {
	for applied := false; ; {
		if err := b.cluster.Catalog().Sync(ctx); err != nil || applied {
			return err
		}
		if err := b.installShared(); err != nil {
			return err
		}
		current := b.configuration.Load()
		changes, err := edit(current)
		if err != nil || len(changes) == 0 {
			return err
		}
		if applied, err = b.cluster.Catalog().ChangeObjects(ctx, current.shared.version, changes); err != nil {
			return err
		}
	}
}
