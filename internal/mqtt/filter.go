package mqtt

import (
	"bytes"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/trie"
)

// The prefixes that choose a kind of subscription. A name and a filter follow.
const (
	sharePrefix              = "$share/"
	sharedSubscriptionPrefix = "$SharedSubscription/"
	durablePrefix            = "$durable/"
	exclusivePrefix          = "$durable-exclusive/"
)

var kindPrefixes = []string{sharePrefix, sharedSubscriptionPrefix, durablePrefix, exclusivePrefix}

// kindOf returns "" for a filter of an unshared subscription.
func kindOf(filter string) string {
	for _, prefix := range kindPrefixes {
		if strings.HasPrefix(filter, prefix) {
			return prefix
		}
	}
	return ""
}

// specFor says which subscription a filter stands for in this session. It adds
// that to spec, which has the options of the SUBSCRIBE.
func (s *session) specFor(f packet.Filter, spec engine.Spec) (engine.Spec, *packet.Error) {
	spec.Key, spec.Filter = engine.Key{Owner: s.clientID, Name: f.Text}, f.Text
	spec.Durable, spec.Replay = s.persistent, f.RetainHandling != packet.SendNoRetained
	if f.NoLocal && kindOf(f.Text) != "" {
		return spec, packet.Errorf(packet.ImplementationSpecific, "a shared or named subscription cannot have No Local")
	}
	return applyPrefix(spec, s.hub.options.MaxTopicDepth)
}

// applyPrefix checks the filter of an unshared subscription's spec, and makes
// that the spec of the kind which the filter's prefix chooses, if it has one.
func applyPrefix(spec engine.Spec, maxDepth int) (engine.Spec, *packet.Error) {
	if kind := kindOf(spec.Filter); kind != "" {
		path := spec.Filter[len(kind)-1:]
		name, filter, _ := strings.Cut(path[1:], "/")
		switch {
		case name == "" || filter == "":
			return spec, packet.Errorf(packet.TopicFilterInvalid, "%.64q needs a name and a filter after its prefix", spec.Filter)
		case strings.ContainsAny(name, "+#"):
			return spec, packet.Errorf(packet.TopicFilterInvalid, "subscription name %.64q holds a wildcard", name)
		case kind == sharePrefix:
			spec.Key, spec.Replay = engine.Key{Owner: engine.OwnerGroups, Name: path}, false
		case kind != sharedSubscriptionPrefix:
			spec.Key = engine.Key{Owner: engine.OwnerNamed, Name: path}
			spec.Durable, spec.Exclusive = true, kind == exclusivePrefix
		case spec.Durable:
			spec.Key = engine.Key{Owner: engine.OwnerSharedDurable, Name: name}
		default:
			spec.Key = engine.Key{Owner: engine.OwnerSharedNonDurable, Name: name}
		}
		spec.Filter, spec.Shared = filter, true
	}
	if strings.HasPrefix(spec.Filter, jms.QueuePrefix) || strings.HasPrefix(spec.Filter, jms.TemporaryQueuePrefix) {
		return spec, packet.Errorf(packet.TopicFilterInvalid, "%.64q is a JMS queue, which MQTT can only publish to", spec.Filter)
	}
	return spec, checkFilter(spec.Filter, maxDepth)
}

// checkFilter takes an MQTT filter or a glob, without the prefix of a kind.
func checkFilter(filter string, maxDepth int) *packet.Error {
	if kind := kindOf(filter); kind != "" {
		return packet.Errorf(packet.TopicFilterInvalid, "a topic filter cannot start with the reserved %s", kind)
	}
	pattern, isGlob := strings.CutPrefix(filter, trie.GlobPrefix)
	if !isGlob {
		return packet.CheckFilter(filter, maxDepth)
	}
	if err := trie.CheckGlob(pattern); err != nil {
		return packet.Errorf(packet.TopicFilterInvalid, "%.64q: %v", filter, err)
	}
	return nil
}

// reservedPrefixes start no topic that a client may publish to.
var reservedPrefixes = append([]string{trie.GlobPrefix, "$SYS/"}, kindPrefixes...)

func checkNotReserved(topic []byte) *packet.Error {
	for _, prefix := range reservedPrefixes {
		if bytes.HasPrefix(topic, []byte(prefix)) {
			return packet.Errorf(packet.TopicNameInvalid, "topics that start with %s cannot be published to", prefix)
		}
	}
	return nil
}
