package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
)

// sharedObjects are the records that a cluster replicates, at one version: the
// API's objects, and the durable subscriptions of its nodes' files.
type sharedObjects struct {
	version uint64
	items   catalog // by Order, and then by key
	// declarers are the names of the nodes whose files declare some.
	declarers []string
	// known is false until the node has had them for the first time, and current until it has in this run.
	known, current bool
}

// edits are changes of sharedObjects, by key. A nil value deletes.
type edits map[string][]byte

func (e edits) put(it item) { e[it.key()], _ = json.Marshal(it.record) } // Fields is valid

// remove leaves a durable subscription's record until the subscription has followed it.
func (e edits) remove(it item, discardSharers bool) {
	if e[it.key()] = nil; it.durable() {
		it.record = record{Fields: it.Fields, Leaving: true, DiscardSharers: discardSharers}
		e.put(it)
	}
}

func decodeShared(values map[string][]byte, version uint64) (sharedObjects, error) {
	s := sharedObjects{version: version, known: true}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if _, err := s.items.restoreObject([]byte(key), values[key]); err != nil {
			return s, fmt.Errorf("the cluster's objects: %w", err)
		}
	}
	for _, it := range s.items {
		s.declarers = append(s.declarers, it.Nodes...)
	}
	s.declarers = slices.Compact(slices.Sorted(slices.Values(s.declarers)))
	slices.SortStableFunc(s.items, func(a, b item) int { return cmp.Compare(a.Order, b.Order) })
	return s, nil
}

// withFile is the catalog of the node that has the file. The file hides an
// object of the API that has one of its names, on this node only: the others
// might be left with no policy at all.
func (s sharedObjects) withFile(file config.Objects, node string) (seen, hidden catalog) {
	seen, claimed := catalogOf(file)
	for _, it := range s.items {
		switch {
		case it.Leaving:
		case claimed[it.claim()]:
			if it.source == api.FromAPI && !it.durable() {
				hidden = append(hidden, it)
			}
		default:
			if it.Nodes = without(it.Nodes, node); it.source == api.FromFile && len(it.Nodes) == 0 {
				it.source = api.Undeclared
			}
			seen = append(seen, it)
		}
	}
	return seen, hidden
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

// edits are what a change through the API does to the shared objects.
func (c *change) edits(current *configuration) edits {
	e, stored := edits{}, current.shared.items.byKey()
	for _, it := range c.next.catalog {
		if before := stored[it.key()]; it.source == api.FromAPI && (before.Order != it.Order || !bytes.Equal(before.Fields, it.Fields)) {
			e.put(it)
		}
	}
	if c.deleted != nil {
		e.remove(*c.deleted, c.discardSharers)
	}
	return e
}

// fileEdits record which durable subscriptions a node's file declares. One that
// is then in no member's file goes only if it is among the empty.
func (c *configuration) fileEdits(node string, isMember func(node string) bool, declared []declaration, empty map[string]bool) (e edits, warnings []string) {
	e, stored := edits{}, c.shared.items.byKey()
	members := func(it item) []string {
		return slices.DeleteFunc(slices.Clone(it.Nodes), func(name string) bool { return !isMember(name) })
	}
	for _, d := range declared {
		if d.source != api.FromFile {
			continue
		}
		it, before := d.item, stored[d.key()]
		if it.Nodes = members(before); !slices.Contains(it.Nodes, node) {
			it.Nodes = append(it.Nodes, node)
		}
		if before.source == api.FromAPI {
			warnings = append(warnings, replacedWarning(it))
		}
		if !slices.Equal(it.Nodes, before.Nodes) || !bytes.Equal(it.Fields, before.Fields) {
			e.put(it)
		}
	}
	seen := c.catalog.byKey()
	for _, it := range c.shared.items {
		if it.source != api.FromFile || it.Leaving || seen[it.key()].inOwnFile() {
			continue
		}
		before := it.Nodes
		switch it.Nodes = without(members(it), node); {
		case len(it.Nodes) == len(before):
		case len(it.Nodes) == 0 && empty[it.key()]:
			e.remove(it, false)
		default:
			e.put(it)
		}
	}
	return e, warnings
}
