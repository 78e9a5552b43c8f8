package packet

import "encoding/binary"

const (
	flagRetain = 1
	flagDup    = 8
)

// A Publish is a PUBLISH packet, in either direction, or a will.
type Publish struct {
	Topic []byte
	// Properties are the encoded ones that pass from publisher to subscriber
	// unchanged: all but those with a field below.
	Properties []byte
	Payload    []byte

	Expiry         uint32 // seconds, if Expires
	SubscriptionID uint32 // towards a client only
	PacketID       uint16
	Alias          uint16
	QoS            uint8
	Expires        bool
	Retain         bool
	Dup            bool

	scratch []byte // backs Properties when some had to be cut out
}

// Decode fills p from a client's PUBLISH. It leaves the topic to CheckTopic,
// since an alias may stand for it.
func (p *Publish) Decode(f Frame, version Version) *Error {
	flags, body := f.Bytes[0], f.body()
	p.QoS, p.Retain, p.Dup = flags>>1&3, flags&flagRetain != 0, flags&flagDup != 0
	p.PacketID, p.Alias, p.Expires, p.Properties = 0, 0, false, nil
	switch {
	case p.QoS == 3:
		return Errorf(Malformed, "PUBLISH has QoS 3")
	case p.QoS == 0 && p.Dup:
		return Errorf(Malformed, "PUBLISH has the DUP flag at QoS 0")
	case len(body) < 2 || len(body) < 2+int(binary.BigEndian.Uint16(body)):
		return Errorf(Malformed, "PUBLISH ends inside its topic")
	}
	end := 2 + int(binary.BigEndian.Uint16(body))
	p.Topic, body = body[2:end], body[end:]
	if p.QoS > 0 {
		if len(body) < 2 {
			return Errorf(Malformed, "PUBLISH ends inside its packet identifier")
		}
		if p.PacketID, body = binary.BigEndian.Uint16(body), body[2:]; p.PacketID == 0 {
			return Errorf(ProtocolError, "PUBLISH has packet identifier 0")
		}
	}
	switch {
	case version < V5:
		p.Payload = body
	case len(body) > 0 && body[0] == 0:
		p.Payload = body[1:]
	default:
		r := reader{rest: body, packet: TypePublish}
		p.decodeProperties(&r, TypePublish)
		p.Payload = r.rest
		return r.err
	}
	return nil
}

// decodeProperties returns a will's delay.
func (p *Publish) decodeProperties(r *reader, place Type) (willDelay uint32) {
	properties := r.properties(place)
	block, cut := properties.rest, false
	for prop := (property{}); properties.next(&prop); {
		switch prop.id {
		case propMessageExpiry:
			p.Expiry, p.Expires = prop.number, true
		case propWillDelay:
			willDelay = prop.number
		case propTopicAlias:
			if p.Alias = uint16(prop.number); p.Alias == 0 {
				properties.fail(TopicAliasInvalid, "has Topic Alias 0")
			}
		case propSubscriptionID:
			properties.fail(ProtocolError, "from a client has a Subscription Identifier")
		default:
			if prop.id == propResponseTopic && CheckTopic(prop.text, len(prop.text)+1) != nil {
				properties.fail(ProtocolError, "has a Response Topic that is empty or holds a wildcard")
			}
			if cut {
				p.scratch = append(p.scratch, prop.raw...)
			}
			continue
		}
		if !cut && properties.err == nil {
			cut = true
			p.scratch = append(p.scratch[:0], block[:len(block)-len(properties.rest)-len(prop.raw)]...)
		}
	}
	r.adopt(properties.err)
	if p.Properties = block; cut {
		p.Properties = p.scratch
	}
	return willDelay
}

func (p *Publish) bare() bool {
	return len(p.Properties) == 0 && !p.Expires && p.Alias == 0 && p.SubscriptionID == 0
}

func (p *Publish) propertiesSize() int {
	size := len(p.Properties)
	if p.Expires {
		size += 5
	}
	if p.Alias != 0 {
		size += 3
	}
	if p.SubscriptionID != 0 {
		size += 1 + varintSize(int(p.SubscriptionID))
	}
	return size
}

func (p *Publish) bodySize(version Version) int {
	size := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		size += 2
	}
	if version == V5 {
		if size++; !p.bare() {
			properties := p.propertiesSize()
			size += varintSize(properties) - 1 + properties
		}
	}
	return size
}

// Size is the length of the whole packet.
func (p *Publish) Size(version Version) int { return frameSize(p.bodySize(version)) }

// Compact is a quick way to know that the frame that p was decoded from is of its
// Size: neither of its lengths can be padded. It may miss one that is.
func (p *Publish) Compact(f Frame) bool { return f.start == 2 && p.Properties == nil }

// AppendHead appends the packet up to its payload, which must follow.
func (p *Publish) AppendHead(dst []byte, version Version) []byte {
	first := byte(TypePublish)<<4 | p.QoS<<1
	if p.Retain {
		first |= flagRetain
	}
	if p.Dup {
		first |= flagDup
	}
	if size := p.bodySize(version); size < 0x80 {
		dst = append(append(dst, first, byte(size), 0, byte(len(p.Topic))), p.Topic...)
	} else {
		dst = appendString(appendVarint(append(dst, first), size), p.Topic)
	}
	if p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.PacketID)
	}
	if version < V5 {
		return dst
	}
	if p.bare() {
		return append(dst, 0)
	}
	dst = appendVarint(dst, p.propertiesSize())
	if p.Expires {
		dst = appendUint32Property(dst, propMessageExpiry, p.Expiry)
	}
	if p.Alias != 0 {
		dst = appendUint16Property(dst, propTopicAlias, p.Alias)
	}
	if p.SubscriptionID != 0 {
		dst = appendVarint(append(dst, byte(propSubscriptionID)), int(p.SubscriptionID))
	}
	return append(dst, p.Properties...)
}
