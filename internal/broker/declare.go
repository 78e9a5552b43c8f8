package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
)

// This file keeps a cluster's durable subscriptions in step with its objects and with this node's file.

// declareRetry is the pause after a failure to declare the file's subscriptions.
const declareRetry = time.Second

// durableDeclarations are those of this node's file and of the API that can be made, and warnings about the others.
func (b *Broker) durableDeclarations(current *configuration) (sound []declaration, unmet []string, err error) {
	c := &change{next: *current, committed: true}
	if err := c.plan(nil, b.selectors.Compile); err != nil {
		return nil, nil, err
	}
	err = b.onLoop(0, func() error {
		for _, d := range c.declared {
			if !d.durable() {
				continue
			}
			if err := b.engine.Loop(0).CheckDeclaration(d.spec); err != nil {
				unmet = append(unmet, unmetWarning(d.item, err))
			} else {
				sound = append(sound, d)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return sound, unmet, nil
}

// converge makes the durable subscriptions agree with the objects.
func (b *Broker) converge(ctx context.Context) error {
	for {
		current := b.configuration.Load()
		declared, unmet, err := b.durableDeclarations(current)
		if err != nil {
			return err
		}
		gone := edits{}
		err = b.onLoop(0, func() error {
			loop := b.engine.Loop(0)
			for _, it := range current.shared.items {
				if it.Leaving {
					gone[it.key()] = nil
					retract(loop, it)
				}
			}
			for _, d := range declared {
				if err := loop.Declare(d.spec); err != nil {
					unmet = append(unmet, unmetWarning(d.item, err))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := b.confirm(ctx); err != nil {
			return err
		}
		// What was declared from objects that another node has changed meanwhile must be put right.
		if now := b.configuration.Load(); now.shared.version != current.shared.version {
			if err := b.retractLost(declared, now); err != nil {
				return err
			}
			continue
		}
		if len(gone) == 0 {
			b.noteUnmet(unmet)
			return nil
		}
		if _, err := b.cluster.Catalog().ChangeObjects(ctx, current.shared.version, gone); err != nil {
			return err
		}
		if err := b.cluster.Catalog().Sync(ctx); err != nil {
			return err
		}
	}
}

// retract leaves the subscription to a consumer that has come since the deletion was checked.
func retract(loop *engine.Loop, it item) {
	if key := it.subscription().Key(); errors.Is(loop.Retract(key, it.DiscardSharers), engine.ErrInUse) {
		_ = loop.Retract(key, false) // it fails only if there is nothing to do
	}
}

func (b *Broker) retractLost(declared []declaration, now *configuration) error {
	all := now.catalog.byKey()
	return b.onLoop(0, func() error {
		for _, d := range declared {
			if _, stays := all[d.key()]; !stays {
				retract(b.engine.Loop(0), d.item)
			}
		}
		return nil
	})
}

func (b *Broker) noteUnmet(unmet []string) {
	known := b.unmetDeclarations()
	b.unmet.Store(&unmet)
	b.logWarnings(slices.DeleteFunc(slices.Clone(unmet), func(warning string) bool { return slices.Contains(known, warning) }))
}

func (b *Broker) unmetDeclarations() []string {
	if unmet := b.unmet.Load(); unmet != nil {
		return *unmet
	}
	return nil
}

// declareFile tells the cluster what this node's file declares. After a reload,
// a subscription that has left the last file ends if it has no backlog.
func (b *Broker) declareFile(reloaded bool) (warnings []string, err error) {
	b.sharing.Lock()
	defer b.sharing.Unlock()
	epoch := b.cluster.Epoch()
	err = b.withMajority(func(ctx context.Context) error {
		err := b.editShared(ctx, func(current *configuration) (e edits, err error) {
			var empty map[string]bool
			if reloaded {
				if empty, err = b.emptyUndeclared(ctx, current.catalog); err != nil {
					return nil, err
				}
			}
			declared, _, err := b.durableDeclarations(current)
			if err == nil {
				e, warnings = current.fileEdits(current.settings.Node, b.cluster.IsMember, declared, empty)
			}
			return e, err
		})
		if err != nil {
			return err
		}
		b.logWarnings(warnings)
		return b.converge(ctx)
	})
	if err != nil {
		epoch = 0
	}
	b.declaredIn.Store(epoch)
	return slices.Concat(warnings, b.unmetDeclarations()), err
}

// emptyUndeclared gives the keys of the undeclared subscriptions that have no backlog.
func (b *Broker) emptyUndeclared(ctx context.Context, c catalog) (map[string]bool, error) {
	empty := map[string]bool{}
	for _, it := range c {
		if it.source == api.Undeclared {
			empty[it.key()] = true
		}
	}
	if len(empty) == 0 {
		return nil, nil
	}
	whole, err := b.eachReplicated(ctx, func(row *admin.Row) {
		if row.Administrative && row.Backlog > 0 {
			delete(empty, keyOf(kindOwnedBy(row.Owner), row.Name))
		}
	})
	if !whole {
		return nil, err
	}
	return empty, err
}

// reloadShared follows a reload, which stands even without a majority.
func (b *Broker) reloadShared() []string {
	current := b.configuration.Load()
	if !slices.ContainsFunc(slices.Concat(current.catalog, current.shared.items), item.durable) {
		return nil
	}
	warnings, err := b.declareFile(true)
	if err != nil {
		return []string{fmt.Sprintf("the file's durable subscriptions will be declared once a majority answers: %v", err)}
	}
	return warnings
}

// keepDeclared declares the file with each new lease, and when a node that declared something is no more.
func (b *Broker) keepDeclared() {
	for pause := time.Duration(0); b.sleep(pause); {
		pause = leasePoll
		if epoch := b.cluster.Epoch(); epoch == 0 || epoch == b.declaredIn.Load() && !b.namesFormerNodes() {
			continue
		}
		if _, err := b.declareFile(false); err != nil {
			b.log.Debug("could not declare the administrative subscriptions, and will try again", "error", err)
			pause = declareRetry
		}
	}
}

func (b *Broker) namesFormerNodes() bool {
	return slices.ContainsFunc(b.configuration.Load().shared.declarers, func(name string) bool { return !b.cluster.IsMember(name) })
}

// sleep reports whether the broker still runs afterwards.
func (b *Broker) sleep(length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-b.stopped:
		return false
	}
}
