package wire

// DefaultPriority is the priority of a message whose header has none.
const DefaultPriority = 4

// A Header is a message's header section. The zero value is the same as none.
type Header struct {
	Durable       bool
	Priority      Optional[uint8]
	TTLMillis     Optional[uint32]
	FirstAcquirer bool
	DeliveryCount uint32
}

func (h *Header) decode(list Value) *Error {
	var r reader
	r.openList(list, KindHeader)
	h.Durable = r.flag("durable")
	h.Priority = r.ubyte("priority")
	h.TTLMillis = r.uint("ttl")
	h.FirstAcquirer = r.flag("first-acquirer")
	h.DeliveryCount = r.uint("delivery-count").Value
	return r.finish()
}

// Append appends the section.
func (h *Header) Append(dst []byte) []byte {
	dst, l := beginComposite(dst, KindHeader)
	dst = l.add(appendFlag(dst, h.Durable))
	dst = l.add(appendOptional(dst, h.Priority, AppendUbyte))
	dst = l.add(appendOptional(dst, h.TTLMillis, AppendUint))
	dst = l.add(appendFlag(dst, h.FirstAcquirer))
	dst = l.add(appendNonzero(dst, h.DeliveryCount))
	return l.end(dst)
}

// Properties is a message's properties section.
type Properties struct {
	MessageID          Value // ulong, uuid, binary or string
	UserID             []byte
	To                 []byte
	Subject            []byte
	ReplyTo            []byte
	CorrelationID      Value // like MessageID
	ContentType        []byte
	ContentEncoding    []byte
	AbsoluteExpiryTime Optional[int64] // Unix milliseconds
	CreationTime       Optional[int64] // Unix milliseconds
	GroupID            []byte
	GroupSequence      Optional[uint32]
	ReplyToGroupID     []byte
}

// Decode fills p from Message.Properties, which may be nil.
func (p *Properties) Decode(list Value) *Error {
	if *p = (Properties{}); list.IsNull() {
		return nil
	}
	var r reader
	r.openList(list, KindProperties)
	// Most fields are absent, and passing them here saves the calls.
	for field := 0; r.left > 0 && field < propertiesFields; field++ {
		if !r.absent() {
			p.decodeField(&r, field)
		}
	}
	return r.finish()
}

const propertiesFields = 13

func (p *Properties) decodeField(r *reader, field int) {
	switch field {
	case 0:
		p.MessageID = r.messageID("message-id")
	case 1:
		p.UserID = r.bytes("user-id", TypeBinary)
	case 2:
		p.To = r.bytes("to", TypeString)
	case 3:
		p.Subject = r.bytes("subject", TypeString)
	case 4:
		p.ReplyTo = r.bytes("reply-to", TypeString)
	case 5:
		p.CorrelationID = r.messageID("correlation-id")
	case 6:
		p.ContentType = r.bytes("content-type", TypeSymbol)
	case 7:
		p.ContentEncoding = r.bytes("content-encoding", TypeSymbol)
	case 8:
		p.AbsoluteExpiryTime = r.timestamp("absolute-expiry-time")
	case 9:
		p.CreationTime = r.timestamp("creation-time")
	case 10:
		p.GroupID = r.bytes("group-id", TypeString)
	case 11:
		p.GroupSequence = r.uint("group-sequence")
	case 12:
		p.ReplyToGroupID = r.bytes("reply-to-group-id", TypeString)
	}
}

func (r *reader) messageID(field string) Value {
	v := r.checked(field)
	switch v.Type() {
	case TypeNull, TypeUlong, TypeUUID, TypeBinary, TypeString:
	default:
		r.wrongType(field, v.Type(), "ulong, uuid, binary or string")
	}
	return v
}

// Append appends the section.
func (p *Properties) Append(dst []byte) []byte {
	dst, l := beginComposite(dst, KindProperties)
	dst = l.add(AppendValue(dst, p.MessageID))
	dst = l.add(appendBytes(dst, codeBinary8, p.UserID))
	dst = l.add(appendBytes(dst, codeString8, p.To))
	dst = l.add(appendBytes(dst, codeString8, p.Subject))
	dst = l.add(appendBytes(dst, codeString8, p.ReplyTo))
	dst = l.add(AppendValue(dst, p.CorrelationID))
	dst = l.add(appendBytes(dst, codeSymbol8, p.ContentType))
	dst = l.add(appendBytes(dst, codeSymbol8, p.ContentEncoding))
	dst = l.add(appendOptional(dst, p.AbsoluteExpiryTime, AppendTimestamp))
	dst = l.add(appendOptional(dst, p.CreationTime, AppendTimestamp))
	dst = l.add(appendBytes(dst, codeString8, p.GroupID))
	dst = l.add(appendOptional(dst, p.GroupSequence, AppendUint))
	dst = l.add(appendBytes(dst, codeString8, p.ReplyToGroupID))
	return l.end(dst)
}

// AppendSection appends a section whose map, list or value is already encoded.
func AppendSection[T ~[]byte](dst []byte, kind Kind, v T) []byte {
	return AppendValue(AppendDescriptor(dst, kind), v)
}

// BeginAnnotations starts a message-annotations section. Append a symbol and a
// value for each, then call End on the mark.
func BeginAnnotations(dst []byte) ([]byte, Mark) {
	return BeginMap(AppendDescriptor(dst, KindMessageAnnotations))
}

// BeginApplicationProperties starts an application-properties section. Append a
// string and a value for each, then call End on the mark.
func BeginApplicationProperties(dst []byte) ([]byte, Mark) {
	return BeginMap(AppendDescriptor(dst, KindApplicationProperties))
}

// AppendData appends a data section.
func AppendData(dst, data []byte) []byte { return append(AppendDataHead(dst, len(data)), data...) }

// AppendDataHead appends a data section up to its bytes, which must follow.
func AppendDataHead(dst []byte, size int) []byte {
	return appendSize(AppendDescriptor(dst, KindData), codeBinary8, size)
}

// AppendTextHead appends an amqp-value section that holds a string, up to the
// string's bytes, which must follow.
func AppendTextHead(dst []byte, size int) []byte {
	return appendSize(AppendDescriptor(dst, KindValue), codeString8, size)
}
