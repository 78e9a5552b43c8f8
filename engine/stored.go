package engine

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// A message has one stored form, which the pool, the store and the links between nodes share.

// The first byte of a stored message.
const (
	storedQoS     = 0b0000_0011
	storedRetain  = 0b0000_0100
	storedExpires = 0b0000_1000
	storedFormat  = 0b0011_0000
	storedDelayed = 0b0100_0000
	storedOptions = 0b1000_0000
)

// The byte that storedOptions announces. The other bits are for fields to come.
const (
	optionSpread  = 0b0000_0011
	optionNotify  = 0b0000_0100
	optionNotice  = 0b0000_1000
	optionSerial  = 0b0001_0000
	optionForHome = 0b0010_0000
	optionStamp   = 0b0100_0000
	optionUnknown = 0b1000_0000
)

// storedFixedSize is that of the flags and the origin.
const storedFixedSize = 5

// serialSize is that of a serial and a target.
const serialSize = 9

var errStoredRecord = errors.New("stored record is malformed")

// plainHeadSize is what the stored form of a plain message adds to its size.
const plainHeadSize = storedFixedSize + 2

// plain reports that m has no optional field, and that its lengths take a byte each.
func (m *Message) plain() bool {
	return m.ExpiresAt|m.NotBefore == 0 && len(m.Topic)|len(m.Properties) < 0x80 && !m.hasOptions()
}

// putPlain writes the stored form of a plain message, in a third of the
// instructions that AppendHead takes.
func (m *Message) putPlain(data []byte) {
	head := data[:storedFixedSize+1]
	head[0], head[storedFixedSize] = m.flags(), byte(len(m.Topic))
	binary.LittleEndian.PutUint32(head[1:], m.origin)
	data = data[len(head)+copy(data[len(head):], m.Topic):]
	if data[0], data = byte(len(m.Properties)), data[1:]; len(m.Properties) > 0 {
		data = data[copy(data, m.Properties):]
	}
	copy(data, m.Payload)
}

func (m *Message) flags() byte {
	flags := m.QoS | uint8(m.Format)<<4
	if m.Retain {
		flags |= storedRetain
	}
	return flags
}

// AppendHead appends the stored form of m up to the payload, which follows it.
func (m *Message) AppendHead(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, m.flags(), byte(m.origin), byte(m.origin>>8), byte(m.origin>>16), byte(m.origin>>24))
	if m.ExpiresAt != 0 {
		dst[start] |= storedExpires
		dst = binary.LittleEndian.AppendUint64(dst, uint64(m.ExpiresAt))
	}
	if m.NotBefore != 0 {
		dst[start] |= storedDelayed
		dst = binary.LittleEndian.AppendUint64(dst, uint64(m.NotBefore))
	}
	if m.hasOptions() {
		dst[start] |= storedOptions
		dst = m.appendOptions(dst)
	}
	return appendField(appendField(dst, m.Topic), m.Properties)
}

func (m *Message) appendOptions(dst []byte) []byte {
	options := uint8(m.Delivery)
	if m.Notify == Yes {
		options |= optionNotify
	}
	if m.notice {
		options |= optionNotice
	}
	if m.addressed() {
		options |= optionSerial | optionForHome*uint8(count(m.forHome))
	}
	if dst = append(dst, options|optionStamp*uint8(count(m.stamp != 0))); m.Delivery == All {
		dst = binary.LittleEndian.AppendUint64(dst, m.joins)
	}
	if m.addressed() {
		dst = append(binary.LittleEndian.AppendUint64(dst, m.serial), m.target)
	}
	if m.stamp != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, m.stamp)
	}
	return appendField(dst, m.sender)
}

func (m *Message) cutOptions(data []byte) (rest []byte, ok bool) {
	if len(data) == 0 || data[0]&optionUnknown != 0 || Spread(data[0]&optionSpread) > All {
		return nil, false
	}
	m.Delivery, m.notice = Spread(data[0]&optionSpread), data[0]&optionNotice != 0
	if data[0]&optionNotify != 0 {
		m.Notify = Yes
	}
	joins, rest, ok := cutTime(data[1:], m.Delivery == All)
	if ok && data[0]&optionSerial != 0 {
		if ok = len(rest) >= serialSize; ok {
			m.serial, m.target, m.forHome = binary.LittleEndian.Uint64(rest), rest[8], data[0]&optionForHome != 0
			rest = rest[serialSize:]
		}
	}
	if ok && data[0]&optionStamp != 0 {
		var stamp int64
		stamp, rest, ok = cutTime(rest, true)
		m.stamp = uint64(stamp)
	}
	if m.joins = uint64(joins); ok {
		m.sender, rest, ok = cutField(rest)
	}
	return rest, ok
}

// Decode makes m a borrowed view of a stored message.
func (m *Message) Decode(data []byte) error {
	if len(data) < storedFixedSize {
		return errStoredRecord
	}
	m.origin = binary.LittleEndian.Uint32(data[1:])
	flags, data := data[0], data[storedFixedSize:]
	m.QoS, m.Retain, m.Format = flags&storedQoS, flags&storedRetain != 0, Format(flags&storedFormat>>4)
	var ok bool
	if m.ExpiresAt, data, ok = cutTime(data, flags&storedExpires != 0); !ok {
		return errStoredRecord
	}
	if m.NotBefore, data, ok = cutTime(data, flags&storedDelayed != 0); !ok {
		return errStoredRecord
	}
	if m.Delivery, m.Notify, m.notice = 0, 0, false; m.sender != nil || m.addressed() || m.stamp != 0 {
		m.sender, m.stamp = nil, 0
		m.unaddress()
	}
	if flags&storedOptions != 0 {
		if data, ok = m.cutOptions(data); !ok {
			return errStoredRecord
		}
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
	size := storedFixedSize + fieldSize(len(m.Topic)) + fieldSize(len(m.Properties)) + len(m.Payload)
	if m.ExpiresAt != 0 {
		size += 8
	}
	if m.NotBefore != 0 {
		size += 8
	}
	if m.hasOptions() {
		size += 1 + fieldSize(len(m.sender)) + serialSize*count(m.addressed()) + 8*count(m.stamp != 0)
		if m.Delivery == All {
			size += 8
		}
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
