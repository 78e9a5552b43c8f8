package packet

import "encoding/binary"

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type     Type
	Reason   Reason
	PacketID uint16
}

// DecodeAck reads a client's PUBACK, PUBREC, PUBREL or PUBCOMP.
func DecodeAck(f Frame, version Version) (Ack, *Error) {
	ack := Ack{Type: f.Type()}
	if b := f.Bytes; len(b) == 4 && b[1] == 2 && b[0] == ack.Type.header() && b[2]|b[3] != 0 {
		ack.PacketID = binary.BigEndian.Uint16(b[2:])
		return ack, nil
	}
	r := f.open(version)
	ack.PacketID = r.packetID()
	if version == V5 && len(r.rest) > 0 {
		if ack.Reason = Reason(r.byte("reason code")); len(r.rest) > 0 {
			r.skipProperties()
		}
	}
	return ack, r.finish()
}

// A Peer is what encoding needs to know about a client.
type Peer struct {
	MaxPacketSize int32
	Version       Version
	// Terse is set if the client wants no reason strings on acknowledgements.
	Terse bool
}

// explain returns the properties that give a cause, or none if a packet whose
// body has that many other bytes would then be too large for the client.
func (p Peer) explain(cause string, otherBytes int) []byte {
	if cause == "" {
		return nil
	}
	properties := appendTextProperty(nil, propReasonString, cause)
	if frameSize(otherBytes+varintSize(len(properties))+len(properties)) > int(p.MaxPacketSize) {
		return nil
	}
	return properties
}

// AppendAck appends an acknowledgement; cause may be empty.
func (p Peer) AppendAck(dst []byte, ack Ack, cause string) []byte {
	high, low := byte(ack.PacketID>>8), byte(ack.PacketID)
	switch {
	case ack.Reason == Success || p.Version < V5:
		return append(dst, ack.Type.header(), 2, high, low)
	case cause == "" || p.Terse:
		return append(dst, ack.Type.header(), 3, high, low, byte(ack.Reason))
	}
	return appendFrame(dst, ack.Type, appendProperties([]byte{high, low, byte(ack.Reason)}, p.explain(cause, 3)))
}

// DecodePing checks a PINGREQ.
func DecodePing(f Frame, version Version) *Error {
	r := f.open(version)
	return r.finish()
}

// AppendPingresp appends a PINGRESP.
func AppendPingresp(dst []byte) []byte { return append(dst, TypePingresp.header(), 0) }
