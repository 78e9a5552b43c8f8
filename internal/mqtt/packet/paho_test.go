package packet

import (
	"slices"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
	"pgregory.net/rapid"
)

// These properties take the two Paho libraries as independent codecs.

func TestPublishPassesThrough5(t *testing.T) {
	var p Publish // reused, as the server does
	rapid.Check(t, func(t *rapid.T) {
		sent := publishes5.Draw(t, "publish")
		accepted(t, p.Decode(split(t, encode5(t, sent)), V5))
		got := p
		if got.Properties = nil; !got.Expires {
			got.Expiry = 0
		}
		same(t, got, Publish{
			Topic: []byte(sent.Topic), Payload: sent.Payload, PacketID: sent.PacketID, QoS: sent.QoS,
			Retain: sent.Retain, Dup: sent.Duplicate, Alias: orZero(sent.Properties.TopicAlias),
			Expiry: orZero(sent.Properties.MessageExpiry), Expires: sent.Properties.MessageExpiry != nil,
		})

		// What the server sets must replace what came, not join it.
		out := p
		expiry, id := maybe(t, rapid.Uint32(), "expiry"), maybe(t, rapid.IntRange(1, varintMax), "identifier")
		alias := maybe(t, packetIDs, "alias")
		out.Expiry, out.Expires, out.SubscriptionID, out.Alias = orZero(expiry), expiry != nil, uint32(orZero(id)), orZero(alias)
		sent.Properties.MessageExpiry, sent.Properties.SubscriptionIdentifier, sent.Properties.TopicAlias = expiry, id, alias
		same(t, decode5(t, encodePublish(t, &out, V5)), v5.Packet(sent))

		old := decode3(t, encodePublish(t, &out, V311)).(*v3.PublishPacket)
		old.RemainingLength = 0
		same(t, old, publish3(sent))
	})
}

func publish3(p *v5.Publish) *v3.PublishPacket {
	return &v3.PublishPacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Publish, Dup: p.Duplicate, Qos: p.QoS, Retain: p.Retain},
		TopicName:   p.Topic, MessageID: p.PacketID, Payload: p.Payload,
	}
}

func TestPublishPassesThrough3(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent, version := publishes5.Draw(t, "publish"), rapid.SampledFrom(versions[:2]).Draw(t, "version")
		wire := encode3(t, publish3(sent))
		p := Publish{Properties: []byte("stale"), Expires: true, Alias: 7, PacketID: 7}
		accepted(t, p.Decode(split(t, wire), version))
		same(t, encodePublish(t, &p, version), wire)
		sent.Properties = &v5.Properties{}
		same(t, decode5(t, encodePublish(t, &p, V5)), v5.Packet(sent))
	})
}

func TestPublishPropertiesKeepTheirOrder(t *testing.T) {
	const first, second, third = "\x26\x00\x01z\x00\x011", "\x03\x00\x01t", "\x26\x00\x01a\x00\x012"
	var p Publish
	accepted(t, p.Decode(frameOf(0x30, "\x00\x01t"+block(first+"\x23\x00\x09"+second+"\x02\x00\x00\x00\x05"+third)+"body"), V5))
	same(t, p, Publish{
		Topic: []byte("t"), Properties: []byte(first + second + third), Payload: []byte("body"), Alias: 9, Expiry: 5, Expires: true,
	})
}

// connectOf is what c should decode to, but for the will's properties.
func connectOf(c *v5.Connect) *Connect {
	p := c.Properties
	want := &Connect{
		Peer:     Peer{Version: Version(c.ProtocolVersion), MaxPacketSize: MaxSize},
		ClientID: c.ClientID, CleanStart: c.CleanStart, KeepAlive: c.KeepAlive, Username: []byte(c.Username), Password: c.Password,
		SessionExpiry: orZero(p.SessionExpiryInterval), ReceiveMaximum: orZero(p.ReceiveMaximum),
		AliasMaximum: orZero(p.TopicAliasMaximum), AuthMethod: []byte(p.AuthMethod),
	}
	want.Terse = p.RequestProblemInfo != nil && *p.RequestProblemInfo == 0
	if p.MaximumPacketSize != nil && *p.MaximumPacketSize < MaxSize {
		want.MaxPacketSize = int32(*p.MaximumPacketSize)
	}
	if c.WillFlag {
		want.Will = &Publish{Topic: []byte(c.WillTopic), Payload: c.WillMessage, QoS: c.WillQOS, Retain: c.WillRetain}
	}
	return want
}

