package mqtt

import (
	"errors"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// CheckTopic refuses a topic that an MQTT client could not publish to. Other
// protocols keep the same rules, since topics are common to all.
func CheckTopic(topic []byte, maxDepth int) error {
	err := packet.CheckTopic(topic, maxDepth)
	if err == nil && topic[0] == '$' {
		err = checkNotReserved(topic)
	}
	if err != nil {
		return errors.New(err.Cause)
	}
	return nil
}

// CheckFilter is CheckTopic for the filter of a subscription, which may be a glob.
func CheckFilter(filter string, maxDepth int) error {
	if err := checkFilter(filter, maxDepth); err != nil {
		return errors.New(err.Cause)
	}
	return nil
}

// NamesDurable reports whether a filter stands for a named durable.
func NamesDurable(filter string) bool {
	kind := kindOf(filter)
	return kind == durablePrefix || kind == exclusivePrefix
}

// NamedSpec returns the subscription of a filter for which NamesDurable holds.
func NamedSpec(filter string, maxDepth int) (engine.Spec, error) {
	spec, err := applyPrefix(engine.Spec{Filter: filter}, maxDepth)
	if err != nil {
		return spec, errors.New(err.Cause)
	}
	return spec, nil
}
