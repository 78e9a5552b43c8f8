// Package websocket is the server's side of WebSocket (RFC 6455) as a stream of
// bytes: the opening handshake, and a layer for what follows.
package websocket

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
	"unicode/utf8"
)

const (
	final        = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	masked       = 0x80

	opContinuation = 0x0
	opText         = 0x1
	opBinary       = 0x2
	opClose        = 0x8
	opPing         = 0x9
	opPong         = 0xa

	controlSizeMax = 125
	size16, size64 = 126, 127

	closeNormal      = 1000
	closeProtocol    = 1002
	closeUnsupported = 1003
)

// A Layer is a netpoll.Layer; the zero value is ready. It passes a frame's
// payload on as it comes, so frames and messages cost no memory, whatever their
// size, and their bounds mean nothing to the protocol above.
type Layer struct {
	left      uint64 // of the current frame's payload
	key       uint32 // its mask, turned so that the low byte is next
	inMessage bool   // a continuation is due
	status    uint16 // for the closing frame
	fault     string // likewise
}

type header struct {
	first byte
	size  uint64
	key   uint32
}

// parseHeader returns a length of 0 for a header that is incomplete.
func parseHeader(input []byte) (h header, length int) {
	if len(input) < 2 {
		return h, 0
	}
	h.first, h.size, length = input[0], uint64(input[1]&^masked), 2
	switch h.size {
	case size16:
		length += 2
	case size64:
		length += 8
	}
	if len(input) < length+4 {
		return h, 0
	}
	switch h.size {
	case size16:
		h.size = uint64(binary.BigEndian.Uint16(input[2:]))
	case size64:
		h.size = binary.BigEndian.Uint64(input[2:])
	}
	h.key = binary.LittleEndian.Uint32(input[length:])
	return h, length + 4
}

// Decode implements netpoll.Layer.
func (l *Layer) Decode(input []byte) (plain, rest, reply []byte, err error) {
	plain, rest = input[:0], input
	for len(rest) > 0 && err == nil {
		if l.left > 0 {
			n := int(min(l.left, uint64(len(rest))))
			plain = plain[:len(plain)+n]
			l.key = unmask(plain[len(plain)-n:], rest[:n], l.key)
			l.left, rest = l.left-uint64(n), rest[n:]
			continue
		}
		if len(rest) >= 2 && rest[1]&masked == 0 {
			return plain, nil, reply, l.fail(closeProtocol, "a WebSocket frame is not masked")
		}
		h, length := parseHeader(rest)
		if length == 0 {
			break
		}
		if err = l.check(h); err != nil {
			break
		}
		if h.first&opcodeBits < opClose {
			l.left, l.key, l.inMessage, rest = h.size, h.key, h.first&final == 0, rest[length:]
			continue
		}
		end := length + int(h.size)
		if len(rest) < end {
			break
		}
		payload := rest[length:end]
		unmask(payload, payload, h.key)
		switch rest = rest[end:]; h.first & opcodeBits {
		case opPing:
			reply = appendFrame(reply, opPong, payload)
		case opClose:
			err = l.onClose(payload)
		}
	}
	return plain, rest, reply, err
}

func (l *Layer) check(h header) error {
	if h.first&reservedBits != 0 {
		return l.fail(closeProtocol, "a WebSocket frame has a reserved bit set")
	}
	switch opcode := h.first & opcodeBits; opcode {
	case opText:
		return l.fail(closeUnsupported, "a WebSocket message is text, and must be binary")
	case opBinary, opContinuation:
		if l.inMessage != (opcode == opContinuation) {
			return l.fail(closeProtocol, "the fragments of a WebSocket message are out of order")
		}
		if h.size > math.MaxInt64 {
			return l.fail(closeProtocol, "a WebSocket frame's length has its top bit set")
		}
	case opClose, opPing, opPong:
		if h.first&final == 0 || h.size > controlSizeMax {
			return l.fail(closeProtocol, "a WebSocket control frame is fragmented or over 125 bytes")
		}
	default:
		return l.fail(closeProtocol, "a WebSocket frame has an unknown opcode")
	}
	return nil
}

func (l *Layer) onClose(payload []byte) error {
	if len(payload) == 0 {
		return io.EOF
	}
	if len(payload) >= 2 && utf8.Valid(payload[2:]) {
		if l.status = binary.BigEndian.Uint16(payload); mayBeSent(l.status) {
			return io.EOF
		}
	}
	return l.fail(closeProtocol, "a WebSocket closing frame is malformed")
}

func mayBeSent(status uint16) bool {
	return status >= 1000 && status <= 1003 || status >= 1007 && status <= 1014 || status >= 3000 && status <= 4999
}

func (l *Layer) fail(status uint16, fault string) error {
	l.status, l.fault = status, fault
	return errors.New(fault)
}

// unmask returns the key for the bytes that follow. dst may overlap src if it
// starts no later.
func unmask(dst, src []byte, key uint32) uint32 {
	wide := uint64(key)<<32 | uint64(key)
	for len(src) >= 8 && len(dst) >= 8 {
		binary.LittleEndian.PutUint64(dst, binary.LittleEndian.Uint64(src)^wide)
		dst, src = dst[8:], src[8:]
	}
	for i, b := range src {
		dst[i] = b ^ byte(key)
		key = bits.RotateLeft32(key, -8)
	}
	return key
}

// Encode implements netpoll.Layer.
func (l *Layer) Encode(dst, plain []byte) []byte { return appendFrame(dst, opBinary, plain) }

// Finish appends the closing frame, which names a fault or echoes the client's status.
func (l *Layer) Finish(dst []byte) []byte {
	payload := binary.BigEndian.AppendUint16(nil, max(l.status, closeNormal))
	return appendFrame(dst, opClose, append(payload, l.fault...))
}

func appendFrame(dst []byte, opcode byte, payload []byte) []byte {
	switch size := len(payload); {
	case size < size16:
		dst = append(dst, final|opcode, byte(size))
	case size <= math.MaxUint16:
		dst = binary.BigEndian.AppendUint16(append(dst, final|opcode, size16), uint16(size))
	default:
		dst = binary.BigEndian.AppendUint64(append(dst, final|opcode, size64), uint64(size))
	}
	return append(dst, payload...)
}
