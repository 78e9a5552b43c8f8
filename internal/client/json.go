package client

import (
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"
)

// jsonMessage has mosquitto_sub's field names. Bytes that are not UTF-8 would
// not survive in a JSON string, so they go to a field of their own.
type jsonMessage struct {
	Time          string         `json:"tst"`
	Topic         string         `json:"topic"`
	QoS           byte           `json:"qos"`
	Retain        int            `json:"retain"`
	Length        int            `json:"payloadlen"`
	ID            uint16         `json:"mid,omitzero"`
	Properties    jsonProperties `json:"properties,omitzero"`
	Payload       any            `json:"payload"`
	BinaryPayload []byte         `json:"payload-base64,omitzero"`
}

type jsonProperties struct {
	PayloadFormat     *byte               `json:"payload-format-indicator,omitzero"`
	MessageExpiry     *uint32             `json:"message-expiry-interval,omitzero"`
	ContentType       string              `json:"content-type,omitzero"`
	ResponseTopic     string              `json:"response-topic,omitzero"`
	Correlation       string              `json:"correlation-data,omitzero"`
	BinaryCorrelation []byte              `json:"correlation-data-base64,omitzero"`
	SubscriptionID    *int                `json:"subscription-identifier,omitzero"`
	TopicAlias        *uint16             `json:"topic-alias,omitzero"`
	User              []map[string]string `json:"user-properties,omitzero"` // a list, since keys may repeat
}

// renderJSON gives the payload as a string or, if embed is set and it is JSON, as itself.
func renderJSON(m *message, now time.Time, embed bool) string {
	p := &m.properties
	out := jsonMessage{
		Time:  now.Format("2006-01-02T15:04:05.000000-0700"),
		Topic: m.topic, QoS: m.qos, Retain: bit(m.retain), Length: len(m.payload), ID: m.id,
		Properties: jsonProperties{
			PayloadFormat: p.PayloadFormat, MessageExpiry: p.MessageExpiry, ContentType: p.ContentType,
			ResponseTopic: p.ResponseTopic, SubscriptionID: p.SubscriptionIdentifier, TopicAlias: p.TopicAlias,
		},
	}
	if utf8.Valid(p.CorrelationData) {
		out.Properties.Correlation = string(p.CorrelationData)
	} else {
		out.Properties.BinaryCorrelation = p.CorrelationData
	}
	for _, user := range p.User {
		out.Properties.User = append(out.Properties.User, map[string]string{user.Key: user.Value})
	}
	switch {
	case !utf8.Valid(m.payload):
		out.BinaryPayload = m.payload
	case embed && json.Valid(m.payload):
		out.Payload = json.RawMessage(m.payload)
	case len(m.payload) > 0:
		out.Payload = string(m.payload)
	}

	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(out) // every field can be encoded, and the raw one was checked
	return strings.TrimSuffix(text.String(), "\n")
}
