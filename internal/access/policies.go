package access

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access/pattern"
	"github.com/rotamq/rota/internal/config"
)

// policies are compiled once for all clients, and known by their place in list.
type policies struct {
	list  []policy
	terms map[string]engine.Terms

	// Those that grant each action, and those of Topic "*" among the subscribing.
	publishing, subscribing, receiving, controlling, readingAll set
	published                                                   topicNode

	// Most audiences name one client, user, group or certificate, and are looked up by it.
	named   map[name][]*audience
	unnamed []*audience
}

type policy struct {
	pattern    pattern.Pattern
	readable   pattern.Readable
	timeToLive time.Duration
	forEngine  engine.Policy
}

type name struct {
	kind pattern.Kind
	text string
}

// An audience is the criteria that some policies have in common.
type audience struct {
	config.Audience
	policies set
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("access: " + err.Error())
	}
	return value
}

func compilePolicies(objects config.Objects) *policies {
	all := &policies{terms: map[string]engine.Terms{}, named: map[name][]*audience{}}
	audiences := map[config.Criteria]*audience{}
	for _, object := range objects {
		var source config.Policy
		var p policy
		switch object := object.(type) {
		case *config.TopicPolicy:
			source, p.pattern = object.Policy, must(object.Pattern())
			p.readable = pattern.NewReadable(p.pattern)
			p.timeToLive = time.Duration(max(object.MaxMessageTimeToLive, 0)) * time.Second
		case *config.SubscriptionPolicy:
			source, p.pattern = object.Policy, must(object.Pattern())
		default:
			continue
		}
		if audiences[source.Criteria] == nil {
			audiences[source.Criteria] = all.addAudience(must(source.Audience()))
		}
		all.add(p, source, audiences[source.Criteria])
	}
	if len(all.list) == 0 {
		return nil
	}
	return all
}

func (all *policies) add(p policy, source config.Policy, a *audience) {
	place := len(all.list)
	p.forEngine = source.ForEngine()
	all.list, all.terms[source.Name], a.policies = append(all.list, p), p.forEngine.Terms, a.policies.with(place)
	if source.Grants(config.Publish) {
		all.publishing = all.publishing.with(place)
		all.published.insert(p.pattern, place)
	}
	if source.Grants(config.Subscribe) {
		all.subscribing = all.subscribing.with(place)
		if p.pattern.IsStar() {
			all.readingAll = all.readingAll.with(place)
		}
	}
	if source.Grants(config.Receive) {
		all.receiving = all.receiving.with(place)
	}
	if source.Grants(config.Control) {
		all.controlling = all.controlling.with(place)
	}
}

func (all *policies) addAudience(criteria config.Audience) *audience {
	a := &audience{Audience: criteria}
	kinds := []pattern.Kind{pattern.ClientID, pattern.CommonName, pattern.UserID, pattern.GroupID}
	for i, p := range []pattern.Pattern{a.ClientID, a.CommonName, a.UserID, a.GroupID} {
		if text, exact := p.Exact(); exact {
			key := name{kinds[i], text}
			all.named[key] = append(all.named[key], a)
			return a
		}
	}
	all.unnamed = append(all.unnamed, a)
	return a
}

// An applicant is what criteria ask about.
type applicant struct {
	clientID, user, commonName, protocol string
	groups                               []string
	address                              netip.Addr
	values                               *pattern.Values
}

// applyingTo returns the policies whose criteria a client meets.
func (all *policies) applyingTo(c *applicant) set {
	var sets []set
	try := func(audiences []*audience) {
		for _, a := range audiences {
			if a.includes(c) {
				sets = append(sets, a.policies)
			}
		}
	}
	try(all.unnamed)
	try(all.named[name{pattern.ClientID, c.clientID}])
	try(all.named[name{pattern.CommonName, c.commonName}])
	try(all.named[name{pattern.UserID, c.user}])
	for _, group := range c.groups {
		try(all.named[name{pattern.GroupID, group}])
	}
	return union(sets)
}

func (a *audience) includes(c *applicant) bool {
	// Even a star needs a name, so that UserID "*" leaves anonymous clients out.
	has := func(p pattern.Pattern, name string) bool { return name != "" && pattern.Match(p, name, nil) }
	return (a.ClientID == nil || pattern.Match(a.ClientID, c.clientID, c.values)) &&
		(a.UserID == nil || has(a.UserID, c.user)) &&
		(a.CommonName == nil || has(a.CommonName, c.commonName)) &&
		(a.GroupID == nil || slices.ContainsFunc(c.groups, func(group string) bool { return has(a.GroupID, group) })) &&
		(a.Protocols == nil || slices.Contains(a.Protocols, c.protocol)) &&
		(a.Addresses == nil || slices.ContainsFunc(a.Addresses, func(r config.AddressRange) bool { return r.Contains(c.address) }))
}
