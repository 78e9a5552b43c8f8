package admin

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

// This file has the routes of one subscription, wherever in a cluster it is.

// A location is the nodes that hold a subscription, with its ID on each.
type location struct {
	nodes []api.Node
	ids   []string
	parts []Part // if it spans the cluster
	api.Gaps
}

func (c *call) locate() (l location, err error) {
	id := c.PathValue("ID")
	place, rest, _ := strings.Cut(id, ".")
	if owner, name, ok := groupOf(rest); ok && place == groupPrefix {
		var found []answer[Part]
		found, l.Gaps = answered(askAll[Part](c, nodeRequest{method: get, path: "/part", query: url.Values{"Owner": {owner}, "Name": {name}}}))
		for _, a := range found {
			l.nodes, l.ids, l.parts = append(l.nodes, a.node), append(l.ids, a.value.ID), append(l.parts, a.value)
		}
	}
	for _, node := range c.nodes.members() {
		if node.ID == place && rest != "" {
			l.nodes, l.ids = []api.Node{node}, []string{rest}
		}
	}
	switch {
	case l.nodes != nil:
		return l, nil
	case l.Missing != nil:
		return l, errMissing(l.Gaps, "the subscription cannot be found")
	}
	return l, api.Errorf(api.NotFound, "no subscription has the ID %.64q; it has ended, or its node has left", id)
}

// askAt makes a request, whose path follows the ID, of each node of a location.
func askAt[T any](c *call, l location, r nodeRequest) []answer[T] {
	return ask[T](c, l.nodes, func(i int) nodeRequest {
		return nodeRequest{r.method, "/subscriptions/" + url.PathEscape(l.ids[i]) + r.path, r.query, r.body}
	})
}

func (c *call) showInCluster() (any, error) {
	l, err := c.locate()
	if err != nil {
		return nil, err
	}
	if l.parts != nil {
		return l.sum(), nil
	}
	a := askAt[api.SubscriptionDetail](c, l, nodeRequest{method: get})[0]
	a.value.ID, a.value.Node = c.PathValue("ID"), a.node.Name
	return a.value, a.failure()
}

func (l location) sum() api.SubscriptionDetail {
	first := l.parts[0]
	sum := api.SubscriptionDetail{Selector: first.Selector, Options: first.Options, Members: []string{}, Drops: map[string]int64{}, Gaps: l.Gaps}
	members := memberList{}
	for i, part := range l.parts {
		addPart(&sum.Subscription, &part.Subscription, part.Remote)
		addDetail(&sum, &part, members)
		sum.Parts = append(sum.Parts, api.Part{Node: l.nodes[i].Name, Consumers: part.Consumers - part.Remote, Backlog: part.Backlog, InFlight: part.InFlight})
	}
	slices.Sort(sum.Members)
	return sum
}

// A memberList counts how often each client ID is listed. A part may list the
// members of other nodes too, and a JMS client can be several.
type memberList map[string]int

func addDetail(sum *api.SubscriptionDetail, part *Part, listed memberList) {
	sum.Policy = cmp.Or(sum.Policy, part.Policy)
	sum.BacklogHigh += part.BacklogHigh
	sum.Rejected += part.Rejected
	for reason, count := range part.Drops {
		sum.Drops[reason] += count
	}
	here := memberList{}
	for _, member := range part.Members {
		if here[member]++; here[member] > listed[member] {
			listed[member]++
			sum.Members = append(sum.Members, member)
		}
	}
}

// peekInCluster takes from the parts in turn, since they have no common order.
func (c *call) peekInCluster() (any, error) {
	limit := c.peekLimit()
	if c.invalid != nil {
		return nil, c.invalid
	}
	l, err := c.locate()
	if err != nil {
		return nil, err
	}
	answers := askAt[api.Messages](c, l, nodeRequest{method: get, path: "/messages", query: c.query})
	parts, gaps := answered(answers)
	if parts == nil {
		return nil, answers[0].failure()
	}
	reply := api.Messages{Messages: []api.Message{}, Gaps: api.Gaps{Missing: append(l.Missing, gaps.Missing...)}}
	for i := range limit {
		for _, part := range parts {
			if oldest := part.value.Messages; i < len(oldest) && len(reply.Messages) < limit {
				oldest[i].Node = part.node.Name
				reply.Messages = append(reply.Messages, oldest[i])
			}
		}
	}
	return reply, nil
}

// changeInCluster changes no part of a group unless it has found them all.
func (c *call) changeInCluster(r nodeRequest) (any, error) {
	l, err := c.locate()
	switch {
	case err != nil:
		return nil, err
	case l.Missing != nil:
		return nil, errMissing(l.Gaps, "nothing is changed: the group has a part on every node")
	}
	return combine(askAt[api.Outcome](c, l, r))
}

func (c *call) deleteInCluster() (any, error) { return c.changeInCluster(nodeRequest{method: remove}) }

func (c *call) purgeInCluster() (any, error) {
	return c.changeInCluster(nodeRequest{method: remove, path: "/messages"})
}

func (c *call) configureInCluster() (any, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	return c.changeInCluster(nodeRequest{method: patch, body: json.RawMessage(body)})
}
