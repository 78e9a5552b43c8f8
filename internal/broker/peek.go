package broker

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

const (
	peekPayloadBytes = 4 << 10
	peekProperties   = 100
)

// Peek implements admin.Backend.
func (b *Broker) Peek(id string, limit int) ([]api.Message, error) {
	var copies []engine.Message
	err := b.withSubscription(id, func(h engine.Handle, done func()) error {
		return h.Peek(limit, func(oldest []engine.Message) {
			copies = oldest
			done()
		})
	})
	if err != nil {
		return nil, err
	}
	var converter jms.Converter
	var messages []api.Message
	for i := range copies {
		messages = append(messages, show(converter.ToMQTT(&copies[i])))
	}
	return messages, nil
}

func show(m *engine.Message) api.Message {
	var metadata packet.Metadata
	metadata.Decode(m.Properties)
	shown := api.Message{
		Topic: string(m.Topic), QoS: int(m.QoS), Size: len(m.Payload), Truncated: len(m.Payload) > peekPayloadBytes,
		ContentType: string(metadata.ContentType), Properties: []api.Property{},
	}
	end := min(len(m.Payload), peekPayloadBytes)
	if utf8.Valid(m.Payload) {
		for end < len(m.Payload) && !utf8.RuneStart(m.Payload[end]) {
			end--
		}
		shown.Encoding, shown.Payload = "text", string(m.Payload[:end])
	} else {
		shown.Encoding, shown.Payload = "base64", base64.StdEncoding.EncodeToString(m.Payload[:end])
	}
	if m.ExpiresAt != 0 {
		shown.Expires = time.UnixMilli(m.ExpiresAt).UTC()
	}
	for name, value := range packet.UserProperties(m.Properties) {
		if len(shown.Properties) == peekProperties {
			shown.Truncated = true
			break
		}
		shown.Properties = append(shown.Properties, api.Property{Name: string(name), Value: string(value)})
	}
	return shown
}
