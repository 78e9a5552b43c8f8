package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/eclipse/paho.golang/packets"
)

// A Property is one -D flag.
type Property struct {
	Packet, Name string
	Key          string // for a user property only
	Value        string
}

// Properties are the -D flags in order.
type Properties []Property

// Read adds one property, taking its three or four words from next.
func (list *Properties) Read(next func() (word string, ok bool)) error {
	var p Property
	for _, word := range []*string{&p.Packet, &p.Name, &p.Key, &p.Value} {
		if word == &p.Key && p.Name != "user-property" {
			continue
		}
		var ok bool
		if *word, ok = next(); !ok {
			return errors.New("want PACKET NAME VALUE, or PACKET user-property KEY VALUE")
		}
	}
	p.Packet = strings.ToLower(p.Packet)
	*list = append(*list, p)
	return nil
}

// A propertySet holds the properties of each packet that a command sends.
type propertySet map[string]*packets.Properties

var propertyNames = map[string][]string{
	"connect": {
		"maximum-packet-size", "receive-maximum", "request-problem-information", "request-response-information",
		"session-expiry-interval", "topic-alias-maximum", "user-property",
	},
	"publish": {
		"content-type", "correlation-data", "message-expiry-interval", "payload-format-indicator",
		"response-topic", "topic-alias", "user-property",
	},
	"will": {
		"content-type", "correlation-data", "message-expiry-interval", "payload-format-indicator",
		"response-topic", "user-property", "will-delay-interval",
	},
	"subscribe":   {"subscription-identifier", "user-property"},
	"unsubscribe": {"user-property"},
	"disconnect":  {"session-expiry-interval", "user-property"},
}

func (list Properties) build(sent []string) (propertySet, error) {
	set := propertySet{}
	for _, packet := range sent {
		set[packet] = &packets.Properties{}
	}
	for _, p := range list {
		to, isSent := set[p.Packet]
		if !isSent {
			return nil, fmt.Errorf("-D: want one of %s, not %q", strings.Join(slices.Sorted(maps.Keys(set)), ", "), p.Packet)
		}
		if names := propertyNames[p.Packet]; !slices.Contains(names, p.Name) {
			return nil, fmt.Errorf("-D %s: want one of %s, not %q", p.Packet, strings.Join(names, ", "), p.Name)
		}
		if err := p.set(to); err != nil {
			return nil, fmt.Errorf("-D %s %s: %w", p.Packet, p.Name, err)
		}
	}
	return set, nil
}

func (p Property) set(to *packets.Properties) error {
	switch p.Name {
	case "user-property":
		to.User = append(to.User, packets.User{Key: p.Key, Value: p.Value})
		return cmp.Or(checkString("key", p.Key), checkString("value", p.Value))
	case "content-type":
		to.ContentType = p.Value
		return checkString("value", p.Value)
	case "response-topic":
		to.ResponseTopic = p.Value
		return checkTopic("value", p.Value)
	case "correlation-data":
		to.CorrelationData = []byte(p.Value)
		if len(p.Value) > maxStringLength {
			return errors.New("want at most 65535 bytes")
		}
		return nil
	case "maximum-packet-size":
		return setNumber(&to.MaximumPacketSize, p.Value, 1, math.MaxUint32)
	case "message-expiry-interval":
		return setNumber(&to.MessageExpiry, p.Value, 0, math.MaxUint32)
	case "payload-format-indicator":
		return setNumber(&to.PayloadFormat, p.Value, 0, 1)
	case "receive-maximum":
		return setNumber(&to.ReceiveMaximum, p.Value, 1, math.MaxUint16)
	case "request-problem-information":
		return setNumber(&to.RequestProblemInfo, p.Value, 0, 1)
	case "request-response-information":
		return setNumber(&to.RequestResponseInfo, p.Value, 0, 1)
	case "session-expiry-interval":
		return setNumber(&to.SessionExpiryInterval, p.Value, 0, math.MaxUint32)
	case "subscription-identifier":
		return setNumber(&to.SubscriptionIdentifier, p.Value, 1, maxVariableInteger)
	case "topic-alias":
		return setNumber(&to.TopicAlias, p.Value, 1, math.MaxUint16)
	case "topic-alias-maximum":
		return setNumber(&to.TopicAliasMaximum, p.Value, 0, math.MaxUint16)
	case "will-delay-interval":
		return setNumber(&to.WillDelayInterval, p.Value, 0, math.MaxUint32)
	}
	return errors.New("unknown property")
}

func setNumber[T byte | uint16 | uint32 | int](to **T, text string, least, most uint64) error {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n < least || n > most {
		return fmt.Errorf("want a number from %d to %d, not %q", least, most, text)
	}
	*to = new(T(n))
	return nil
}
