package mqtt

import (
	"errors"
	"fmt"
	"strings"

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

// CheckFilter is CheckTopic for the filter of a subscription.
func CheckFilter(filter string, maxDepth int) error {
	for _, prefix := range subscriptionPrefixes {
		if strings.HasPrefix(filter, prefix) {
			return fmt.Errorf("a topic filter cannot start with the reserved %s", prefix)
		}
	}
	if err := packet.CheckFilter(filter, maxDepth); err != nil {
		return errors.New(err.Cause)
	}
	return nil
}
