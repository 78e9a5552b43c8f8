package admin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

func (c *call) checkType(name string, code api.Code) error {
	if types := c.backend.ObjectTypes(); !slices.Contains(types, name) {
		return api.Errorf(code, "%.100q is not a type of object; want one of %s", name, strings.Join(types, ", "))
	}
	return nil
}

func (c *call) showObjects() (any, error) {
	types, name := c.backend.ObjectTypes(), c.PathValue("Name")
	if only := c.PathValue("Type"); only != "" {
		if err := c.checkType(only, api.BadRoute); err != nil {
			return nil, err
		}
		types = []string{only}
	}
	objects := c.backend.Objects()
	reply := orderedObject{{"Version", api.Version}}
	for _, objectType := range types {
		var byName orderedObject
		for _, o := range objects {
			if o.Type != objectType || name != "" && o.Name != name {
				continue
			}
			given, err := members(o.Fields, o.Name)
			if err != nil {
				return nil, err
			}
			fields := orderedObject{{"Source", o.Source}}
			for _, m := range given {
				fields = append(fields, field{m.name, m.value})
			}
			byName = append(byName, field{o.Name, fields})
		}
		if name != "" && byName == nil {
			return nil, api.Errorf(api.NotFound, "there is no %s %.256q", objectType, name)
		}
		reply = append(reply, field{objectType, byName})
	}
	return reply, nil
}

// putObjects skips Version and Source, so that what was read can be posted back.
func (c *call) putObjects() (any, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	types, err := members(body, "the body")
	if err != nil {
		return nil, err
	}
	var objects []api.Object
	for _, t := range types {
		if t.name == "Version" {
			continue
		}
		if err := c.checkType(t.name, api.BadName); err != nil {
			return nil, err
		}
		named, err := members(t.value, t.name)
		if err != nil {
			return nil, err
		}
		for _, o := range named {
			fields, err := withoutSource(o.value, fmt.Sprintf("%s %.256q", t.name, o.name))
			if err != nil {
				return nil, err
			}
			objects = append(objects, api.Object{Type: t.name, Name: o.name, Fields: fields})
		}
	}
	if objects == nil {
		return nil, api.Errorf(api.Required, `the body has no object; want {"Type": {"name": {fields}}}`)
	}
	warnings, err := c.backend.PutObjects(objects)
	return done("The configuration is changed.", warnings, err)
}

func withoutSource(object []byte, what string) (json.RawMessage, error) {
	given, err := members(object, what)
	if err != nil {
		return nil, err
	}
	var fields orderedObject
	for _, m := range given {
		if m.name != "Source" {
			fields = append(fields, field{m.name, m.value})
		}
	}
	return json.Marshal(fields)
}

func (c *call) deleteObject() (any, error) {
	consent := api.Consent{DiscardSharers: c.flag("DiscardSharers"), AllowEveryone: c.flag("AllowEveryone")}
	if c.invalid != nil {
		return nil, c.invalid
	}
	if err := c.checkType(c.PathValue("Type"), api.BadRoute); err != nil {
		return nil, err
	}
	warnings, err := c.backend.DeleteObject(c.PathValue("Type"), c.PathValue("Name"), consent)
	return done("The object is deleted.", warnings, err)
}

func (c *call) reload() (any, error) {
	consent := api.Consent{AllowEveryone: c.flag("AllowEveryone")}
	if c.invalid != nil {
		return nil, c.invalid
	}
	warnings, err := c.backend.Reload(consent)
	return done("The configuration is reloaded.", warnings, err)
}
