package packet

import (
	"bytes"
	"strings"
)

// unusual marks the bytes that make a topic worth a closer look.
var unusual = func() (table [256]uint8) {
	for b := range table {
		if b == 0 || b == '+' || b == '#' || b >= 0x80 {
			table[b] = 1
		}
	}
	return table
}()

// CheckTopic refuses what is not a topic name of at most maxDepth levels.
func CheckTopic(topic []byte, maxDepth int) *Error {
	var found uint8
	for _, b := range topic {
		found |= unusual[b]
	}
	switch {
	case len(topic) == 0:
		return Errorf(ProtocolError, "the topic is empty")
	case found != 0 && !validText(topic):
		return Errorf(Malformed, "the topic has invalid UTF-8 or U+0000")
	case found != 0 && bytes.ContainsAny(topic, "+#"):
		return Errorf(TopicNameInvalid, "topic %.64q holds a wildcard", string(topic))
	case len(topic) >= maxDepth && bytes.Count(topic, []byte{'/'}) >= maxDepth:
		return Errorf(TopicNameInvalid, "topic %.64q has more than the limit of %d levels", string(topic), maxDepth)
	}
	return nil
}

// CheckFilter refuses what is not a topic filter of at most maxDepth levels.
func CheckFilter(filter string, maxDepth int) *Error {
	if filter == "" {
		return Errorf(TopicFilterInvalid, "the topic filter is empty")
	}
	if strings.Count(filter, "/") >= maxDepth {
		return Errorf(TopicFilterInvalid, "filter %.64q has more than the limit of %d levels", filter, maxDepth)
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		switch {
		case len(level) > 1 && strings.ContainsAny(level, "+#"):
			return Errorf(TopicFilterInvalid, "filter %.64q has a wildcard that is not a whole level", filter)
		case level == "#" && more:
			return Errorf(TopicFilterInvalid, "filter %.64q goes on after #", filter)
		}
	}
	return nil
}
