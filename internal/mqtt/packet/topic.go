package packet

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// unusual reports whether a topic may have a byte that is worth a closer look:
// one up to "+", which U+0000 and "#" come before, or one that is not ASCII.
// It goes by words, since every publish pays for it.
func unusual(topic []byte) bool {
	const ones = 0x0101010101010101
	var found uint64
	if len(topic) < 8 {
		for _, b := range topic {
			found |= uint64(b - ('+' + 1) | b)
		}
		return found&0x80 != 0
	}
	last := binary.LittleEndian.Uint64(topic[len(topic)-8:])
	for found = last - ('+'+1)*ones | last; len(topic) > 8; topic = topic[8:] {
		word := binary.LittleEndian.Uint64(topic)
		found |= word - ('+'+1)*ones | word
	}
	return found&(0x80*ones) != 0
}

// CheckTopic refuses what is not a topic name of at most maxDepth levels.
func CheckTopic(topic []byte, maxDepth int) *Error {
	if len(topic) > 0 && len(topic) < maxDepth && !unusual(topic) {
		return nil
	}
	return examineTopic(topic, maxDepth)
}

func examineTopic(topic []byte, maxDepth int) *Error {
	found := unusual(topic)
	switch {
	case len(topic) == 0:
		return Errorf(ProtocolError, "the topic is empty")
	case found && !validText(topic):
		return Errorf(Malformed, "the topic has invalid UTF-8 or U+0000")
	case found && bytes.ContainsAny(topic, "+#"):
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
