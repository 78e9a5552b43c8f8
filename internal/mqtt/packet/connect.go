package packet

// A Connect is a CONNECT packet.
type Connect struct {
	Peer
	ClientID   string
	CleanStart bool
	KeepAlive  uint16 // seconds
	Username   []byte
	Password   []byte
	Will       *Publish
	WillDelay  uint32 // seconds

	SessionExpiry  uint32 // seconds
	ReceiveMaximum uint16 // 0 if not stated
	AliasMaximum   uint16
	AuthMethod     []byte // nil if not stated
}

const (
	connectReserved   = 1 << 0
	connectCleanStart = 1 << 1
	connectWill       = 1 << 2
	connectWillQoS    = 3 << 3
	connectWillRetain = 1 << 5
	connectPassword   = 1 << 6
	connectUsername   = 1 << 7
)

// DecodeConnect reads a CONNECT. With an error it returns as much as it read;
// Version is then 0 if the packet is not MQTT at all.
func DecodeConnect(f Frame) (*Connect, *Error) {
	c := &Connect{Peer: Peer{MaxPacketSize: MaxSize}}
	r := f.open(V311)
	name, level := string(r.binary("protocol name")), Version(r.byte("protocol level"))
	switch {
	case r.err != nil:
		return c, r.err
	case name == "MQTT" && (level == V311 || level == V5), name == "MQIsdp" && level == V31:
		c.Version = level
	case name == "MQTT" || name == "MQIsdp":
		c.Version = V311 // the form of refusal that every version understands
		return c, Errorf(UnsupportedVersion, "protocol %s level %d is not supported", name, level)
	default:
		return c, Errorf(UnsupportedVersion, "protocol name %.64q is not MQTT", name)
	}

	flags := r.byte("flags")
	c.CleanStart = flags&connectCleanStart != 0
	c.KeepAlive = r.uint16("keep-alive")
	if c.Version == V5 {
		c.decodeProperties(&r)
	}
	if id := r.text("client identifier"); r.err == nil {
		c.ClientID = string(id)
	}
	switch {
	case flags&connectReserved != 0:
		r.fail(Malformed, "has the reserved flag set")
	case flags&connectWillQoS == connectWillQoS:
		r.fail(Malformed, "has will QoS 3")
	case flags&connectWill == 0 && flags&(connectWillQoS|connectWillRetain) != 0 && c.Version != V31:
		r.fail(Malformed, "has will flags but no will")
	case flags&(connectUsername|connectPassword) == connectPassword && c.Version < V5:
		r.fail(Malformed, "has a password but no user name")
	}
	if flags&connectWill != 0 {
		c.Will = &Publish{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}
		if c.Version == V5 {
			c.WillDelay = c.Will.decodeProperties(&r, inWill)
		}
		c.Will.Topic, c.Will.Payload = r.text("will topic"), r.binary("will payload")
	}
	// MQTT 3.1 lets a packet end where its flags promise credentials.
	if flags&connectUsername != 0 && (c.Version != V31 || len(r.rest) > 0) {
		c.Username = r.text("user name")
	}
	if flags&connectPassword != 0 && (c.Version != V31 || len(r.rest) > 0) {
		c.Password = r.binary("password")
	}
	return c, r.finish()
}

// PeekConnect reads what it can from the start of a CONNECT that Split
// refused, so that the refusal can be in the client's version.
func PeekConnect(input []byte) *Connect {
	_, n := varint(input[1:])
	c, _ := DecodeConnect(Frame{input, 1 + max(n, 0)})
	return c
}

func (c *Connect) decodeProperties(r *reader) {
	properties := r.properties(TypeConnect)
	for p := (property{}); properties.next(&p); {
		switch p.id {
		case propSessionExpiry:
			c.SessionExpiry = p.number
		case propReceiveMaximum:
			c.ReceiveMaximum = uint16(p.number)
		case propMaxPacketSize:
			c.MaxPacketSize = int32(min(p.number, MaxSize))
		case propAliasMaximum:
			c.AliasMaximum = uint16(p.number)
		case propRequestProblem:
			c.Terse = p.number == 0
		case propAuthMethod:
			c.AuthMethod = p.text
		}
	}
	if properties.has(propAuthData) && !properties.has(propAuthMethod) {
		properties.fail(ProtocolError, "has Authentication Data but no method")
	}
	r.adopt(properties.err)
}

