package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/trie"
)

// Tables is what only the file can hold.
type Tables struct {
	// Listeners leaves out the mqtt and amqp settings; Settings.AllListeners has them too.
	Listeners []Listener
	// Groups lists the users of each group.
	Groups  map[string][]string
	Topics  []Topic
	Objects Objects
}

const (
	listenerTable = "listener"
	groupsTable   = "groups"
	topicTable    = "topic"
)

// decode reads a key from the top of the file that is not a setting.
func (t *Tables) decode(key string, value any) *fault {
	switch {
	case key == groupsTable:
		return t.decodeGroups(value).within(key, key)
	case key == listenerTable:
		return eachTable(key, value, func(values map[string]any) *fault { return appendDecoded(&t.Listeners, values) })
	case key == topicTable:
		return eachTable(key, value, func(values map[string]any) *fault { return appendDecoded(&t.Topics, values) })
	case slices.Contains(Kinds, Kind(key)):
		return eachTable(key, value, func(values map[string]any) *fault { return t.Objects.add(Kind(key), values) })
	}
	known := []string{listenerTable, groupsTable, topicTable}
	for _, kind := range Kinds {
		known = append(known, string(kind))
	}
	for _, setting := range All() {
		known = append(known, setting.Key)
	}
	fallback, typed := "rota serve --help lists the settings", key
	if table, ok := value.(map[string]any); ok && len(table) > 0 {
		fallback = "settings go at the top of the file, under no heading"
		if _, dotted := find(key + "_" + slices.Min(slices.Collect(maps.Keys(table)))); dotted {
			typed += "_" + slices.Min(slices.Collect(maps.Keys(table)))
		}
	}
	return faultAt(key, "%w %.64q; %s", ErrUnknownKey, key, suggest(typed, known, fallback))
}

func eachTable(key string, value any, decode func(map[string]any) *fault) *fault {
	errShape := faultAt(key, "want each %s under a heading with double brackets, [[%s]]", key, key)
	array, ok := value.([]any)
	if !ok {
		return errShape
	}
	for i, item := range array {
		values, ok := item.(map[string]any)
		if !ok {
			return errShape
		}
		if fault := decode(values); fault != nil {
			subject := key
			if name, named := values[nameKey].(string); named {
				subject = Kind(key).subject(name)
			}
			return fault.within(subject, key, strconv.Itoa(i))
		}
	}
	return nil
}

// A table checks what its fields' tags cannot say.
type table interface{ check() *fault }

func decodeTable(t table, values map[string]any) *fault {
	if fault := decodeFields(t, values); fault != nil {
		return fault
	}
	return t.check()
}

func appendDecoded[T any, P interface {
	*T
	table
}](list *[]T, values map[string]any) *fault {
	var item T
	fault := decodeTable(P(&item), values)
	*list = append(*list, item)
	return fault
}

func (t *Tables) decodeGroups(value any) *fault {
	groups, ok := value.(map[string]any)
	if !ok {
		return &fault{cause: errors.New(`want one [groups] table, with lines such as workers = ["ann", "bob"]`)}
	}
	t.Groups = map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		users, ok := groups[name].([]any)
		members, texts := spellList(users)
		if !ok || !texts {
			return faultAt(name, `%.64q: want a list of users, such as ["ann", "bob"]; settings go at the top of the file`, name)
		}
		name = strings.TrimSpace(name)
		t.Groups[name] = append(t.Groups[name], members...)
	}
	return nil
}

// A Topic gives defaults to the messages that match a filter.
type Topic struct {
	Filter     string        `key:"filter" required:""`
	Delivery   string        `key:"delivery" oneof:"any all"`
	Notify     bool          `key:"notify"`
	TimeToLive time.Duration `key:"time_to_live"`
}

func (t *Topic) check() *fault {
	var ttlErr error
	if t.TimeToLive < 0 || t.TimeToLive%time.Second != 0 || t.TimeToLive > maxLimit*time.Second {
		ttlErr = fmt.Errorf("want whole seconds, from 1s to %ds", maxLimit)
	}
	return cmp.Or(badValue("filter", t.Filter, checkFilter(t.Filter)), badValue("time_to_live", t.TimeToLive, ttlErr))
}

// TopicDefaults is Topics as the engine takes them.
func (t Tables) TopicDefaults() []engine.TopicDefault {
	spreads := map[string]engine.Spread{"any": engine.Any, "all": engine.All}
	var defaults []engine.TopicDefault
	for _, topic := range t.Topics {
		defaults = append(defaults, engine.TopicDefault{
			Filter: topic.Filter, Delivery: spreads[topic.Delivery], Notify: topic.Notify, TimeToLive: topic.TimeToLive,
		})
	}
	return defaults
}

// deepestFilter is the most that max_topic_depth can be.
const deepestFilter = 1024

func checkFilter(filter string) error {
	if glob, ok := strings.CutPrefix(filter, trie.GlobPrefix); ok {
		return trie.CheckGlob(glob)
	}
	if err := packet.CheckFilter(filter, deepestFilter); err != nil {
		return errors.New(err.Cause)
	}
	return checkNoPrefix(filter)
}

// checkNoPrefix refuses the prefixes that choose a kind of subscription, which start no topic.
func checkNoPrefix(topic string) error {
	for _, prefix := range []string{"$share/", "$SharedSubscription/", "$durable/", "$durable-exclusive/", trie.GlobPrefix} {
		if strings.HasPrefix(topic, prefix) {
			return fmt.Errorf("no topic starts with %s; give only the topic part", prefix)
		}
	}
	return nil
}