func TestConnect5(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := connects5.Draw(t, "connect")
		got, err := DecodeConnect(split(t, encode5(t, sent)))
		accepted(t, err)
		want := connectOf(sent)
		if sent.WillFlag {
			want.WillDelay = orZero(sent.WillProperties.WillDelayInterval)
			sent.WillProperties.WillDelayInterval = nil
			want.Will.Properties, _ = sent.WillProperties.Pack(v5.CONNECT)
		}
		same(t, got, want)
	})
}

// Paho leaves a message's own properties out of a will, so this one is by hand.
func TestWillProperties(t *testing.T) {
	const kept = "\x01\x01\x03\x00\x01c\x08\x00\x01r\x09\x00\x01\xff"
	properties := block("\x18\x00\x00\x00\x07" + kept + "\x02\x00\x00\x00\x09")
	got, err := DecodeConnect(frameOf(0x10, mqtt5+"\x06\x00\x00\x00\x00\x00"+properties+topicT+"\x00\x01p"))
	accepted(t, err)
	same(t, got.WillDelay, 7)
	same(t, got.Will, &Publish{Topic: []byte("t"), Properties: []byte(kept), Payload: []byte("p"), Expiry: 9, Expires: true})
}

func TestConnect3(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := connects5.Filter(func(c *v5.Connect) bool { return c.UsernameFlag || !c.PasswordFlag }).Draw(t, "connect")
		c.Properties, c.ProtocolVersion = &v5.Properties{}, 4
		if bools.Draw(t, "3.1") {
			c.ProtocolName, c.ProtocolVersion = "MQIsdp", 3
		}
		got, err := DecodeConnect(split(t, encode3(t, &v3.ConnectPacket{
			FixedHeader:  v3.FixedHeader{MessageType: v3.Connect},
			ProtocolName: c.ProtocolName, ProtocolVersion: c.ProtocolVersion, ClientIdentifier: c.ClientID,
			CleanSession: c.CleanStart, Keepalive: c.KeepAlive,
			UsernameFlag: c.UsernameFlag, Username: c.Username, PasswordFlag: c.PasswordFlag, Password: c.Password,
			WillFlag: c.WillFlag, WillTopic: c.WillTopic, WillMessage: c.WillMessage, WillQos: c.WillQOS, WillRetain: c.WillRetain,
		})))
		accepted(t, err)
		same(t, got, connectOf(c))
	})
}

func TestSubscribeAndUnsubscribe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := subscribes5.Draw(t, "subscribe")
		var full, old, bare []Filter
		var names []string
		var levels []byte
		for _, s := range sent.Subscriptions {
			full = append(full, Filter{s.Topic, s.QoS, s.NoLocal, s.RetainAsPublished, RetainHandling(s.RetainHandling)})
			old, bare = append(old, Filter{Text: s.Topic, QoS: s.QoS}), append(bare, Filter{Text: s.Topic})
			names, levels = append(names, s.Topic), append(levels, s.QoS)
		}
		check := func(wire []byte, version Version, kind Type, filters []Filter, properties *v5.Properties) {
			got, err := DecodeSubscribe(split(t, wire), version)
			accepted(t, err)
			same(t, got, Subscribe{Type: kind, PacketID: sent.PacketID, SubscriptionID: uint32(orZero(properties.SubscriptionIdentifier))})
			same(t, slices.Collect(got.Filters()), filters)
			var user []v5.User
			for name, value := range got.UserProperties() {
				user = append(user, v5.User{Key: name, Value: value})
			}
			same(t, user, properties.User)
		}
		none, userOnly := &v5.Properties{}, &v5.Properties{User: sent.Properties.User}
		check(encode5(t, sent), V5, TypeSubscribe, full, sent.Properties)
		check(encode5(t, &v5.Unsubscribe{PacketID: sent.PacketID, Topics: names, Properties: userOnly}), V5, TypeUnsubscribe, bare, userOnly)
		check(encode3(t, &v3.SubscribePacket{
			FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1}, MessageID: sent.PacketID, Topics: names, Qoss: levels,
		}), V311, TypeSubscribe, old, none)
		check(encode3(t, &v3.UnsubscribePacket{
			FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1}, MessageID: sent.PacketID, Topics: names,
		}), V311, TypeUnsubscribe, bare, none)
	})
}

