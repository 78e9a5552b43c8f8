package packet

import (
	"encoding/binary"
	"iter"
	"math"
)

// Metadata is Publish.Properties decoded, apart from the user properties. A
// field is nil when absent.
type Metadata struct {
	ContentType     []byte
	ResponseTopic   []byte
	CorrelationData []byte
	Text            bool // the payload is said to be UTF-8
}

// Decode fills m from properties that Publish.Decode has passed.
func (m *Metadata) Decode(properties []byte) {
	*m = Metadata{}
	for len(properties) > 0 {
		var id propertyID
		var field []byte
		switch id, field, _, properties = cutPassing(properties); id {
		case propPayloadFormat:
			m.Text = field[0] == 1
		case propContentType:
			m.ContentType = field
		case propResponseTopic:
			m.ResponseTopic = field
		case propCorrelationData:
			m.CorrelationData = field
		}
	}
}

// Append appends the properties, less any that MQTT does not allow.
func (m *Metadata) Append(dst []byte) []byte {
	if m.Text {
		dst = append(dst, byte(propPayloadFormat), 1)
	}
	if m.ContentType != nil && fitsText(m.ContentType) {
		dst = appendString(append(dst, byte(propContentType)), m.ContentType)
	}
	if len(m.ResponseTopic) > 0 && fitsText(m.ResponseTopic) && !hasWildcard(m.ResponseTopic) {
		dst = appendString(append(dst, byte(propResponseTopic)), m.ResponseTopic)
	}
	if m.CorrelationData != nil && len(m.CorrelationData) <= math.MaxUint16 {
		dst = appendString(append(dst, byte(propCorrelationData)), m.CorrelationData)
	}
	return dst
}

// UserProperties yields the names and values among properties that
// Publish.Decode has passed.
func UserProperties(properties []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := properties; len(rest) > 0; {
			id, name, value, after := cutPassing(rest)
			if id == propUser && !yield(name, value) {
				return
			}
			rest = after
		}
	}
}

// AppendUserProperty appends a user property, unless MQTT does not allow it.
func AppendUserProperty(dst, name, value []byte) []byte {
	if !fitsText(name) || !fitsText(value) {
		return dst
	}
	return appendString(appendString(append(dst, byte(propUser)), name), value)
}

func fitsText(text []byte) bool { return len(text) <= math.MaxUint16 && validText(text) }

func hasWildcard(topic []byte) bool {
	for _, b := range topic {
		if b == '+' || b == '#' {
			return true
		}
	}
	return false
}

// cutPassing takes the first of some properties that pass through, without
// checking its text again. If it is cut short, id is 0 and nothing is left.
func cutPassing(properties []byte) (id propertyID, field, value, rest []byte) {
	id, rest = propertyID(properties[0]), properties[1:]
	if id == propPayloadFormat && len(rest) > 0 {
		return id, rest[:1], nil, rest[1:]
	}
	field, rest, ok := cutSized(rest)
	if ok && id == propUser {
		value, rest, ok = cutSized(rest)
	}
	if !ok {
		return 0, nil, nil, nil
	}
	return id, field, value, rest
}

func cutSized(b []byte) (field, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	end := 2 + int(binary.BigEndian.Uint16(b))
	if end > len(b) {
		return nil, nil, false
	}
	return b[2:end:end], b[end:], true
}
