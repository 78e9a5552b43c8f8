package broker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
)

// Reload reads the settings, and every file that they name, again. It puts in
// force all that can change while the broker runs, or nothing.
func (b *Broker) Reload(consent api.Consent) ([]string, error) {
	warnings, err := b.reloadHere(consent)
	if err != nil || b.cluster == nil {
		return warnings, err
	}
	return append(warnings, b.reloadShared()...), nil
}

func (b *Broker) reloadHere(consent api.Consent) ([]string, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	warnings, err := b.reload(consent)
	switch {
	case err == nil:
		b.log.Info("reloaded the configuration")
	case !errors.Is(err, errStopped):
		b.log.Error("refused to reload the configuration; nothing has changed", "error", err)
		unchanged := *b.configuration.Load()
		unchanged.reloadError = err
		b.configuration.Store(&unchanged)
		if _, coded := errors.AsType[*api.Error](err); !coded {
			err = api.Errorf(api.BadValue, "%v", err)
		}
	}
	return warnings, err
}

func (b *Broker) reload(consent api.Consent) ([]string, error) {
	current := b.configuration.Load()
	wanted, err := b.load()
	if err != nil {
		return nil, err
	}
	next := configuration{shared: current.shared}
	if next.settings, next.needRestart, err = current.settings.Reloaded(wanted); err != nil {
		return nil, err
	}
	if next.logins, err = access.LoadLogins(next.settings); err != nil {
		return nil, err
	}
	guard, err := admin.LoadGuard(next.settings)
	if err != nil {
		return nil, err
	}
	commitListeners, err := b.listeners.prepare(next.settings, next.logins)
	if err != nil {
		return nil, err
	}
	warnings := next.takeFile(current.catalog)
	// A file that is empty or half written is valid, and must not open the broker.
	if lost := current.guardsLostIn(&next); lost != nil && !consent.AllowEveryone {
		return nil, api.Errorf(api.NotAllowed, "after this reload, %s; to accept that, POST /api/v1/reload?AllowEveryone=true, or restart",
			strings.Join(lost, "; and "))
	}
	if b.cluster == nil {
		if next.catalog, err = b.withoutEmptyLeavers(next.catalog, current.catalog.byKey()); err != nil {
			return nil, err
		}
	}
	commit := func() {
		commitListeners()
		b.setGuard(guard)
		b.logWarnings(next.settings.Warnings())
	}
	return b.applyDurably(&change{next: next, commit: commit, warnings: append(warnings, restartWarning(next.needRestart)...)})
}

// takeFile joins the objects of the configuration's file to the others.
func (c *configuration) takeFile(before catalog) (warnings []string) {
	if c.settings.Clustered() {
		c.catalog, c.hidden = c.shared.withFile(c.settings.Objects, c.settings.Node)
	} else {
		c.catalog, warnings = before.withFile(c.settings.Objects)
	}
	return warnings
}

// withoutEmptyLeavers drops the subscriptions that this reload takes out of the
// file, if they have no backlog. One that a start found missing stays even so:
// that start may have been given the wrong file.
func (b *Broker) withoutEmptyLeavers(next catalog, old map[string]item) (catalog, error) {
	leaving := map[engine.Key]bool{}
	for _, it := range next {
		if it.source == api.Undeclared && old[it.key()].source == api.FromFile {
			leaving[it.subscription().Key()] = true
		}
	}
	if len(leaving) == 0 {
		return next, nil
	}
	err := b.eachSubscription(context.Background(), b.store.QueueStats(), func(info *engine.Info, row *admin.Row) {
		if row.Administrative && row.Backlog > 0 {
			delete(leaving, info.Key)
		}
	})
	return slices.DeleteFunc(next, func(it item) bool { return it.source == api.Undeclared && leaving[it.subscription().Key()] }), err
}

func restartWarning(keys []string) []string {
	if keys == nil {
		return nil
	}
	return []string{"these settings have changed, but take a restart: " + strings.Join(keys, ", ")}
}

// configure joins the file's objects to the stored ones. It puts the rules in
// force at once, and returns the change that is left for when the loops run.
func (b *Broker) configure(first configuration, stored catalog) *change {
	b.configuration.Store(&configuration{catalog: stored})
	warnings := first.takeFile(stored)
	c := &change{next: first, warnings: warnings, starting: true}
	b.installRules(&c.next)
	b.logWarnings(first.settings.Warnings())
	return c
}