var (
	reasons = rapid.SampledFrom([]Reason{Success, NoMatchingSubscribers, Unspecified, PacketIDNotFound, QuotaExceeded})
	peer5   = Peer{Version: V5, MaxPacketSize: MaxSize}
	peer3   = Peer{Version: V311, MaxPacketSize: MaxSize}
)

func ack5(ack Ack, properties *v5.Properties) v5.Packet {
	switch id, code := ack.PacketID, byte(ack.Reason); ack.Type {
	case TypePuback:
		return &v5.Puback{PacketID: id, ReasonCode: code, Properties: properties}
	case TypePubrec:
		return &v5.Pubrec{PacketID: id, ReasonCode: code, Properties: properties}
	case TypePubrel:
		return &v5.Pubrel{PacketID: id, ReasonCode: code, Properties: properties}
	default:
		return &v5.Pubcomp{PacketID: id, ReasonCode: code, Properties: properties}
	}
}

func TestAcknowledgements(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kinds := rapid.SampledFrom([]Type{TypePuback, TypePubrec, TypePubrel, TypePubcomp})
		ack, cause := Ack{kinds.Draw(t, "type"), reasons.Draw(t, "reason"), packetIDs.Draw(t, "ID")}, texts.Draw(t, "cause")
		got, err := DecodeAck(split(t, encode5(t, ack5(ack, &v5.Properties{ReasonString: cause, User: users.Draw(t, "users")}))), V5)
		accepted(t, err)
		same(t, got, ack)

		peer, told := peer5, cause
		if peer.Terse = bools.Draw(t, "terse"); peer.Terse || ack.Reason == Success {
			told = ""
		}
		same(t, decode5(t, peer.AppendAck(nil, ack, cause)), ack5(ack, &v5.Properties{ReasonString: told}))

		wire := peer3.AppendAck(nil, ack, cause)
		old := decode3(t, wire)
		same(t, old.Details().MessageID, ack.PacketID)
		same(t, encode3(t, old), wire)
		got, err = DecodeAck(split(t, wire), V311)
		accepted(t, err)
		same(t, got, Ack{Type: ack.Type, PacketID: ack.PacketID})
	})
}

func TestSubscriptionAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, cause := packetIDs.Draw(t, "ID"), texts.Draw(t, "cause")
		list := rapid.SliceOfN(rapid.SampledFrom([]Reason{0, 1, 2, TopicFilterInvalid}), 1, 200).Draw(t, "reasons")
		var codes, oldCodes []byte
		for _, reason := range list {
			codes, oldCodes = append(codes, byte(reason)), append(oldCodes, min(byte(reason), 0x80))
		}
		peer, properties := peer5, &v5.Properties{}
		if peer.Terse = bools.Draw(t, "terse"); !peer.Terse {
			properties.ReasonString = cause
		}
		same(t, decode5(t, peer.AppendSuback(nil, TypeSuback, id, list, cause)),
			v5.Packet(&v5.Suback{PacketID: id, Reasons: codes, Properties: properties}))
		same(t, decode5(t, peer.AppendSuback(nil, TypeUnsuback, id, list, cause)),
			v5.Packet(&v5.Unsuback{PacketID: id, Reasons: codes, Properties: properties}))
		same(t, peer3.AppendSuback(nil, TypeSuback, id, list, cause),
			encode3(t, &v3.SubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Suback}, MessageID: id, ReturnCodes: oldCodes}))
		same(t, peer3.AppendSuback(nil, TypeUnsuback, id, list, cause),
			encode3(t, &v3.UnsubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsuback}, MessageID: id}))
	})
}

