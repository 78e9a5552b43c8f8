package rig

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eclipse/paho.golang/packets"
)

// A Version is a protocol level.
type Version byte

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Versions lists them all.
var Versions = []Version{V31, V311, V5}

func (v Version) String() string { return map[Version]string{V31: "3.1", V311: "3.1.1", V5: "5"}[v] }

// A Packet is any packet but CONNECT, SUBSCRIBE and UNSUBSCRIBE, in any version.
// Only the properties are coded by Paho, and nothing by the broker's own codec.
type Packet struct {
	Type    byte // such as packets.PUBLISH
	ID      uint16
	Reason  byte
	Reasons []byte // SUBACK, UNSUBACK
	Props   packets.Properties

	SessionPresent bool // CONNACK

	Topic       string
	Payload     []byte
	QoS         byte
	Retain, Dup bool

	Size int // on the wire, if received
}

// Message makes a PUBLISH.
func Message(topic string, qos byte, payload string) Packet {
	return Packet{Type: packets.PUBLISH, Topic: topic, QoS: qos, Payload: []byte(payload)}
}

func typeName(kind byte) string {
	return (&packets.ControlPacket{FixedHeader: packets.FixedHeader{Type: kind}}).PacketType()
}

func (p Packet) String() string {
	if p.Type == packets.PUBLISH {
		return fmt.Sprintf("PUBLISH(%.60q %.40q id=%d qos=%d dup=%t retain=%t)", p.Topic, p.Payload, p.ID, p.QoS, p.Dup, p.Retain)
	}
	return fmt.Sprintf("%s(id=%d reason=%#x [% x] %q)", typeName(p.Type), p.ID, p.Reason, p.Reasons, p.Props.ReasonString)
}

// Frame puts a fixed header before the parts of a body.
func Frame(first byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

// Uint16 encodes a two-byte integer.
func Uint16(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }

// Text encodes a string with its length.
func Text(s string) []byte { return append(Uint16(uint16(len(s))), s...) }

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}

func (v Version) properties(props *packets.Properties, kind byte) []byte {
	if v != V5 {
		return nil
	}
	body, err := props.Pack(kind)
	if err != nil {
		panic(err) // a mistake in the test
	}
	return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
}

// Encode returns the bytes of a packet that a client may send.
func (p Packet) Encode(v Version) []byte {
	first := p.Type<<4 | bit(p.Type == packets.PUBREL, 2)
	var id []byte
	if p.ID != 0 {
		id = Uint16(p.ID)
	}
	switch {
	case p.Type == packets.PUBLISH:
		return Frame(first|bit(p.Dup, 8)|p.QoS<<1|bit(p.Retain, 1), Text(p.Topic), id, v.properties(&p.Props, p.Type), p.Payload)
	case v != V5 || p.Type == packets.PINGREQ:
		return Frame(first, id)
	}
	return Frame(first, id, []byte{p.Reason}, v.properties(&p.Props, p.Type))
}

// Subscribe returns the bytes of a SUBSCRIBE.
func (v Version) Subscribe(id uint16, props packets.Properties, options byte, filters ...string) []byte {
	return v.request(packets.SUBSCRIBE, id, props, filters, []byte{options})
}

// request encodes a SUBSCRIBE, or without options an UNSUBSCRIBE.
func (v Version) request(kind byte, id uint16, props packets.Properties, filters []string, options []byte) []byte {
	parts := [][]byte{Uint16(id), v.properties(&props, kind)}
	for _, filter := range filters {
		parts = append(parts, Text(filter), options)
	}
	return Frame(kind<<4|2, parts...)
}

// Connect is a CONNECT. Its zero value is a clean MQTT 5 session with no keep-alive.
type Connect struct {
	Version   Version
	ID        string
	Resume    bool // Clean Start, or Clean Session, is 0
	KeepAlive uint16
	Props     packets.Properties
	Will      *Packet

	User, Password string // each is sent unless it is empty
}

// Persistent is a CONNECT that resumes a session and keeps it for an hour, or
// for ever before MQTT 5.
func Persistent(v Version, id string) Connect {
	return Connect{Version: v, ID: id, Resume: true, Props: packets.Properties{SessionExpiryInterval: new(uint32(3600))}}
}

