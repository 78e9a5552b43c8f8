package jms

import (
	"bytes"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// How Qpid JMS spells an ID that is not a plain string.
const (
	idPrefix       = "ID:"
	uuidPrefix     = "ID:AMQP_UUID:"
	ulongPrefix    = "ID:AMQP_ULONG:"
	binaryPrefix   = "ID:AMQP_BINARY:"
	stringPrefix   = "ID:AMQP_STRING:"
	noPrefixPrefix = "ID:AMQP_NO_PREFIX:"
)

const upperHex = "0123456789ABCDEF"

var typePrefixes = [...]string{uuidPrefix, ulongPrefix, binaryPrefix, stringPrefix, noPrefixPrefix}

// appendMessageID appends what getJMSMessageID returns for an id that is not null.
func appendMessageID(dst []byte, id wire.Value) []byte {
	if text, ok := id.Text(); ok && !bytes.HasPrefix(text, []byte(idPrefix)) {
		dst = append(dst, noPrefixPrefix...)
	}
	return appendCorrelationID(dst, id)
}

// appendCorrelationID is the same for getJMSCorrelationID.
func appendCorrelationID(dst []byte, id wire.Value) []byte {
	if uuid, ok := id.UUID(); ok {
		return appendUUID(append(dst, uuidPrefix...), uuid)
	}
	if n, ok := id.Uint(); ok {
		return strconv.AppendUint(append(dst, ulongPrefix...), n, 10)
	}
	if data, ok := id.Binary(); ok {
		dst = append(dst, binaryPrefix...)
		for _, b := range data {
			dst = append(dst, upperHex[b>>4], upperHex[b&15])
		}
		return dst
	}
	text, _ := id.Text()
	for _, prefix := range typePrefixes {
		if bytes.HasPrefix(text, []byte(prefix)) {
			dst = append(dst, stringPrefix...)
		}
	}
	return append(dst, text...)
}

// appendIDValue appends the id that stands for MQTT Correlation Data. It undoes
// what ToMQTT does, so that a requester on either side recognizes its reply.
func appendIDValue(dst, data []byte) []byte {
	if bytes.HasPrefix(data, []byte(uuidPrefix)) {
		if uuid, ok := parseUUID(data[len(uuidPrefix):]); ok {
			return wire.AppendUUID(dst, uuid)
		}
	}
	if bytes.HasPrefix(data, []byte(ulongPrefix)) {
		if n, ok := parseUlong(data[len(ulongPrefix):]); ok {
			return wire.AppendUlong(dst, n)
		}
	}
	if utf8.Valid(data) {
		return wire.AppendString(dst, data)
	}
	return wire.AppendBinary(dst, data)
}

// bytesOf returns the content of a string, a symbol or a binary.
func bytesOf(v wire.Value) ([]byte, bool) {
	if text, ok := v.Text(); ok {
		return text, true
	}
	return v.Binary()
}

const uuidLength = 36

func appendUUID(dst []byte, uuid [16]byte) []byte {
	for i := range uuid {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, uuid[i:i+1])
	}
	return dst
}

// parseUUID takes only what appendUUID writes.
func parseUUID(text []byte) (uuid [16]byte, ok bool) {
	digits := 0
	for _, b := range text {
		if digit := bytes.IndexByte([]byte("0123456789abcdef"), b); digit >= 0 && digits < 2*len(uuid) {
			uuid[digits/2] = uuid[digits/2]<<4 | byte(digit)
			digits++
		}
	}
	var spelled [uuidLength]byte
	return uuid, bytes.Equal(appendUUID(spelled[:0], uuid), text)
}

// parseUlong takes only what strconv.AppendUint writes.
func parseUlong(text []byte) (n uint64, ok bool) {
	for _, b := range text {
		digit := uint64(b - '0')
		if digit > 9 || n > (math.MaxUint64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(text) == 1 || len(text) > 1 && text[0] != '0'
}