func TestConnack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := rapid.Make[Connack]().Draw(t, "connack")
		c.AssignedID = texts.Draw(t, "assigned")
		same(t, decode5(t, peer5.AppendConnack(nil, c)), v5.Packet(&v5.Connack{
			SessionPresent: c.SessionPresent,
			Properties: &v5.Properties{
				AssignedClientID: c.AssignedID, SessionExpiryInterval: unlessZero(c.SessionExpiry),
				MaximumPacketSize: unlessZero(c.MaxPacketSize), ServerKeepAlive: unlessZero(c.KeepAlive),
				ReceiveMaximum: unlessZero(c.ReceiveMaximum), TopicAliasMaximum: unlessZero(c.AliasMaximum),
			},
		}))
		same(t, decode3(t, peer3.AppendConnack(nil, c)).(*v3.ConnackPacket).SessionPresent, c.SessionPresent)
		same(t, Peer{Version: V31}.AppendConnack(nil, c), []byte{0x20, 2, 0, 0})
	})
}

func TestRefusalsAndDisconnects(t *testing.T) {
	e, properties := Errorf(QuotaExceeded, "full"), &v5.Properties{ReasonString: "full"}
	same(t, decode5(t, peer5.AppendRefusal(nil, e)), v5.Packet(&v5.Connack{ReasonCode: 0x97, Properties: properties}))
	same(t, decode5(t, peer5.AppendDisconnect(nil, e)), v5.Packet(&v5.Disconnect{ReasonCode: 0x97, Properties: properties}))
	for reason, code := range map[Reason]byte{
		UnsupportedVersion: v3.ErrRefusedBadProtocolVersion, ClientIDNotValid: v3.ErrRefusedIDRejected,
		QuotaExceeded: v3.ErrRefusedServerUnavailable, NotAuthorized: v3.ErrRefusedNotAuthorised,
	} {
		same(t, decode3(t, peer3.AppendRefusal(nil, Errorf(reason, "no"))).(*v3.ConnackPacket).ReturnCode, code)
	}
	same(t, peer3.AppendRefusal(nil, Errorf(Malformed, "no")), nil)
	same(t, peer3.AppendDisconnect(nil, e), nil)
	same(t, Peer{}.AppendRefusal(nil, Errorf(UnsupportedVersion, "not MQTT")), nil)

	got, err := DecodeDisconnect(split(t, encode5(t, &v5.Disconnect{
		ReasonCode: 4, Properties: &v5.Properties{SessionExpiryInterval: new(uint32(0)), ReasonString: "bye"},
	})), V5)
	accepted(t, err)
	same(t, got, Disconnect{Reason: DisconnectWithWill, SetsExpiry: true})
	accepted(t, DecodePing(split(t, encode5(t, &v5.Pingreq{})), V5))
	same(t, AppendPingresp(nil), encode5(t, &v5.Pingresp{}))
}

func TestCauseIsSentExactlyWhenItFits(t *testing.T) {
	e := Errorf(QuotaExceeded, "%s", strings.Repeat("c", 121)) // near the widening of both lengths
	for name, encode := range map[string]func(Peer) []byte{
		"ack":        func(p Peer) []byte { return p.AppendAck(nil, Ack{TypePuback, e.Reason, 1}, e.Cause) },
		"suback":     func(p Peer) []byte { return p.AppendSuback(nil, TypeSuback, 1, []Reason{0, e.Reason}, e.Cause) },
		"refusal":    func(p Peer) []byte { return p.AppendRefusal(nil, e) },
		"disconnect": func(p Peer) []byte { return p.AppendDisconnect(nil, e) },
	} {
		whole := len(encode(peer5))
		for limit := 8; limit < 140; limit++ {
			wire := encode(Peer{Version: V5, MaxPacketSize: int32(limit)})
			if decode5(t, wire); len(wire) > limit || strings.Contains(string(wire), e.Cause) != (limit >= whole) {
				t.Errorf("%s of %d bytes for a limit of %d: %q", name, whole, limit, wire)
			}
		}
	}
}
