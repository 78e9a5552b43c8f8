package client

// maxVariableInteger is the largest of MQTT's variable byte integers, and so the longest packet body.
const maxVariableInteger = 1<<28 - 1

var packetNames = [16]string{
	"packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

// A frameScanner finds the fixed headers in one direction of an MQTT stream.
type frameScanner struct {
	found func(first byte, length int)

	inHeader bool
	first    byte
	length   int
	shift    uint
	body     int // bytes still to skip
}

func (s *frameScanner) scan(data []byte) {
	for len(data) > 0 {
		if s.body > 0 {
			n := min(s.body, len(data))
			s.body, data = s.body-n, data[n:]
			continue
		}
		b := data[0]
		data = data[1:]
		if !s.inHeader {
			s.inHeader, s.first, s.length, s.shift = true, b, 0, 0
			continue
		}
		s.length |= int(b&0x7F) << s.shift
		s.shift += 7
		if b < 0x80 {
			s.inHeader, s.body = false, s.length
			s.found(s.first, s.length)
		}
	}
}
