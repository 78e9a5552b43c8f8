package packet

import "encoding/binary"

// A Series recognises PUBLISH packets that repeat an earlier one in all but
// their packet ID and payload, so that what was checked of it holds for them.
// It borrows that packet's bytes.
type Series struct {
	first byte
	head  []byte // the body up to the payload
	idAt  int    // where in head the packet ID is, or 0 at QoS 0
}

// Series starts one with the frame that p was decoded from.
func (p *Publish) Series(f Frame) Series {
	body := f.body()
	s := Series{first: f.Bytes[0], head: body[:len(body)-len(p.Payload)]}
	if p.QoS > 0 {
		s.idAt = 2 + int(binary.BigEndian.Uint16(body))
	}
	return s
}

// SeriesPacketMax is the size of the largest packet of a series: its length takes two bytes.
const SeriesPacketMax = 3 + 1<<14 - 1

// Next returns the packet at the start of input if it is whole, within limit and
// of the series, and gives p its packet ID and payload. Any other is left to Split.
func (s *Series) Next(input []byte, limit int, p *Publish) (f Frame, ok bool) {
	start, end := s.bounds(input)
	if end == 0 || end > limit {
		return Frame{}, false
	}
	head := input[start:][:len(s.head)]
	if s.idAt == 0 {
		ok = string(head) == string(s.head)
	} else {
		p.PacketID = binary.BigEndian.Uint16(head[s.idAt:])
		ok = p.PacketID != 0 && string(head[:s.idAt]) == string(s.head[:s.idAt]) && string(head[s.idAt+2:]) == string(s.head[s.idAt+2:])
	}
	p.Payload = input[start+len(head) : end]
	return Frame{input[:end], start}, ok
}

// Span measures the run of packets at the start of input that Next would
// return, in a series at QoS 0.
func (s *Series) Span(input []byte, limit int) (size, count int) {
	for ; ; count++ {
		rest := input[size:]
		start, end := s.bounds(rest)
		if end == 0 || end > limit || string(rest[start:][:len(s.head)]) != string(s.head) {
			return size, count
		}
		size += end
	}
}

// bounds returns those of the body of a whole packet that has the series' first
// byte, room for its head and a length with no padding. Otherwise end is 0.
func (s *Series) bounds(input []byte) (start, end int) {
	if len(input) < 3 || input[0] != s.first {
		return 0, 0
	}
	start, length := 2, int(input[1])
	if length >= 0x80 {
		if input[2] == 0 || input[2] >= 0x80 {
			return 0, 0
		}
		start, length = 3, length&0x7f|int(input[2])<<7
	}
	if length < len(s.head) || start+length > len(input) {
		return 0, 0
	}
	return start, start + length
}
