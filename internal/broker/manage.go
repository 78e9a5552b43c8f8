package broker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
)

// refusal gives an error of the engine its code. It runs on the handle's loop.
func refusal(err error, h engine.Handle) error {
	switch {
	case errors.Is(err, engine.ErrNotFound):
		return api.Errorf(api.NotFound, "%v", err)
	case errors.Is(err, engine.ErrInUse):
		return api.Errorf(api.InUse, "%v", err)
	case errors.Is(err, engine.ErrNoMajority):
		return errNoMajority
	case errors.Is(err, engine.ErrQueue), errors.Is(err, engine.ErrTermsMismatch):
		return api.Errorf(api.NotAllowed, "%v", err)
	case errors.Is(err, engine.ErrAdministrative):
		return api.Errorf(api.Administrative, "%v; change or delete it in the configuration file, or under /ima/v1/configuration/%s",
			err, kindOwnedBy(h.Info().Key.Owner))
	}
	return err
}

// withSubscription is onSubscription for a task that, in a cluster, needs the majority if the subscription is durable.
func (b *Broker) withSubscription(id string, task func(h engine.Handle, done func()) error) error {
	if b.replicatedQueue(id) == 0 {
		return b.onSubscription(context.Background(), id, task)
	}
	return b.withMajority(func(ctx context.Context) error {
		// Afterwards this node knows what others have done to it, and that they are alive.
		if err := b.cluster.Catalog().Sync(ctx); err != nil {
			return err
		}
		if err := b.cluster.Writable(); err != nil {
			return api.Errorf(api.Unavailable, "%v", err)
		}
		if err := b.onSubscription(ctx, id, task); err != nil {
			return err
		}
		return b.confirm(ctx)
	})
}

// changeSubscription runs change on the subscription's loop, and waits until that is durable.
func (b *Broker) changeSubscription(id string, change func(engine.Handle) error) error {
	err := b.withSubscription(id, func(h engine.Handle, done func()) error {
		if err := change(h); err != nil {
			return err
		}
		done()
		return nil
	})
	if err != nil {
		return err
	}
	return b.sync()
}

// DeleteSubscription implements admin.Backend.
func (b *Broker) DeleteSubscription(id string) error {
	err := b.changeSubscription(id, func(h engine.Handle) error {
		owner := h.Info().Key.Owner
		if err := h.Delete(); err != nil {
			return err
		}
		// An unshared subscription is on its client's loop.
		b.mqtt.Hub(h.Loop()).Forget(owner)
		return nil
	})
	if queue := b.replicatedQueue(id); err == nil && queue != 0 {
		// The catalog keeps one that has ended until its backlog is cleared away.
		if r := b.cluster.Catalog().Record(queue); r.Definition != nil && !r.Ended {
			return api.Errorf(api.InUse, "%v", engine.ErrInUse) // a consumer came on another node
		}
	}
	return err
}

// named finds the IDs for a name. A JMS client's consumers may have that of its durable subscription.
func (b *Broker) named(owner, name string) (durable, other string, err error) {
	var durables []string
	err = b.onEveryLoop(func(i int) {
		for _, h := range b.engine.Loop(i).Find(engine.Key{Owner: owner, Name: name}) {
			if info := h.Info(); info.Queue != 0 {
				durable = b.idOf(&info)
				durables = append(durables, durable)
			} else {
				other = cmp.Or(other, b.idOf(&info))
			}
		}
	})
	switch {
	case err != nil:
		return "", "", err
	case len(durables) > 1:
		return "", "", api.Errorf(api.NotAllowed, "several subscriptions have that name; delete one by its ID, under /api/v1/subscriptions/: %s",
			strings.Join(durables, ", "))
	}
	return durable, other, nil
}

// DeleteSubscriptionNamed implements admin.Backend. Of two with the name, the durable one is meant.
func (b *Broker) DeleteSubscriptionNamed(owner, name string) error {
	durable, other, err := b.named(owner, name)
	switch {
	case err != nil:
		return err
	case durable == "" && other == "":
		return api.Errorf(api.NotFound, "%.256q has no subscription %.256q", owner, name)
	}
	return b.DeleteSubscription(cmp.Or(durable, other))
}

// Purge implements admin.Backend.
func (b *Broker) Purge(id string) (int64, error) {
	var purged int64
	err := b.withSubscription(id, func(h engine.Handle, done func()) error {
		return h.Purge(func(count int64) {
			purged = count
			done()
		})
	})
	if err != nil {
		return 0, err
	}
	return purged, nil
}

// Configure implements admin.Backend.
func (b *Broker) Configure(id string, edit func(*api.Options) error) error {
	return b.changeSubscription(id, func(h engine.Handle) error {
		info := h.Info()
		if info.Administrative {
			return engine.ErrAdministrative // the next start would undo the change
		}
		options := optionsOf(info.OwnTerms)
		if err := edit(&options); err != nil {
			return err
		}
		terms, err := termsOf(options)
		if err != nil {
			return err
		}
		terms.QoS = info.OwnTerms.QoS
		return h.Configure(terms)
	})
}

var overflowNames = []string{engine.RejectNew: "RejectNewMessages", engine.DiscardOld: "DiscardOldMessages"}

func optionsOf(t engine.Terms) api.Options {
	o := api.Options{IdleExpiry: t.IdleExpiry, MaxDeliveries: t.MaxDeliveries, MaxMessages: t.MaxMessages, MaxMessagesBehavior: overflowNames[t.Overflow]}
	if t.Dispatch != 0 {
		o.Dispatch = t.Dispatch.String()
	}
	return o
}

func termsOf(o api.Options) (engine.Terms, error) {
	t := engine.Terms{IdleExpiry: o.IdleExpiry, MaxDeliveries: o.MaxDeliveries, MaxMessages: o.MaxMessages}
	overflow := slices.Index(overflowNames, o.MaxMessagesBehavior)
	if overflow < 0 {
		return t, api.Errorf(api.BadValue, "MaxMessagesBehavior is %.64q; want RejectNewMessages or DiscardOldMessages", o.MaxMessagesBehavior)
	}
	t.Overflow = engine.Overflow(overflow)
	var err error
	if t.Dispatch, err = engine.ParseDispatch(o.Dispatch); err != nil && o.Dispatch != "" {
		return t, api.Errorf(api.BadValue, "Dispatch is %.64q; %v", o.Dispatch, err)
	}
	check := func(name string, limit int64) error {
		if limit < engine.Unlimited || limit > math.MaxUint32 {
			return api.Errorf(api.BadValue, "%s is %d; want 1 to %d, or -1 for no limit", name, limit, math.MaxUint32)
		}
		return nil
	}
	return t, cmp.Or(check("IdleExpiry", o.IdleExpiry), check("MaxDeliveries", o.MaxDeliveries), check("MaxMessages", o.MaxMessages))
}
