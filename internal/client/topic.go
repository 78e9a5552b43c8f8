package client

import (
	"fmt"
	"strings"
)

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
		levels := strings.Split(filter, "/")
		for i, level := range levels {
			if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && i < len(levels)-1 {
				return fmt.Errorf("%s: bad filter %q: + and # must each fill a level, and # must come last", flag, filter)
			}
		}
		if err := checkString(flag, filter); err != nil {
			return err
		}
	}
	return nil
}

// matches applies MQTT's wildcard rules to a valid filter.
func matches(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	levels := strings.Split(topic, "/")
	for want := range strings.SplitSeq(filter, "/") {
		if want == "#" {
			return true
		}
		if len(levels) == 0 || want != "+" && want != levels[0] {
			return false
		}
		levels = levels[1:]
	}
	return len(levels) == 0
}
