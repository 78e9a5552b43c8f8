package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Kind is a type of object: a table of the file, and a type in the admin API.
type Kind string

// The kinds of object.
const (
	TopicPolicyKind          Kind = "TopicPolicy"
	SubscriptionPolicyKind   Kind = "SubscriptionPolicy"
	AdminSubscription        Kind = "AdminSubscription"
	DurableNamespaceAdminSub Kind = "DurableNamespaceAdminSub"
	NonpersistentAdminSub    Kind = "NonpersistentAdminSub"
	NamedDurableAdminSub     Kind = "NamedDurableAdminSub"
)

// Kinds has the policies before the subscriptions that name them.
var Kinds = []Kind{
	TopicPolicyKind, SubscriptionPolicyKind,
	AdminSubscription, DurableNamespaceAdminSub, NonpersistentAdminSub, NamedDurableAdminSub,
}

func (k Kind) subject(name string) string { return fmt.Sprintf("%s %.64q", k, name) }

// maxObjects is how many policies and administrative subscriptions there may be.
const maxObjects = 20_000

const nameKey = "Name"

// A Label is what every object has. In the admin API the name is the object's key, not a field.
type Label struct {
	Name        string `key:"Name" required:"" longest:"256"`
	Description string `key:"Description" longest:"1024"`
}

func (l Label) check() *fault {
	if !utf8.ValidString(l.Name) || strings.ContainsFunc(l.Name, unicode.IsControl) {
		return badValue(nameKey, l.Name, errors.New("want UTF-8 without control characters"))
	}
	return nil
}

// An Object is a *TopicPolicy, a *SubscriptionPolicy or a *Subscription. It never changes once it is in Objects.
type Object interface {
	table
	// ID is unique in Objects.
	ID() (Kind, string)
}

// ID implements Object.
func (p *TopicPolicy) ID() (Kind, string) { return TopicPolicyKind, p.Name }

// ID implements Object.
func (p *SubscriptionPolicy) ID() (Kind, string) { return SubscriptionPolicyKind, p.Name }

// ID implements Object.
func (s *Subscription) ID() (Kind, string) { return s.Kind, s.Name }

func newObject(kind Kind) Object {
	switch kind {
	case TopicPolicyKind:
		return new(TopicPolicy)
	case SubscriptionPolicyKind:
		return new(SubscriptionPolicy)
	}
	return &Subscription{Kind: kind}
}

// ParseObject reads an object's fields from JSON. Those that it leaves out are
// taken from base, which may be nil, and null unsets one.
func ParseObject(kind Kind, name string, fields []byte, base Object) (Object, error) {
	if !slices.Contains(Kinds, kind) {
		return nil, fmt.Errorf("%w %.64q; want one of %v", ErrUnknownKey, kind, Kinds)
	}
	object, values := newObject(kind), map[string]any{}
	switch base := base.(type) {
	case *TopicPolicy:
		object = new(*base)
	case *SubscriptionPolicy:
		object = new(*base)
	case *Subscription:
		object = new(*base)
	}
	decoder := json.NewDecoder(bytes.NewReader(fields))
	decoder.UseNumber()
	if decoder.Decode(&values) != nil || values == nil {
		return nil, fmt.Errorf("%s: want a JSON object of fields", kind.subject(name))
	}
	if stated, found := values[nameKey]; found && stated != any(name) || name != strings.TrimSpace(name) {
		return nil, badValue(nameKey, name, errors.New("want one name, without spaces at its ends")).within(kind.subject(name))
	}
	values[nameKey] = name
	if fault := decodeTable(object, values); fault != nil {
		return nil, fault.within(kind.subject(name))
	}
	return object, nil
}

// Fields returns the fields that are set, for JSON. ParseObject reads them back.
func Fields(object Object) map[string]any {
	fields := encodeFields(object)
	delete(fields, nameKey)
	return fields
}

// Objects are policies and administrative subscriptions. The first policy that grants something wins.
type Objects []Object

func (o *Objects) add(kind Kind, values map[string]any) *fault {
	object := newObject(kind)
	*o = append(*o, object)
	if fault := decodeTable(object, values); fault != nil {
		return fault
	}
	// A template that leaves a criterion empty would widen its policy. The API takes that as unset, as Amlen does.
	set := encodeFields(object)
	for _, field := range keyedFields(reflect.TypeFor[Criteria]()) {
		if key := field.Tag.Get("key"); values[key] != nil && set[key] == nil {
			return badValue(key, "", errors.New("it cannot be empty; leave it out to admit everyone"))
		}
	}
	return nil
}

// Index returns the place of an object, or -1.
func (o Objects) Index(kind Kind, name string) int {
	return slices.IndexFunc(o, func(object Object) bool {
		k, n := object.ID()
		return k == kind && n == name
	})
}

func (o Objects) find(kind Kind, name string) Object {
	if i := o.Index(kind, name); i >= 0 {
		return o[i]
	}
	return nil
}

// Check applies the rules that span objects: their number, that names are
// unique, and that the policies which subscriptions name exist.
func (o Objects) Check() error {
	if fault := o.checkTogether(); fault != nil {
		return fault
	}
	return nil
}

func (o Objects) checkTogether() *fault {
	type id struct {
		kind Kind
		name string
	}
	seen, counts := map[id]Kind{}, map[Kind]int{}
	for i, object := range o {
		kind, name := object.ID()
		// A subscription remembers its policy by name alone.
		own := id{TopicPolicyKind, name}
		var fault *fault
		if s, ok := object.(*Subscription); ok {
			own.kind = kind
			_, fault = o.policyOf(s)
		}
		if other, taken := seen[own]; taken {
			fault = faultAt(nameKey, "there is already a %s of that name", other)
		} else if i >= maxObjects {
			fault = faultAt(nameKey, "past the limit of %d policies and administrative subscriptions", maxObjects)
		}
		if fault != nil {
			return fault.within(kind.subject(name), string(kind), strconv.Itoa(counts[kind]))
		}
		seen[own] = kind
		counts[kind]++
	}
	return nil
}
