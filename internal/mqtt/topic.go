package mqtt

import (
	"errors"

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