// A Connack accepts a connection. A limit of 0 is not sent.
type Connack struct {
	SessionPresent bool
	AssignedID     string
	SessionExpiry  uint32
	MaxPacketSize  uint32
	KeepAlive      uint16
	ReceiveMaximum uint16
	AliasMaximum   uint16
}

// AppendConnack appends a CONNACK that accepts.
func (p Peer) AppendConnack(dst []byte, c Connack) []byte {
	body := []byte{0, byte(Success)}
	if c.SessionPresent && p.Version != V31 {
		body[0] = 1
	}
	if p.Version < V5 {
		return appendFrame(dst, TypeConnack, body)
	}
	properties := make([]byte, 0, 64)
	if c.AssignedID != "" {
		properties = appendTextProperty(properties, propAssignedID, c.AssignedID)
	}
	if c.SessionExpiry != 0 {
		properties = appendUint32Property(properties, propSessionExpiry, c.SessionExpiry)
	}
	if c.MaxPacketSize != 0 {
		properties = appendUint32Property(properties, propMaxPacketSize, c.MaxPacketSize)
	}
	if c.KeepAlive != 0 {
		properties = appendUint16Property(properties, propServerKeepAlive, c.KeepAlive)
	}
	if c.ReceiveMaximum != 0 {
		properties = appendUint16Property(properties, propReceiveMaximum, c.ReceiveMaximum)
	}
	if c.AliasMaximum != 0 {
		properties = appendUint16Property(properties, propAliasMaximum, c.AliasMaximum)
	}
	return appendFrame(dst, TypeConnack, appendProperties(body, properties))
}

// returnCodes are the refusals that MQTT 3 can express.
var returnCodes = map[Reason]byte{
	UnsupportedVersion: 1,
	ClientIDNotValid:   2,
	ServerUnavailable:  3,
	QuotaExceeded:      3,
	ServerBusy:         3,
	BadLogin:           4,
	NotAuthorized:      5,
}

// AppendRefusal appends a CONNACK that refuses, or nothing if the client's
// version has no way to say it.
func (p Peer) AppendRefusal(dst []byte, e *Error) []byte {
	if p.Version == V5 {
		return appendFrame(dst, TypeConnack, appendProperties([]byte{0, byte(e.Reason)}, p.explain(e.Cause, 2)))
	}
	if code, ok := returnCodes[e.Reason]; ok && p.Version != 0 {
		return appendFrame(dst, TypeConnack, []byte{0, code})
	}
	return dst
}

// A Disconnect is a client's DISCONNECT.
type Disconnect struct {
	Reason        Reason
	SetsExpiry    bool
	SessionExpiry uint32
}

// DecodeDisconnect reads a client's DISCONNECT.
func DecodeDisconnect(f Frame, version Version) (Disconnect, *Error) {
	var d Disconnect
	r := f.open(version)
	if version == V5 && len(r.rest) > 0 {
		d.Reason = Reason(r.byte("reason code"))
	}
	if version == V5 && len(r.rest) > 0 {
		properties := r.properties(TypeDisconnect)
		for p := (property{}); properties.next(&p); {
			if p.id == propSessionExpiry {
				d.SetsExpiry, d.SessionExpiry = true, p.number
			}
		}
		r.adopt(properties.err)
	}
	return d, r.finish()
}

// AppendDisconnect appends a DISCONNECT, which only MQTT 5 has for servers.
func (p Peer) AppendDisconnect(dst []byte, e *Error) []byte {
	if p.Version < V5 {
		return dst
	}
	return appendFrame(dst, TypeDisconnect, appendProperties([]byte{byte(e.Reason)}, p.explain(e.Cause, 1)))
}