// Encode returns the packet's bytes.
func (c Connect) Encode() []byte {
	v, name, flags := cmp.Or(c.Version, V5), "MQTT", bit(!c.Resume, 2)
	if v == V31 {
		name = "MQIsdp"
	}
	var will []byte
	if w := c.Will; w != nil {
		flags |= 4 | w.QoS<<3 | bit(w.Retain, 32)
		will = slices.Concat(v.willProperties(w.Props), Text(w.Topic), Text(string(w.Payload)))
	}
	var login []byte
	if c.User != "" {
		flags, login = flags|128, Text(c.User)
	}
	if c.Password != "" {
		flags, login = flags|64, append(login, Text(c.Password)...)
	}
	return Frame(0x10, Text(name), []byte{byte(v), flags}, Uint16(c.KeepAlive), v.properties(&c.Props, packets.CONNECT), Text(c.ID), will, login)
}

// willProperties are those of a PUBLISH, and the delay.
func (v Version) willProperties(props packets.Properties) []byte {
	encoded := v.properties(&props, packets.PUBLISH)
	if v != V5 || props.WillDelayInterval == nil {
		return encoded
	}
	_, n := binary.Uvarint(encoded)
	body := binary.BigEndian.AppendUint32(append(encoded[n:], packets.PropWillDelayInterval), *props.WillDelayInterval)
	return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
}

// readPacket reads a packet that a server may send.
func readPacket(from *bufio.Reader, v Version) (Packet, error) {
	first, err := from.ReadByte()
	if err != nil {
		return Packet{}, err
	}
	length, err := binary.ReadUvarint(from)
	if err != nil {
		return Packet{}, err
	}
	if length >= 1<<28 {
		return Packet{}, fmt.Errorf("a packet claims %d bytes", length)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(from, body); err != nil {
		return Packet{}, err
	}
	p := Packet{Type: first >> 4, Size: len(binary.AppendUvarint([]byte{first}, length)) + len(body)}
	if err := p.decode(first&15, bytes.NewBuffer(body), v); err != nil {
		return p, fmt.Errorf("malformed packet %#x [% .64x]: %s", first, body, err.Error())
	}
	return p, nil
}

func (p *Packet) decode(flags byte, body *bytes.Buffer, v Version) (err error) {
	take := func(n int) []byte {
		if body.Len() < n {
			err = errors.New("cut short")
			return make([]byte, n)
		}
		return body.Next(n)
	}
	number := func() uint16 { return binary.BigEndian.Uint16(take(2)) }
	properties := func(optional bool) {
		if v == V5 && (!optional || body.Len() > 0) {
			err = errors.Join(err, p.Props.Unpack(body, p.Type))
		}
	}
	if p.Type != packets.PUBLISH && flags != bit(p.Type == packets.PUBREL, 2) {
		return errors.New("wrong flags")
	}
	switch p.Type {
	case packets.CONNACK:
		p.SessionPresent, p.Reason = take(1)[0] != 0, take(1)[0]
		properties(true) // a refusal may come in an older version's form
	case packets.PUBLISH:
		p.Dup, p.QoS, p.Retain = flags&8 != 0, flags>>1&3, flags&1 != 0
		p.Topic = string(take(int(number())))
		if p.QoS > 0 {
			if p.ID = number(); p.ID == 0 {
				return errors.New("packet ID 0")
			}
		}
		properties(false)
		p.Payload = take(body.Len())
	case packets.SUBACK, packets.UNSUBACK:
		p.ID = number()
		properties(false)
		p.Reasons = take(body.Len())
	case packets.PUBACK, packets.PUBREC, packets.PUBREL, packets.PUBCOMP, packets.DISCONNECT:
		if p.Type != packets.DISCONNECT {
			p.ID = number()
		}
		if v == V5 && body.Len() > 0 {
			p.Reason = take(1)[0]
		}
		properties(true)
	case packets.PINGRESP:
	default:
		return errors.New("not a server's packet")
	}
	if body.Len() > 0 {
		return errors.New("bytes left over")
	}
	return err
}
