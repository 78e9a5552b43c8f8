// Package wire is the AMQP 1.0 wire format, for servers and clients: types,
// frames and messages. Decoders return slices of their input, which die with
// it; encoders append to the caller's buffer. Neither allocates for transfer,
// disposition, flow or a message's sections.
//
// A slice or pointer field is nil when absent, and an Optional says whether it
// is set. Any other field reads as its default when absent. After an error, the
// fields that a decoder filled mean nothing.
package wire

import "encoding/binary"

// The protocol headers that start each layer of a connection.
const (
	HeaderAMQP = "AMQP\x00\x01\x00\x00"
	HeaderTLS  = "AMQP\x02\x01\x00\x00"
	HeaderSASL = "AMQP\x03\x01\x00\x00"

	ProtocolHeaderSize = len(HeaderAMQP)
)

// SplitHeader returns the protocol header at the start of input, or "" if it is
// not all there. Another protocol is refused by its first wrong byte.
func SplitHeader(input []byte) (string, *Error) {
	input = input[:min(len(input), ProtocolHeaderSize)]
	for _, header := range [...]string{HeaderAMQP, HeaderSASL, HeaderTLS} {
		if string(input) == header {
			return header, nil
		}
		if string(input) == header[:len(input)] {
			return "", nil
		}
	}
	return "", Errorf(FramingError, "%q is not an AMQP 1.0 protocol header", string(input))
}

const (
	// FrameHeaderSize is the size of a frame with no body.
	FrameHeaderSize = 8
	// MinMaxFrameSize is the frame size that every peer must accept.
	MinMaxFrameSize = 512
	// Heartbeat is the empty frame.
	Heartbeat = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

const (
	frameAMQP = 0
	frameSASL = 1
)

// A Frame is one whole frame, as returned by Split.
type Frame struct {
	Bytes []byte
}

// Split returns the frame at the start of input, or a frame of no bytes if it
// is not all there. One larger than limit is refused by its header alone.
func Split(input []byte, limit int) (Frame, *Error) {
	if len(input) < FrameHeaderSize {
		return Frame{}, nil
	}
	size, offset := int64(binary.BigEndian.Uint32(input)), 4*int64(input[4])
	switch {
	case size > int64(limit):
		return Frame{}, Errorf(FramingError, "a frame of %d bytes is past the limit of %d", size, limit)
	case offset < FrameHeaderSize || offset > size:
		return Frame{}, Errorf(FramingError, "a frame of %d bytes has its body at offset %d", size, offset)
	case input[5] > frameSASL:
		return Frame{}, Errorf(FramingError, "frame type %d is unknown", input[5])
	case size > int64(len(input)):
		return Frame{}, nil
	}
	return Frame{input[:size:size]}, nil
}

// Channel is the frame's channel.
func (f Frame) Channel() uint16 { return binary.BigEndian.Uint16(f.Bytes[6:]) }

// IsSASL reports whether the frame belongs to the SASL layer.
func (f Frame) IsSASL() bool { return f.Bytes[5] == frameSASL }

// Body is what follows the header and any extended header.
func (f Frame) Body() []byte { return f.Bytes[4*int(f.Bytes[4]):] }

// Kind says which decoder takes the frame. It is KindNone for a heartbeat.
func (f Frame) Kind() (Kind, *Error) {
	body := f.Body()
	kind, _ := Value(body).Described()
	if f.IsSASL() {
		if kind < KindSASLMechanisms || kind > KindSASLOutcome {
			return KindNone, Errorf(FramingError, "a SASL frame holds %v, which is no SASL performative", kind)
		}
	} else if len(body) > 0 && (kind < KindOpen || kind > KindClose) {
		return KindNone, Errorf(DecodeError, "an AMQP frame holds %v, which is no AMQP performative", kind)
	}
	return kind, nil
}

// A frameWriter is a fieldList that has a frame header before it.
type frameWriter struct {
	fieldList
	start int
}

func beginFrame(dst []byte, kind Kind, channel uint16) ([]byte, frameWriter) {
	w := frameWriter{start: len(dst)}
	frameType := byte(frameAMQP)
	if kind >= KindSASLMechanisms {
		frameType = frameSASL
	}
	dst = append(dst, 0, 0, 0, 0, FrameHeaderSize/4, frameType, byte(channel>>8), byte(channel))
	dst, w.fieldList = beginComposite(dst, kind)
	return dst, w
}

// endFrame finishes a frame to which payloadSize more bytes will be appended.
func (w *frameWriter) endFrame(dst []byte, payloadSize int) []byte {
	dst = w.end(dst)
	binary.BigEndian.PutUint32(dst[w.start:], uint32(len(dst)-w.start+payloadSize))
	return dst
}
