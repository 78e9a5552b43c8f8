package admin

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

// A cluster's durable subscription is known to every node, under one ID. Its
// backlog is the partitions', and each node adds what its own clients do.

// ReplicatedPrefix starts such an ID.
const ReplicatedPrefix = "durable."

func isReplicated(id string) bool { return strings.HasPrefix(id, ReplicatedPrefix) }

// byKind picks the handler of a subscription's route in a cluster.
func byKind(replicated, other handler) handler {
	return func(c *call) (any, error) {
		if isReplicated(c.PathValue("ID")) {
			return replicated(c)
		}
		return other(c)
	}
}

// active reports whether a node's part of a durable subscription adds anything to it.
func (r *Row) active() bool {
	return r.Consumers > r.Remote || r.Backlog|r.InFlight|r.Published|r.Dropped|r.Rejected != 0
}

func addCounts(sum, part *subscription, remote int64) {
	sum.OldestSeconds = max(sum.OldestSeconds, part.OldestSeconds)
	sum.Consumers += part.Consumers - remote
	sum.Backlog += part.Backlog
	sum.InFlight += part.InFlight
	sum.Published += part.Published
	sum.Dropped += part.Dropped
}

// checkWhole refuses figures that are short for a reason that Missing does not show.
func checkWhole(whole bool, gaps api.Gaps, err error) error {
	if err == nil && !whole && gaps.Missing == nil {
		return api.Errorf(api.Unavailable, "the backlogs of durable subscriptions are out of reach: this node has no lease, or a partition has no leader")
	}
	return err
}

func (c *call) selectReplicated(s selection[Row], parts map[string][]Row, gaps api.Gaps) error {
	ctx, cancel := context.WithTimeout(c.Context(), readPatience)
	defer cancel()
	whole, err := c.nodes.Replicated(ctx, func(row *Row) {
		for _, part := range parts[row.ID] {
			addCounts(&row.Subscription, &part.Subscription, part.Remote)
			row.Rejected += part.Rejected
			row.Expired += part.Expired
		}
		s.consider(row)
	})
	return checkWhole(whole, gaps, err)
}

func (c *call) showReplicated() (any, error) {
	id := c.PathValue("ID")
	parts, gaps := answered(askAll[Part](c, nodeRequest{method: get, path: "/part", query: url.Values{"ID": {id}}}))
	ctx, cancel := context.WithTimeout(c.Context(), readPatience)
	defer cancel()
	sum, whole, err := c.nodes.Stored(ctx, id)
	if err := checkWhole(whole, gaps, err); err != nil {
		return nil, err
	}
	sum.Gaps = gaps
	members := memberList{}
	for _, a := range parts {
		addCounts(&sum.Subscription, &a.value.Subscription, a.value.Remote)
		addDetail(&sum, &a.value, members)
	}
	slices.Sort(sum.Members)
	return sum, nil
}

// purgeReplicated goes to every node that is up, as each purges what it draws. One that is down draws nothing.
func (c *call) purgeReplicated() (any, error) {
	up := slices.DeleteFunc(c.nodes.members(), func(node api.Node) bool { return node.Status != api.Up })
	request := nodeRequest{method: remove, path: "/subscriptions" + c.escaped("ID") + "/messages"}
	return combine(ask[api.Outcome](c, up, func(int) nodeRequest { return request }))
}
