package packet

import (
	"encoding/binary"
	"iter"
	"strings"
)

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling uint8

// The values of RetainHandling.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// A Filter is one item of a SUBSCRIBE, or of an UNSUBSCRIBE with Text alone.
type Filter struct {
	Text              string
	QoS               uint8
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    RetainHandling
}

// A Subscribe is a SUBSCRIBE or an UNSUBSCRIBE. It keeps its lists encoded, so
// that a packet of a million items costs no more memory than its bytes.
type Subscribe struct {
	Type           Type
	PacketID       uint16
	SubscriptionID uint32

	version             Version
	properties, filters []byte
}

// DecodeSubscribe reads a SUBSCRIBE or an UNSUBSCRIBE.
func DecodeSubscribe(f Frame, version Version) (Subscribe, *Error) {
	r := f.open(version)
	s := Subscribe{Type: f.Type(), PacketID: r.packetID(), version: version}
	if version == V5 {
		properties := r.properties(s.Type)
		s.properties = properties.rest
		for p := (property{}); properties.next(&p); {
			if p.id == propSubscriptionID {
				s.SubscriptionID = p.number
			}
		}
		r.adopt(properties.err)
	}
	if s.filters = r.rest; len(s.filters) == 0 {
		r.fail(ProtocolError, "has no topic filter")
	}
	for len(r.rest) > 0 {
		s.readFilter(&r)
	}
	return s, r.err
}

func (s *Subscribe) readFilter(r *reader) Filter {
	f := Filter{Text: string(r.text("topic filter"))}
	if s.Type == TypeUnsubscribe {
		return f
	}
	options := r.byte("subscription options")
	f.QoS, f.NoLocal, f.RetainAsPublished = options&3, options&4 != 0, options&8 != 0
	f.RetainHandling = RetainHandling(options >> 4 & 3)
	switch {
	case options>>6 != 0, s.version < V5 && options > 2:
		r.fail(Malformed, "has reserved option bits %08b", options)
	case f.QoS == 3:
		r.fail(ProtocolError, "asks for QoS 3")
	case f.RetainHandling > SendNoRetained:
		r.fail(ProtocolError, "has Retain Handling 3")
	case f.NoLocal && strings.HasPrefix(f.Text, "$share/"):
		r.fail(ProtocolError, "sets No Local on shared subscription %.64q", f.Text)
	}
	return f
}

// Filters yields the packet's items.
func (s *Subscribe) Filters() iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		for r := (reader{rest: s.filters}); len(r.rest) > 0; {
			if !yield(s.readFilter(&r)) {
				return
			}
		}
	}
}

// UserProperties yields the packet's user properties.
func (s *Subscribe) UserProperties() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		properties := propertyReader{reader: reader{rest: s.properties}, place: s.Type}
		for p := (property{}); properties.next(&p); {
			if p.id == propUser && !yield(string(p.text), string(p.value)) {
				return
			}
		}
	}
}

// AppendSuback appends a SUBACK or an UNSUBACK; cause may be empty.
func (p Peer) AppendSuback(dst []byte, t Type, packetID uint16, reasons []Reason, cause string) []byte {
	body := binary.BigEndian.AppendUint16(nil, packetID)
	switch {
	case p.Version < V5 && t == TypeUnsuback:
		reasons = nil
	case p.Version < V5:
	case p.Terse:
		body = appendProperties(body, nil)
	default:
		body = appendProperties(body, p.explain(cause, 2+len(reasons)))
	}
	for _, reason := range reasons {
		if p.Version < V5 {
			reason = min(reason, Unspecified)
		}
		body = append(body, byte(reason))
	}
	return appendFrame(dst, t, body)
}
