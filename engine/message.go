package engine

import (
	"encoding/binary"
	"errors"
	"sync/atomic"
)

// A Format says which protocol's encoding a message's Properties are in. The
// values are stored, and never change.
type Format uint8

// FormatMQTT marks MQTT 5 properties.
const FormatMQTT Format = 0

// A Message is what a publisher sent. One that a protocol fills in is
// borrowed, and the engine copies it if it has to keep it. One that the engine
// passes out is shared and must not be changed.
type Message struct {
	Topic      []byte
	Properties []byte
	Payload    []byte
	ExpiresAt  int64 // Unix milliseconds, or 0 for never
	QoS        uint8
	Retain     bool
	Format     Format

	class  uint8
	refs   atomic.Int32
	memory []byte   // backs the three slices of a pooled message; nil if borrowed
	next   *Message // in a chain of free messages
}

func (m *Message) size() int { return len(m.Topic) + len(m.Properties) + len(m.Payload) }

// The first byte of a stored message. The other bits are for fields to come.
const (
	storedQoS     = 0b0000_0011
	storedRetain  = 0b0000_0100
	storedExpires = 0b0000_1000
	storedFormat  = 0b0011_0000
	storedUnknown = 0b1100_0000
)

var errStoredRecord = errors.New("stored record is malformed")

// AppendHead appends the stored form of m up to the payload, which follows it.
func (m *Message) AppendHead(dst []byte) []byte {
	flags := m.QoS | uint8(m.Format)<<4
	if m.Retain {
		flags |= storedRetain
	}
	if m.ExpiresAt == 0 {
		dst = append(dst, flags)
	} else {
		dst = binary.LittleEndian.AppendUint64(append(dst, flags|storedExpires), uint64(m.ExpiresAt))
	}
	return appendField(appendField(dst, m.Topic), m.Properties)
}

// Decode makes m a borrowed view of a stored message.
func (m *Message) Decode(data []byte) error {
	if len(data) == 0 || data[0]&storedUnknown != 0 {
		return errStoredRecord
	}
	flags, data := data[0], data[1:]
	m.QoS, m.Retain, m.Format = flags&storedQoS, flags&storedRetain != 0, Format(flags&storedFormat>>4)
	m.ExpiresAt = 0
	if flags&storedExpires != 0 {
		if len(data) < 8 {
			return errStoredRecord
		}
		m.ExpiresAt, data = int64(binary.LittleEndian.Uint64(data)), data[8:]
	}
	var ok bool
	if m.Topic, data, ok = cutField(data); !ok {
		return errStoredRecord
	}
	if m.Properties, m.Payload, ok = cutField(data); !ok {
		return errStoredRecord
	}
	return nil
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func cutField(data []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n : n+int(length)], data[n+int(length):], true
}
