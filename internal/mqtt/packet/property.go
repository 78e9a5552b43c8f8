package packet

import "encoding/binary"

type propertyID uint8

const (
	propPayloadFormat   propertyID = 0x01
	propMessageExpiry   propertyID = 0x02
	propContentType     propertyID = 0x03
	propResponseTopic   propertyID = 0x08
	propCorrelationData propertyID = 0x09
	propSubscriptionID  propertyID = 0x0B
	propSessionExpiry   propertyID = 0x11
	propAssignedID      propertyID = 0x12
	propServerKeepAlive propertyID = 0x13
	propAuthMethod      propertyID = 0x15
	propAuthData        propertyID = 0x16
	propRequestProblem  propertyID = 0x17
	propWillDelay       propertyID = 0x18
	propRequestResponse propertyID = 0x19
	propServerReference propertyID = 0x1C
	propReasonString    propertyID = 0x1F
	propReceiveMaximum  propertyID = 0x21
	propAliasMaximum    propertyID = 0x22
	propTopicAlias      propertyID = 0x23
	propUser            propertyID = 0x26
	propMaxPacketSize   propertyID = 0x27
)

type propertyKind uint8

const (
	kindFlag propertyKind = iota + 1
	kindUint16
	kindUint32
	kindVarint
	kindText
	kindBinary
	kindPair
)

// inWill stands for a will's properties in a set of packet types.
const inWill Type = 0

const (
	inMessage = 1<<TypePublish | 1<<inWill
	inAck     = 1<<TypePuback | 1<<TypePubrec | 1<<TypePubrel | 1<<TypePubcomp
	inConnect = 1 << TypeConnect
)

// clientProperties lists what a client may send, and where.
var clientProperties = [64]struct {
	name    string
	kind    propertyKind
	places  uint16
	nonZero bool
}{
	propPayloadFormat:   {"Payload Format Indicator", kindFlag, inMessage, false},
	propMessageExpiry:   {"Message Expiry Interval", kindUint32, inMessage, false},
	propContentType:     {"Content Type", kindText, inMessage, false},
	propResponseTopic:   {"Response Topic", kindText, inMessage, false},
	propCorrelationData: {"Correlation Data", kindBinary, inMessage, false},
	propSubscriptionID:  {"Subscription Identifier", kindVarint, 1<<TypeSubscribe | 1<<TypePublish, true},
	propSessionExpiry:   {"Session Expiry Interval", kindUint32, inConnect | 1<<TypeDisconnect, false},
	propAuthMethod:      {"Authentication Method", kindText, inConnect, false},
	propAuthData:        {"Authentication Data", kindBinary, inConnect, false},
	propRequestProblem:  {"Request Problem Information", kindFlag, inConnect, false},
	propWillDelay:       {"Will Delay Interval", kindUint32, 1 << inWill, false},
	propRequestResponse: {"Request Response Information", kindFlag, inConnect, false},
	propServerReference: {"Server Reference", kindText, 1 << TypeDisconnect, false},
	propReasonString:    {"Reason String", kindText, inAck | 1<<TypeDisconnect, false},
	propReceiveMaximum:  {"Receive Maximum", kindUint16, inConnect, true},
	propAliasMaximum:    {"Topic Alias Maximum", kindUint16, inConnect, false},
	propTopicAlias:      {"Topic Alias", kindUint16, 1 << TypePublish, false},
	propUser:            {"User Property", kindPair, 0xffff, false},
	propMaxPacketSize:   {"Maximum Packet Size", kindUint32, inConnect, true},
}

// A property is one checked property.
type property struct {
	id     propertyID
	number uint32
	text   []byte // or a user property's name
	value  []byte // of a user property
	raw    []byte // as it was on the wire
}

// A propertyReader goes through one packet's properties.
type propertyReader struct {
	reader
	place Type
	seen  uint64
}

func (r *reader) properties(place Type) propertyReader {
	block := r.take(r.varint("property length"), "properties")
	if r.err != nil {
		block = nil
	}
	return propertyReader{reader: reader{rest: block, packet: r.packet}, place: place}
}

// skipProperties checks properties of which Rota uses none.
func (r *reader) skipProperties() {
	properties := r.properties(r.packet)
	for p := (property{}); properties.next(&p); {
		continue
	}
	r.adopt(properties.err)
}

func (r *propertyReader) has(id propertyID) bool { return r.seen&(1<<id) != 0 }

// next reports false at the end, or after a fault.
func (r *propertyReader) next(p *property) bool {
	if len(r.rest) == 0 {
		return false
	}
	start := r.rest
	id := propertyID(r.byte("properties"))
	if int(id) >= len(clientProperties) || clientProperties[id].places&(1<<r.place) == 0 {
		r.fail(Malformed, "has property 0x%02X, which does not belong there", uint8(id))
		return false
	}
	rule := &clientProperties[id]
	if id != propUser && r.has(id) {
		r.fail(ProtocolError, "has its %s twice", rule.name)
		return false
	}
	r.seen |= 1 << id
	*p = property{id: id}
	switch rule.kind {
	case kindFlag:
		p.number = uint32(r.byte(rule.name))
	case kindUint16:
		p.number = uint32(r.uint16(rule.name))
	case kindUint32:
		p.number = binary.BigEndian.Uint32(r.take(4, rule.name))
	case kindVarint:
		p.number = uint32(r.varint(rule.name))
	case kindText:
		p.text = r.text(rule.name)
	case kindBinary:
		p.text = r.binary(rule.name)
	case kindPair:
		p.text, p.value = r.text(rule.name), r.text(rule.name)
	}
	if rule.nonZero && p.number == 0 || rule.kind == kindFlag && p.number > 1 {
		r.fail(ProtocolError, "has %s %d", rule.name, p.number)
	}
	p.raw = start[:len(start)-len(r.rest)]
	return r.err == nil
}

func appendUint16Property(dst []byte, id propertyID, value uint16) []byte {
	return binary.BigEndian.AppendUint16(append(dst, byte(id)), value)
}

func appendUint32Property(dst []byte, id propertyID, value uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, byte(id)), value)
}

func appendTextProperty(dst []byte, id propertyID, text string) []byte {
	return appendString(append(dst, byte(id)), text)
}

func appendProperties(dst, properties []byte) []byte {
	return append(appendVarint(dst, len(properties)), properties...)
}
