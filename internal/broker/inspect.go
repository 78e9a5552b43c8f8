package broker

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/store"
)

// listingStep is how many subscriptions a loop describes between two turns.
const listingStep = 512

// eachInfo calls visit off the loops. Its argument dies with the call.
func (b *Broker) eachInfo(ctx context.Context, visit func(*engine.Info)) error {
	var page []engine.Info
	for loop := range b.loops {
		for from, more := 0, true; more; more = from != 0 {
			err := b.onLoop(loop, func() error {
				page, from = b.engine.Loop(loop).Subscriptions(page[:0], from, listingStep)
				return ctx.Err()
			})
			if err != nil {
				return err
			}
			for i := range page {
				visit(&page[i])
			}
		}
	}
	return nil
}

// eachSubscription is eachInfo with a row, which has no ID.
func (b *Broker) eachSubscription(ctx context.Context, queues map[uint64]store.QueueStats, visit func(*engine.Info, *admin.Row)) error {
	var row admin.Row
	now := time.Now()
	return b.eachInfo(ctx, func(info *engine.Info) {
		row = describe(info, queues[info.Queue], now)
		visit(info, &row)
	})
}

// describe merges what a loop and the store know of a subscription.
func describe(info *engine.Info, queue store.QueueStats, now time.Time) admin.Row {
	row := admin.Row{
		Subscription: api.Subscription{
			Owner: info.Key.Owner, Name: info.Key.Name, Filter: info.Filter,
			Durable: info.Queue != 0, Shared: info.Shared, Exclusive: info.Exclusive, Administrative: info.Administrative,
			Consumers: int64(info.Consumers), Backlog: int64(info.Backlog) + queue.Backlog, InFlight: int64(info.InFlight),
			Published: int64(info.Published) + queue.Appended, Spans: info.Spans,
		},
		Remote: int64(info.Remote),
		Policy: info.Policy, MaxMessages: info.MaxMessages, Rejected: int64(info.Refused), Expired: int64(info.Dropped[engine.DropExpired]),
	}
	row.BacklogHigh = max(row.Backlog, int64(info.BacklogHigh), queue.BacklogHigh)
	for _, count := range info.Dropped {
		row.Dropped += int64(count)
	}
	for _, oldest := range []time.Time{info.Oldest, queue.Oldest} {
		if row.Backlog > 0 && !oldest.IsZero() {
			row.OldestSeconds = max(row.OldestSeconds, float64(now.Sub(oldest).Milliseconds())/1000)
		}
	}
	if info.Administrative {
		row.ConfigType = string(kindOwnedBy(info.Key.Owner))
	}
	return row
}

// Subscriptions implements admin.Backend. In a cluster the backlogs on disk are left to eachReplicated.
func (b *Broker) Subscriptions(ctx context.Context, visit func(*admin.Row)) error {
	var queues map[uint64]store.QueueStats
	if b.cluster == nil {
		queues = b.store.QueueStats()
	}
	return b.eachSubscription(ctx, queues, func(info *engine.Info, row *admin.Row) {
		row.ID = b.idOf(info)
		visit(row)
	})
}

// idOf starts with the mark of this run: serials are used again after a
// restart, and a page left open must not purge some other subscription.
func (b *Broker) idOf(info *engine.Info) string {
	if b.cluster != nil && info.Queue != 0 {
		return replicatedID(info.Queue)
	}
	return b.run + "-" + strconv.Itoa(info.Handle.Loop()) + "-" + strconv.FormatUint(info.Serial, 36)
}

// onSubscription is await for the loop that owns a subscription.
func (b *Broker) onSubscription(ctx context.Context, id string, task func(h engine.Handle, done func()) error) error {
	errGone := api.Errorf(api.NotFound, "no subscription has the ID %.64q; it has ended, or the broker has restarted", id)
	if queue := b.replicatedQueue(id); queue != 0 {
		handle, found := b.engine.FindQueue(queue)
		if !found {
			return errGone
		}
		return b.await(ctx, handle.Loop(), func(done func()) error {
			if handle.Ended() {
				return errGone
			}
			return refusal(task(handle, done), handle)
		})
	}
	place, ours := strings.CutPrefix(id, b.run+"-")
	loopText, serialText, _ := strings.Cut(place, "-")
	loop, loopErr := strconv.Atoi(loopText)
	serial, serialErr := strconv.ParseUint(serialText, 36, 64)
	if !ours || loopErr != nil || serialErr != nil || loop >= len(b.loops) {
		return errGone
	}
	return b.await(ctx, loop, func(done func()) error {
		handle, found := b.engine.Loop(loop).Lookup(serial)
		if !found {
			return errGone
		}
		return refusal(task(handle, done), handle)
	})
}

func (b *Broker) inspect(id string) (info engine.Info, members []string, err error) {
	members = []string{}
	err = b.onSubscription(context.Background(), id, func(h engine.Handle, done func()) error {
		info, members = h.Info(), append(members, h.Members()...)
		done()
		return nil
	})
	if err != nil {
		return engine.Info{}, nil, err
	}
	slices.Sort(members)
	return info, members, nil
}

// Subscription implements admin.Backend.
func (b *Broker) Subscription(id string) (api.SubscriptionDetail, error) {
	info, members, err := b.inspect(id)
	if err != nil {
		return api.SubscriptionDetail{}, err
	}
	var queue store.QueueStats
	if b.cluster == nil {
		queue = b.store.StatsOfQueue(info.Queue)
	}
	return detailOf(id, &info, members, queue), nil
}

func detailOf(id string, info *engine.Info, members []string, queue store.QueueStats) api.SubscriptionDetail {
	row := describe(info, queue, time.Now())
	row.ID = id
	terms := info.Terms.Or(engine.Terms{Dispatch: engine.RoundRobin, IdleExpiry: engine.Unlimited, MaxDeliveries: engine.Unlimited})
	if terms.MaxMessages = cmp.Or(info.MaxMessages, engine.Unlimited); row.Durable && terms.MaxMessages > 0 {
		terms.Overflow = cmp.Or(terms.Overflow, engine.RejectNew)
	}
	detail := api.SubscriptionDetail{
		Subscription: row.Subscription, Selector: info.Selector, Policy: info.Policy, Members: members,
		Options: optionsOf(terms), Drops: map[string]int64{}, BacklogHigh: row.BacklogHigh, Rejected: row.Rejected,
	}
	for reason, count := range info.Dropped {
		if count > 0 {
			detail.Drops[engine.DropReason(reason).String()] = int64(count)
		}
	}
	return detail
}
