package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
)

// objectPrefix starts the key of a stored object: then its kind, a slash and its name.
const objectPrefix = "c"

// A record is an object as it is stored. The file's subscriptions are stored
// too, so that a start knows which have gone from it.
type record struct {
	// Order ranks the API's objects by creation, and is 0 for one from the file.
	Order  int
	Fields json.RawMessage

	// Only a cluster has the rest. Nodes are those whose files declare the object.
	Nodes []string `json:",omitempty"`
	// Leaving marks a deleted one whose subscription may not have been retracted.
	Leaving        bool `json:",omitempty"`
	DiscardSharers bool `json:",omitempty"`
}

// An item is an object and where it comes from.
type item struct {
	config.Object
	source api.Source
	record
}

func newItem(object config.Object, order int) item {
	fields, _ := json.Marshal(config.Fields(object)) // they are text, numbers and switches
	source := api.FromAPI
	if order == 0 {
		source = api.FromFile
	}
	return item{object, source, record{Order: order, Fields: fields}}
}

func (it item) String() string {
	kind, name := it.ID()
	return fmt.Sprintf("%s %q", kind, name)
}

func keyOf(kind config.Kind, name string) string { return objectPrefix + string(kind) + "/" + name }

func (it item) key() string { return keyOf(it.ID()) }

// claim is what no two items may share. Policies of both kinds have one namespace.
func (it item) claim() string {
	if _, name := it.ID(); it.subscription() == nil {
		return "/" + name
	}
	return it.key()
}

// subscription is nil for a policy.
func (it item) subscription() *config.Subscription {
	s, _ := it.Object.(*config.Subscription)
	return s
}

func (it item) durable() bool {
	s := it.subscription()
	return s != nil && s.Kind != config.NonpersistentAdminSub
}

func (it item) stored() bool { return it.source == api.FromAPI || it.durable() }

// inOwnFile is false for what only the files of other nodes declare.
func (it item) inOwnFile() bool { return it.source == api.FromFile && len(it.Nodes) == 0 }

func kindOwnedBy(owner string) config.Kind {
	i := slices.IndexFunc(config.Kinds, func(kind config.Kind) bool { return (&config.Subscription{Kind: kind}).Key().Owner == owner })
	return config.Kinds[i]
}

// A catalog is the file's objects and then the others. It is never changed in place.
type catalog []item

// restoreObject reports whether a stored object was the catalog's.
func (c *catalog) restoreObject(key, value []byte) (bool, error) {
	id, ours := strings.CutPrefix(string(key), objectPrefix)
	if !ours {
		return false, nil
	}
	kind, name, _ := strings.Cut(id, "/")
	var r record
	if err := json.Unmarshal(value, &r); err != nil {
		return true, fmt.Errorf("%s %q: %w", kind, name, err)
	}
	object, err := config.ParseObject(config.Kind(kind), name, r.Fields, nil)
	if err == nil {
		it := newItem(object, r.Order)
		r.Fields = it.Fields
		it.record = r
		*c = append(*c, it)
	}
	return true, err
}

// catalogOf gives a file's items, and their claims.
func catalogOf(file config.Objects) (c catalog, claimed map[string]bool) {
	claimed = map[string]bool{}
	for _, object := range file {
		c = append(c, newItem(object, 0))
		claimed[c[len(c)-1].claim()] = true
	}
	return c, claimed
}

// withFile puts a new file's objects in the place of the old one's. It wins a
// clash of names, and subscriptions that it lacks become undeclared.
func (c catalog) withFile(file config.Objects) (next catalog, warnings []string) {
	next, claimed := catalogOf(file)
	for _, it := range c {
		switch {
		case claimed[it.claim()] && it.source == api.FromAPI:
			warnings = append(warnings, replacedWarning(it))
		case claimed[it.claim()]:
		case it.source == api.FromAPI:
			next = append(next, it)
		case it.subscription() != nil:
			it.source = api.Undeclared
			next = append(next, it)
		}
	}
	slices.SortStableFunc(next, func(a, b item) int { return cmp.Compare(a.Order, b.Order) })
	return next, warnings
}

func replacedWarning(it item) string {
	return fmt.Sprintf("the file replaces %v, which was made through the API, for good", it)
}

func (c catalog) byKey() map[string]item {
	all := make(map[string]item, len(c))
	for _, it := range c {
		all[it.key()] = it
	}
	return all
}

func (c catalog) objects() (all config.Objects) {
	for _, it := range c {
		all = append(all, it.Object)
	}
	return all
}

func (c catalog) policies() (all config.Objects) {
	for _, it := range c {
		if it.subscription() == nil {
			all = append(all, it.Object)
		}
	}
	return all
}

func (c catalog) count(source api.Source) (n int) {
	for _, it := range c {
		if it.source == source {
			n++
		}
	}
	return n
}

// policyKey is the key of the policy that a subscription names, if it names one.
func (it item) policyKey() string {
	switch s := it.subscription(); {
	case s == nil:
	case s.TopicPolicy != "":
		return keyOf(config.TopicPolicyKind, s.TopicPolicy)
	case s.SubscriptionPolicy != "":
		return keyOf(config.SubscriptionPolicyKind, s.SubscriptionPolicy)
	}
	return ""
}

// dangles reports whether the item names a policy that is not among all.
func (it item) dangles(all map[string]item) bool {
	_, found := all[it.policyKey()]
	return !found && it.policyKey() != ""
}

// troubles are the standing warnings about the catalog.
func (c catalog) troubles() (warnings []string) {
	all := c.byKey()
	for _, it := range c {
		switch s := it.subscription(); {
		case it.source == api.Undeclared:
			warnings = append(warnings, fmt.Sprintf("%v is no longer in the configuration file, and goes on collecting messages; "+
				"declare it again, or delete it under /ima/v1/configuration", it))
		case it.dangles(all):
			warnings = append(warnings, fmt.Sprintf("%v names the policy %q, which does not exist, so it goes on with only its own options",
				it, cmp.Or(s.TopicPolicy, s.SubscriptionPolicy)))
		}
	}
	return warnings
}

// write logs what makes the store's copy of old into one of c.
func (c catalog) write(journal engine.Journal, old map[string]item) {
	kept := map[string]bool{}
	for _, it := range c {
		if !it.stored() {
			continue
		}
		kept[it.key()] = true
		if before, found := old[it.key()]; !found || !before.stored() || before.Order != it.Order || !bytes.Equal(before.Fields, it.Fields) {
			value, _ := json.Marshal(it.record) // Fields is valid
			journal.Put([]byte(it.key()), nil, value)
		}
	}
	for key, it := range old {
		if it.stored() && !kept[key] {
			journal.Delete([]byte(key))
		}
	}
}
