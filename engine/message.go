package engine

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// A Format says which protocol's encoding a message is in. The
// values are stored, and never change.
type Format uint8

const (
	// FormatMQTT has MQTT 5 properties and a plain payload.
	FormatMQTT Format = iota
	// FormatAMQP has the header and annotations of an AMQP 1.0 message as
	// Properties, and the rest of it as Payload.
	FormatAMQP
)

// A Message is what a publisher sent. It only borrows its slices: the engine
// copies what it must keep, and what it passes out dies with the call.
type Message struct {
	Topic      []byte
	Properties []byte
	Payload    []byte
	ExpiresAt  int64 // Unix milliseconds, or 0 for never
	NotBefore  int64 // Unix milliseconds until which it is not delivered, or 0
	QoS        uint8
	Retain     bool
	Format     Format

	pooled ref // the memory that it is a view of, if that is the engine's
}

func (m *Message) size() int { return len(m.Topic) + len(m.Properties) + len(m.Payload) }

// The first byte of a stored message. The last bit is for fields to come.
const (
	storedQoS     = 0b0000_0011
	storedRetain  = 0b0000_0100
	storedExpires = 0b0000_1000
	storedFormat  = 0b0011_0000
	storedDelayed = 0b0100_0000
	storedUnknown = 0b1000_0000
)

var errStoredRecord = errors.New("stored record is malformed")

// AppendHead appends the stored form of m up to the payload, which follows it.
func (m *Message) AppendHead(dst []byte) []byte {
	flags := m.QoS | uint8(m.Format)<<4
	if m.Retain {
		flags |= storedRetain
	}
	start := len(dst)
	dst = append(dst, flags)
	if m.ExpiresAt != 0 {
		dst[start] |= storedExpires
		dst = binary.LittleEndian.AppendUint64(dst, uint64(m.ExpiresAt))
	}
	if m.NotBefore != 0 {
		dst[start] |= storedDelayed
		dst = binary.LittleEndian.AppendUint64(dst, uint64(m.NotBefore))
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
	var ok bool
	if m.ExpiresAt, data, ok = cutTime(data, flags&storedExpires != 0); !ok {
		return errStoredRecord
	}
	if m.NotBefore, data, ok = cutTime(data, flags&storedDelayed != 0); !ok {
		return errStoredRecord
	}
	if m.Topic, data, ok = cutField(data); !ok {
		return errStoredRecord
	}
	if m.Properties, m.Payload, ok = cutField(data); !ok {
		return errStoredRecord
	}
	return nil
}

// storedSize is the length of the head and the payload.
func (m *Message) storedSize() int {
	size := 1 + fieldSize(len(m.Topic)) + fieldSize(len(m.Properties)) + len(m.Payload)
	if m.ExpiresAt != 0 {
		size += 8
	}
	if m.NotBefore != 0 {
		size += 8
	}
	return size
}

func fieldSize(length int) int { return (bits.Len(uint(length)|1)+6)/7 + length }

func cutTime(data []byte, present bool) (time int64, rest []byte, ok bool) {
	if !present || len(data) < 8 {
		return 0, data, !present
	}
	return int64(binary.LittleEndian.Uint64(data)), data[8:], true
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
