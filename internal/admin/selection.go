package admin

import (
	"encoding/base64"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

// A selection is the rows that a listing asks for. In a cluster each node runs
// it on its own rows, and sends only those that can be on the page.
type selection[T any] struct {
	*page[T]
	// named tests what all parts of a group have alike, and wanted the rest.
	named, wanted func(*T) bool
}

func (s selection[T]) consider(row *T) {
	if s.named(row) && s.wanted(row) {
		s.offer(row)
	}
}

// A share is one node's part of a listing.
type share[T any] struct {
	Total int
	Rows  []*T
	// Parts are not among those: only their sums can be ranked.
	Parts []T
}

func (c *call) selectSubscriptions(s selection[Row]) (gaps api.Gaps, err error) {
	err = c.inTurn(func() error {
		if c.nodes == nil {
			return c.backend.Subscriptions(c.Context(), s.consider)
		}
		var parts []Row
		parts, gaps = gather(c, s, c.listingPath(subscriptionsPath, monitorSubscriptionsPath))
		groups, replicated := map[string]*Row{}, map[string][]Row{}
		for _, part := range parts {
			if isReplicated(part.ID) {
				replicated[part.ID] = append(replicated[part.ID], part)
				continue
			}
			id := groupID(part.Owner, part.Name)
			if groups[id] == nil {
				groups[id] = &Row{}
			}
			groups[id].addPart(&part)
		}
		for _, group := range groups {
			s.consider(group)
		}
		return c.selectReplicated(s, replicated, gaps)
	})
	return gaps, err
}

func (c *call) selectClients(s selection[client]) (gaps api.Gaps, err error) {
	err = c.inTurn(func() error {
		if c.nodes == nil {
			return c.backend.Clients(s.consider)
		}
		_, gaps = gather(c, s, c.listingPath(clientsPath, monitorClientsPath))
		return nil
	})
	return gaps, err
}

func (c *call) listingPath(own, amlens string) string {
	if strings.HasPrefix(c.URL.Path, amlens) {
		return amlens
	}
	return own
}

func gather[T any](c *call, s selection[T], path string) (parts []T, gaps api.Gaps) {
	shares, gaps := answered(askAll[share[T]](c, nodeRequest{method: get, path: path, query: c.query}))
	for _, a := range shares {
		for _, row := range a.value.Rows {
			s.offer(row)
		}
		s.total += a.value.Total - len(a.value.Rows)
		parts = append(parts, a.value.Parts...)
	}
	return parts, gaps
}

func (n *nodes) shareSubscriptions(selectionOf func(*call) selection[Row]) handler {
	return func(c *call) (any, error) {
		s := selectionOf(c)
		var parts []Row
		err := c.inTurn(func() error {
			return c.backend.Subscriptions(c.Context(), func(row *Row) {
				switch replicated := isReplicated(row.ID); {
				case !replicated && !row.Spans:
					row.ID, row.Node = n.self.ID+"."+row.ID, n.self.Name
					s.consider(row)
				case s.named(row) && (!replicated || row.active()):
					parts = append(parts, *row)
				}
			})
		})
		return share[Row]{s.total, s.leading(), parts}, err
	}
}

func (n *nodes) shareClients(selectionOf func(*call) selection[client]) handler {
	return func(c *call) (any, error) {
		s := selectionOf(c)
		err := c.inTurn(func() error {
			return c.backend.Clients(func(row *client) {
				row.Node = n.self.Name
				s.consider(row)
			})
		})
		return share[client]{s.total, s.leading(), nil}, err
	}
}

// In a cluster a subscription's ID is NODE.OWN_ID. A group's is made of its
// owner and name, so that it holds whichever nodes have a part.
const groupPrefix = "group"

func groupID(owner, name string) string {
	return groupPrefix + "." + base64.RawURLEncoding.EncodeToString([]byte(owner+"/"+name))
}

// groupOf undoes groupID, given what follows the dot. A group's owner has no slash.
func groupOf(encoded string) (owner, name string, ok bool) {
	key, err := base64.RawURLEncoding.DecodeString(encoded)
	owner, name, ok = strings.Cut(string(key), "/")
	return owner, name, ok && err == nil
}

// addPart adds one node's part to a group's sum, which starts as the zero value.
func addPart(sum, part *subscription, remote int64) {
	if !sum.Spans {
		*sum = subscription{ID: groupID(part.Owner, part.Name), Owner: part.Owner, Name: part.Name, Filter: part.Filter, Shared: true, Spans: true}
	}
	sum.Administrative = sum.Administrative || part.Administrative
	addCounts(sum, part, remote)
}

func (r *Row) addPart(part *Row) {
	addPart(&r.Subscription, &part.Subscription, part.Remote)
	r.Policy, r.ConfigType = max(r.Policy, part.Policy), max(r.ConfigType, part.ConfigType) // a part may have none
	r.BacklogHigh += part.BacklogHigh
	r.MaxMessages += max(part.MaxMessages, 0)
	r.Rejected += part.Rejected
	r.Expired += part.Expired
}
