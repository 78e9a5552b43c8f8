// Package jms is what JMS adds to AMQP 1.0 messages, as Qpid JMS encodes it:
// kinds of destination, selectors, and the mapping to and from MQTT.
package jms

import (
	"bytes"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// A Destination is a kind of JMS destination.
type Destination uint8

// The kinds of destination.
const (
	Topic Destination = iota
	Queue
	TemporaryTopic
	TemporaryQueue
)

// The engine topics of everything but plain topics start with one of these.
const (
	QueuePrefix          = "$queue/"
	TemporaryTopicPrefix = "$temp-topic/"
	TemporaryQueuePrefix = "$temp-queue/"
)

// IsTemporary reports whether an address, or an engine topic, is a temporary destination's.
func IsTemporary(address []byte) bool {
	return bytes.HasPrefix(address, []byte(TemporaryTopicPrefix)) || bytes.HasPrefix(address, []byte(TemporaryQueuePrefix))
}

// The message annotations of Qpid JMS. Each holds a byte.
const (
	// DestinationAnnotation gives the kind of the to address.
	DestinationAnnotation = "x-opt-jms-dest"
	replyToAnnotation     = "x-opt-jms-reply-to"
	typeAnnotation        = "x-opt-jms-msg-type"
)

// The annotations of a delayed message. Only the first has an effect here.
const (
	// DeliveryTimeAnnotation holds Unix milliseconds.
	DeliveryTimeAnnotation  = "x-opt-delivery-time"
	deliveryDelayAnnotation = "x-opt-delivery-delay"
)

var destinationCodes = [...]int8{Queue: 0, Topic: 1, TemporaryQueue: 2, TemporaryTopic: 3}

// Annotated returns the kind that the named annotation gives, or else Topic.
func Annotated(annotations wire.Map, name string) Destination {
	if code, ok := annotations.Get(name).Int(); ok {
		for kind, known := range destinationCodes {
			if code == int64(known) {
				return Destination(kind)
			}
		}
	}
	return Topic
}

// AppendTopic appends the engine topic of an address. It checks nothing.
func AppendTopic(dst []byte, kind Destination, address []byte) []byte {
	if kind != Queue || IsTemporary(address) {
		return append(dst, address...)
	}
	dst = append(dst, QueuePrefix...)
	for _, b := range address {
		if b == '%' || b == '+' || b == '#' {
			dst = append(dst, '%', upperHex[b>>4], upperHex[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}

// AppendAddress is the inverse of AppendTopic. A topic under QueuePrefix that
// no queue has is a plain topic, so that it still maps back to itself.
func AppendAddress(dst, topic []byte) ([]byte, Destination) {
	kind := Topic
	switch {
	case bytes.HasPrefix(topic, []byte(TemporaryTopicPrefix)):
		kind = TemporaryTopic
	case bytes.HasPrefix(topic, []byte(TemporaryQueuePrefix)):
		kind = TemporaryQueue
	case bytes.HasPrefix(topic, []byte(QueuePrefix)):
		if named, ok := appendQueueName(dst, topic[len(QueuePrefix):]); ok {
			return named, Queue
		}
	}
	return append(dst, topic...), kind
}

func appendQueueName(dst, escaped []byte) ([]byte, bool) {
	if len(escaped) == 0 || IsTemporary(escaped) {
		return dst, false
	}
	for {
		plain, rest, found := bytes.Cut(escaped, []byte("%"))
		dst = append(dst, plain...)
		switch {
		case !found:
			return dst, true
		case bytes.HasPrefix(rest, []byte("25")):
			dst = append(dst, '%')
		case bytes.HasPrefix(rest, []byte("2B")):
			dst = append(dst, '+')
		case bytes.HasPrefix(rest, []byte("23")):
			dst = append(dst, '#')
		default:
			return dst, false
		}
		escaped = rest[2:]
	}
}
