package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotamq/rota/trie"
)

// Prefixes that a name, a slash and a filter follow.
const (
	groupPrefix     = "$share/"
	globalPrefix    = "$SharedSubscription/"
	durablePrefix   = "$durable/"
	exclusivePrefix = "$durable-exclusive/"
)

// cutName splits a filter into one of those prefixes, if it has any, and what follows the name.
func cutName(filter string) (prefix, rest string) {
	for _, prefix := range []string{groupPrefix, globalPrefix, durablePrefix, exclusivePrefix} {
		if named, ok := strings.CutPrefix(filter, prefix); ok {
			_, rest, _ = strings.Cut(named, "/")
			return prefix, rest
		}
	}
	return "", filter
}

func isNamedDurable(filter string) bool {
	prefix, _ := cutName(filter)
	return prefix == durablePrefix || prefix == exclusivePrefix
}

func checkTopic(flag, topic string) error {
	if topic == "" || strings.ContainsAny(topic, "+#") {
		return fmt.Errorf("%s: want a topic without + or #, not %q", flag, topic)
	}
	return checkString(flag, topic)
}

func checkFilters(flag string, filters []string) error {
	for _, filter := range filters {
		if filter == "" {
			return fmt.Errorf("%s: the filter is empty", flag)
		}
		if err := checkString(flag, filter); err != nil {
			return err
		}
		if err := checkWildcards(filter); err != nil {
			return fmt.Errorf("%s: bad filter %q: %w", flag, filter, err)
		}
	}
	return nil
}

func checkWildcards(filter string) error {
	_, rest := cutName(filter)
	if pattern, ok := strings.CutPrefix(rest, trie.GlobPrefix); ok {
		return trie.CheckGlob(pattern)
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && i < len(levels)-1 {
			return errors.New("+ and # must each fill a level, and # must come last")
		}
	}
	return nil
}

// globSpelling writes + and # as other MQTT clients must, so that they can join the same subscription.
var globSpelling = strings.NewReplacer(`\\`, `\\`, `\+`, `\x2b`, `\#`, `\x23`, "+", `\x2b`, "#", `\x23`)

// resolveFilters leaves in Topics and Unsubscribe the filters as they are sent.
func (o *SubOptions) resolveFilters() error {
	prefix, err := o.prefix()
	if err = cmp.Or(err, checkFilters("-t", o.Topics), checkFilters("-T", o.FilterOut), checkFilters("-U", o.Unsubscribe)); err != nil {
		return err
	}
	o.Topics, o.Unsubscribe = slices.Clone(o.Topics), slices.Clone(o.Unsubscribe)
	for _, pattern := range o.Globs {
		if err := trie.CheckGlob(pattern); err != nil {
			return fmt.Errorf("--glob: %w", err)
		}
		o.Topics = append(o.Topics, trie.GlobPrefix+globSpelling.Replace(pattern))
	}
	for _, filters := range [][]string{o.Topics, o.Unsubscribe} {
		for i, filter := range filters {
			if own, _ := cutName(filter); own != "" && prefix != "" {
				return fmt.Errorf("%q has a name already, and does not go with --group or --durable", filter)
			}
			filters[i] = prefix + filter
			if err := checkString("a filter with its name", filters[i]); err != nil {
				return err
			}
		}
	}
	if o.Delete {
		o.Topics, o.Unsubscribe, o.ExitAfterSub = nil, append(o.Topics, o.Unsubscribe...), true
		if slices.ContainsFunc(o.Unsubscribe, func(filter string) bool { return !isNamedDurable(filter) }) {
			return errors.New("--delete needs --durable; a session's subscription ends with -c -i ID -U FILTER")
		}
	}
	return nil
}

// A request is one filter of a SUBSCRIBE.
type request struct {
	filter string
	qos    byte
}

// requests include each named durable that is to be left, since only its consumer can unsubscribe it.
func (o *SubOptions) requests() (requests []request) {
	for i, filter := range slices.Concat(o.Topics, o.Unsubscribe) {
		if isNamedDurable(filter) {
			// At QoS 0 the broker would hand over the whole backlog, printed or not.
			requests = append(requests, request{filter, byte(max(o.QoS, 1))})
		} else if i < len(o.Topics) {
			requests = append(requests, request{filter, byte(o.QoS)})
		}
	}
	return requests
}
