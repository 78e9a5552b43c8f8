package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
)

// ObjectTypes implements admin.Backend.
func (*Broker) ObjectTypes() (types []string) {
	for _, kind := range config.Kinds {
		types = append(types, string(kind))
	}
	return types
}

// Objects implements admin.Backend.
func (b *Broker) Objects() (objects []api.Object) {
	for _, it := range b.configuration.Load().catalog {
		kind, name := it.ID()
		objects = append(objects, api.Object{Type: string(kind), Name: name, Source: it.source, Fields: it.Fields})
	}
	return objects
}

func errInFile(it item) error {
	if !it.inOwnFile() {
		return api.Errorf(api.NotAllowed, "%v is declared in the configuration file of %s; change it there, and reload", it, strings.Join(it.Nodes, ", "))
	}
	return api.Errorf(api.NotAllowed, "%v is declared in the configuration file; change it there, and reload", it)
}

func invalid(err error) error {
	code := api.BadValue
	switch {
	case errors.Is(err, config.ErrMissing):
		code = api.Required
	case errors.Is(err, config.ErrUnknownKey):
		code = api.BadName
	}
	return api.Errorf(code, "%v", err)
}

// PutObjects implements admin.Backend. It adopts a subscription that is undeclared.
func (b *Broker) PutObjects(objects []api.Object) ([]string, error) {
	return b.amend(func(current *configuration) (*change, error) { return current.putting(objects) })
}

func (c *configuration) putting(objects []api.Object) (*change, error) {
	next := *c
	old, put := next.catalog.byKey(), map[string]item{}
	order := 0
	for _, it := range slices.Concat(next.catalog, next.hidden) {
		order = max(order, it.Order)
	}
	var added catalog
	for _, o := range objects {
		before := old[keyOf(config.Kind(o.Type), o.Name)]
		if before.source == api.FromFile {
			return nil, errInFile(before)
		}
		if o.Name == "." || o.Name == ".." {
			return nil, api.Errorf(api.BadValue, "%s %q: a URL cannot hold that name", o.Type, o.Name)
		}
		object, err := config.ParseObject(config.Kind(o.Type), o.Name, o.Fields, before.Object)
		if err != nil {
			return nil, invalid(err)
		}
		it := newItem(object, before.Order)
		if before.source != api.FromAPI {
			order++
			it = newItem(object, order)
			added = append(added, it)
		}
		put[it.key()] = it
	}
	var kept catalog
	for _, it := range next.catalog {
		if changed, found := put[it.key()]; !found {
			kept = append(kept, it)
		} else if it.source == api.FromAPI {
			kept = append(kept, changed)
		}
	}
	next.catalog = slices.Concat(kept, added)

	// A subscription that has lost its policy does not hold up changes to others.
	all := next.catalog.byKey()
	checked := slices.DeleteFunc(slices.Clone(next.catalog), func(it item) bool { return put[it.key()].Object == nil && it.dangles(all) })
	if err := checked.objects().Check(); err != nil {
		return nil, invalid(err)
	}
	return &change{next: next}, nil
}

func (c *configuration) deleting(objectType, name string, consent api.Consent) (*change, error) {
	next, key := *c, keyOf(config.Kind(objectType), name)
	if it, found := c.hidden.byKey()[key]; found {
		return &change{next: next, deleted: &it}, nil
	}
	at := slices.IndexFunc(next.catalog, func(it item) bool { return it.key() == key })
	if at < 0 {
		return nil, api.Errorf(api.NotFound, "there is no %s %.256q", objectType, name)
	}
	it := next.catalog[at]
	next.catalog = slices.Concat(next.catalog[:at], next.catalog[at+1:])
	switch user := slices.IndexFunc(next.catalog, func(other item) bool { return other.policyKey() == key }); {
	case it.source == api.FromFile:
		return nil, errInFile(it)
	case user >= 0:
		return nil, api.Errorf(api.ObjectInUse, "%v is the policy of %v", it, next.catalog[user])
	case it.subscription() == nil && next.catalog.policies() == nil && !consent.AllowEveryone:
		return nil, api.Errorf(api.NotAllowed, "%v is the last policy, and without one every client may publish and subscribe to anything; "+
			"add ?AllowEveryone=true to accept that", it)
	}
	return &change{next: next, deleted: &it, discardSharers: consent.DiscardSharers}, nil
}

// DeleteObject implements admin.Backend.
func (b *Broker) DeleteObject(objectType, name string, consent api.Consent) ([]string, error) {
	var c *change
	warnings, err := b.amend(func(current *configuration) (_ *change, err error) {
		c, err = current.deleting(objectType, name, consent)
		return c, err
	})
	if err != nil || c.deleted.subscription() == nil {
		return warnings, err
	}
	remains := false
	err = b.onEveryLoop(func(i int) { remains = remains || b.engine.Loop(i).Find(c.deleted.subscription().Key()) != nil })
	if err == nil && remains {
		warnings = append(warnings, fmt.Sprintf("the subscription %q stays, with its backlog, for the clients that share it", name))
	}
	return warnings, err
}
