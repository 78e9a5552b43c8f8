// Package packet is the server's side of the MQTT 3.1, 3.1.1 and 5 wire
// format. Decoders return slices of their input, which die with it; encoders
// append to the caller's buffer. Neither allocates for PUBLISH or its
// acknowledgements.
package packet

// A Version is a protocol level.
type Version uint8

// The protocol levels that Rota speaks.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// A Type is the high half of a packet's first byte.
type Type uint8

// The packet types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [16]string{
	"a packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string { return typeNames[t&15] }

// header is the first byte of any packet but PUBLISH.
func (t Type) header() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return byte(t)<<4 | 2
	}
	return byte(t) << 4
}

// MaxSize is the size of the largest packet that MQTT can express.
const MaxSize = 1 + 4 + varintMax

const varintMax = 1<<28 - 1

// A Frame is one whole packet.
type Frame struct {
	Bytes []byte
	start int // of the body
}

// Type is the frame's packet type.
func (f Frame) Type() Type { return Type(f.Bytes[0] >> 4) }

func (f Frame) body() []byte { return f.Bytes[f.start:] }

// Split returns the packet at the start of input, or a frame of no bytes if it
// is not all there. One larger than limit is refused by its header alone.
func Split(input []byte, limit int) (Frame, *Error) {
	if len(input) < 2 {
		return Frame{}, nil
	}
	length, start := int(input[1]), 2
	if length >= 0x80 {
		var n int
		switch length, n = varint(input[1:]); {
		case n == 0:
			return Frame{}, nil
		case n < 0:
			return Frame{}, Errorf(Malformed, "the remaining length takes more than four bytes")
		}
		start = 1 + n
	}
	size := start + length
	switch {
	case size > limit:
		return Frame{}, Errorf(PacketTooLarge, "%v of %d bytes is past the limit of %d", Type(input[0]>>4), size, limit)
	case size > len(input):
		return Frame{}, nil
	}
	return Frame{input[:size], start}, nil
}

// StatedSize is the size of the packet that input begins, or 0 if its header is not all there.
func StatedSize(input []byte) int {
	if len(input) < 2 {
		return 0
	}
	length, n := varint(input[1:])
	if n <= 0 {
		return 0
	}
	return 1 + n + length
}

// open checks the flags of any packet but PUBLISH, and returns its body.
func (f Frame) open(version Version) reader {
	r := reader{rest: f.body(), packet: f.Type()}
	header := f.Bytes[0]
	if version == V31 {
		header &^= flagDup // MQTT 3.1 sets it on any packet that it sends again
	}
	if header != f.Type().header() {
		r.fail(Malformed, "has reserved flags %04b", header&15)
	}
	return r
}

// varint returns n = 0 if b ends too soon, and n < 0 if the number is too long.
func varint(b []byte) (value, n int) {
	for i := range 4 {
		if i == len(b) {
			return 0, 0
		}
		value |= int(b[i]&0x7f) << (7 * i)
		if b[i] < 0x80 {
			return value, i + 1
		}
	}
	return 0, -1
}

func appendVarint(dst []byte, value int) []byte {
	for ; value >= 0x80; value >>= 7 {
		dst = append(dst, byte(value)|0x80)
	}
	return append(dst, byte(value))
}

func varintSize(value int) int {
	switch {
	case value < 1<<7:
		return 1
	case value < 1<<14:
		return 2
	case value < 1<<21:
		return 3
	}
	return 4
}

// frameSize is the size of a packet with a body of that length.
func frameSize(length int) int { return 1 + varintSize(length) + length }

func appendFrame(dst []byte, t Type, body []byte) []byte {
	return append(appendVarint(append(dst, t.header()), len(body)), body...)
}

func appendString[T string | []byte](dst []byte, s T) []byte {
	return append(append(dst, byte(len(s)>>8), byte(len(s))), s...)
}
