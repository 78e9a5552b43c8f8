package mqtt

import (
	"slices"

	"github.com/rotamq/rota/engine"
)

type subscription struct {
	filter string // as the client wrote it
	member *engine.Member
	// suspended is set while the client is connected, but may not read it.
	suspended bool
}

// A subscriptionSet is a session's subscriptions. Most sessions have very few,
// and a map would be the largest thing in them.
type subscriptionSet struct {
	list  []subscription
	index map[string]int // nil until there are more than unindexedMax
}

const unindexedMax = 8

func (set *subscriptionSet) position(filter string) int {
	if set.index == nil {
		return slices.IndexFunc(set.list, func(sub subscription) bool { return sub.filter == filter })
	}
	if i, ok := set.index[filter]; ok {
		return i
	}
	return -1
}

func (set *subscriptionSet) find(filter string) *engine.Member {
	if i := set.position(filter); i >= 0 {
		return set.list[i].member
	}
	return nil
}

func (set *subscriptionSet) add(filter string, member *engine.Member) {
	set.list = append(set.list, subscription{filter: filter, member: member})
	switch {
	case set.index != nil:
		set.index[filter] = len(set.list) - 1
	case len(set.list) > unindexedMax:
		set.index = make(map[string]int)
		for i, sub := range set.list {
			set.index[sub.filter] = i
		}
	}
}

func (set *subscriptionSet) remove(filter string) *engine.Member {
	i, last := set.position(filter), len(set.list)-1
	if i < 0 {
		return nil
	}
	member := set.list[i].member
	set.list[i] = set.list[last]
	if set.index != nil {
		set.index[set.list[i].filter] = i
		delete(set.index, filter)
	}
	set.list = slices.Delete(set.list, last, last+1)
	return member
}
