package mqtt

import (
	"slices"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

const (
	sharePrefix              = "$share/"
	sharedSubscriptionPrefix = "$SharedSubscription/"
	optionPrefix             = "rota_"
)

// specFor says which subscription a filter stands for in this session.
func (s *session) specFor(f packet.Filter) (engine.Spec, *packet.Error) {
	spec := engine.Spec{
		Key:         engine.Key{Owner: s.clientID, Name: f.Text},
		Filter:      f.Text,
		Durable:     s.persistent,
		AnySelector: true,
		Replay:      f.RetainHandling != packet.SendNoRetained,
	}
	rest, group := strings.CutPrefix(f.Text, sharePrefix)
	if !group {
		rest, spec.Shared = strings.CutPrefix(f.Text, sharedSubscriptionPrefix)
	}
	if spec.Shared = spec.Shared || group; spec.Shared {
		name, filter, _ := strings.Cut(rest, "/")
		switch {
		case name == "" || filter == "":
			return spec, packet.Errorf(packet.TopicFilterInvalid, "%.64q needs a name and a filter after its prefix", f.Text)
		case strings.ContainsAny(name, "+#"):
			return spec, packet.Errorf(packet.TopicFilterInvalid, "shared subscription name %.64q holds a wildcard", name)
		case f.NoLocal:
			return spec, packet.Errorf(packet.ImplementationSpecific, "a shared subscription cannot have No Local")
		case group:
			spec.Key, spec.Replay = engine.Key{Owner: engine.OwnerGroups, Name: "/" + rest}, false
		case s.persistent:
			spec.Key = engine.Key{Owner: engine.OwnerSharedDurable, Name: name}
		default:
			spec.Key = engine.Key{Owner: engine.OwnerSharedNonDurable, Name: name}
		}
		spec.Filter = filter
	}
	for _, prefix := range subscriptionPrefixes {
		if strings.HasPrefix(spec.Filter, prefix) {
			return spec, packet.Errorf(packet.TopicFilterInvalid, "a topic filter cannot start with the reserved %s", prefix)
		}
	}
	if strings.HasPrefix(spec.Filter, jms.QueuePrefix) || strings.HasPrefix(spec.Filter, jms.TemporaryQueuePrefix) {
		return spec, packet.Errorf(packet.TopicFilterInvalid, "%.64q is a JMS queue, which MQTT can only publish to", spec.Filter)
	}
	return spec, packet.CheckFilter(spec.Filter, s.hub.options.MaxTopicDepth)
}

// checkOptions refuses the options that Rota would otherwise silently ignore.
func checkOptions(request *packet.Subscribe) *packet.Error {
	for name, value := range request.UserProperties() {
		if strings.HasPrefix(name, optionPrefix) && (name != "rota_dispatch" || value != "round-robin") {
			return packet.Errorf(packet.ImplementationSpecific, "option %.64q with value %.64q is not supported", name, value)
		}
	}
	return nil
}

// subscriptionPrefixes choose a kind of subscription, or are kept for that.
var subscriptionPrefixes = []string{sharePrefix, sharedSubscriptionPrefix, "$glob/", "$durable/", "$durable-exclusive/"}

// reservedPrefixes start no topic that a client may publish to.
var reservedPrefixes = append(slices.Clone(subscriptionPrefixes), "$SYS/")

func checkNotReserved(topic []byte) *packet.Error {
	for _, prefix := range reservedPrefixes {
		if len(topic) >= len(prefix) && string(topic[:len(prefix)]) == prefix {
			return packet.Errorf(packet.TopicNameInvalid, "topics that start with %s cannot be published to", prefix)
		}
	}
	return nil
}
